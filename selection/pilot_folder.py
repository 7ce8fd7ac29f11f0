"""A set of pilots: their table and clip lists, and the domains and ranking that they were made for."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from ..drives import display
from ..drives.errors import InputError, counted, some_of
from ..drives.files import StrPath, read_manifest, write_manifest
from ..drives.rows import among
from ..drives.tables import read_table, write_table
from .pilot_results import CLIP_LIST, collect_results
from .pilot_table import read_pilot_table
from .ranking import RankingRule
from .remembered_ranking import RememberedRanking

logger = logging.getLogger(__name__)

PILOTS_TABLE = "pilots.csv"
PILOTS_MANIFEST = "pilots.json"
PILOT_COLUMNS = ["run", "domain", "clips", "seed", "score"]
_MADE_FOR = "made_for.parquet"
_FORMAT = 1


@dataclass(frozen=True, repr=False)
class Pilots:
    table: pd.DataFrame
    """A row for each domain of each pilot: `run`, `domain`, `clips`, `seed`, and `score` to fill in."""
    clip_lists: Mapping[str, pd.DataFrame]
    """For each run, the clips to add to the base set."""
    method: str
    rule: RankingRule
    sizes: list[int]
    seeds: list[int]
    made_for: pd.DataFrame
    """The clips then: their `domain`, what ranked them, and what kept them out of the pool."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """For each run that failed or left an unusable result, the reason."""

    @property
    def ranking(self) -> RememberedRanking:
        return RememberedRanking(self.rule, self.made_for)

    def summary(self) -> pd.DataFrame:
        """A row a training. A mixed one has the domain "mixed", and all its clips."""
        table = self.table.reindex(columns=PILOT_COLUMNS)
        clips = table.groupby(["run", "seed"], dropna=False)["clips"].transform("sum")
        is_mixed = in_mixtures(table)
        table.loc[is_mixed, "domain"], table.loc[is_mixed, "clips"] = "mixed", clips
        return table[~(is_mixed & table.duplicated(["run", "seed"]))].drop(columns="seed")

    def __repr__(self) -> str:
        return f"Pilots, {self.rule}\n{self.summary().to_string(index=False)}"

    def _repr_html_(self) -> str:
        rows = (
            {
                "Run": row["run"],
                "Domain": row["domain"],
                "Clips": row["clips"],
                "Score": f"failed: {self.failed[row['run']]}"
                if row["run"] in self.failed
                else shown_score(row["score"]),
            }
            for row in self.summary().to_dict("records")
        )
        return display.card(f"Pilots, {self.rule}", display.table(rows))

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
        rows, unusable = (
            collect_results(rows, folder, rule.score_column) if "run" in rows and len(rows) else (rows, {})
        )
        lists = {
            file.parent.name: read_table(file, "pilot's clips", ["clip_id"])
            for file in sorted(folder.glob(f"*/{CLIP_LIST}"))
        }
        made_for = read_table(folder / _MADE_FOR, "pilots' domains", ["clip_id", "domain"])
        return cls(
            rows, lists, manifest["method"], rule, manifest["sizes"], manifest["seeds"], made_for, unusable
        )

    def save(self, folder: StrPath) -> None:
        """Write the folder. Clip lists that are there stay as they are, since jobs may be reading them."""
        folder = Path(folder)
        design = {
            "method": self.method,
            "ranking": asdict(self.rule),
            "sizes": self.sizes,
            "seeds": self.seeds,
        }
        write_table(self.made_for, folder / _MADE_FOR)
        if not (folder / PILOTS_MANIFEST).exists():
            # From here on the folder is known as ours, so a rerun can finish it.
            write_manifest(folder / PILOTS_MANIFEST, _FORMAT, design)
        for run, clips in self.clip_lists.items():
            if not (folder / run / CLIP_LIST).exists():
                write_table(clips, folder / run / CLIP_LIST)
        write_table(self.table, folder / PILOTS_TABLE)
        write_manifest(folder / PILOTS_MANIFEST, _FORMAT, design)

    def following(self, clips: pd.DataFrame) -> Self:
        """These pilots under the domains' present names. Refuses domains that were cut differently."""
        pairs = self.made_for[["clip_id", "domain"]].merge(clips[["clip_id", "domain"]], on="clip_id")
        pairs = pairs[["domain_x", "domain_y"]].dropna().drop_duplicates()
        if pairs.empty or not (pairs["domain_x"].is_unique and pairs["domain_y"].is_unique):
            raise InputError(
                "The pilots were made for other domains: the clips have been clustered or merged since. "
                "Use the domains that the pilots were made for, or run `pilot` with a new folder."
            )
        renamed = {old: new for old, new in pairs.to_numpy().tolist() if old != new}
        if not renamed:
            return self
        logger.info(f"Following {counted(len(renamed), 'renamed domain')}: {some_of(renamed.values())}.")
        table = self.table.assign(domain=self.table["domain"].replace(renamed))
        return replace(
            self, table=table, made_for=self.made_for.assign(domain=self.made_for["domain"].replace(renamed))
        )

    def check_drawn_from(self, pool: pd.DataFrame, clips: pd.DataFrame) -> None:
        """Refuse pilots that trained on clips which are now held out."""
        held_out = clips["clip_id"][~among(clips["clip_id"], pool["clip_id"])]
        if leaky := [
            run for run, listed in self.clip_lists.items() if among(listed["clip_id"], held_out).any()
        ]:
            raise InputError(
                f"The pilots {some_of(leaky)} list clips that --splits or --exclude keep out of the pool. "
                "Choose a new folder for pilots of this pool."
            )


def in_mixtures(table: pd.DataFrame) -> pd.Series:
    return table["run"].notna() & table.duplicated(["run", "seed"], keep=False)


def shown_score(score: float) -> str:
    return "pending" if pd.isna(score) else f"{score:.6g}"
