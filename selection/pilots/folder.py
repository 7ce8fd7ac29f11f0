"""A set of pilots: their table and clip lists, and the domains and ranking that they were made for."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from ...common import display
from ...common.errors import InputError, pluralise, some_of
from ...common.files import StrPath
from ...common.store import atomic_update, lock_folder, read_manifest, write_manifest
from ...drives.grouping import find_renames
from ...drives.held_out import HELD_OUT, split_of_drives
from ...tables.io import read_table, write_table
from ...tables.rows import is_in, look_up
from ..pool import Pool
from ..ranking.scores import RankingRule, RememberedRanking
from ..scaling.fit import check_domain_count
from .results import CLIP_LIST, collect_results, read_pilot_table

logger = logging.getLogger(__name__)

PILOTS_TABLE = "pilots.csv"
PILOTS_MANIFEST = "pilots.json"
PILOT_COLUMNS = ["run", "domain", "clips", "seed", "score"]
CONTROL_NAME = r"^(?:base|mixed(?:-(?P<ranking>[a-z]+))?)-seed\d+(?:-b)*$"
_MADE_FOR = "made_for.parquet"
_FORMAT = 1
_DESIGN = ("method", "sizes", "seeds", "control_size", "has_default_sizes")


@dataclass(frozen=True, repr=False)
class Pilots:
    """Small trainings, each on the base set and a few more clips, whose scores give the scaling curves.

    Attributes:
        table: A row for each domain of each pilot: `run`, `domain`, `clips`, `seed`, `ranking`, and
            `score` to fill in.
        clip_lists: For each run, the clips to add to the base set.
        method: The name of the method that ranked those clips.
        rule: What it ranked the domains' pilots by.
        sizes: The clips that a domain's pilots add, unless it has too few.
        seeds: Each pilot is trained once with each.
        made_for: The clips as they were: their `domain`, what ranked them, and what kept any out of the pool.
        failed: For each run that failed or left an unusable result, the reason.
        control_size: The clips that a mixed pilot adds.
        has_default_sizes: Whether `sizes` came from the pool and the budget.
        advice: Once all have scores, what they support, and whether more pilots would change the selection.
    """

    table: pd.DataFrame
    clip_lists: Mapping[str, pd.DataFrame]
    method: str
    rule: RankingRule
    sizes: list[int]
    seeds: list[int]
    made_for: pd.DataFrame
    failed: Mapping[str, str] = field(default_factory=dict)
    control_size: int = 0
    has_default_sizes: bool = False
    advice: Sequence[str] = ()

    @property
    def ranking(self) -> RememberedRanking:
        return RememberedRanking(self.rule, self.made_for)

    @property
    def pool(self) -> Pool:
        """The clips that the pilots were drawn from, with their domains."""
        marks = self.made_for
        is_open = ~marks["excluded"] & (marks["split"] == "pool" if "split" in marks else True)
        clips = marks[is_open & is_in(marks["domain"], self.table["domain"])].reset_index(drop=True)
        return Pool(clips, clips[:0], self.rule, budget=len(clips), seed=0)

    @property
    def controls(self) -> list[str]:
        """The base and the mixed pilots. Where these differ in their ranking, a trainer runs them first."""
        return self.table["run"][is_control(self.table)].unique().tolist()

    @property
    def tests_ranking(self) -> bool:
        return "ranking" in self.table and self.table["ranking"][is_control(self.table)].nunique() > 1

    def summary(self) -> pd.DataFrame:
        """A row a training. A mixed one has the domain "mixed", and all its clips."""
        table = self.table.reindex(columns=PILOT_COLUMNS)
        clips = table.groupby(["run", "seed"], dropna=False)["clips"].transform("sum")
        is_mixed = in_mixtures(table)
        table.loc[is_mixed, "domain"], table.loc[is_mixed, "clips"] = "mixed", clips
        return table[~(is_mixed & table.duplicated(["run", "seed"]))].drop(columns="seed")

    def __repr__(self) -> str:
        return "\n".join([f"Pilots, {self.rule}", self.summary().to_string(index=False), *self.advice])

    def _repr_html_(self) -> str:
        shown = self.summary().rename(columns=str.capitalize)
        shown["Score"] = [
            f"failed: {self.failed[run]}" if run in self.failed else format_score(score)
            for run, score in zip(shown["Run"], shown["Score"], strict=True)
        ]
        table = display.table(shown.to_dict("records"))
        return display.card(f"Pilots, {self.rule}", table, display.lines(self.advice))

    @classmethod
    def load(cls, folder: StrPath, table: StrPath | None = None) -> Self:
        """Read a pilot folder, with the results that have arrived. `table` stands in for its pilots.csv."""
        folder = Path(folder)
        if not (folder / PILOTS_MANIFEST).is_file():
            raise InputError(f"{folder} has no {PILOTS_MANIFEST}. Give the folder that `pilot -o` wrote.")
        manifest = read_manifest(folder / PILOTS_MANIFEST, _FORMAT)
        rule = RankingRule(**manifest["ranking"])
        rows = pd.DataFrame(columns=PILOT_COLUMNS)
        if table or (folder / PILOTS_TABLE).exists():
            rows = read_pilot_table(table or folder / PILOTS_TABLE, rule.score_column)
        check_domain_count(rows["domain"][rows["clips"] > 0].nunique())
        failed: dict[str, str] = {}
        if "run" in rows and len(rows):
            rows, failed = collect_results(rows, folder, rule.score_column)
        lists = {
            file.parent.name: read_table(file, "pilot's clips", ["clip_id"])
            for file in sorted(folder.glob(f"*/{CLIP_LIST}"))
        }
        clips = read_table(folder / _MADE_FOR, "pilots' domains", ["clip_id", "domain"])
        design = {name: manifest[name] for name in _DESIGN if name in manifest}
        return cls(rows, lists, rule=rule, made_for=clips, failed=failed, **design)

    def save(self, folder: StrPath) -> None:
        """Write the folder. It may hold these pilots already, but no others, and no score that they lack."""
        folder = Path(folder)
        with lock_folder(folder):
            if stored := load_if_present(folder):
                self._refuse_to_lose(stored, folder)
            self.write(folder)

    def _refuse_to_lose(self, stored: Pilots, folder: Path) -> None:
        def ids(pilots: Pilots, run: str) -> list[str] | None:
            return pilots.clip_lists[run]["clip_id"].tolist() if run in pilots.clip_lists else None

        def finished(pilots: Pilots) -> set[str]:
            return set(pilots.summary().dropna(subset="score")["run"].astype("str"))

        others = {run for run in stored.clip_lists if ids(stored, run) != ids(self, run)}
        if lost := sorted(others | (finished(stored) - finished(self)), key=str):
            raise InputError(
                f"{folder} holds pilots or scores that these lack: {some_of(lost)}. Choose another folder."
            )

    def write(self, folder: Path, reranked: Collection[str] = ()) -> None:
        """`save`, for a job that has held the folder since it read it."""
        rule = {name: value for name, value in asdict(self.rule).items() if value != ""}
        design = {name: getattr(self, name) for name in _DESIGN} | {"ranking": rule}
        with atomic_update(folder) as draft:
            write_manifest(draft / PILOTS_MANIFEST, _FORMAT, design)
            write_table(self.made_for, draft / _MADE_FOR)
            write_table(self.table, draft / PILOTS_TABLE)
            for run, clips in self.clip_lists.items():
                # Jobs may be reading the lists that are there.
                if run in reranked or not (folder / run / CLIP_LIST).exists():
                    write_table(clips, draft / run / CLIP_LIST)

    def follow_renames(self, clips: pd.DataFrame) -> Self:
        """These pilots under the domains' present names. Refuses domains that were cut differently."""
        renamed = find_renames(self.made_for, clips)
        if renamed is None:
            raise InputError(
                "The pilots were made for other domains: the clips have been clustered or merged since. "
                "Use the domains that the pilots were made for, or run `pilot` in a new folder."
            )
        if not renamed:
            return self
        logger.info(f"Following {pluralise(len(renamed), 'renamed domain')}: {some_of(renamed.values())}.")
        table, made_for = (own.replace({"domain": renamed}) for own in (self.table, self.made_for))
        return replace(self, table=table, made_for=made_for)

    def check_score_column(self, name: str) -> None:
        """Refuse to let scores that were collected from one column of the results pass for another's."""
        has_collected = "result" in self.table and self.table["result"].notna().any()
        if has_collected and name not in (self.rule.score_column, *self.table):
            raise InputError(
                f"The pilots' scores are from the column {self.rule.score_column!r} of their results, not "
                f"{name!r}. Leave out `score_column=`, or run `pilot` with it in a new folder."
            )

    def check_drawn_from(self, pool: pd.DataFrame, clips: pd.DataFrame) -> None:
        """Refuse pilots that trained on clips which are now held out."""
        held_out = clips["clip_id"][~is_in(clips["clip_id"], pool["clip_id"])]
        if leaky := [run for run, own in self.clip_lists.items() if is_in(own["clip_id"], held_out).any()]:
            raise InputError(
                f"The pilots {some_of(leaky)} list clips that `splits=` or `exclude=` keep out of the pool. "
                "Choose a new folder for pilots of this pool."
            )

    def check_splits(self, clips: pd.DataFrame, splits: pd.Series) -> None:
        """Refuse splits that hold out what the pilots trained on, or release what they held out."""
        before = look_up(clips, self.made_for.reindex(columns=["clip_id", "split"]), "split").astype("str")
        listed = pd.concat([own["clip_id"] for own in self.clip_lists.values()] or [clips["clip_id"][:0]])
        was_trained = (before == "base") | is_in(clips["clip_id"], listed)
        # A drive that the pilots' own splits held out too is not a contradiction.
        was_trained &= ~split_of_drives(clips, [self.made_for]).isin(HELD_OUT)
        is_moved = before.isin(HELD_OUT) & splits.notna() & (splits != before)
        if len(moved := clips["clip_id"][is_moved | (was_trained & splits.isin(HELD_OUT))]):
            raise InputError(
                f"The splits contradict the pilots in {pluralise(len(moved), 'clip')}: {some_of(moved)}. "
                "What was trained on cannot be held out, and what was held out must stay so. Give the splits "
                "that the pilots were made with, or run `pilot` in a new folder."
            )


def load_if_present(folder: Path) -> Pilots | None:
    """The pilots in a folder that is to be written. Parts of pilots without a manifest are refused."""
    if (folder / PILOTS_MANIFEST).exists():
        return Pilots.load(folder)
    if any(any(folder.glob(part)) for part in (PILOTS_TABLE, _MADE_FOR, f"*/{CLIP_LIST}")):
        raise InputError(f"{folder} holds parts of other pilots. Choose a new folder, or empty this one.")
    return None


def in_mixtures(table: pd.DataFrame) -> pd.Series:
    """Whether each row is of a mixed pilot, which has a row for each domain."""
    return table["run"].notna() & table.duplicated(["run", "seed"], keep=False)


def is_control(table: pd.DataFrame) -> pd.Series:
    """Whether each row is of the base, or of a pilot that is drawn from the whole pool."""
    return table["run"].astype("str").str.match(CONTROL_NAME) | in_mixtures(table)


def format_score(score: float) -> str:
    return "pending" if pd.isna(score) else f"{score:.6g}"
