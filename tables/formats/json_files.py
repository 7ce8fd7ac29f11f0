"""JSON Lines, a `.json` table, and a folder with a `.json` or `.txt` file for each clip."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...common.errors import InputError
from ...common.files import open_text
from .. import limits
from ..schema import Layout
from .python_values import check_records, from_python, from_records, make_storable
from .shards import split_of_folder, with_default
from .unpacking import BLOCK_BYTES, open_bytes, read_lines, reading

_EXACT_IN_A_FLOAT = 2**53
_ROWS_OF_SAMPLE = 1000
_VALUE_START = re.compile(r"[^\s\ufeff]")


def read_json_lines(path: Path) -> pa.Table:
    first_row = next(_parse_lines(path), None)
    if first_row is None:
        raise InputError(f"{path} is empty. It needs one JSON object a line.")
    table = _read_if_regular(path)
    try:
        if table is None:
            check_records(_parse_lines(path), path)
            table = _read_with_arrow(path, {})
        # Left to itself, Arrow reads an id such as "2024-05-01" as a time, and a long one as a float.
        if kinds := {name: kind for name in table.column_names if (kind := _type_as_written(table[name]))}:
            table = _read_with_arrow(path, kinds)
    except pa.ArrowInvalid:
        # Arrow refuses a key whose type varies, as with the ids 17 and "17b", and names no line.
        table = from_records(_parse_lines(path), path)
    names = list(dict.fromkeys([*first_row, *table.column_names]))
    return pa.table([make_storable(table[name]) for name in names], names)


def _read_if_regular(path: Path) -> pa.Table | None:
    """None unless the first rows have all the keys. Only then can Arrow start before keys are counted."""
    sample = list(islice(_parse_lines(path), _ROWS_OF_SAMPLE))
    if check_records(sample, path) > limits.MAX_CELLS_PER_VALUE:
        return None
    try:
        return _read_with_arrow(path, {field.name: field.type for field in pa.array(sample).type}, "error")
    except (pa.ArrowException, OverflowError, UnicodeError):
        return None


def _read_with_arrow(path: Path, kinds: Mapping[str, pa.DataType], other_keys: Any = "infer") -> pa.Table:
    with open_bytes(path) as stream:
        table = pyarrow.json.read_json(
            stream,
            pyarrow.json.ReadOptions(block_size=BLOCK_BYTES),
            pyarrow.json.ParseOptions(pa.schema(kinds), unexpected_field_behavior=other_keys),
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


def _decode_values(text: str, decoder: json.JSONDecoder) -> list[Any]:
    """The values that follow each other in a text, as in files joined with `cat`."""
    values, end = [], 0
    while start := _VALUE_START.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        values.append(value)
    return values


def _parse_lines(path: Path) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder()
    for number, line in enumerate(read_lines(path), 1):
        try:
            rows: list[Any] = _decode_values(line, decoder)
        except RecursionError as error:
            raise limits.too_deep(f"Line {number:,} of {path}") from error
        except ValueError:
            rows = [None]
        if not all(isinstance(row, dict) for row in rows):
            raise InputError(
                f"Line {number:,} of {path} is not a whole JSON object: {line.strip()[:60]!r}. "
                'JSON Lines needs one object a line, as to_json(orient="records", lines=True) writes.'
            )
        yield from rows


def write_json_lines(table: pa.Table, stream: pa.NativeFile) -> None:
    for batch in table.to_batches(10_000):
        lines = (json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in batch.to_pylist())
        stream.write("".join(lines).encode())


def read_json(path: Path, layout: Layout) -> pa.Table:
    value = _parse_file(path)
    if isinstance(value, dict) and value.keys() - {"index"} == {"columns", "data"}:
        value = _from_pandas_split(value, path)
    return from_python(value, layout, str(path))


def _from_pandas_split(value: dict[str, Any], path: Path) -> Any:
    """What `to_json(orient="split")` writes."""
    try:
        records = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
        return dict(zip(value["index"], records, strict=True)) if "index" in value else records
    except (TypeError, ValueError) as error:
        raise InputError(f"The data of {path} does not fit its columns. Export it again.") from error


def _parse_file(path: Path) -> Any:
    """The file's value, or a list of them if it has several, as JSON Lines has."""

    def refuse_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        for key, value in pairs if len(record) < len(pairs) else ():
            if record[key] is not value and record[key] != value:
                raise InputError(f"{path} repeats the key {key[:80]!r} with different values. Keep one.")
        return record

    with open_text(path) as file:
        text = file.read()
    try:
        values = _decode_values(text, json.JSONDecoder(object_pairs_hook=refuse_conflicts))
    except RecursionError as error:
        raise limits.too_deep(path) from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path} is not whole JSON: {error}. Mend or export it again.") from error
    if not values:
        raise InputError(f"{path} is empty. Fill it in, or remove it.")
    return values[0] if len(values) == 1 else values


def read_clip_files(folder: Path, files: Sequence[Path], layout: Layout) -> pa.Table:
    """A clip's id is its file's path without the extension. Its `.json` and its `.txt` make one row."""
    limits.check_size(folder, size=sum(file.stat().st_size for file in files))
    records: dict[str, dict[str, Any]] = {}
    for file in files:
        with reading(file):
            record = _read_record(file, layout.value or "caption")
        records.setdefault(file.relative_to(folder).with_suffix("").as_posix(), {}).update(record)
    table = from_records(records.values(), folder)
    if not table.num_columns:
        raise InputError(f"The files of {folder} hold only empty objects. Give each a caption.")
    table = with_default(table, layout.id, pa.array(list(records)), str(folder))
    splits = pa.array([split_of_folder(folder, id.split("/")[:-1]) for id in records], pa.string())
    return with_default(table, "split", splits if splits.null_count < len(splits) else None, str(folder))


def _read_record(file: Path, text_column: str) -> dict[str, Any]:
    limits.check_length(str(file), file.stat().st_size)
    value = _parse_file(file) if file.suffix.lower() == ".json" else file.read_text("utf-8-sig").strip()
    if isinstance(value, str):
        return {text_column: value or None}
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        raise InputError(
            f"{file} is not one clip's caption or record. If it is a table, name that file itself."
        )
    return value
