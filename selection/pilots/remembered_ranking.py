"""Rank today's clips as a set of pilots ranked theirs, and notice where that cannot be done."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ...common.errors import InputError, some_of
from ...tables.io import TableSource
from ...tables.rows import among, vectors
from ..ranking.features import PLANNER_FEATURES, with_planner_features
from ..ranking.rank import RankingRule, ready_to_rank

logger = logging.getLogger(__name__)

_SAME_SCORE = 1e-6
_OTHER_SCORES = "These are not the scores that ranked the pilots, so their curves may not hold."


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
                f"The pilots took the {self.rule}, which `lower_is_better=True` contradicts. "
                "Leave it out, or run `pilot` with `lower_is_better=True` with a new folder."
            )
        if scores is not None:
            method = "default" if PLANNER_FEATURES in self.rule.features else "paper"
            clips = ready_to_rank(clips, scores, self._with_column_of(asked), method, id_column)[0]
        if self.rule.by_score:
            then = self._as_then(clips, "score")
            clips = clips.assign(
                score=then if scores is None or "score" not in clips else clips["score"].fillna(then)
            )
        return self._with_features_then(clips) if PLANNER_FEATURES in self.rule.features else clips

    def for_other_method(
        self, clips: pd.DataFrame, scores: TableSource | None, asked: RankingRule, method: str, id_column: str
    ) -> tuple[pd.DataFrame, RankingRule]:
        """`clips` and the rule of `method`, which is not the pilots'. Their scores still serve."""
        clips = self.scored(clips, None, asked, id_column)
        rule = replace(
            self._with_column_of(asked),
            by_score=self.rule.by_score or asked.by_score,
            lower_is_better=self.rule.lower_is_better or asked.lower_is_better,
        )
        ready, rule = ready_to_rank(clips, scores, rule, method, id_column)
        if not self.rule.by_score:
            return ready, rule
        clips = ready.assign(score=ready["score"].fillna(clips["score"]))
        if scores is not None and not self.has_scores_of(clips):
            logger.warning(_OTHER_SCORES)
        return clips, replace(rule, by_score=True)

    def _with_column_of(self, asked: RankingRule) -> RankingRule:
        is_named = asked.score_column != "score"
        return replace(self.rule, score_column=asked.score_column) if is_named else self.rule

    def _with_features_then(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Only clips that the pilots did not know keep the features that they come with."""
        then = vectors(self._as_then(clips, PLANNER_FEATURES).to_frame(), PLANNER_FEATURES, "the pilots")
        if (
            PLANNER_FEATURES in clips
            and (now := vectors(clips, PLANNER_FEATURES, "the scores")).shape == then.shape
        ):
            then = np.where(np.isnan(then), now, then)
        return with_planner_features(clips, then)

    def warn_of_differences(self, clips: pd.DataFrame, has_own_scores: bool) -> None:
        """The curves describe clips ranked as the pilots' were, so their rule holds."""
        if has_own_scores and not self.has_scores_of(clips):
            logger.warning(
                _OTHER_SCORES
                if self.rule.by_score
                else f"The pilots took {self.rule}, so the selection does too. "
                "To take the hardest clips first, run `pilot` with `scores=` with a new folder."
            )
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
