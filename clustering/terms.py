"""The terms of a caption: its content words and, for keywords, pairs of them. Each is present or denied."""

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .compiling import entry_point
from .denial import CONTENT, DENIED_NOUN, DENIED_QUALITY, IN_DENIAL, PLURAL, PRESENT, mark_denials
from .lexicon import SAME_CONDITION
from .words import Ints, split_words

Codes = NDArray[np.int64]

_PREFIXES = {PRESENT: "", DENIED_NOUN: "no ", DENIED_QUALITY: "not "}
_WORD_BITS = 28


def find_terms(captions: pa.Array, pairs: bool = False) -> tuple[list[str], csr_array]:
    """The terms that occur, and a 0/1 matrix of which caption has which. Repeating a term changes nothing."""
    words = split_words(captions)
    marks = mark_denials(words.roles)
    at = np.flatnonzero((words.roles & CONTENT != 0) & (marks != IN_DENIAL))
    starts = np.searchsorted(at, words.bounds)
    # One integer holds a term: its mark, the word before it or 0, and its word.
    spellings, ids = words.spellings, words.ids[at]
    if not pairs:
        merged, distinct = pd.factorize(
            np.array([SAME_CONDITION.get(word, word) for word in spellings], object)
        )
        spellings, ids = distinct.tolist(), merged[ids]
    codes = marks[at].astype(np.int64) << 2 * _WORD_BITS | ids
    if pairs:
        # A plural ends its phrase even where the caption has no punctuation.
        paired = words.roles[at - 1] & (CONTENT | PLURAL) == CONTENT
        paired &= marks[at - 1] == np.where(marks[at] == DENIED_NOUN, IN_DENIAL, PRESENT)
        before = np.where(paired, words.ids[at - 1], 0).astype(np.int64)
        codes, starts = np.stack([codes, codes | before << _WORD_BITS], axis=1).ravel(), 2 * starts
    columns, distinct = pd.factorize(codes)
    terms = [
        spellings[code] if code < len(spellings) else _spelled(code, spellings) for code in distinct.tolist()
    ]
    indices, pointers = _once_a_row(columns, starts, len(terms))
    return terms, csr_array(
        (np.ones(len(indices), np.float32), indices, pointers), (len(captions), len(terms))
    )


def _spelled(code: int, spellings: list[str]) -> str:
    mark, both = divmod(code, 1 << 2 * _WORD_BITS)
    before, word = divmod(both, 1 << _WORD_BITS)
    return _PREFIXES[mark] + (f"{spellings[before]} " if before else "") + spellings[word]


@entry_point
def _once_a_row(columns: Codes, starts: Codes, width: int) -> tuple[Ints, Ints]:
    """CSR indices and row pointers, without repeats within a row."""
    last_row = np.full(width, -1, np.int32)
    indices, pointers = np.empty(len(columns), np.int32), np.zeros(len(starts), np.int32)
    filled = 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            if last_row[columns[at]] != row:
                last_row[columns[at]] = row
                indices[filled] = columns[at]
                filled += 1
        pointers[row + 1] = filled
    return indices[:filled], pointers
