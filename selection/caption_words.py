"""Captions as weighted bags of words, for any table that has them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

_COLUMNS = 1 << 13
_SAMPLE = 10_000
_SKETCH_WIDTH = 64
CAPTIONS_AT_ONCE = 20_000


class CaptionWords:
    def __init__(self, captions: pd.Series) -> None:
        """The first captions must be a fair sample."""
        sample = _has_words(captions.iloc[:_SAMPLE])
        self._rarity = np.log((sample.shape[0] + 2) / (sample.sum(axis=0) + 1)).astype(np.float32)

    def vectors(self, captions: pd.Series) -> csr_array:
        """TF-IDF at unit length."""
        words = _has_words(captions)
        words.data = self._rarity[words.indices]
        words.data /= np.repeat(np.sqrt(words.power(2).sum(axis=1)), np.diff(words.indptr))
        return words

    def sketches(self, captions: pd.Series) -> NDArray[np.float32]:
        """A few numbers a caption, which keep the distances between `vectors`."""
        axes = np.random.default_rng(0).standard_normal((_COLUMNS, _SKETCH_WIDTH), np.float32)
        starts = range(0, len(captions), CAPTIONS_AT_ONCE)
        return np.concatenate(
            [self.vectors(captions.iloc[at : at + CAPTIONS_AT_ONCE]) @ axes for at in starts]
        )


def _has_words(captions: pd.Series) -> csr_array:
    """A 0/1 matrix whose columns are hashes of words."""
    text = pa.chunked_array([pa.array(captions.astype("str"), pa.large_string())]).combine_chunks()
    pieces = pc.ascii_split_whitespace(text)
    spelled = pieces.flatten().dictionary_encode()
    assert isinstance(spelled, pa.DictionaryArray)
    words = pc.replace_substring_regex(pc.utf8_lower(spelled.dictionary), r"[^\pL\pN]", "")
    hashes = pd.util.hash_array(words.to_numpy(zero_copy_only=False), categorize=False)
    columns = (hashes % _COLUMNS).astype(np.int32)[np.asarray(spelled.indices)]
    has = csr_array((np.ones(len(columns), np.float32), columns, pieces.offsets), (len(text), _COLUMNS))
    # Twice transposed, each row is sorted in linear time, and then repeats are cheap to drop.
    has = has.tocsc().tocsr()
    has.sum_duplicates()
    has.data[:] = 1
    return has
