"""How large a table may be. Each limit is checked before the memory is spent, wherever that is possible."""

import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import InputError

MAX_BYTES = 16 << 30
MAX_ROWS = 200_000_000
MAX_COLUMNS = 20_000
MAX_CELL_BYTES = 4 << 20
MAX_EXPANSION = 200
"""Of a `.gz` file. Real tables expand 3 to 20 times, and gzip can reach 1,000."""
BYTES_FREE_TO_EXPAND = 128 << 20
WORKBOOK_BYTES_FREE_TO_EXPAND = 16 << 20
"""A sheet's XML is far slower to parse than CSV."""
MAX_REPETITION = 1000
"""Of Parquet and workbooks. A long prompt in every row makes a real table expand some tens of times."""
BYTES_FREE_TO_REPEAT = 1 << 30
MAX_DEPTH = 32
MAX_CELLS_PER_VALUE = 200
"""Records and sheets do not store their empty cells, but a table does."""
CELLS_FREE_TO_BE_EMPTY = 16_000_000


def check_size(where: object, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    """`size` is in bytes, unpacked."""
    for found, most, limit, fix in (
        (size, MAX_BYTES, f"{MAX_BYTES >> 30} GiB when unpacked", "Split it, or drop unused columns"),
        (rows, MAX_ROWS, f"{MAX_ROWS:,} rows", "Split it"),
        (columns, MAX_COLUMNS, f"{MAX_COLUMNS:,} columns", "Put each vector in one column, as a list"),
    ):
        if found > most:
            raise InputError(f"{where} is over the limit of {limit}. {fix}.")


def check_expansion(where: object, packed: int, unpacked: int, *, is_workbook: bool = False) -> None:
    """Against decompression bombs, as `.gz` or `.xlsx`."""
    check_size(where, size=unpacked)
    free = WORKBOOK_BYTES_FREE_TO_EXPAND if is_workbook else BYTES_FREE_TO_EXPAND
    if unpacked > max(free, MAX_EXPANSION * packed):
        kind, fix = ("a workbook", "save it as CSV") if is_workbook else ("gzip", "unpack it first")
        raise InputError(
            f"{where} is over the limit for {kind}: it unpacks to more than {MAX_EXPANSION} times its size. "
            f"If it is a real table, {fix}."
        )


def max_unpacked_repeats(packed: int) -> int:
    """The bytes that a file may unpack to, if it stores a repeated value only once."""
    return min(MAX_BYTES, max(BYTES_FREE_TO_REPEAT, MAX_REPETITION * packed))


def check_unpacked_repeats(where: object, packed: int, unpacked: int) -> None:
    check_size(where, size=unpacked)
    if unpacked > max_unpacked_repeats(packed):
        raise InputError(
            f"{where} is over the limit of {MAX_REPETITION:,} times its size when unpacked. "
            "Drop the column that repeats long values, or split the table."
        )


def check_filled(where: object, cells: int, filled: int) -> None:
    if cells > max(CELLS_FREE_TO_BE_EMPTY, MAX_CELLS_PER_VALUE * filled):
        raise InputError(
            f"{where} is over the limit for empty cells: under 1 in {MAX_CELLS_PER_VALUE} has a value. "
            "Give every row the same columns, and delete stray cells."
        )


def too_deep(where: object) -> InputError:
    return InputError(f"{where} is over the limit of {MAX_DEPTH} levels of nesting. Flatten its records.")


def check_length(where: str, length: int) -> None:
    """Of a line or a cell."""
    if length > MAX_CELL_BYTES:
        raise InputError(f"{where} is over the limit of {MAX_CELL_BYTES >> 20} MiB. Shorten or remove it.")


def check_table(where: str, table: pa.Table) -> None:
    check_size(where, rows=table.num_rows, columns=table.num_columns)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type in (pa.string(), pa.large_string()):
            longest = pc.max(pc.binary_length(column)).as_py() or 0
            check_length(f"A cell in column {name!r} of {where}", longest)
