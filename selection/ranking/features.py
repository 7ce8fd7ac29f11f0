"""What says which clips are alike: a planner's features, an embedding, or the caption's TF-IDF."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...common.cores import usable_cores
from ...common.errors import InputError
from ...drives.grouping import Rows
from ...tables.rows import vectors

_HASH_BUCKETS = 1 << 13
_PROJECTED_WIDTH = 64
# In scripts without spaces, each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_ROWS_AT_ONCE = 20_000

Floats = NDArray[np.float64]
Matrix = NDArray[np.floating]

PLANNER_FEATURES = "planner_features"
"""A working column: the mean of the `features` of a clip's scenes."""
FEATURE_COLUMNS = (PLANNER_FEATURES, "features", "embedding", "caption")
"""Best first."""
MOST_CAPTIONS_READ = 100_000
"""A larger pool's captions are not searched for rare kinds, nor for the base set's near-duplicates."""
_SAMPLE, _RELU_FEATURES = 10_000, 256


class HashedTfidf:
    def __init__(self, captions: pd.Series, sample: Rows) -> None:
        """Document frequencies are counted in the rows of `sample`."""
        text = pa.table([pa.array(captions.astype("str"), pa.large_string())], ["text"])
        self._text = text["text"].combine_chunks()
        counts = _has_words(self._text.take(sample)).sum(axis=0)
        self._idf = np.log((len(sample) + 2) / (counts + 1)).astype(np.float32)

    def vectors(self, rows: Rows) -> csr_array:
        """Binary TF-IDF at unit length."""
        words = _has_words(self._text.take(rows))
        words.data = self._idf[words.indices]
        words.data /= np.repeat(np.sqrt(words @ self._idf), np.diff(words.indptr))
        return words

    def project(self, rows: Rows) -> NDArray[np.float32]:
        """A Gaussian random projection of `vectors`, which keeps their distances."""
        axes = np.random.default_rng(0).standard_normal((_HASH_BUCKETS, _PROJECTED_WIDTH), np.float32)
        with ThreadPoolExecutor(min(usable_cores(), 8)) as workers:
            return np.concatenate(list(workers.map(lambda some: self.vectors(some) @ axes, in_batches(rows))))


def in_batches(rows: Rows) -> list[Rows]:
    """Few enough at a time that their vectors fit in memory."""
    return np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)


def _has_words(text: pa.Array) -> csr_array:
    """A 0/1 matrix whose columns are hashes of words."""
    pieces = pc.ascii_split_whitespace(text)
    spelled = pieces.flatten().dictionary_encode()
    assert isinstance(spelled, pa.DictionaryArray)
    if pc.any(pc.match_substring_regex(spelled.dictionary, f"{_UNSPACED}.|.{_UNSPACED}")).as_py():
        return _has_words(pc.replace_substring_regex(text, _UNSPACED, r" \0 "))
    words = pc.replace_substring_regex(pc.utf8_lower(spelled.dictionary), r"[^\pL\pN]", "")
    hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)
    columns = (hashes % _HASH_BUCKETS).astype(np.int32)[np.asarray(spelled.indices)]
    has = csr_array((np.ones(len(columns), np.float32), columns, pieces.offsets), (len(text), _HASH_BUCKETS))
    # Twice transposed, each row is sorted in linear time, and then repeats are cheap to drop.
    has = has.tocsc().tocsr()
    has.sum_duplicates()
    has.data[:] = 1
    return has


def feature_columns(clips: pd.DataFrame) -> tuple[str, ...]:
    """Those of `FEATURE_COLUMNS` that these clips have. A `features` column of prose is not one."""
    filled = [name for name in FEATURE_COLUMNS if name in clips and clips[name].notna().any()]
    return tuple(name for name in filled if name == "caption" or clips[name].dtype != "str")


def best_feature_column(clips: pd.DataFrame, needed_by: str) -> str:
    if not (columns := feature_columns(clips)):
        raise InputError(
            f"{needed_by} needs `scores=` with features for the pool's clips, or clips with captions."
        )
    return columns[0]


def with_planner_features(clips: pd.DataFrame, matrix: Matrix) -> pd.DataFrame:
    """A row of NaN is a clip without any."""
    offsets = pa.array(np.arange(len(matrix) + 1) * matrix.shape[1])
    absent = pa.array(np.asarray(np.isnan(matrix).all(axis=1)), pa.bool_())
    lists = pa.LargeListArray.from_arrays(offsets, pa.array(matrix.ravel()), mask=absent)
    return clips.assign(**{PLANNER_FEATURES: pd.Series(pd.arrays.ArrowExtensionArray(lists), clips.index)})


class Features:
    """One of `FEATURE_COLUMNS`. `rows` are positions in `order`, which must be shuffled."""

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
        return self._tfidf.project(self._order[rows]) if self.is_text else self._vectors[self._order[rows]]

    def predictors(self, rows: Rows) -> csr_array | Matrix:
        """Rows of about unit length for a linear model: TF-IDF, or z-scores and random ReLU features."""
        if self.is_text:
            return self._tfidf.vectors(self._order[rows])
        centre, spread, weights = self._scaling
        standardised = (self._vectors[self._order[rows]] - centre) / spread
        relu = np.maximum(standardised @ weights[1:] + weights[0], 0)
        return np.hstack([standardised, relu / np.float32(np.sqrt(_RELU_FEATURES))])

    @cached_property
    def _tfidf(self) -> HashedTfidf:
        return HashedTfidf(self._cells, self._sample)

    @cached_property
    def _scaling(self) -> tuple[Matrix, Matrix, Matrix]:
        sample = self._vectors[self._sample]
        spread = sample.std(axis=0) * np.float32(np.sqrt(sample.shape[1]))
        weights = np.random.default_rng(0).standard_normal((sample.shape[1] + 1, _RELU_FEATURES), np.float32)
        return sample.mean(axis=0), np.where(spread > 0, spread, 1), weights


def known_points(clips: pd.DataFrame, column: str, order: Rows) -> tuple[Rows, Matrix]:
    """The positions in `order` of the clips that have these features, and their `Features.points`."""
    features = Features(clips, column, order)
    rows = np.flatnonzero(features.known)
    if not len(rows):
        raise InputError(f"No pool clip has a usable {column.replace('_', ' ')}. Fill them in.")
    return rows, features.points(rows)
