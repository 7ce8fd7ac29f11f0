"""Writes CSV and TSV that pandas and spreadsheets both read, and in which text never runs as a formula."""

import json
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..cells import is_text, list_depth
from ..schema import TEXT_COLUMNS

# Spreadsheets run a cell that starts like this, and show it as text behind an apostrophe.
_FORMULA_START = "'*(?:[\\t\\r\\n]| *[=+\\-@\uff1d\uff0b\uff0d\uff20])"
_NUMBER = r"^[+\-]\d*[.,]?\d+([eE][+\-]?\d+)?$"
# Ids such as `-x3Fq` can call nothing, and other programs need them as they are.
_HARMLESS_ID = r"^[+\-@][\w.,/@\-]*$"
_EXCEL_TEXT = r'^="([^"]*)"$'

_LISTS_PER_BATCH = 8192


def _escape_formulas(text: pa.ChunkedArray, *, holds_ids: bool = False) -> pa.ChunkedArray:
    """Against CSV injection."""
    risky = pc.match_substring_regex(text, f"^{_FORMULA_START}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS_ID if holds_ids else _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Also reads `="007"`, with which exports keep Excel from making a number of an id."""
    for start, pattern in (('="', _EXCEL_TEXT), ("'", f"^'({_FORMULA_START})")):
        if pc.any(pc.starts_with(text, start)).as_py():
            text = pc.replace_substring_regex(text, pattern, r"\1")
    return text


def write_delimited(table: pa.Table, stream: pa.NativeFile, delimiter: str) -> None:
    header = _escape_formulas(pa.chunked_array([table.column_names], pa.string()))
    cells = [_as_cells(*named) for named in zip(table.columns, table.column_names, strict=True)]

    def quoting(columns: list[pa.ChunkedArray]) -> Literal["needed", "none"]:
        special = (pc.match_substring_regex(c, r'[",;\t\r\n]') for c in columns if is_text(c.type))
        return "needed" if any(pc.any(found).as_py() for found in special) else "none"

    options = pyarrow.csv.WriteOptions(
        delimiter=delimiter,
        quoting_style=quoting(cells),
        quoting_header=quoting([header]),  # pyright: ignore[reportCallIssue]
    )
    pyarrow.csv.write_csv(pa.Table.from_arrays(cells, [str(name) for name in header]), stream, options)


def _as_cells(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        batches = pa.table([column], [name]).to_batches(_LISTS_PER_BATCH)
        return pa.chunked_array([_as_json(batch[0]) for batch in batches], pa.string())
    if pa.types.is_primitive(column.type) or pa.types.is_decimal(column.type):
        return column
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowInvalid:  # Bytes that are not text, such as a hash.
        text = pa.chunked_array([[None if x is None else x.hex() for x in column.to_pylist()]], pa.string())
    return _escape_formulas(text, holds_ids=name in TEXT_COLUMNS)


def _as_json(cells: Any) -> Any:
    if not list_depth(cells.type):
        dumped = [None if cell is None else json.dumps(cell, default=str) for cell in cells.to_pylist()]
        return pa.array(dumped, pa.string())
    values = cells.flatten()
    if list_depth(values.type):
        words = _as_json(values)
    else:
        # Through float64, the digits of a float32 read back as exactly its value.
        words = (values.cast(pa.float64()) if pa.types.is_floating(values.type) else values).cast(pa.string())
        words = pc.replace_substring(pc.replace_substring(words, "nan", "NaN"), "inf", "Infinity")
    stops = pc.cumulative_sum(pc.list_value_length(cells).fill_null(0).cast(pa.int32()))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), stops])
    lists = pa.ListArray.from_arrays(offsets, words.fill_null("null"), mask=cells.is_null())
    return pc.binary_join_element_wise("[", pc.binary_join(lists, ", "), "]", "")  # pyright: ignore
