"""JSON Lines tables, with text kept as text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json

from .errors import InputError
from .files import open_text

_ROWS_FOR_TYPES = 100


def read_json_lines(path: Path) -> pa.Table:
    first_rows = list(islice(_rows(path), _ROWS_FOR_TYPES))
    if not first_rows:
        raise InputError(f"{path} is empty. It needs one JSON object a line.")
    # Left to itself, Arrow would read an id such as "2024-05-01" as a time, and a long one as a float.
    kinds = {key: type(value) for row in first_rows for key, value in row.items() if value is not None}
    arrow_kinds = {str: pa.string(), int: pa.int64()}
    schema = pa.schema([(key, arrow_kinds[kind]) for key, kind in kinds.items() if kind in arrow_kinds])
    try:
        table = pyarrow.json.read_json(str(path), parse_options=pyarrow.json.ParseOptions(schema))
        table.validate(full=True)
    except pa.ArrowInvalid:
        # Arrow refuses a key whose type varies, as with the ids 17 and "17b", and names no line.
        rows = list(_rows(path))
        keys = dict.fromkeys(key for row in rows for key in row)
        return pa.table({key: column_of([row.get(key) for row in rows]) for key in keys})
    return table.select(list(dict.fromkeys([*first_rows[0], *table.column_names])))


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except ValueError:
                row = None
            if not isinstance(row, dict):
                raise InputError(
                    f"Line {number} of {path} is not a whole JSON object: {line.strip()[:60]!r}. "
                    "JSON Lines needs one object a line."
                )
            yield row


def column_of(values: Sequence[Any] | Any) -> pa.Array:
    """An Arrow column of Python values. Values of mixed types become text."""
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(values, from_pandas=True)
    import pandas as pd

    # Arrow takes neither tensors, nor arrays of several types or dimensions.
    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(plain, from_pandas=True)
    return pa.array([None if pd.isna(value) is True else str(value) for value in plain])


def write_json_lines(table: pa.Table, stream: pa.NativeFile) -> None:
    for batch in table.to_batches(10_000):
        lines = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in batch.to_pylist())
        stream.write("".join(lines).encode())
