"""Reads CSV and TSV, as programs, people and spreadsheets save them."""

import csv
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...common.errors import InputError, pluralise
from .. import limits
from ..cells import as_numbers
from ..schema import Need, unmet
from .csv_writer import unescape_formulas
from .unpacking import BLOCK_BYTES, open_bytes, read_lines

logger = logging.getLogger(__name__)

_TOTAL = re.compile(r"\s*(grand )?(totals?|totale|sum|summe|gesamt|mean|avg|average|overall):?\s*", re.I)
_ROUNDING = 0.01
_ROWS_PER_BATCH = 65_536
_COMMENT_STARTS = ("# ", "```")
_DELIMITERS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 100


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    names: list[str]


def read_delimited(path: Path, needs: Sequence[Need]) -> pa.Table:
    """Read every cell as text. The header is the first line that has the needed columns."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_BYTES))
    header = _find_header(path, needs)
    limits.check_size(path, columns=len(header.names))
    names = [str(name) for name in unescape_formulas(pa.chunked_array([header.names], pa.string()))]
    if unmet(header.names, needs):
        return pa.Table.from_arrays([pa.array([], pa.string())] * len(names), names)
    table = _read_with_arrow(path, header)
    if table is None:
        table = pa.Table.from_batches(_read_with_python(path, header))
    _refuse_cut_in_quotes(path, header, table)
    table = drop_stray_rows(table, header.names, str(path))
    return pa.Table.from_arrays([unescape_formulas(column) for column in table.columns], names)


def _find_header(path: Path, needs: Sequence[Need]) -> _Header:
    lines, best = list(islice(read_lines(path), MAX_LINES_ABOVE_HEADER)), None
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
            rank = (len(unmet(names, needs)), number, -len(names))
            if best is None or rank < best[0]:
                best = rank, _Header(number, delimiter, names)
        if best and not best[0][0]:
            break
    if best is None:
        raise InputError(f"{path} is empty. It needs a header line and at least one row.")
    return best[1]


def _read_with_arrow(path: Path, header: _Header) -> pa.Table | None:
    """Arrow is several times faster than `_read_with_python`. None where the two might differ."""
    positions = [str(position) for position in range(len(header.names))]
    above = header.lines_above
    read = pyarrow.csv.ReadOptions(skip_rows=above, column_names=positions, block_size=BLOCK_BYTES)
    parse = pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True)
    as_text = dict.fromkeys(positions, pa.string())
    convert = pyarrow.csv.ConvertOptions(column_types=as_text, null_values=[""], strings_can_be_null=True)
    try:
        with open_bytes(path) as stream:
            table = pyarrow.csv.read_csv(stream, read, parse, convert)
    except pa.ArrowInvalid:
        return None
    # Arrow would keep the spaces that follow a delimiter. The header, in the first row, shows them.
    is_spaced = any((column[0].as_py() or "").startswith(" ") for column in table.columns[1:])
    if is_spaced or not _quotes_pair_up(path, header, table):
        return None
    return table.slice(1)


def _quotes_pair_up(path: Path, header: _Header, table: pa.Table) -> bool:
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


def _refuse_cut_in_quotes(path: Path, header: _Header, table: pa.Table) -> None:
    """A copy that was interrupted in a row's last cell would otherwise parse without an error."""
    if len(table) and (cell := table.columns[-1][-1].as_py()):
        ending = (header.delimiter + '"' + cell.replace('"', '""')).encode()
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - len(ending), 0))
            if file.read() == ending:
                raise InputError(
                    f"{path} ends within the quoted {cell[:60]!r}. It may be cut short: copy it again."
                )


def _read_with_python(path: Path, header: _Header) -> Iterator[pa.RecordBatch]:
    rows, positions = _pad_rows(path, header), [str(position) for position in range(len(header.names))]
    yield pa.record_batch([pa.array([], pa.string())] * len(positions), positions)
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        columns = [[cell or None for cell in cells] for cells in zip(*batch, strict=True)]
        yield pa.record_batch([pa.array(cells, pa.string()) for cells in columns], positions)


def _pad_rows(path: Path, header: _Header) -> Iterator[list[str]]:
    """Rows as wide as the header. Empty cells at a row's end may be left out, or added."""
    width, records, short = len(header.names), _parse_records(path, header), list[int]()
    named = max((position for position, name in enumerate(header.names, 1) if name), default=0)
    next(records)
    for number, lines, cells in records:
        if len(cells) == width:
            yield cells
        elif any(map(str.strip, cells)) and not lines[0].startswith(_COMMENT_STARTS):
            if any(map(str.strip, cells[width:])):
                fix = f"Put quotation marks around any cell that holds {header.delimiter!r}"
            elif len(cells) == 1 < named:
                fix = "Delete it if it is a note, or put quotation marks around text of several lines"
            elif len(cells) < named and not short and not lines[-1].endswith(("\n", "\r")):
                fix = "The file may be cut short. If it is not, end that line with a line break"
            else:
                short += [number] * (len(cells) < named)
                yield (cells + [""] * width)[:width]
                continue
            raise InputError(
                f"Line {number:,} of {path} has {pluralise(len(cells), 'cell')}, and the header has {width}: "
                f"{lines[0].strip()[:60]!r}. {fix}."
            )
    if short:
        logger.warning(
            f"{path} has fewer cells than its header in {pluralise(len(short), 'row')}, first in line "
            f"{short[0]:,}. Their last cells are taken as empty."
        )


def _parse_records(path: Path, header: _Header) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each record's line number, lines and cells, from the header on."""
    number, lines = header.lines_above + 1, list[str]()

    def remember_lines() -> Iterator[str]:
        for line in islice(read_lines(path), header.lines_above, None):
            lines.append(line)
            yield line

    def parse(source: Iterable[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=strict)

    try:
        for cells in parse(remember_lines(), strict=False):
            if len(lines) > 1:
                next(parse(lines, strict=True))
            yield number, lines, cells
            number += len(lines)
            lines.clear()
    except csv.Error as error:
        raise InputError(
            f"Line {number:,} of {path} has a quotation mark that is never closed: "
            f"{lines[0].strip()[:60]!r}. Close it, and write each one within a cell twice."
        ) from error


def drop_stray_rows(table: pa.Table, header: list[str], where: str) -> pa.Table:
    """Drop repeated headers and a last row of totals. `table` has a text column for each name of `header`."""
    table = _drop_repeated_headers(table, header, where)
    if len(table) > 2 and _ends_in_total(table):
        logger.info(f"Left out the last row of {where}, which sums up the others.")
        return table.slice(0, len(table) - 1)
    return table


def _drop_repeated_headers(table: pa.Table, header: list[str], where: str) -> pa.Table:
    """Files joined with `cat` repeat their header, perhaps behind a byte-order mark."""
    named = [(column, name) for column, name in zip(table.columns, header, strict=True) if name]
    matches = (pc.is_in(cells, pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'])) for cells, name in named)
    first = next(matches, None)
    if first is None or not pc.any(first).as_py():
        return table
    kept = table.filter(pc.invert(reduce(pc.and_, matches, first)))
    if repeats := len(table) - len(kept):
        logger.info(f"Left out {pluralise(repeats, 'repeated header')} of {where}.")
    return kept


def _ends_in_total(table: pa.Table) -> bool:
    """A clip or a domain may be called `total`, so the row must also hold some column's sum or mean."""
    filled = [(column, cell) for column in table.columns if (cell := column[-1].as_py())]
    if not filled or not _TOTAL.fullmatch(filled[0][1]):
        return False
    label_column, label = filled[0]
    if pc.any(pc.equal(label_column[:-1], pa.scalar(label))).as_py():
        return False
    for column, _ in filled[1:]:
        with suppress(InputError):
            numbers = as_numbers(column, "", "")
            last, summaries = numbers[-1].as_py(), [how(numbers[:-1]).as_py() for how in (pc.sum, pc.mean)]
            if last and any(x and math.isclose(last, x, rel_tol=_ROUNDING) for x in summaries):
                return True
    return False
