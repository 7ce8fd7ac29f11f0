"""Tokenisation of many captions at once. Python sees each distinct word once, and never each caption."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...common.replies import WRAPPER_HINT, strip_wrappers
from .lexicon import SPELLED_OUT

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Codes = NDArray[np.int64]

_CJK = "\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"w/o\b|n/a\b|\[\]|[{_CJK}]|[^\W_{_CJK}]+(?:['-][^\W_{_CJK}]+)*|[.,;:!?()\[\]{{}}|&/=¶]")
_PUNCTUATION = str.maketrans({"’": "'", "‐": "-", "–": ":", "—": ":", "。": ".", "•": ";"})  # noqa: RUF001
_LONGEST_WORD = 40


def tokenise(captions: pa.Array, verbatim: bool = False) -> tuple[list[str], Ints, Codes]:
    """All words and punctuation marks in a row, with a full stop before and after every caption.

    Returns `spellings`, `ids` into them, and `bounds`: caption `i` is `ids[bounds[i]:bounds[i + 1]]`.
    Unless `verbatim`, thinking, code fences and JSON wrappers are left out.
    """
    chunks, bounds = _cut_at_spaces(captions)
    encoded: Any = chunks.dictionary_encode()
    if not verbatim and pc.any(pc.match_substring_regex(encoded.dictionary, WRAPPER_HINT)).as_py():
        return tokenise(unwrap_captions(captions), verbatim=True)
    distinct = [(".",), *map(tokenise_chunk, encoded.dictionary.to_pylist())]
    tokens: Any = pa.array(distinct, pa.list_(pa.string()))
    words = tokens.flatten().dictionary_encode()
    with_stops = np.insert(np.asarray(encoded.indices) + 1, bounds, 0)
    ids: Any = pa.ListArray.from_arrays(tokens.offsets, words.indices).take(with_stops)
    bounds = np.asarray(ids.offsets)[bounds + np.arange(len(bounds))].astype(np.int64)
    return words.dictionary.to_pylist(), np.asarray(ids.flatten()), bounds


def unwrap_captions(captions: pa.Array) -> pa.Array:
    """The captions without thinking, code fences and JSON wrappers."""
    is_wrapped: Any = pc.fill_null(pc.match_substring_regex(captions, WRAPPER_HINT), pa.scalar(False))
    answers = [strip_wrappers(str(reply)) for reply in captions.filter(is_wrapped).to_pylist()]
    return pc.replace_with_mask(captions, is_wrapped, pa.array(answers, captions.type))


def view_bytes(captions: pa.Array) -> tuple[Bytes, Codes]:
    """The captions' UTF-8 bytes in a row, and (captions + 1,) where each starts. A missing one is empty."""
    captions = pc.fill_null(captions.cast(pa.large_string()), pa.scalar("", pa.large_string()))
    buffers: list[Any] = captions.buffers()
    offsets = np.frombuffer(buffers[1], np.int64)[captions.offset :][: len(captions) + 1]
    return np.frombuffer(buffers[2], np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def _cut_at_spaces(captions: pa.Array) -> tuple[pa.Array, Codes]:
    """Chunks that each end in one space or line break, and where each caption's chunks start.

    The chunks are a view of the captions' bytes, which is several times faster than Arrow's own split.
    """
    text, offsets = view_bytes(captions)
    is_cut = np.append(True, text <= ord(" "))
    is_cut[offsets] = True
    cuts = np.flatnonzero(is_cut)
    chunks = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts.data), pa.py_buffer(text.data))
    return chunks, np.searchsorted(cuts, offsets)


@lru_cache(maxsize=1 << 17)
def tokenise_chunk(chunk: str) -> tuple[str, ...]:
    """The lower-case words and marks in one of `_cut_at_spaces`' chunks."""
    chunk = chunk.replace("\n", "¶").rstrip()
    if chunk.endswith("¶"):
        return (*tokenise_chunk(chunk.rstrip("¶")), "¶")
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
