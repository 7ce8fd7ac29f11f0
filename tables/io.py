"""The one reader and the one writer of tables. A file's extension names its format."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..common.errors import InputError, some_of
from ..common.files import StrPath, atomic_write, check_writable
from .cells import is_text
from .domain_folder import DOMAINS_MANIFEST, DOMAINS_TABLE, domains_manifest
from .formats.csv_reader import read_delimited
from .formats.csv_writer import write_delimited
from .formats.excel import read_excel
from .formats.json_files import read_clip_files, read_json, read_json_lines, write_json_lines
from .formats.parquet import read_parquet, read_shards
from .formats.python_values import from_python, result_table
from .formats.shards import extension_of, table_files
from .formats.unpacking import check_unpacked_size, reading
from .limits import check_table, too_deep
from .schema import Layout, Need, choices, unmet, with_standard_columns


class HasTable(Protocol):
    """A result, such as `Domains` or `Selection`."""

    @property
    def table(self) -> pd.DataFrame: ...


TableSource: TypeAlias = StrPath | pd.DataFrame | pd.Series | pa.Table | HasTable | Collection[Any]
"""A collection holds records, columns, values by id, captions or ids."""

_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_READ_EXTENSIONS = (*_EXTENSIONS, ".json", ".xlsx")
_COLUMN_OPTIONS = {"clip_id": "`id_column=`", "caption": "`caption_column=`", "score": "`score_column=`"}


def table_format(path: Path) -> str | None:
    """The extension that names one of the formats that we write, looking past `.gz`."""
    extension = extension_of(path.name)
    return extension if extension in _EXTENSIONS else None


def describe(source: TableSource, what: str) -> str:
    """How messages refer to a table."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {what} table"


def table_list(value: TableSource | Iterable[TableSource] | None) -> list[TableSource]:
    """The tables of a parameter that takes one or several. A list of ids or of records is one table."""
    if not isinstance(value, list | tuple | set | frozenset | Iterator):
        source: Any = value
        has_rows = isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1)
        return [] if value is None or (has_rows and not len(source)) else [source]
    items: list[Any] = sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
    cells = [item for item in items if isinstance(item, Mapping) or _is_id(item)]
    if len(cells) == len(items):
        return [items] if items else []
    if ids := [cell for cell in cells if cell is not None and not isinstance(cell, Mapping)]:
        raise InputError(
            f"{some_of(ids)} is listed among tables, but is not one. "
            "Check the path, or put ids in a list of their own."
        )
    return [table for item in items for table in table_list(item)]


def _is_id(item: object) -> bool:
    if not isinstance(item, str):
        return pd.api.types.is_scalar(item)
    # A path that is mistyped, or of a format that we do not read, must fail and not pass for an id.
    if _is_table_name(item) or item.endswith(("/", ".txt", ".xls")):
        return False
    return not (os.path.isdir(item) and (_is_domains_folder(item) or any(table_files(Path(item)))))  # noqa: PTH112


def _is_table_name(item: object) -> bool:
    return isinstance(item, str) and item.lower().removesuffix(".gz").endswith(_READ_EXTENSIONS)


def _is_domains_folder(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isfile(Path(source, DOMAINS_MANIFEST))  # noqa: PTH113


def read_table(
    source: TableSource,
    what: str = "input",
    needs: Sequence[Need] = (),
    aliases: Mapping[str, str] | None = None,
    *,
    without: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file, a folder or a value in memory: standard column names, ids as text, no empty rows.

    `what` names the kind of table in messages. `aliases` maps a standard column name to the user's own;
    the table must then have that column. `without` names columns to drop, as lists of text are costly.
    """
    table = read_arrow(source, what, needs, aliases)
    table = table.drop_columns([name for name in without if name in table.column_names])
    lists = [field.name for field in table.schema if pa.types.is_nested(field.type) and len(table)]
    frame = table.drop_columns(lists).to_pandas()
    for name in filter(lambda name: _is_rounded_as_float(table[name]), frame.columns):
        frame[name] = table[name].to_pandas(types_mapper=lambda _: pd.Int64Dtype())
    for name in lists:
        # Chunk by chunk, a cell of numbers is a view of Arrow's memory. `to_pandas` would first copy the
        # column, and search millions of tokens for repeats.
        cells = np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in table[name].chunks])
        frame.insert(table.column_names.index(name), name, cells)
    return frame


def _is_rounded_as_float(column: pa.ChunkedArray) -> bool:
    """One empty cell makes pandas' whole numbers floats, which cannot hold a time in nanoseconds."""
    return column.type == pa.int64() and column.null_count > 0 and (pc.max(column).as_py() or 0) > 2**53


def read_arrow(
    source: TableSource, what: str, needs: Sequence[Need] = (), aliases: Mapping[str, str] | None = None
) -> pa.Table:
    """`read_table` without making Python objects, for tables of lists."""
    aliases = {standard: own for standard, own in (aliases or {}).items() if own != standard}
    where = describe(source, what)
    if _is_domains_folder(source) or result_table(source) is not None:
        # Our own tables have standard names, whatever the user's other tables call their ids.
        aliases.pop("clip_id", None)
    layout = Layout.of(what, needs, aliases)
    if isinstance(source, str | os.PathLike):
        table = _read_path(Path(source), layout)
    else:
        table = _from_memory(source, layout, where)
    for need, own in zip(needs, layout.needs, strict=True):
        if unmet(table.column_names, [own]):
            option = what in ("captions", "scores", "clips") and _COLUMN_OPTIONS.get(choices(need)[0])
            raise InputError(
                f"No column {' or '.join(map(repr, choices(own)))} in {where}. "
                f"Its columns are {some_of(filter(None, table.column_names), 20) or 'none'}. "
                f"Add or rename that column{f', or name yours with {option}' if option else ''}."
            )
    return _drop_empty_rows(with_standard_columns(table, aliases, where))


def _drop_empty_rows(table: pa.Table) -> pa.Table:
    empty: Any = None
    for column in sorted(table.columns, key=lambda column: column.null_count):
        blank = column.is_null()
        if is_text(column.type):
            blank = pc.or_kleene(blank, pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table if empty is None else table.filter(pc.invert(empty))


def _from_memory(source: object, layout: Layout, where: str) -> pa.Table:
    if isinstance(source, list | tuple) and source and all(map(_is_table_name, source)):
        raise InputError(f"Cannot read {where} from a list of paths. Give one table, or join them first.")
    try:
        return from_python(source, layout, where)
    except RecursionError as error:
        raise too_deep(where) from error
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"Cannot read {where}: {error}. Give text, numbers or lists of them.") from error


def _read_path(path: Path, layout: Layout) -> pa.Table:
    if _is_domains_folder(path):
        domains_manifest(path)
        path /= DOMAINS_TABLE
    with reading(path):
        if not path.exists():
            raise InputError(f"The {layout.what} table {path} does not exist. Check the path.")
        table = _read_by_format(path, layout)
    check_table(str(path), table)
    return table


def _read_by_format(path: Path, layout: Layout) -> pa.Table:
    extension = extension_of(path.name)
    if path.is_dir():
        shards, clip_files = table_files(path, beside_footage=layout.what == "captions")
        if shards or clip_files:
            return read_shards(path, shards, layout) if shards else read_clip_files(path, clip_files, layout)
    elif extension == ".parquet":
        return read_parquet(path)
    elif extension == ".xlsx":
        return read_excel(path, layout)
    elif extension in _READ_EXTENSIONS:
        check_unpacked_size(path)
        if extension in (".csv", ".tsv"):
            return read_delimited(path, layout.needs)
        return read_json(path, layout) if extension == ".json" else read_json_lines(path)
    raise InputError(
        f"{path} is not a table. Give the {layout.what} as {', '.join(_READ_EXTENSIONS)}, "
        "or as a folder of Parquet shards or of a .json or .txt file a clip."
    )


def check_table_path(path: StrPath) -> None:
    """Refuse an output name that `write_table` could not use, before any work is spent on it."""
    path = Path(path)
    if table_format(path) is None or path.is_dir():
        raise InputError(f"Cannot write a table to {path}. Name a file ending in {', '.join(_EXTENSIONS)}.")
    check_writable(path)


def write_table(table: TableSource, path: StrPath) -> None:
    """Write a table whole or not at all. In CSV and TSV, lists become JSON and formulas stay text."""
    check_table_path(path)
    if isinstance(table, str | os.PathLike):
        arrow = read_arrow(table, "given")
    else:
        arrow = _from_memory(table, Layout.of("given"), "the given table")
    extension = table_format(Path(path))
    compression: Any = "gzip" if Path(path).suffix.lower() == ".gz" else None
    with atomic_write(Path(path)) as draft, pa.output_stream(str(draft), compression) as stream:
        if extension == ".parquet":
            pq.write_table(arrow, stream)
        elif extension in (".csv", ".tsv"):
            write_delimited(arrow, stream, "," if extension == ".csv" else "\t")
        else:
            write_json_lines(arrow, stream)
