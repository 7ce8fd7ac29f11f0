"""Parquet files, and the folders of shards that Spark, Ray and Hugging Face write."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import some_of
from ...common.files import is_gzipped
from ..limits import check_size
from ..schema import Layout
from .parquet_size import Chunk, check_chunks, chunks_of
from .shards import split_named, split_of_folder, union, with_default
from .unpacking import check_unpacked_size, open_bytes, reading

logger = logging.getLogger(__name__)

# Read in batches, lists take half the time and a third of the memory.
_ROWS_PER_READ = 8192
_MEDIA_BYTES_PER_ROW = 1024
_HUGGING_FACE_SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}")


def open_parquet(path: Path, as_indices: Any = None) -> pq.ParquetFile:
    """`as_indices` numbers the leaf columns whose text is to stay dictionary-encoded."""
    source = path
    if is_gzipped(path):
        check_unpacked_size(path)
        with open_bytes(path) as stream:
            source = pa.BufferReader(stream.read_buffer())
    return pq.ParquetFile(source, read_dictionary=as_indices, buffer_size=1 << 20, pre_buffer=False)


def read_parquet(path: Path, without: str | None = None) -> pa.Table:
    """Every column but `without` and pandas' row numbers."""
    table = _read_file(path, _left_out(path, [path], without, None))
    shard = _HUGGING_FACE_SHARD.match(path.name)
    return with_default(table, "split", shard and split_named([shard[1]]), str(path))


def read_shards(folder: Path, files: Sequence[Path], layout: Layout) -> pa.Table:
    """The union of the shards' columns, but for media that `layout` has no need of."""
    left_out, parts = _left_out(folder, files, None, layout), []
    for file in files:
        table, names = _read_file(file, left_out), file.relative_to(folder).parts
        for name in (folder.absolute().name, *names[:-1]):
            if "=" in name:
                column, value = map(unquote, name.split("=", 1))
                table = with_default(table, column, _partition_value(value), str(file))
        parts.append(with_default(table, "split", split_of_folder(folder, names), str(file)))
    return union(parts, str(folder))


def _partition_value(text: str) -> str | int | None:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return None
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text


def _left_out(where: Path, files: Sequence[Path], without: str | None, layout: Layout | None) -> set[str]:
    """The columns not to read, once the others are found to be within the limits."""
    chunks, rows = list[Chunk](), 0
    for path in files:
        with reading(path), open_parquet(path) as file:
            rows += file.metadata.num_rows
            check_size(where, rows=rows, columns=file.metadata.num_columns)
            chunks += chunks_of(path, file)
    weights = Counter[str]()
    for chunk in chunks:
        weights[chunk.column] += chunk.least * chunk.is_bytes
    heavy = [name for name, size in weights.items() if size > _MEDIA_BYTES_PER_ROW * rows > 0]
    if media := [name for name in heavy if layout and not layout.wants_any([name])]:
        logger.info(f"Left out {some_of(media)} of {where}: images or other bytes.")
    left_out = {*media, without} if without else set(media)
    kept = [chunk for chunk in chunks if chunk.column not in left_out]
    check_chunks(where, kept, sum(path.stat().st_size for path in files), open_parquet)
    return left_out


def _read_file(path: Path, left_out: set[str]) -> pa.Table:
    with reading(path), open_parquet(path) as file:
        schema = file.schema_arrow
        names = [name for name in schema.names if name not in left_out and not name.startswith("__index_")]
        batches = list(file.iter_batches(_ROWS_PER_READ, columns=names))
        table = pa.Table.from_batches(batches) if batches else schema.empty_table().select(names)
        return _with_range_index(table, schema)


def _with_range_index(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Of an index of evenly spaced ids, pandas stores only the first, the last and the step."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and str(index["name"]) not in table.column_names:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(ids, pa.int64()))
    return table
