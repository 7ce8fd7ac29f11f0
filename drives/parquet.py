"""Parquet files, and the folders of them that Spark and Ray write."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .files import is_gzipped
from .limits import check_size
from .unpacking import check_unpacked_size, open_bytes

# Read in batches, lists take half the time and a third of the memory.
_ROWS_PER_READ = 8192
_BYTES_OF_VALUE = {"DOUBLE": 8, "INT64": 8, "BOOLEAN": 1}


def open_parquet(path: Path) -> pq.ParquetFile:
    source = path
    if is_gzipped(path):
        check_unpacked_size(path)
        with open_bytes(path) as stream:
            source = pa.BufferReader(stream.read_buffer())
    return pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False)


def read_parquet(path: Path, without: str | None = None) -> pa.Table:
    """Every column but `without` and pandas' row numbers."""
    if path.is_dir():
        dataset = pq.ParquetDataset(path)
        _check_footers(path, [fragment.metadata for fragment in dataset.fragments], without)
        return dataset.read(_names(dataset.schema, without))
    with open_parquet(path) as file:
        _check_footers(path, [file.metadata], without)
        names, batches, size = _names(file.schema_arrow, without), [], 0
        for batch in file.iter_batches(_ROWS_PER_READ, columns=names):
            # The footer counts a repeated text only once.
            size += batch.nbytes
            check_size(path, size=size)
            batches.append(batch)
        table = pa.Table.from_batches(batches) if batches else file.schema_arrow.empty_table().select(names)
        return _with_range_index(table, file.schema_arrow)


def _names(schema: pa.Schema, without: str | None) -> list[str]:
    return [name for name in schema.names if name != without and not name.startswith("__index_")]


def _check_footers(path: Path, footers: list[pq.FileMetaData], without: str | None) -> None:
    check_size(path, rows=sum(footer.num_rows for footer in footers))
    groups = [footer.row_group(number) for footer in footers for number in range(footer.num_row_groups)]
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    sizes = (
        max(chunk.total_uncompressed_size, chunk.num_values * _BYTES_OF_VALUE.get(chunk.physical_type, 4))
        for chunk in chunks
        if chunk.path_in_schema.partition(".")[0] != without
    )
    check_size(path, size=sum(sizes))


def _with_range_index(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Of an index of evenly spaced ids, pandas stores only the first, the last and the step."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"] and str(index["name"]) not in table.column_names:
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == len(table):
                table = table.add_column(0, str(index["name"]), pa.array(ids, pa.int64()))
    return table
