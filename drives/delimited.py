"""CSV and TSV, as programs, people and spreadsheets save them."""

import csv
import json
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .columns import Need, is_text, unmet
from .errors import InputError
from .files import open_text

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 30
_BLOCK_BYTES = 8 << 20

# Spreadsheets run a cell that starts like this, and show it as text behind an apostrophe.
_FORMULA_START = r"^'*[=+\-@\t\r]"
# Negative numbers and ids such as `-x3Fq` can do no harm, and other programs need them as they are.
_HARMLESS = r"^[+\-@][\w.,/@\-]*$"


def read_delimited(path: Path, needs: Sequence[Need]) -> pa.Table:
    """Read every cell as text. The header is the first line that has the needed columns."""
    with open_text(path) as text:
        top = list(islice(text, _MOST_LINES_ABOVE_HEADER))
    if not any(line.strip() for line in top):
        raise InputError(f"{path} is empty. It needs a header line and at least one row.")
    line_number, delimiter, header = _find_header(top, needs)
    if unmet(header, needs):
        return pa.Table.from_arrays([pa.array([], pa.string())] * len(header), header)

    positions = [str(position) for position in range(len(header))]
    table = pyarrow.csv.read_csv(
        str(path),
        pyarrow.csv.ReadOptions(skip_rows=line_number, column_names=positions, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f" \t{delimiter}") else "skip",
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    ).slice(1)
    _refuse_open_quote(path, table)
    return pa.Table.from_arrays([_unguarded(column) for column in table.columns], header)


def _find_header(lines: list[str], needs: Sequence[Need]) -> tuple[int, str, list[str]]:
    readings = [
        (number, delimiter, next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter)))
        for number, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    return min(readings, key=lambda reading: (len(unmet(reading[2], needs)), reading[0], -len(reading[2])))


def _refuse_open_quote(path: Path, table: pa.Table) -> None:
    # Arrow reads everything after an unclosed quote as one last cell, which would lose rows silently.
    last = table.columns[-1][-1].as_py() if len(table) else None
    if last and "\n" in last and not pa.input_stream(str(path)).read().rstrip().endswith(b'"'):
        raise InputError(f"{path} has a quotation mark that is never closed, before {last[:40]!r}. Close it.")


def write_delimited(table: pa.Table, stream: pa.NativeFile, delimiter: str) -> None:
    header = _guarded(pa.chunked_array([table.column_names], pa.string()))
    cells = [_as_cells(column) for column in table.columns]

    def quoting(columns: list[pa.ChunkedArray]) -> str:
        special = (pc.match_substring_regex(c, r'[",;\t\r\n]') for c in columns if is_text(c.type))
        return "needed" if any(pc.any(found).as_py() for found in special) else "none"

    options = pyarrow.csv.WriteOptions(
        delimiter=delimiter,
        quoting_style=quoting(cells),
        quoting_header=quoting([header]),  # pyright: ignore[reportCallIssue]
    )
    pyarrow.csv.write_csv(pa.Table.from_arrays(cells, [str(name) for name in header]), stream, options)


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_nested(column.type):
        dumped = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()]
        return pa.chunked_array([dumped], pa.string())
    return _guarded(column) if is_text(column.type) else column


def _guarded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    risky = pc.and_not(
        pc.match_substring_regex(text, _FORMULA_START), pc.match_substring_regex(text, _HARMLESS)
    )
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _unguarded(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA_START[1:]})", r"\1")
