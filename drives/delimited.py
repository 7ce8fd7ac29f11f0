"""Reads CSV and TSV, as programs, people and spreadsheets save them."""

import csv
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import limits
from .columns import Need, unmet
from .delimited_rows import Header, read_by_row
from .errors import InputError
from .formulas import unguarded
from .stray_rows import without_stray_rows
from .unpacking import BLOCK_BYTES, lines_of, open_bytes

_DELIMITERS = ",;\t|"
MOST_LINES_ABOVE_HEADER = 100


def read_delimited(path: Path, needs: Sequence[Need]) -> pa.Table:
    """Read every cell as text. The header is the first line that has the needed columns."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MOST_CELL_BYTES))
    header = _find_header(path, needs)
    limits.check_size(path, columns=len(header.names))
    names = [str(name) for name in unguarded(pa.chunked_array([header.names], pa.string()))]
    if unmet(header.names, needs):
        return pa.Table.from_arrays([pa.array([], pa.string())] * len(names), names)
    table = _read_regular(path, header)
    if table is None:
        table = pa.Table.from_batches(read_by_row(path, header))
    _refuse_cut_in_quotes(path, header, table)
    table = without_stray_rows(table, header.names, str(path))
    return pa.Table.from_arrays([unguarded(column) for column in table.columns], names)


def _find_header(path: Path, needs: Sequence[Need]) -> Header:
    lines, best = list(islice(lines_of(path), MOST_LINES_ABOVE_HEADER)), None
    for number, line in enumerate(lines):
        if not line.strip(f" \r\n{_DELIMITERS}") or line.lower().startswith(("sep=", '"sep=', "```")):
            continue
        for delimiter in _DELIMITERS:
            # A name may be wrapped over lines, as in a spreadsheet's narrow column.
            rows = csv.reader(lines[number : number + 5], delimiter=delimiter, skipinitialspace=True)
            try:
                names = next(rows)
            except csv.Error:
                continue
            fault = (len(unmet(names, needs)), number, -len(names))
            if best is None or fault < best[0]:
                best = fault, Header(number, delimiter, names)
        if best and not best[0][0]:
            break
    if best is None:
        raise InputError(f"{path} is empty. It needs a header line and at least one row.")
    return best[1]


def _read_regular(path: Path, header: Header) -> pa.Table | None:
    """Arrow is several times faster than `read_by_row`. None where the two might differ."""
    positions = [str(position) for position in range(len(header.names))]
    try:
        with open_bytes(path) as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    skip_rows=header.lines_above, column_names=positions, block_size=BLOCK_BYTES
                ),
                pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(positions, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
    except pa.ArrowInvalid:
        return None
    if _is_spaced(table) or not _quotes_pair_up(path, header, table):
        return None
    return table.slice(1)


def _is_spaced(table: pa.Table) -> bool:
    """Whether the header, which is the first row, has a space after a delimiter."""
    return any((column[0].as_py() or "").startswith(" ") for column in table.columns[1:])


def _quotes_pair_up(path: Path, header: Header, table: pa.Table) -> bool:
    """Arrow lets an unclosed quote swallow the rows up to the next quote, as one cell of many lines."""
    if not any(_has_line_break(chunk) for column in table.columns for chunk in column.chunks):
        return True
    with open_bytes(path) as stream:
        content = stream.read_buffer()
    offsets = pa.array([0, content.size], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, content])  # pyright: ignore
    ends = rf"\r\n{header.delimiter}"
    cell = rf'("([^"]|"")*"|[^"{ends}][^{ends}]*)?'
    return pc.match_substring_regex(text, rf"^(\xef\xbb\xbf)?({cell}[{ends}])*{cell}$")[0].as_py()


def _has_line_break(cells: pa.Array) -> bool:
    # Searching all cells' bytes at once is many times faster than Arrow's search of each cell.
    content = bytes(cells.buffers()[2] or b"")
    return b"\n" in content or b"\r" in content


def _refuse_cut_in_quotes(path: Path, header: Header, table: pa.Table) -> None:
    """A copy that was interrupted within a row's last cell parses without a fault."""
    if len(table) and (cell := table.columns[-1][-1].as_py()):
        ending = (header.delimiter + '"' + cell.replace('"', '""')).encode()
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - len(ending), 0))
            if file.read() == ending:
                raise InputError(
                    f"{path} ends within the quoted {cell[:60]!r}. It may be cut short: copy it again."
                )
