"""What clips are ranked by: a planner's score, entropy and features, from a table or a pilot folder."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from ...common.errors import InputError
from ...drives.scores import ClipRows, clip_scores, read_score_rows, usable_scores
from ...tables.epdms import MULTIPLIERS, SUB_SCORES
from ...tables.io import TableSource, describe
from ...tables.rows import is_in, look_up, numbers, vectors
from ...tables.schema import fold
from .difficulty import to_difficulty
from .features import PLANNER_FEATURES, Floats, Matrix, feature_columns, with_planner_features

logger = logging.getLogger(__name__)

Needs = Collection[Literal["score", "features", "entropy", "base"]]

HARDEST, BLEND, VARIED, RANDOM = "hardest", "blend", "varied", "random"
DESCRIPTIONS = {
    HARDEST: "",
    BLEND: "a blend of hard and representative clips",
    VARIED: "varied clips first",
    RANDOM: "a representative sample at random",
}
"""The default method's rankings. `RankingRule` describes the first by the columns that there are."""

_SAME_SCORE = 1e-6
_LOSS_NAME = r"(?i)(?<![a-z])(loss|error|r?mse|mae|nll|l2|(min)?[af]de)(?![a-z])"


@dataclass(frozen=True)
class RankingRule:
    """What a ranking had to go by. Pilot folders store these fields."""

    by_score: bool
    """Hardest first. Otherwise varied clips first."""
    lower_is_better: bool = False
    score_column: str = "score"
    features: Sequence[str] = ()
    """The columns that tell near-duplicates, and that predict missing scores."""
    description: str = ""
    """Of a ranking other than hardest first."""
    is_epdms: bool = False

    @property
    def candidates(self) -> tuple[str, ...]:
        """The rankings that controls compare. The first is taken where none has been tested."""
        if not self.by_score:
            return VARIED, RANDOM
        return (HARDEST, BLEND, RANDOM) if self.is_epdms else (BLEND, HARDEST, RANDOM)

    @property
    def name(self) -> str | None:
        """None for a ranking that is not one of the default method's."""
        names = {description: name for name, description in DESCRIPTIONS.items()}
        return names.get(self.description) if self.description or self.by_score else VARIED

    def with_ranking(self, name: str) -> Self:
        if name in (HARDEST, BLEND) and not self.by_score:
            raise InputError(f"`ranking={name!r}` needs `scores=` with a score for the clips.")
        return replace(self, description=DESCRIPTIONS[name])

    def __str__(self) -> str:
        if self.description or not self.by_score:
            return self.description or "varied clips first"
        hardest = f"{'highest' if self.lower_is_better else 'lowest'} {self.score_column} first"
        if not self.features:
            return hardest
        return f"{hardest}, without near-duplicates by {' or '.join(self.features).replace('_', ' ')}"

    def with_column_of(self, asked: Self) -> Self:
        """A `score_column=` that was named overrides the one that pilots remember."""
        return self if asked.score_column == "score" else replace(self, score_column=asked.score_column)


class PlannerOutput:
    """A scores table, with a row for each scene or clip, which is joined to clips."""

    def __init__(self, source: TableSource, needs: Needs, score_column: str, id_column: str) -> None:
        any_of = tuple(name for name in ("score", "features") if name in needs)
        self._rows = read_score_rows(source, [any_of] if "score" in needs else [], score_column, id_column)
        self._where, self._score_column, self._needs = describe(source, "scores"), score_column, needs

    @property
    def is_epdms(self) -> bool:
        """By the column's name, or by NAVSIM's sub-scores beside it."""
        name = fold(self._score_column)
        has_sub_scores = all(any(str(c).startswith(own) for c in self._rows) for own in MULTIPLIERS[:2])
        return "pdms" in name or name in SUB_SCORES or (name == "score" and has_sub_scores)

    def join(self, clips: pd.DataFrame, lower_is_better: bool) -> tuple[pd.DataFrame, bool]:
        """`clips` with what the method needs of this table, and whether that gave them a `score`."""
        needs, weights = self._needs, None
        by_score = self._has("score") or ("score" in needs and not self._has("features"))
        if by_score:
            scored = usable_scores(self._rows, self._where, self._score_column)
            clips = clips.assign(score=clip_scores(clips, scored, self._where))
            if "score" in needs and "features" in needs:
                # Hard scenes count most, so that two clips are alike if they go wrong in the same way.
                scores = scored["score"].reindex(self._rows.index).to_numpy(float)
                difficulty = to_difficulty(-scores if lower_is_better else scores)
                weights = np.nan_to_num(difficulty, nan=float(np.nanmean(difficulty)))
        elif "score" in needs:
            logger.warning("The scores have features but no score column, so no clip counts as harder.")
        if "features" in needs:
            clips = self.with_features(clips, weights)
        if "entropy" in needs and self._has("entropy"):
            entropy = numbers(self._rows, "entropy", self._where)
            clips = clips.assign(entropy=self._means(clips, entropy[:, None]))
        return clips, by_score

    def with_features(self, clips: pd.DataFrame, weights: Floats | None = None) -> pd.DataFrame:
        if "features" not in self._rows or not (found := vectors(self._rows, "features", self._where)).size:
            return clips
        return with_planner_features(clips, self._means(clips, found, weights))

    def _has(self, column: str) -> bool:
        return column in self._rows and bool(self._rows[column].notna().any())

    def _means(self, clips: pd.DataFrame, values: Matrix, weights: Floats | None = None) -> Matrix:
        known = np.isfinite(values).all(axis=1)
        rows = slice(None) if known.all() else known
        matched = ClipRows(clips, pd.DataFrame(self._rows.filter(["clip_id", "token"])[known]), self._where)
        return matched.mean(values[rows], None if weights is None else weights[rows])


class RankingInputs(NamedTuple):
    """All clips with their scores and features, the rule that these allow, and the table they came from."""

    clips: pd.DataFrame
    rule: RankingRule
    output: PlannerOutput | None = None


def join_scores(
    clips: pd.DataFrame, scores: TableSource | None, rule: RankingRule, needs: Needs, id_column: str
) -> RankingInputs:
    """`clips` with what a method `needs` of `scores`, and the `rule` narrowed to what there is."""
    if isinstance(scores, pd.Series) and _has_row_numbers(scores.index, len(clips)):
        raise InputError(
            "`scores=` is a Series with row numbers for an index, so its clips are unknown. Index it by clip "
            "id, or if these numbers are the ids, say so with `.rename_axis('clip_id')`."
        )
    output = None if scores is None else PlannerOutput(scores, needs, rule.score_column, id_column)
    if output:
        clips, by_score = output.join(clips, rule.lower_is_better)
        if by_score and not rule.lower_is_better and re.search(_LOSS_NAME, rule.score_column):
            logger.warning(
                f"A higher {rule.score_column} is taken as better. For a loss, give `lower_is_better=True`."
            )
        is_epdms = by_score and output.is_epdms and not rule.lower_is_better
        rule = replace(rule, by_score=by_score, is_epdms=is_epdms)
    # Without scores, drives and groups of like captions vary the clips as well as TF-IDF would, and faster.
    features = feature_columns(clips) if "features" in needs else ()
    features = tuple(name for name in features if rule.by_score or name != "caption")
    return RankingInputs(clips, replace(rule, features=features), output)


def _has_row_numbers(index: pd.Index, rows: int) -> bool:
    """Also after a table has been sorted or filtered."""
    if index.name is not None or index.dtype.kind != "i" or index.empty:
        return False
    return 0 <= index.min() <= index.max() < max(rows, len(index))


@dataclass(frozen=True)
class RememberedRanking:
    """Ranks today's clips as a set of pilots ranked theirs, and notices where that cannot be done."""

    rule: RankingRule
    made_for: pd.DataFrame

    def join(
        self,
        clips: pd.DataFrame,
        scores: TableSource | None,
        asked: RankingRule,
        id_column: str,
        needs: Needs,
    ) -> pd.DataFrame:
        """`clips` with `scores`, read as the pilots' were, or else with what ranked the pilots."""
        if self.rule.by_score and asked.lower_is_better and not self.rule.lower_is_better:
            raise InputError(
                "The pilots took higher scores to be better, which `lower_is_better=True` contradicts. "
                "Leave it out, or run `pilot` in a new folder with `lower_is_better=True`."
            )
        has_features = PLANNER_FEATURES in self.rule.features
        if scores is not None:
            used: Needs = [need for need in needs if has_features or need != "features"]
            clips = join_scores(clips, scores, self.rule.with_column_of(asked), used, id_column).clips
        if self.rule.by_score:
            stored = look_up(clips, self.made_for, "score")
            is_new = scores is not None and "score" in clips
            clips = clips.assign(score=clips["score"].fillna(stored) if is_new else stored)
        return self._with_stored_features(clips) if has_features else clips

    def has_scores_of(self, clips: pd.DataFrame) -> bool:
        """Whether the pilots' pool still has the scores that ranked it, and no others."""
        if not self.rule.by_score:
            return PLANNER_FEATURES in self.rule.features
        stored, marks = look_up(clips, self.made_for, "score"), self.made_for
        pool = marks["clip_id"][~marks["excluded"] & (marks["split"] == "pool" if "split" in marks else True)]
        is_new = stored.isna() & clips["score"].notna() & is_in(clips["clip_id"], pool)
        return not (is_new | ((stored - clips["score"]).abs() > _SAME_SCORE)).any()

    def _with_stored_features(self, clips: pd.DataFrame) -> pd.DataFrame:
        """Only clips that the pilots did not know keep the features that they come with."""
        cells = look_up(clips, self.made_for, PLANNER_FEATURES)
        stored = vectors(cells.to_frame(PLANNER_FEATURES), PLANNER_FEATURES, "the pilots")
        if PLANNER_FEATURES in clips:
            current = vectors(clips, PLANNER_FEATURES, "the scores")
            stored = np.where(np.isnan(stored), current, stored) if current.shape == stored.shape else stored
        return with_planner_features(clips, stored)
