"""A set of pilots: their table and clip lists, and the domains and ranking that they were made for."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from ..drives.errors import InputError, counted, some_of
from ..drives.files import StrPath, read_manifest, write_manifest
from ..drives.rows import among
from ..drives.tables import TableSource, read_table, write_table
from .pilot_results import CLIP_LIST, collect_results
from .pilot_table import read_pilot_table
from .ranking import RankingRule, with_scores

logger = logging.getLogger(__name__)

PILOTS_TABLE = "pilots.csv"
PILOTS_MANIFEST = "pilots.json"
PILOT_COLUMNS = ["run", "domain", "clips", "seed", "score"]
_MADE_FOR = "made_for.parquet"
_FORMAT = 1
_SAME_SCORE = 1e-6


@dataclass(frozen=True, repr=False)
class Pilots:
    table: pd.DataFrame
    """A row a pilot: `run`, `domain`, `clips`, `seed`, and `score` for you to fill in."""
    clip_lists: Mapping[str, pd.DataFrame]
    """For each run, the clips to add to the base set."""
    rule: RankingRule
    sizes: list[int]
    seeds: list[int]
    made_for: pd.DataFrame
    """The clips then: their `domain`, the `score` that ranked them, and what kept them out of the pool."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """For each run that failed or left an unusable result, the reason."""

    def __repr__(self) -> str:
        return f"Pilots, {self.rule}\n{self.table.to_string(index=False)}"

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
        return cls(rows, lists, rule, manifest["sizes"], manifest["seeds"], made_for, unusable)

    def save(self, folder: StrPath) -> None:
        """Write the folder. Clip lists that are there stay as they are, since jobs may be reading them."""
        folder = Path(folder)
        design = {"ranking": asdict(self.rule), "sizes": self.sizes, "seeds": self.seeds}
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

    def scored(
        self, clips: pd.DataFrame, scores: TableSource | None, asked: RankingRule, id_column: str
    ) -> pd.DataFrame:
        """`clips` with `scores`, read as the pilots' were, or else with the scores that ranked the pilots."""
        if self.rule.by_score and asked.lower_is_better and not self.rule.lower_is_better:
            raise InputError(
                f"The pilots took the {self.rule}, which --lower-is-better contradicts. "
                "Leave it out, or run `pilot --lower-is-better` with a new folder."
            )
        if scores is not None:
            column = self.rule.score_column if asked.score_column == "score" else asked.score_column
            return with_scores(clips, scores, column, id_column)
        return clips.assign(score=self._scores_then(clips)) if self.rule.by_score else clips

    def has_scores_of(self, clips: pd.DataFrame) -> bool:
        """Whether the clips that the pilots knew still have the scores that ranked them."""
        return not ((self._scores_then(clips) - clips["score"]).abs() > _SAME_SCORE).any()

    def _scores_then(self, clips: pd.DataFrame) -> pd.Series:
        return clips["clip_id"].map(self.made_for.set_index("clip_id")["score"])
