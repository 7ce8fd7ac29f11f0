"""Reads `.xlsx`, with every cell as the text that a CSV of it would hold."""

import datetime
import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.errors import InputError, some_of
from .. import limits
from ..schema import Layout, unmet
from .csv_reader import MAX_LINES_ABOVE_HEADER, drop_stray_rows
from .shards import SPLIT_OF_WORD, union, with_default

logger = logging.getLogger(__name__)

_MAX_ROWS_OF_A_SHEET = 1 << 20

Row = dict[int, str]
"""Filled cells by their column's number."""


def read_excel(path: Path, layout: Layout) -> pa.Table:
    """The first sheet that has the needed columns, or all such sheets if some are named after splits."""
    sheets = {name: _to_table(rows, path, layout) for name, rows in _read_sheets(path).items() if rows}
    if not sheets:
        raise InputError(f"{path} is empty. It needs a header row and at least one row.")
    fitting = [name for name, table in sheets.items() if not unmet(table.column_names, layout.needs)]
    splits = {name: split for name in fitting if (split := SPLIT_OF_WORD.get(name.strip().lower()))}
    used = list(splits) or (fitting or list(sheets))[:1]
    if others := [name for name in fitting if name not in used]:
        logger.warning(f"Read the sheet {some_of(used)} of {path}, and left out {some_of(others)}.")
    parts = [with_default(sheets[name], "split", splits.get(name), str(path)) for name in used]
    return parts[0] if len(parts) == 1 else union(parts, str(path))


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            # A member is never unpacked beyond the size that it states.
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(path, path.stat().st_size, unpacked, is_workbook=True)
        # Its warnings are about styles and extensions, which a table does not need.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            return {x.title: list(_read_rows(x, path)) for x in book.worksheets if x.sheet_state == "visible"}
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise InputError(f"Cannot read {path}: {error}. Save it as .xlsx again, with no password.") from error


def _read_rows(sheet: Any, path: Path) -> Iterator[Row]:
    # The size that a sheet states may be wrong either way, and every row would be padded to it.
    sheet.reset_dimensions()
    packed = path.stat().st_size
    cells = filled = size = 0
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _MAX_ROWS_OF_A_SHEET:
            raise InputError(f"{path} is over the limit of {_MAX_ROWS_OF_A_SHEET:,} rows a sheet. Use CSV.")
        if row:
            texts = {at: _cell_text(cell) for at, cell in enumerate(row) if cell.value not in (None, "")}
            cells, filled, size = cells + len(row), filled + len(texts), size + sum(map(len, texts.values()))
            limits.check_filled(path, cells, filled)
            # A workbook stores a repeated text only once.
            limits.check_unpacked_repeats(path, packed, size)
            if texts:
                yield texts


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and value % 1 == 0:
        # The number 7 in the format 000 is the id 007.
        return f"{int(value):0{len(cell.number_format) if set(cell.number_format) == {'0'} else 1}}"
    return str(value).replace("_x000D_", "")


def _to_table(rows: list[Row], path: Path, layout: Layout) -> pa.Table:
    """The header is the first row that has the needed columns."""
    faults = [len(unmet(list(row.values()), layout.needs)) for row in rows[:MAX_LINES_ABOVE_HEADER]]
    header, *body = rows[faults.index(min(faults)) :]
    numbers = sorted(set(header).union(*body))
    limits.check_filled(path, len(body) * len(numbers), sum(map(len, body)))
    names = [header.get(number, "") for number in numbers]
    columns = [pa.array([row.get(number) for row in body], pa.string()) for number in numbers]
    return drop_stray_rows(pa.Table.from_arrays(columns, names), names, str(path))
