"""Reads an irregular CSV row by row, and names the line of whatever is ambiguous."""

import csv
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from .errors import InputError, counted
from .unpacking import lines_of

logger = logging.getLogger(__name__)

_ROWS_AT_A_TIME = 65_536
_COMMENT_STARTS = ("# ", "```")


class Header(NamedTuple):
    lines_above: int
    delimiter: str
    names: list[str]


def read_by_row(path: Path, header: Header) -> Iterator[pa.RecordBatch]:
    rows, positions = _rows(path, header), [str(position) for position in range(len(header.names))]
    yield pa.record_batch([pa.array([], pa.string())] * len(positions), positions)
    while batch := list(islice(rows, _ROWS_AT_A_TIME)):
        columns = [[cell or None for cell in cells] for cells in zip(*batch, strict=True)]
        yield pa.record_batch([pa.array(cells, pa.string()) for cells in columns], positions)


def _rows(path: Path, header: Header) -> Iterator[list[str]]:
    """Rows as wide as the header. Empty cells at a row's end may be left out, or added."""
    width, records, short = len(header.names), _records(path, header), list[int]()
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
                f"Line {number:,} of {path} has {counted(len(cells), 'cell')}, and the header has {width}: "
                f"{lines[0].strip()[:60]!r}. {fix}."
            )
    if short:
        logger.warning(
            f"{path} has fewer cells than its header in {counted(len(short), 'row')}, first in line "
            f"{short[0]:,}. Their last cells are taken as empty."
        )


def _records(path: Path, header: Header) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each record's line number, lines and cells, from the header on."""
    number, lines = header.lines_above + 1, list[str]()

    def remembered() -> Iterator[str]:
        for line in islice(lines_of(path), header.lines_above, None):
            lines.append(line)
            yield line

    def parse(source: Iterable[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(source, delimiter=header.delimiter, skipinitialspace=True, strict=strict)

    try:
        for cells in parse(remembered(), strict=False):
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
