"""Pilots as a user gives them: a folder, its table copied elsewhere, or any table of results."""

import logging
import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ...common.errors import InputError
from ...drives.held_out import stated_splits
from ...tables.io import TableSource, describe, read_table
from ..ranking.scores import HARDEST, RankingRule
from ..scaling.fit import Trainings
from .folder import CONTROL_NAME, PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from .results import read_pilot_table

logger = logging.getLogger(__name__)

MADE_WITH = "made_with"
_NOTHING = "defaults"

PilotsSource = Pilots | TableSource


def made_with(clips: pd.DataFrame, marks: pd.DataFrame, rule: RankingRule) -> str:
    """The options that shaped the pool and its ranking, each with a checksum of what it gave."""
    ids = clips["clip_id"].to_frame()
    options = ["lower-is-better"] if rule.lower_is_better else []
    if "split" in marks:
        kept_out = marks["split"].notna() & (marks["split"] != "pool")
        options.append(f"splits:{_checksum(ids.assign(split=marks['split'])[kept_out])}")
    if marks["excluded"].any():
        options.append(f"exclude:{_checksum(ids[marks['excluded']])}")
    if rule.by_score and "score" in clips:
        options.append(f"scores:{_checksum(ids.assign(score=clips['score'].round(6)).dropna())}")
    return " ".join(options) or _NOTHING


def _has_our_run_names(table: pd.DataFrame) -> bool:
    runs = table["run"].dropna() if "run" in table else pd.Series(dtype="str")
    return bool(runs.str.fullmatch(r"base-seed\d+").any() and runs.str.contains(r"-seed\d+").all())


def _checksum(rows: pd.DataFrame) -> str:
    """The same in any order of the rows."""
    return f"{int(pd.util.hash_pandas_object(rows, index=False, categorize=False).to_numpy().sum()):016x}"[:8]


@dataclass(frozen=True)
class GivenPilots:
    """A checked pilots table, its name in messages, and the pilot folder that it belongs to, if any."""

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
        folder = source if clips is None else source.follow_renames(clips)
        for run, reason in folder.failed.items():
            logger.warning(f"Cannot use the pilot {run}: {reason}")
        return cls(read_pilot_table(folder.table, score_column), where, folder)

    @property
    def lower_is_better(self) -> bool:
        return self.folder.rule.lower_is_better if self.folder else "lower-is-better" in self._made_with()

    def check_options(self, clips: pd.DataFrame, marks: pd.DataFrame, rule: RankingRule) -> None:
        """Without its folder, a table that `pilot` wrote needs the options that it was made with again."""
        if lacking := self._made_with():
            lacking -= set(made_with(clips, marks, rule).split())
        elif MADE_WITH not in self.table and _has_our_run_names(self.table):
            has_splits = "split" in marks or stated_splits(clips).notna().any()
            lacking = set() if has_splits else {"splits"}
        if lacking:
            names = sorted({option.partition(":")[0].replace("-", "_") for option in lacking})
            flags = " and ".join(f"`{name}=`" for name in names)
            raise InputError(
                f"{self.where} is from a pilot folder, and does not hold the {flags} that its pilots were "
                "made with. Give that folder or `pilot`'s whole result as the pilots, "
                f"or give the same {flags} again."
            )

    def _made_with(self) -> set[str]:
        cells = self.table[MADE_WITH].dropna().astype("str").unique() if MADE_WITH in self.table else []
        return {option for cell in cells for option in cell.split()} - {_NOTHING}

    def trainings(self, domains: Collection[str]) -> Trainings:
        """A name typed with other capitals, or as 0.0 for 0, means the one domain that is like it."""
        spellings = pd.Series(list(domains), [_normalise(name) for name in domains], "str")
        spellings = spellings[~spellings.index.duplicated(keep=False)]
        names = self.table["domain"]
        meant = {name: spellings.get(_normalise(name), name) for name in names.dropna().unique()}
        table = self.table.assign(domain=names.map(meant), ranking=self._rankings())
        is_planned = bool(self.folder) or MADE_WITH in table or _has_our_run_names(table)
        return Trainings.of(table, self.where, is_planned)

    def _rankings(self) -> pd.Series:
        """From the column, else from a control's name, else from what the pilots were made with."""
        columns = self.table.reindex(columns=["ranking", "run"]).astype("str")
        named = columns["run"].str.extract(CONTROL_NAME)["ranking"]
        rankings = columns["ranking"].fillna(named)
        if "ranking" not in self.table and named.notna().any():
            # Then `mixed` has the rule's first candidate, whatever the domains have.
            rankings = rankings.mask(rankings.isna() & columns["run"].str.match(CONTROL_NAME), "")
        if self.folder:
            return rankings.fillna(self.folder.rule.name or "")
        by_score = any(option.startswith("scores:") for option in self._made_with())
        return rankings.fillna(HARDEST if by_score and rankings.isna().all() else "")


def _normalise(name: str) -> str:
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
