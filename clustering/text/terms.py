"""The terms of many captions at once: their content words and, for keywords, bigrams."""

import re
import unicodedata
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
from .negation import CONTENT, IN_SCOPE, NEGATED_ADJECTIVE, NEGATED_NOUN, PLURAL, PRESENT, mark_negations

Ints = NDArray[np.int32]
Codes = NDArray[np.int64]

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"w/o\b|n/a\b|\[\]|[{_CJK}]|[^\W_{_CJK}]+(?:['-][^\W_{_CJK}]+)*|[.,;:!?()\[\]{{}}|&/=¶]")
_PUNCTUATION = str.maketrans({"’": "'", "‐": "-", "–": ":", "—": ":", "。": ".", "•": ";"})  # noqa: RUF001
_LONGEST_WORD = 40
_PREFIXES = {PRESENT: "", NEGATED_NOUN: "no ", NEGATED_ADJECTIVE: "not "}
_WORD_BITS = 28


def tokenise(captions: pa.Array) -> tuple[list[str], Ints, Codes]:
    """All words and punctuation marks in a row, with a full stop before and after every caption.

    Returns `spellings`, `ids` into them, and `bounds`: caption `i` is `ids[bounds[i]:bounds[i + 1]]`.
    """
    chunks, bounds = _cut_at_spaces(captions)
    encoded: Any = chunks.dictionary_encode()
    distinct = [(".",), *map(_tokenise_chunk, encoded.dictionary.to_pylist())]
    tokens: Any = pa.array(distinct, pa.list_(pa.string()))
    words = tokens.flatten().dictionary_encode()
    with_stops = np.insert(np.asarray(encoded.indices) + 1, bounds, 0)
    ids: Any = pa.ListArray.from_arrays(tokens.offsets, words.indices).take(with_stops)
    bounds = np.asarray(ids.offsets)[bounds + np.arange(len(bounds))].astype(np.int64)
    return words.dictionary.to_pylist(), np.asarray(ids.flatten()), bounds


def _cut_at_spaces(captions: pa.Array) -> tuple[pa.Array, Codes]:
    """Chunks that each end in one space or line break, and where each caption's chunks start.

    The chunks are a view of the captions' bytes, which is several times faster than Arrow's own split.
    """
    captions = pc.fill_null(captions.cast(pa.large_string()), pa.scalar("", pa.large_string()))
    buffers: list[Any] = captions.buffers()
    offsets = np.frombuffer(buffers[1], np.int64)[captions.offset :][: len(captions) + 1]
    text = np.frombuffer(buffers[2], np.uint8)[offsets[0] : offsets[-1]]
    is_cut = np.append(True, text <= ord(" "))
    is_cut[offsets - offsets[0]] = True
    cuts = np.flatnonzero(is_cut)
    chunks = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts.data), pa.py_buffer(text.data))
    return chunks, np.searchsorted(cuts, offsets - offsets[0])


@lru_cache(maxsize=1 << 17)
def _tokenise_chunk(chunk: str) -> tuple[str, ...]:
    """The lower-case words and marks in one of `_cut_at_spaces`' chunks."""
    chunk = chunk.replace("\n", "¶").rstrip()
    if chunk.endswith("¶"):
        return (*_tokenise_chunk(chunk.rstrip("¶")), "¶")
    if chunk in ("-", "*"):
        return (":",)
    if chunk.isascii() and chunk.isalnum() and len(chunk) <= _LONGEST_WORD:
        return SPELLED_OUT.get(chunk.lower(), (chunk.lower(),))
    words: list[str] = []
    for word in _TOKEN.findall(unicodedata.normalize("NFKC", chunk).translate(_PUNCTUATION).lower()):
        if word in SPELLED_OUT:
            words += SPELLED_OUT[word]
        elif word.endswith("n't"):
            words += [word.removesuffix("n't"), "not"]
        elif word.endswith("-free"):
            words += [";", "no", word.removesuffix("-free"), ";"]
        elif len(word) <= _LONGEST_WORD:
            words.append(word.removesuffix("'s"))
    return tuple(words)


def find_terms(captions: pa.Array, bigrams: bool = False) -> tuple[list[str], csr_array]:
    """The terms that occur, and a 0/1 matrix (captions, terms). Repeating a term changes nothing."""
    spellings, ids, bounds = tokenise(captions)
    roles = np.fromiter(map(role_of, spellings), np.int32).take(ids)
    marks = mark_negations(roles)
    at = np.flatnonzero((roles & CONTENT != 0) & (marks != IN_SCOPE))
    starts, words = np.searchsorted(at, bounds), ids[at]
    if not bigrams:
        conditions = np.array([SAME_CONDITION.get(word, word) for word in spellings], object)
        merged, distinct = pd.factorize(conditions)
        spellings, words = distinct.tolist(), merged.take(words)
    # One integer holds a term: its mark, the word before it or 0, and its word.
    codes = marks[at].astype(np.int64) << 2 * _WORD_BITS | words
    if bigrams:
        # A plural ends its phrase even where the caption has no punctuation.
        paired = roles[at - 1] & (CONTENT | PLURAL) == CONTENT
        paired &= marks[at - 1] == np.where(marks[at] == NEGATED_NOUN, IN_SCOPE, PRESENT)
        before = np.where(paired, ids[at - 1], 0).astype(np.int64)
        codes, starts = np.stack([codes, codes | before << _WORD_BITS], axis=1).ravel(), 2 * starts
    columns, distinct = pd.factorize(codes, size_hint=len(spellings))
    terms = [_spell(code, spellings) for code in distinct.tolist()]
    indices, pointers = _drop_repeats(columns, starts, len(terms))
    ones = np.ones(len(indices), np.float32)
    return terms, csr_array((ones, indices, pointers), (len(captions), len(terms)))


def _spell(code: int, spellings: list[str]) -> str:
    if code < len(spellings):
        return spellings[code]
    mark, both = divmod(code, 1 << 2 * _WORD_BITS)
    before, word = divmod(both, 1 << _WORD_BITS)
    return _PREFIXES[mark] + (f"{spellings[before]} " if before else "") + spellings[word]


@entry_point
def _drop_repeats(columns: Codes, starts: Codes, width: int) -> tuple[Ints, Ints]:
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
