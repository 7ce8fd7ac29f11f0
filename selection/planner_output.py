"""A scores table, joined to clips: a planner's score, entropy and features for each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from ..drives.clip_rows import ClipRows
from ..drives.rows import numbers, vectors
from ..drives.scores import clip_scores, read_score_rows, usable_scores
from ..drives.tables import TableSource, describe
from .features import PLANNER_FEATURES, Matrix


class PlannerOutput:
    def __init__(self, source: TableSource, needs: Sequence[str], score_column: str, id_column: str) -> None:
        self._rows = read_score_rows(source, needs, score_column, id_column)
        self._where, self._score_column = describe(source, "scores"), score_column

    @property
    def has_scores(self) -> bool:
        return "score" in self._rows and bool(self._rows["score"].notna().any())

    def with_scores(self, clips: pd.DataFrame) -> pd.DataFrame:
        scores = usable_scores(self._rows, self._where, self._score_column)
        return clips.assign(score=clip_scores(clips, scores, self._where))

    def with_entropy(self, clips: pd.DataFrame) -> pd.DataFrame:
        if "entropy" not in self._rows:
            return clips
        return clips.assign(entropy=self._means(clips, numbers(self._rows, "entropy", self._where)[:, None]))

    def with_features(self, clips: pd.DataFrame) -> pd.DataFrame:
        if "features" not in self._rows or not (found := vectors(self._rows, "features", self._where)).size:
            return clips
        means = self._means(clips, found)
        offsets = pa.array(np.arange(len(means) + 1) * means.shape[1])
        lists = pa.LargeListArray.from_arrays(offsets, means.ravel(), mask=pa.array(np.isnan(means[:, 0])))
        return clips.assign(
            **{PLANNER_FEATURES: pd.Series(pd.arrays.ArrowExtensionArray(lists), clips.index)}
        )

    def _means(self, clips: pd.DataFrame, values: Matrix) -> Matrix:
        known = np.isfinite(values).all(axis=1)
        ids = self._rows.filter(["clip_id", "token"])[known]
        return ClipRows(clips, ids, self._where).mean(values if known.all() else values[known])
