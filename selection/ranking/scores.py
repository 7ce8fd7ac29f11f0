"""A scores table, joined to clips: a planner's score, entropy and features for each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from ...drives.scores import ClipRows, clip_scores, read_score_rows, usable_scores
from ...tables.io import TableSource, describe
from ...tables.rows import numbers, vectors
from ...tables.schema import Need
from ..scaling.curves import Floats
from .coverage import difficulty_of
from .features import Matrix, with_planner_features


class PlannerOutput:
    def __init__(self, source: TableSource, needs: Sequence[Need], score_column: str, id_column: str) -> None:
        self._rows = read_score_rows(source, needs, score_column, id_column)
        self._where, self._score_column = describe(source, "scores"), score_column

    def has(self, column: str) -> bool:
        return column in self._rows and bool(self._rows[column].notna().any())

    @cached_property
    def _scored(self) -> pd.DataFrame:
        return usable_scores(self._rows, self._where, self._score_column)

    def with_scores(self, clips: pd.DataFrame) -> pd.DataFrame:
        return clips.assign(score=clip_scores(clips, self._scored, self._where))

    def with_entropy(self, clips: pd.DataFrame) -> pd.DataFrame:
        if not self.has("entropy"):
            return clips
        return clips.assign(entropy=self._means(clips, numbers(self._rows, "entropy", self._where)[:, None]))

    def with_features(self, clips: pd.DataFrame, weights: Floats | None = None) -> pd.DataFrame:
        if "features" not in self._rows or not (found := vectors(self._rows, "features", self._where)).size:
            return clips
        return with_planner_features(clips, self._means(clips, found, weights))

    def with_features_of_failures(self, clips: pd.DataFrame, lower_is_better: bool) -> pd.DataFrame:
        """Hard scenes count most, so that two clips are alike if they go wrong in the same way."""
        scores = self._scored["score"].reindex(self._rows.index).to_numpy(float)
        weights = difficulty_of(-scores if lower_is_better else scores)
        return self.with_features(clips, np.nan_to_num(weights, nan=float(np.nanmean(weights))))

    def _means(self, clips: pd.DataFrame, values: Matrix, weights: Floats | None = None) -> Matrix:
        known = np.isfinite(values).all(axis=1)
        rows = slice(None) if known.all() else known
        matched = ClipRows(clips, pd.DataFrame(self._rows.filter(["clip_id", "token"])[known]), self._where)
        return matched.mean(values[rows], None if weights is None else weights[rows])
