"""The terms of many captions at once: their content words and, for keywords, pairs of them."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...common.compiling import entry_point
from .lexicon import SAME_CONDITION, SPELLED_OUT, role_of
from .negation import CONTENT, DENIED_NOUN, DENIED_QUALITY, IN_DENIAL, PLURAL, PRESENT, mark_denials

Ints = NDArray[np.int32]

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = re.compile(rf"w/o\b|n/a\b|\[\]|[{_CJK}]|[^\W_{_CJK}]+(?:['-][^\W_{_CJK}]+)*|[.,;:!?()\[\]{{}}|&/=¶]")
_PUNCTUATION = str.maketrans({"’": "'", "‐": "-", "–": ":", "—": ":", "。": ".", "•": ";"})  # noqa: RUF001
_LONGEST_WORD = 40

Codes = NDArray[np.int64]

_PREFIXES = {PRESENT: "", DENIED_NOUN: "no ", DENIED_QUALITY: "not "}
_WORD_BITS = 28


@dataclass(frozen=True)
class Words:
    """All words and punctuation marks in a row, with a full stop before and after every caption."""

    spellings: list[str]
    ids: Ints
    """Indices into `spellings`."""
    roles: Ints
    """The flags of `denial`."""
    bounds: NDArray[np.int64]
    """Caption `i` is `ids[bounds[i]:bounds[i + 1]]`."""


def split_words(captions: pa.Array) -> Words:
    nothing = pa.scalar("", captions.type)
    lines = pc.replace_substring(pc.fill_null(captions, nothing), "\n", " ¶ ")
    chunks = pc.ascii_split_whitespace(lines)
    encoded = chunks.flatten().dictionary_encode()
    assert isinstance(encoded, pa.DictionaryArray)

    pieces = pa.array([(".",), *map(_pieces, encoded.dictionary.to_pylist())], pa.list_(pa.string()))
    assert isinstance(pieces, pa.ListArray)
    words = pieces.flatten().dictionary_encode()
    assert isinstance(words, pa.DictionaryArray)
    offsets = np.asarray(chunks.offsets, np.int64)
    which = np.insert(np.asarray(encoded.indices) + 1, offsets, 0)
    expanded = pa.ListArray.from_arrays(pieces.offsets, words.indices).take(which)
    assert isinstance(expanded, pa.ListArray)
    ids = np.asarray(expanded.flatten())
    bounds = np.asarray(expanded.offsets, np.int64)[offsets + np.arange(len(offsets))]
    spellings: list[Any] = words.dictionary.to_pylist()
    return Words(spellings, ids, np.fromiter(map(role_of, spellings), np.int32)[ids], bounds)


@lru_cache(maxsize=1 << 17)
def _pieces(chunk: str) -> tuple[str, ...]:
    """The lower-case words and marks in a run of text without spaces."""
    if chunk in ("-", "*"):
        return (":",)
    if chunk.isascii() and chunk.isalnum() and len(chunk) <= _LONGEST_WORD:
        return SPELLED_OUT.get(chunk.lower(), (chunk.lower(),))
    words: list[str] = []
    for word in _PIECE.findall(unicodedata.normalize("NFKC", chunk).translate(_PUNCTUATION).lower()):
        if word in SPELLED_OUT:
            words += SPELLED_OUT[word]
        elif word.endswith("n't"):
            words += [word.removesuffix("n't"), "not"]
        elif word.endswith("-free"):
            words += [";", "no", word.removesuffix("-free"), ";"]
        elif len(word) <= _LONGEST_WORD:
            words.append(word.removesuffix("'s"))
    return tuple(words)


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
