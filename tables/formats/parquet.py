"""Parquet files, and the folders of shards that Spark, Ray and Hugging Face write."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...common.errors import some_of
from ...common.files import is_gzipped
from .. import limits
from ..cells import is_text
from ..schema import Layout
from .shards import split_named, split_of_folder, union, with_default
from .unpacking import check_unpacked_size, open_bytes, reading

logger = logging.getLogger(__name__)

# Read in batches, lists take half the time and a third of the memory.
_ROWS_PER_READ = 8192
_INDICES_PER_READ, _DELTAS_PER_READ = 65_536, 64
_BYTES_OF_VALUE = {"DOUBLE": 8, "INT64": 8, "INT96": 8, "BOOLEAN": 1}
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
    table = _read_file(path, _columns_to_skip(path, [path], without, None))
    shard = _HUGGING_FACE_SHARD.match(path.name)
    return with_default(table, "split", shard and split_named([shard[1]]), str(path))


def read_shards(folder: Path, files: Sequence[Path], layout: Layout) -> pa.Table:
    """The union of the shards' columns, but for media that `layout` has no need of."""
    skipped, parts = _columns_to_skip(folder, files, None, layout), []
    for file in files:
        table, names = _read_file(file, skipped), file.relative_to(folder).parts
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


def _columns_to_skip(
    where: Path, files: Sequence[Path], without: str | None, layout: Layout | None
) -> set[str]:
    """The columns not to read. The others are checked against the limits."""
    chunks, rows = list[_Chunk](), 0
    for path in files:
        with reading(path), open_parquet(path) as file:
            rows += file.metadata.num_rows
            limits.check_size(where, rows=rows, columns=file.metadata.num_columns)
            chunks += _list_chunks(path, file)
    weights = Counter[str]()
    for chunk in chunks:
        weights[chunk.column] += chunk.min_bytes * chunk.is_bytes
    heavy = [name for name, size in weights.items() if size > _MEDIA_BYTES_PER_ROW * rows > 0]
    if media := [name for name in heavy if layout and not layout.wants_any([name])]:
        logger.info(f"Left out {some_of(media)} of {where}: images or other bytes.")
    skipped = {*media, without} if without else set(media)
    kept = [chunk for chunk in chunks if chunk.column not in skipped]
    _check_chunks(where, kept, sum(path.stat().st_size for path in files))
    return skipped


def _read_file(path: Path, skipped: set[str]) -> pa.Table:
    with reading(path), open_parquet(path) as file:
        schema = file.schema_arrow
        names = [name for name in schema.names if name not in skipped and not name.startswith("__index_")]
        batches = list(file.iter_batches(_ROWS_PER_READ, columns=names))
        table = pa.Table.from_batches(batches) if batches else schema.empty_table().select(names)
    # Of an index of evenly spaced ids, pandas stores only the first, the last and the step.
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and str(index["name"]) not in table.column_names:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(ids, pa.int64()))
    return table


@dataclass
class _Chunk:
    """One leaf column of one row group."""

    file: Path
    group: int
    column: str
    leaf: int
    footer: Any
    is_bytes: bool
    """As opposed to text or numbers."""
    min_bytes: int
    max_bytes: int

    @property
    def is_delta(self) -> bool:
        return any(name.startswith("DELTA") for name in self.footer.encodings)


def _list_chunks(path: Path, file: pq.ParquetFile) -> Iterator[_Chunk]:
    leaves: list[Any] = [file.schema.column(leaf) for leaf in range(file.metadata.num_columns)]
    fields = [(field.name, width) for field in file.schema_arrow for width in _leaf_widths(field.type)]
    for number in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(number)
        for at, (leaf, (name, width)) in enumerate(zip(leaves, fields, strict=True)):
            footer = group.column(at)
            values, stored = max(footer.num_values, group.num_rows * width), footer.total_uncompressed_size
            least = max(stored, values * (max(leaf.length, 0) or _BYTES_OF_VALUE.get(leaf.physical_type, 4)))
            is_variable = leaf.physical_type == "BYTE_ARRAY"
            repeats = is_variable and any(
                "DICTIONARY" in x or x == "DELTA_BYTE_ARRAY" for x in footer.encodings
            )
            is_bytes = is_variable and leaf.logical_type.type == "NONE"
            yield _Chunk(path, number, name, at, footer, is_bytes, least, least + repeats * values * stored)


def _leaf_widths(kind: Any) -> Iterator[int]:
    """The values that each leaf has in a row at least: a list of fixed size is as large when it is null."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        yield 1
    for number in range(kind.num_fields):
        yield from (getattr(kind, "list_size", 1) * width for width in _leaf_widths(kind.field(number).type))


def _check_chunks(where: Path, chunks: Sequence[_Chunk], packed: int) -> None:
    """Hold the unpacked size to the limits, without unpacking.

    A footer counts a repeated text only once, so it gives a lower bound. Upper bounds are then narrowed, by
    dictionaries first and then by counting, until they fit the limit or are exact.
    """
    allowed = limits.max_unpacked_repeats(packed)
    least, most = sum(chunk.min_bytes for chunk in chunks), sum(chunk.max_bytes for chunk in chunks)
    limits.check_unpacked_repeats(where, packed, least)
    if most <= allowed:
        return
    repeating = [chunk for chunk in chunks if chunk.max_bytes > chunk.min_bytes]
    for chunk, file in _open_chunks(repeating):
        bound = _bound_by_dictionary(chunk, file)
        most, chunk.max_bytes = most - chunk.max_bytes + bound, bound
        if most <= allowed:
            return
    for chunk, file in _open_chunks(repeating):
        excess = 0
        for size in accumulate(_batch_sizes(chunk, file)):
            excess = max(size - chunk.min_bytes, 0)
            limits.check_unpacked_repeats(where, packed, least + excess)
        least, most = least + excess, most - chunk.max_bytes + chunk.min_bytes + excess
        if most <= allowed:
            return


def _open_chunks(chunks: Sequence[_Chunk]) -> Iterator[tuple[_Chunk, Any]]:
    """Each chunk with its open file, which leaves text as indices into its dictionary where Arrow can."""
    groups = defaultdict[tuple[Path, bool], list[_Chunk]](list)
    for chunk in chunks:
        groups[chunk.file, chunk.is_delta].append(chunk)
    for (path, is_delta), group in groups.items():
        with open_parquet(path, [] if is_delta else sorted({chunk.leaf for chunk in group})) as file:
            yield from ((chunk, file) for chunk in group)


def _read_leaf(chunk: _Chunk, file: Any, rows: int) -> Iterator[Any]:
    for batch in file.reader.iter_batches(rows, [chunk.group], [chunk.leaf], use_threads=False):
        values = batch[0]
        while (values := getattr(values, "storage", values)).type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        yield values


def _lengths(values: Any, chunk: _Chunk) -> Any:
    lengths = pc.binary_length(values if is_text(values.type) else values.cast(pa.large_binary()))
    if not chunk.is_bytes:
        longest = pc.max(lengths).as_py() or 0
        limits.check_length(f"A cell in column {chunk.column!r} of {chunk.file}", longest)
    return lengths


def _bound_by_dictionary(chunk: _Chunk, file: Any) -> int:
    """The first row brings the whole dictionary along, and no repeat is longer than its longest value."""
    first = None if chunk.is_delta else next(_read_leaf(chunk, file, 1), None)
    if not isinstance(first, pa.DictionaryArray) or not len(first.dictionary):
        return chunk.max_bytes
    longest = pc.max(_lengths(first.dictionary, chunk)).as_py()
    return min(chunk.max_bytes, chunk.min_bytes + 1 + chunk.footer.num_values * longest)


def _batch_sizes(chunk: _Chunk, file: Any) -> Iterator[int]:
    for values in _read_leaf(chunk, file, _DELTAS_PER_READ if chunk.is_delta else _INDICES_PER_READ):
        if isinstance(values, pa.DictionaryArray):
            yield pc.sum(_lengths(values.dictionary, chunk).take(values.indices)).as_py() or 0
        else:
            yield pc.sum(_lengths(values, chunk)).as_py() or 0
