"""Lists in text cells: JSON, or lists, tuples, arrays and tensors as pandas prints them into a CSV."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"

_ROWS_AT_A_TIME = 16_384
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_ARRAY_OR_TENSOR = r"(?:array|tensor)\((\[[^()]*\])[^()\]]*\)"
_FLAT = r"\[\s*[^\[\]\s,][^\[\]]*\]"
_SHAPE_OF_DEPTH = {1: rf"^\s*{_FLAT}\s*$", 2: rf"^\s*\[\s*({_FLAT}[\s,]*)+\]\s*$"}
_EMPTY = r"(?i)^\s*(\[\s*\]|nan|none|null|na)?\s*$"
_PADDING = "[], \t\r\n"


def word_lists(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of ids, with or without brackets and quotes."""
    parts = []
    for cells in _batches(text):
        cells = _without_wrappers(cells)
        for mark in "\"',;":
            cells = pc.replace_substring(cells, mark, " ")
        words: Any = pc.ascii_split_whitespace(pc.ascii_trim(cells, _PADDING))
        parts.append(pc.if_else(pc.equal(cells, pa.scalar("")), None, _without_blank(words)))
    kind: Any = pa.list_(pa.string())
    return pa.chunked_array(parts, kind)


def number_lists(text: pa.ChunkedArray, depth: int) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Lists of floats, or at depth 2 lists of those, and which cells were unreadable. Those are null."""
    parts, unreadable = [], []
    for cells in _batches(text):
        cells = _without_wrappers(cells)
        shaped = pc.match_substring_regex(cells, _SHAPE_OF_DEPTH[depth])
        lists = _parsed(pc.if_else(shaped, cells, None), depth)
        parts.append(lists)
        unreadable.append(pc.and_not(lists.is_null(), pc.match_substring_regex(cells, _EMPTY)))
    kind: Any = pa.list_(pa.float64() if depth == 1 else pa.list_(pa.float64()))
    return pa.chunked_array(parts, kind), pa.chunked_array(unreadable, pa.bool_())


def _batches(text: pa.ChunkedArray) -> list[Any]:
    batches = pa.table([text], ["text"]).to_batches(_ROWS_AT_A_TIME)
    # Through `concat_arrays`, a slice of a huge column gets offsets that fit the smaller type.
    return [pa.concat_arrays([batch[0]]).cast(pa.string()).fill_null("") for batch in batches]


def _without_wrappers(cells: Any) -> Any:
    if pc.any(pc.ends_with(pc.ascii_rtrim(cells, _PADDING), ")")).as_py():
        for wrapper in (_NUMPY_SCALAR, _ARRAY_OR_TENSOR):
            cells = pc.replace_substring_regex(cells, wrapper, r"\1")
        cells = pc.replace_substring(pc.replace_substring(cells, "(", "["), ")", "]")
    return cells


def _without_blank(words: Any) -> Any:
    """Splitting an empty cell gives one empty word."""
    filled = pc.not_equal(words.values, pa.scalar(""))
    kept_before = np.concatenate([[0], np.cumsum(np.asarray(filled))])
    offsets = pa.array(kept_before[np.asarray(words.offsets)], pa.int32())
    return pa.ListArray.from_arrays(offsets, words.values.filter(filled))


def _parsed(cells: Any, depth: int) -> Any:
    """Null for a cell that holds anything but numbers."""
    cells = pc.ascii_trim(cells, _PADDING)
    if depth == 2:
        parts: Any = pc.split_pattern(cells, "]")
        values = _parsed(parts.values, 1)
    else:
        parts = pc.ascii_split_whitespace(pc.replace_substring(cells, ",", " "))
        values = _floats(parts.values)
    spoilt = np.array(cells.is_null())
    if values.null_count:
        spoilt[np.asarray(pc.list_parent_indices(parts).filter(values.is_null()))] = True
    return pa.ListArray.from_arrays(parts.offsets, values, mask=pa.array(spoilt))


def _floats(words: Any) -> Any:
    try:
        return words.cast(pa.float64())
    except pa.ArrowInvalid:
        words = pc.if_else(pc.is_in(words, pa.array(["None", "null"])), "nan", words)
        return pc.if_else(pc.match_substring_regex(words, NUMBER), words, None).cast(pa.float64())
