"""What Parquet files unpack to, found without unpacking them.

A footer counts a repeated text only once, so it gives a lower bound. Upper bounds are then narrowed, the
cheapest first, until they fit the limit or are exact.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .. import limits
from ..cells import is_text

_BYTES_OF_VALUE = {"DOUBLE": 8, "INT64": 8, "INT96": 8, "BOOLEAN": 1}
_INDICES_PER_READ = 65_536
_DELTAS_PER_READ = 64

Opener = Callable[..., pq.ParquetFile]


@dataclass
class Chunk:
    """One leaf column of one row group."""

    file: Path
    group: int
    column: str
    leaf: int
    footer: Any
    is_bytes: bool
    """As opposed to text or numbers."""
    least: int
    most: int


def chunks_of(path: Path, file: pq.ParquetFile) -> Iterator[Chunk]:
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
            yield Chunk(path, number, name, at, footer, is_bytes, least, least + repeats * values * stored)


def _leaf_widths(kind: Any) -> Iterator[int]:
    """The values that each leaf has in a row at least: a list of fixed size is as large when it is null."""
    kind = getattr(kind, "storage_type", kind)
    if not kind.num_fields:
        yield 1
    for number in range(kind.num_fields):
        yield from (getattr(kind, "list_size", 1) * width for width in _leaf_widths(kind.field(number).type))


def check_chunks(where: Path, chunks: Sequence[Chunk], packed: int, open_file: Opener) -> None:
    allowed = limits.most_unpacked_repeats(packed)
    least, most = sum(chunk.least for chunk in chunks), sum(chunk.most for chunk in chunks)
    limits.check_unpacked_repeats(where, packed, least)
    for is_exact in (False, True):
        for path, some in groupby([x for x in chunks if x.most > x.least], lambda chunk: chunk.file):
            if most <= allowed:
                return
            for chunk, file in _opened(list(some), path, open_file):
                if is_exact:
                    size = 0
                    for part in _sizes(chunk, file):
                        size += part
                        limits.check_unpacked_repeats(where, packed, least + max(size - chunk.least, 0))
                    size = max(size, chunk.least)
                    least += size - chunk.least
                else:
                    size = _bound_by_dictionary(chunk, file)
                most, chunk.most = most - chunk.most + size, size
                if most <= allowed:
                    return


def _is_indexable(chunk: Chunk) -> bool:
    return not any(name.startswith("DELTA") for name in chunk.footer.encodings)


def _opened(chunks: Collection[Chunk], path: Path, open_file: Opener) -> Iterator[tuple[Chunk, Any]]:
    """With text left as indices into its dictionary, where Arrow can do that."""
    for as_indices in (True, False):
        if some := [chunk for chunk in chunks if _is_indexable(chunk) == as_indices]:
            with open_file(path, sorted({chunk.leaf for chunk in some if as_indices})) as file:
                yield from ((chunk, file) for chunk in some)


def _values(chunk: Chunk, file: Any, rows: int) -> Iterator[Any]:
    for batch in file.reader.iter_batches(rows, [chunk.group], [chunk.leaf], use_threads=False):
        values = batch[0]
        while (values := getattr(values, "storage", values)).type.num_fields:
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        yield values


def _lengths(values: Any, chunk: Chunk) -> Any:
    lengths = pc.binary_length(values if is_text(values.type) else values.cast(pa.large_binary()))
    if not chunk.is_bytes:
        limits.check_length(
            f"A cell in column {chunk.column!r} of {chunk.file}", pc.max(lengths).as_py() or 0
        )
    return lengths


def _bound_by_dictionary(chunk: Chunk, file: Any) -> int:
    """The first row brings the whole dictionary along, and no repeat is longer than its longest value."""
    first = next(_values(chunk, file, 1), None) if _is_indexable(chunk) else None
    if not isinstance(first, pa.DictionaryArray) or not len(first.dictionary):
        return chunk.most
    longest = pc.max(_lengths(first.dictionary, chunk)).as_py()
    return min(chunk.most, chunk.least + 1 + chunk.footer.num_values * longest)


def _sizes(chunk: Chunk, file: Any) -> Iterator[int]:
    for values in _values(chunk, file, _INDICES_PER_READ if _is_indexable(chunk) else _DELTAS_PER_READ):
        if isinstance(values, pa.DictionaryArray):
            yield pc.sum(_lengths(values.dictionary, chunk).take(values.indices)).as_py() or 0
        else:
            yield pc.sum(_lengths(values, chunk)).as_py() or 0
