"""Rank today's clips as a set of pilots ranked theirs, and notice where that cannot be done."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..drives.errors import InputError, some_of
from ..drives.rows import among, vectors
from ..drives.tables import TableSource
from .features import PLANNER_FEATURES, with_planner_features
from .ranking import RankingRule, ready_to_rank

logger = logging.getLogger(__name__)

_SAME_SCORE = 1e-6


@dataclass(frozen=True)
class RememberedRanking:
    rule: RankingRule
    made_for: pd.DataFrame

    def scored(
        self, clips: pd.DataFrame, scores: TableSource | None, asked: RankingRule, id_column: str
    ) -> pd.DataFrame:
        """`clips` with `scores`, read as the pilots' were, or else with what ranked the pilots."""
        if self.rule.by_score and asked.lower_is_better and not self.rule.lower_is_better:
            raise InputError(
                f"The pilots took the {self.rule}, which --lower-is-better contradicts. "
                "Leave it out, or run `pilot --lower-is-better` with a new folder."
            )
        if scores is not None:
            asked = (
                self.rule
                if asked.score_column == "score"
                else replace(self.rule, score_column=asked.score_column)
            )
            method = "default" if PLANNER_FEATURES in self.rule.features else "paper"
            clips = ready_to_rank(clips, scores, asked, method, id_column)[0]
        if self.rule.by_score:
            then = self._as_then(clips, "score")
            clips = clips.assign(
                score=then if scores is None or "score" not in clips else clips["score"].fillna(then)
            )
        return self._with_features_then(clips) if PLANNER_FEATURES in self.rule.features else clips

    def _with_features_then(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Only clips that the pilots did not know keep the features that they come with."""
        then = vectors(self._as_then(clips, PLANNER_FEATURES).to_frame(), PLANNER_FEATURES, "the pilots")
        if (
            PLANNER_FEATURES in clips
            and (now := vectors(clips, PLANNER_FEATURES, "the scores")).shape == then.shape
        ):
            then = np.where(np.isnan(then), now, then)
        return with_planner_features(clips, then)

    def warn_of_differences(self, clips: pd.DataFrame, method: str, has_own_scores: bool) -> None:
        """The curves describe clips ranked as the pilots' were, so their rule holds."""
        same = f"The pilots took {self.rule}, so the selection does too."
        if has_own_scores and not self.has_scores_of(clips):
            logger.warning(
                "These are not the scores that ranked the pilots, so their curves may not hold."
                if self.rule.by_score
                else f"{same} To take the hardest clips first, run `pilot --scores` with a new folder."
            )
        if method == "paper" and self.rule.features:
            logger.warning(f"{same} For the published ranking, run `pilot --method paper` with a new folder.")
        if lacking := [name for name in self.rule.features if name not in clips]:
            logger.warning(
                f"The clips lack the {some_of(lacking)} that ranked the pilots, so they rank otherwise."
            )

    def has_scores_of(self, clips: pd.DataFrame) -> bool:
        """Whether the pilots' pool still has the scores that ranked it, and no others."""
        if not self.rule.by_score:
            return PLANNER_FEATURES in self.rule.features
        then, marks = self._as_then(clips, "score"), self.made_for
        pool = marks["clip_id"][~marks["excluded"] & (marks["split"] == "pool" if "split" in marks else True)]
        is_new = then.isna() & clips["score"].notna() & among(clips["clip_id"], pool)
        return not (is_new | ((then - clips["score"]).abs() > _SAME_SCORE)).any()

    def _as_then(self, clips: pd.DataFrame, column: str) -> pd.Series:
        return self.made_for.set_index("clip_id")[column].reindex(clips["clip_id"]).set_axis(clips.index)
