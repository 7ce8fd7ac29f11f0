"""Columns of labels, numbers and lists, however their cells were typed, printed or stored."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import InputError, some_of

Column = pa.ChunkedArray | pa.Array

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_ROWS_PER_BATCH = 16_384
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"
_ARRAY_OR_TENSOR = r"(?:array|tensor)\((\[[^()]*\])[^()\]]*\)"
_FLAT = r"\[\s*[^\[\]\s,][^\[\]]*\]"
_SHAPE_OF_DEPTH = {1: rf"^\s*{_FLAT}\s*$", 2: rf"^\s*\[\s*({_FLAT}[\s,]*)+\]\s*$"}
_EMPTY = r"(?i)^\s*(\[\s*\]|nan|none|null|na)?\s*$"
_PADDING = "[], \t\r\n\v\f"

_INVISIBLE = "\ufeff\u200b\0"
_MISSING = pa.array(["", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
_TRUE = ["true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
_FALSE = ["false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso", "onwaar"]
_SPACED_THOUSANDS = "^[-+]?\\d{1,3}([ '\u00a0\u202f\u2019]\\d{3})+([.,]\\d*)?$"
# With the mark between thousands as {0}, and the decimal mark as {1}.
_GROUPED = r"^[-+]?[1-9]\d?\d?([{0}]\d\d\d)+([{1}]\d*)?$"
_UNAMBIGUOUSLY_GROUPED = r"\d[{0}]\d\d\d[.,]\d"


def column_of(values: Any) -> pa.Array:
    """An Arrow column of Python values. Values of mixed types become text."""
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values, from_pandas=True)
    import pandas as pd

    # Arrow takes neither tensors, nor arrays of several types or dimensions.
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(plain, from_pandas=True)
    return pa.array([None if pd.isna(value) is True else str(value) for value in plain])


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def list_depth(kind: pa.DataType) -> int | None:
    """How deep in lists a type holds numbers. None if it holds anything else."""
    depth, inner = 0, cast(Any, kind)
    while hasattr(inner, "value_field"):
        depth, inner = depth + 1, inner.value_type
    holds_numbers = pa.types.is_floating(inner) or pa.types.is_integer(inner) or pa.types.is_null(inner)
    return depth if holds_numbers else None


def as_text(column: Column, name: str, where: str) -> Column:
    if pa.types.is_floating(column.type):
        # One empty cell makes floats of pandas' whole numbers, and Arrow would print 1e+10.
        with suppress(pa.ArrowException):
            column = column.cast(pa.int64())
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"Column {name!r} of {where} must hold plain values, not {column.type}.") from error


def as_labels(column: Column, name: str, where: str) -> Column:
    """Ids and labels: text without surrounding spaces, and null where blank."""
    text: Any = pc.utf8_trim_whitespace(pc.utf8_trim(as_text(column, name, where), _INVISIBLE))
    return pc.if_else(pc.equal(text, pa.scalar("")), None, text)


def as_names(column: Column, name: str, where: str) -> Column:
    """Labels that people type, with one spelling for accents and spaces that look the same."""
    labels = as_labels(column, name, where)
    written: Any = labels.unique()
    names = [x and unicodedata.normalize("NFC", x).replace("\u00a0", " ") for x in written.to_pylist()]
    return pa.array(names, pa.large_string()).take(pc.index_in(labels, written))


def as_flags(column: Column, name: str, where: str) -> Column:
    """Booleans, null where missing."""
    written, text = _normalise_cells(column, name, where)
    wrong = pc.and_not(text.is_valid(), pc.is_in(text, pa.array(_TRUE + _FALSE)))
    rule = f"Column {name!r} of {where} must hold True or False"
    _refuse(written.filter(wrong), rule, "Write one of those")
    return pc.if_else(text.is_valid(), pc.is_in(text, pa.array(_TRUE)), None)


def as_numbers(column: Column, name: str, where: str) -> Column:
    """Floats, null or NaN where missing."""
    if is_text(column.type) or list_depth(column.type) == 0 or pa.types.is_boolean(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.float64(), safe=False)
    written, text = _normalise_cells(column, name, where)
    if pc.all(pc.is_in(text.drop_null(), pa.array(["true", "false"]))).as_py():
        return pc.equal(text, pa.scalar("true")).cast(pa.float64())
    in_percent = pc.all(pc.ends_with(text, "%")).as_py()
    text = pc.utf8_rtrim_whitespace(pc.utf8_rtrim(text, "%")) if in_percent else text
    subject = f"Column {name!r} of {where}"
    text = _normalise_decimal_marks(pc.replace_substring(text, "−", "-"), subject)
    wrong = pc.invert(pc.match_substring_regex(text, _NUMBER))
    _refuse(written.filter(wrong), f"{subject} must hold numbers", "Write plain numbers such as 0.85")
    numbers = text.cast(pa.float64())
    return pc.divide(numbers, pa.scalar(100.0)) if in_percent else numbers


def _normalise_cells(column: Column, name: str, where: str) -> tuple[Any, Any]:
    """The cells as written, and in lower case with null for `NA` and the like."""
    written = as_labels(column, name, where)
    text = pc.utf8_lower(written)
    return written, pc.if_else(pc.is_in(text, _MISSING), None, text)


def _normalise_decimal_marks(text: Any, column: str) -> Any:
    """A comma is a decimal mark, unless the column shows that it separates thousands."""
    spaced = pc.match_substring_regex(text, _SPACED_THOUSANDS)
    if pc.any(spaced).as_py():
        text = pc.if_else(spaced, pc.replace_substring_regex(text, r"[^-\d.,]", ""), text)
    for thousands, decimal in (",.", ".,"):
        marked = text.filter(pc.match_substring(text, thousands))
        if len(_matching(marked, _UNAMBIGUOUSLY_GROUPED.format(thousands))):
            # Any other cell with the mark then fails as a number, and is named.
            grouped = pc.match_substring_regex(text, _GROUPED.format(thousands, decimal))
            ungrouped = pc.if_else(grouped, pc.replace_substring(text, thousands, ""), text)
            odd = pc.and_not(pc.match_substring(text, thousands), grouped)
            return pc.if_else(odd, "?", pc.replace_substring(ungrouped, ",", "."))
    commas = text.filter(pc.match_substring(text, ","))
    if len(commas) and len(unclear := _find_ambiguous(text, commas)):
        raise InputError(
            f"{column} has {some_of(unclear.unique().to_pylist())}, where the mark may separate either "
            "thousands or decimals. Write plain numbers such as 1250 or 1.25."
        )
    return pc.replace_substring(text, ",", ".")


def _find_ambiguous(text: Any, commas: Any) -> Any:
    """1,250 or 1.250 in a column that has both marks, and 1,250 among whole numbers such as 750."""
    if pc.any(pc.match_substring(text, ".")).as_py():
        return _matching(text, _GROUPED.format(".,", ".,"))
    if len(_matching(commas, _GROUPED.format(",", "."))) < len(commas):
        return commas[:0]
    fewest_digits = pc.min(pc.find_substring(pc.utf8_ltrim(commas, "+-"), ",")).as_py()
    return commas if len(_matching(text, rf"^[-+]?\d{{{fewest_digits + 1},}}$")) else commas[:0]


def _matching(text: Any, pattern: str) -> Any:
    return text.filter(pc.match_substring_regex(text, pattern))


def _refuse(wrong: Any, rule: str, fix: str) -> None:
    if len(wrong):
        raise InputError(
            f"{rule}, but has {some_of(wrong.unique().to_pylist())}. {fix}, or leave the cell empty."
        )


def id_lists(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Lists of ids, with or without brackets and quotes."""
    parts = []
    kind: Any = pa.list_(pa.string())
    for cells in _batches(text):
        for mark in "\"',;":
            cells = pc.replace_substring(cells, mark, " ")
        words = pc.ascii_trim(cells, _PADDING)
        # An empty cell is missing and `[]` is an empty list, where splitting would give one empty word.
        no_words = pc.if_else(pc.equal(cells, pa.scalar("")), None, pa.scalar([], kind))
        parts.append(pc.if_else(pc.equal(words, pa.scalar("")), no_words, pc.ascii_split_whitespace(words)))
    return pa.chunked_array(parts, kind)


def number_lists(text: pa.ChunkedArray, depth: int) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Lists of floats, or at depth 2 lists of those, and which cells were unreadable. Those are null."""
    parts, unreadable = [], []
    for cells in _batches(text):
        shaped = pc.match_substring_regex(cells, _SHAPE_OF_DEPTH[depth])
        lists = _parse_lists(pc.if_else(shaped, cells, None), depth)
        parts.append(lists)
        unreadable.append(pc.and_not(lists.is_null(), pc.match_substring_regex(cells, _EMPTY)))
    kind: Any = pa.list_(pa.float64() if depth == 1 else pa.list_(pa.float64()))
    return pa.chunked_array(parts, kind), pa.chunked_array(unreadable, pa.bool_())


def _batches(text: pa.ChunkedArray) -> Iterator[Any]:
    """Printed lists, with tuples as lists and without wrappers such as `array(...)` and `np.float32(...)`."""
    for batch in pa.table([text], ["text"]).to_batches(_ROWS_PER_BATCH):
        # Through `concat_arrays`, a slice of a huge column gets offsets that fit the smaller type.
        cells: Any = pa.concat_arrays([batch[0]]).cast(pa.string()).fill_null("")
        if pc.any(pc.ends_with(pc.ascii_rtrim(cells, _PADDING), ")")).as_py():
            for wrapper in (_NUMPY_SCALAR, _ARRAY_OR_TENSOR):
                cells = pc.replace_substring_regex(cells, wrapper, r"\1")
            cells = pc.replace_substring(pc.replace_substring(cells, "(", "["), ")", "]")
        yield cells


def _parse_lists(cells: Any, depth: int) -> Any:
    """Null for a cell that holds anything but numbers."""
    cells = pc.ascii_trim(cells, _PADDING)
    if depth == 2:
        parts: Any = pc.split_pattern(cells, "]")
        values = _parse_lists(parts.values, 1)
    else:
        parts = pc.ascii_split_whitespace(pc.replace_substring(cells, ",", " "))
        values = _parse_floats(parts.values)
    is_unreadable = np.array(cells.is_null())
    if values.null_count:
        is_unreadable[np.asarray(pc.list_parent_indices(parts).filter(values.is_null()))] = True
    return pa.ListArray.from_arrays(parts.offsets, values, mask=pa.array(is_unreadable, pa.bool_()))


def _parse_floats(words: Any) -> Any:
    try:
        return words.cast(pa.float64())
    except pa.ArrowInvalid:
        words = pc.if_else(pc.is_in(words, pa.array(["None", "null"])), "nan", words)
        return pc.if_else(pc.match_substring_regex(words, _NUMBER), words, None).cast(pa.float64())
