"""JSON Lines tables, with text kept as text."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from .cells import Column, column_of
from .errors import InputError
from .unpacking import BLOCK_BYTES, lines_of, open_bytes

_EXACT_IN_A_FLOAT = 2**53


def read_json_lines(path: Path) -> pa.Table:
    first_row = next(_rows(path), None)
    if first_row is None:
        raise InputError(f"{path} is empty. It needs one JSON object a line.")
    try:
        table = _read_with_arrow(path, {})
        # Left to itself, Arrow reads an id such as "2024-05-01" as a time, and a long one as a float.
        if kinds := {name: kind for name in table.column_names if (kind := _type_as_written(table[name]))}:
            table = _read_with_arrow(path, kinds)
    except pa.ArrowInvalid:
        # Arrow refuses a key whose type varies, as with the ids 17 and "17b", and names no line.
        rows = list(_rows(path))
        keys = dict.fromkeys(key for row in rows for key in row)
        table = pa.table({key: column_of([row.get(key) for row in rows]) for key in keys})
    names = list(dict.fromkeys([*first_row, *table.column_names]))
    return pa.table([_storable(table[name]) for name in names], names)


def _storable(column: pa.ChunkedArray) -> Column:
    """Parquet cannot hold an object that is empty in every row, so such a column travels as text."""
    if "struct<>" not in str(column.type):
        return column
    return pa.array([None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()])


def _read_with_arrow(path: Path, kinds: Mapping[str, pa.DataType]) -> pa.Table:
    with open_bytes(path) as stream:
        table = pyarrow.json.read_json(
            stream,
            pyarrow.json.ReadOptions(block_size=BLOCK_BYTES),
            pyarrow.json.ParseOptions(pa.schema(kinds)),
        )
    table.validate(full=True)
    return table


def _type_as_written(column: pa.ChunkedArray) -> pa.DataType | None:
    """None if Arrow's own choice loses nothing."""
    if pa.types.is_timestamp(column.type):
        return pa.string()
    if pa.types.is_list(column.type) and pa.types.is_timestamp(column.type.value_type):
        return pa.list_(pa.string())
    if pa.types.is_floating(column.type) and (pc.max(pc.abs(column)).as_py() or 0) >= _EXACT_IN_A_FLOAT:
        return pa.int64()
    return None


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(lines_of(path), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise InputError(
                f"Line {number:,} of {path} is not a whole JSON object: {line.strip()[:60]!r}. "
                'JSON Lines needs one object a line, as to_json(orient="records", lines=True) writes.'
            )
        yield row


def write_json_lines(table: pa.Table, stream: pa.NativeFile) -> None:
    for batch in table.to_batches(10_000):
        lines = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in batch.to_pylist())
        stream.write("".join(lines).encode())
