"""Pilots as a user gives them to `select` or `forecast`: a folder, its table, or any table of results."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ..drives.tables import TableSource, describe, read_table
from .made_with import options_of, refuse_other_options
from .pilot_folder import PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from .pilot_table import read_pilot_table
from .ranking import RankingRule
from .trainings import Trainings

logger = logging.getLogger(__name__)

PilotsSource = Pilots | TableSource


@dataclass(frozen=True)
class GivenPilots:
    table: pd.DataFrame
    where: str
    folder: Pilots | None

    @classmethod
    def open(cls, source: PilotsSource, clips: pd.DataFrame | None, score_column: str) -> Self:
        """A folder's pilots take the names that their domains have in `clips`."""
        where = "the pilots table" if isinstance(source, Pilots) else describe(source, "pilots")
        source = _with_folder(source)
        if not isinstance(source, Pilots):
            return cls(read_pilot_table(source, score_column), where, None)
        folder = source if clips is None else source.following(clips)
        for run, reason in folder.failed.items():
            logger.warning(f"Cannot use the pilot {run}: {reason}")
        return cls(read_pilot_table(folder.table, score_column), where, folder)

    @property
    def lower_is_better(self) -> bool:
        return (
            self.folder.rule.lower_is_better if self.folder else "lower-is-better" in options_of(self.table)
        )

    def check_pool(
        self, clips: pd.DataFrame, marks: pd.DataFrame, rule: RankingRule, has_splits: bool
    ) -> None:
        """Refuse to select from another pool, or by another ranking, than the pilots measured."""
        if not self.folder:
            refuse_other_options(self.table, self.where, clips, marks, rule)
        elif has_splits:
            self.folder.check_splits(clips, marks["split"])

    def trainings(self, domains: Collection[str]) -> Trainings:
        """A name typed with other capitals, or as 0.0 for 0, means the one domain that is like it."""
        spellings = pd.Series(list(domains), [_plain(name) for name in domains], "str")
        spellings = spellings[~spellings.index.duplicated(keep=False)]
        names = self.table["domain"]
        meant = {name: spellings.get(_plain(name), name) for name in names.dropna().unique()}
        return Trainings.of(self.table.assign(domain=names.map(meant)), self.where)


def _plain(name: str) -> str:
    return re.sub(r"\.0?$", "", unicodedata.normalize("NFKC", name).casefold())


def _with_folder(pilots: PilotsSource) -> PilotsSource:
    """A pilot folder, given by its path, its pilots.csv, or a filled-in copy that lies beside that."""
    if not isinstance(pilots, str | os.PathLike):
        return pilots
    path = Path(pilots)
    if path.is_dir():
        if (path / PILOTS_MANIFEST).exists():
            return Pilots.load(path)
        return path / PILOTS_TABLE if (path / PILOTS_TABLE).exists() else path
    if (path.parent / PILOTS_MANIFEST).exists() and (
        path.name == PILOTS_TABLE or "run" in read_table(path, "pilots", ["clips"])
    ):
        return Pilots.load(path.parent, path)
    return path
