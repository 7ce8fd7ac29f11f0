"""Split many captions into words at once. Python sees each distinct spelling once, not each word."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .lexicon import SPELLED_OUT, role_of

Ints = NDArray[np.int32]

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_PIECE = re.compile(rf"w/o\b|n/a\b|\[\]|[{_CJK}]|[^\W_{_CJK}]+(?:['-][^\W_{_CJK}]+)*|[.,;:!?()\[\]{{}}|&/=¶]")
_PUNCTUATION = str.maketrans({"’": "'", "‐": "-", "–": ":", "—": ":", "。": ".", "•": ";"})  # noqa: RUF001
_LONGEST_WORD = 40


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
