"""Captions as weighted bags of words, for any table that has them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..drives.cores import usable_cores
from ..drives.sampling import Rows

_COLUMNS = 1 << 13
_SKETCH_WIDTH = 64
# In scripts without spaces, each character counts as a word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_ROWS_AT_ONCE = 20_000


class CaptionWords:
    def __init__(self, captions: pd.Series, sample: Rows) -> None:
        """The rows in `sample` say which words are rare."""
        self._text = pa.table([pa.array(captions.astype("str"), pa.large_string())], ["text"])[
            "text"
        ].combine_chunks()
        counts = _has_words(self._text.take(sample)).sum(axis=0)
        self._rarity = np.log((len(sample) + 2) / (counts + 1)).astype(np.float32)

    def vectors(self, rows: Rows) -> csr_array:
        """TF-IDF at unit length."""
        words = _has_words(self._text.take(rows))
        words.data = self._rarity[words.indices]
        words.data /= np.repeat(np.sqrt(words @ self._rarity), np.diff(words.indptr))
        return words

    def sketches(self, rows: Rows) -> NDArray[np.float32]:
        """A few numbers a caption, which keep the distances between `vectors`."""
        axes = np.random.default_rng(0).standard_normal((_COLUMNS, _SKETCH_WIDTH), np.float32)
        with ThreadPoolExecutor(min(usable_cores(), 8)) as workers:
            return np.concatenate(list(workers.map(lambda some: self.vectors(some) @ axes, in_parts(rows))))


def in_parts(rows: Rows) -> list[Rows]:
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
    columns = (hashes % _COLUMNS).astype(np.int32)[np.asarray(spelled.indices)]
    has = csr_array((np.ones(len(columns), np.float32), columns, pieces.offsets), (len(text), _COLUMNS))
    # Twice transposed, each row is sorted in linear time, and then repeats are cheap to drop.
    has = has.tocsc().tocsr()
    has.sum_duplicates()
    has.data[:] = 1
    return has
