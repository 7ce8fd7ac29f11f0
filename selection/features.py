"""The columns that say which clips are alike: a planner's features, an embedding, or the caption."""

from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..drives.rows import vectors
from ..drives.sampling import Rows
from .caption_words import CaptionWords

Matrix = NDArray[np.floating]

PLANNER_FEATURES = "planner_features"
"""A working column: the mean of the `features` of a clip's scenes."""
FEATURE_COLUMNS = (PLANNER_FEATURES, "features", "embedding", "caption")
"""Best first."""
_SAMPLE, _BENDS = 10_000, 256


def feature_columns(clips: pd.DataFrame) -> tuple[str, ...]:
    """Those of `FEATURE_COLUMNS` that these clips have. A `features` column of prose is not one."""
    filled = [name for name in FEATURE_COLUMNS if name in clips and clips[name].notna().any()]
    return tuple(name for name in filled if name == "caption" or clips[name].dtype != "str")


def with_planner_features(clips: pd.DataFrame, matrix: Matrix) -> pd.DataFrame:
    """A row of NaN is a clip without any."""
    offsets, absent = np.arange(len(matrix) + 1) * matrix.shape[1], np.asarray(np.isnan(matrix).all(axis=1))
    lists = pa.LargeListArray.from_arrays(pa.array(offsets), pa.array(matrix.ravel()), mask=pa.array(absent))
    return clips.assign(**{PLANNER_FEATURES: pd.Series(pd.arrays.ArrowExtensionArray(lists), clips.index)})


class Features:
    """One of `FEATURE_COLUMNS`. Rows count along `order`, which must start with a fair sample."""

    def __init__(self, clips: pd.DataFrame, column: str, order: Rows) -> None:
        self.is_text, self._cells, self._order = column == "caption", clips[column], order
        if self.is_text:
            text = self._cells.astype("str")
            known = (text.str.len() > 0) & ~text.str.isspace()
        else:
            self._vectors = vectors(clips, column, "the clips")
            known = np.isfinite(self._vectors).all(axis=1)
        self.known: NDArray[np.bool_] = np.asarray(known, bool)[order]
        self._sample = order[self.known][:_SAMPLE]

    def points(self, rows: Rows) -> Matrix:
        """Near one another where clips are alike."""
        return self._words.sketches(self._order[rows]) if self.is_text else self._vectors[self._order[rows]]

    def predictors(self, rows: Rows) -> csr_array | Matrix:
        """Rows of about unit length, in which a linear model can find what makes a clip hard."""
        if self.is_text:
            return self._words.vectors(self._order[rows])
        centre, spread, bends = self._standards
        plain = (self._vectors[self._order[rows]] - centre) / spread
        bent = np.maximum(plain @ bends[1:] + bends[0], 0)
        return np.hstack([plain, bent / np.float32(np.sqrt(_BENDS))])

    @cached_property
    def _words(self) -> CaptionWords:
        return CaptionWords(self._cells, self._sample)

    @cached_property
    def _standards(self) -> tuple[Matrix, Matrix, Matrix]:
        sample = self._vectors[self._sample]
        spread = sample.std(axis=0) * np.float32(np.sqrt(sample.shape[1]))
        bends = np.random.default_rng(0).standard_normal((sample.shape[1] + 1, _BENDS), np.float32)
        return sample.mean(axis=0), np.where(spread > 0, spread, 1), bends
