"""A `.json` table, and a folder with a `.json` or `.txt` file for each clip."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from . import limits
from .errors import InputError
from .files import open_text
from .json_lines import json_values
from .layout import Layout
from .python_tables import from_python
from .records import from_records
from .shards import split_of_folder, with_default
from .unpacking import reading


def read_json(path: Path, layout: Layout) -> pa.Table:
    value = _parsed(path)
    if isinstance(value, dict) and value.keys() - {"index"} == {"columns", "data"}:
        value = _of_pandas_split(value, path)
    return from_python(value, layout, str(path))


def _of_pandas_split(value: dict[str, Any], path: Path) -> Any:
    """What `to_json(orient="split")` writes."""
    try:
        records = [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
        return dict(zip(value["index"], records, strict=True)) if "index" in value else records
    except (TypeError, ValueError) as error:
        raise InputError(f"The data of {path} does not fit its columns. Export it again.") from error


def _parsed(path: Path) -> Any:
    """The file's value, or a list of them if it has several, as JSON Lines has."""

    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record = dict(pairs)
        for key, value in pairs if len(record) < len(pairs) else ():
            if record[key] is not value and record[key] != value:
                raise InputError(f"{path} repeats the key {key[:80]!r} with different values. Keep one.")
        return record

    with open_text(path) as file:
        text = file.read()
    try:
        values = json_values(text, json.JSONDecoder(object_pairs_hook=without_conflicts))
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
            record = _record_of(file, layout.value or "caption")
        records.setdefault(file.relative_to(folder).with_suffix("").as_posix(), {}).update(record)
    table = from_records(records.values(), folder)
    if not table.num_columns:
        raise InputError(f"The files of {folder} hold only empty objects. Give each a caption.")
    table = with_default(table, layout.id, pa.array(list(records)), str(folder))
    splits = pa.array([split_of_folder(folder, id.split("/")[:-1]) for id in records], pa.string())
    return with_default(table, "split", splits if splits.null_count < len(splits) else None, str(folder))


def _record_of(file: Path, text_column: str) -> dict[str, Any]:
    limits.check_length(str(file), file.stat().st_size)
    value = _parsed(file) if file.suffix.lower() == ".json" else file.read_text("utf-8-sig").strip()
    if isinstance(value, str):
        return {text_column: value or None}
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, dict):
        raise InputError(
            f"{file} is not one clip's caption or record. If it is a table, name that file itself."
        )
    return value
