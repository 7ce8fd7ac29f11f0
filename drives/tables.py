"""The one reader and the one writer of tables: CSV, TSV, JSON Lines or Parquet, chosen by extension."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .cells import column_of, is_text
from .columns import Need, choices, unmet, with_standard_columns
from .delimited import read_delimited
from .delimited_writer import write_delimited
from .errors import InputError, some_of
from .files import StrPath, check_writable, replacing
from .json_lines import read_json_lines, write_json_lines
from .limits import check_table
from .parquet import read_parquet
from .unpacking import check_unpacked_size, reading

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = Union["pd.DataFrame", StrPath]

_EXTENSIONS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_COLUMN_FLAGS = {"clip_id": "--id-column", "caption": "--caption-column", "score": "--score-column"}


def table_format(path: Path) -> str | None:
    """The extension that names a table's format, looking past `.gz`."""
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    return extension if extension in _EXTENSIONS else None


def describe(source: TableSource, what: str) -> str:
    """How messages refer to a table."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"the {what} table"


def read_table(
    source: TableSource,
    what: str,
    needs: Sequence[Need] = (),
    aliases: Mapping[str, str] | None = None,
    *,
    without: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file, or tidy a DataFrame the same way: standard column names, ids as text, no empty rows.

    `what` names the kind of table in messages. `aliases` maps a standard column name to the user's own;
    the table must then have that column. `without` names columns to drop, as lists of text are costly.
    """
    table = read_arrow(source, what, needs, aliases)
    table = table.drop_columns([name for name in without if name in table.column_names])
    lists = [field.name for field in table.schema if pa.types.is_nested(field.type) and len(table)]
    frame = table.drop_columns(lists).to_pandas()
    for name in lists:
        # Chunk by chunk, a cell of numbers is a view of Arrow's memory. `to_pandas` would first copy the
        # column, and search millions of tokens for repeats.
        cells = np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in table[name].chunks])
        frame.insert(table.column_names.index(name), name, cells)
    return frame


def read_arrow(
    source: TableSource, what: str, needs: Sequence[Need] = (), aliases: Mapping[str, str] | None = None
) -> pa.Table:
    """`read_table` without making Python objects, for tables of lists."""
    aliases = {standard: own for standard, own in (aliases or {}).items() if own != standard}
    wanted = [_under_alias(need, aliases) for need in needs]
    where = describe(source, what)
    if isinstance(source, str | os.PathLike):
        table = _read_file(Path(source), what, wanted)
    else:
        table = _from_frame(source)
    for need, own in zip(needs, wanted, strict=True):
        if unmet(table.column_names, [own]):
            flag = _COLUMN_FLAGS.get(choices(need)[0]) if what in ("captions", "scores", "clips") else None
            raise InputError(
                f"No column {' or '.join(map(repr, choices(own)))} in {where}. "
                f"Its columns are {some_of(filter(None, table.column_names), 20) or 'none'}. "
                f"Add or rename that column{f', or name yours with {flag}' if flag else ''}."
            )
    table = with_standard_columns(table, aliases, where)
    return _without_empty_rows(table)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = None
    for column in sorted(table.columns, key=lambda column: column.null_count):
        blank = column.is_null()
        if is_text(column.type):
            blank = pc.or_kleene(blank, pc.utf8_is_space(column))
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table if empty is None else table.filter(pc.invert(empty))


def _under_alias(need: Need, aliases: Mapping[str, str]) -> Need:
    """The user's name for a column replaces the standard one, unless it is listed as a further choice."""
    own = [aliases[name] for name in choices(need) if name in aliases]
    return own[0] if own and own[0] not in choices(need) else need


def _read_file(path: Path, what: str, needs: Sequence[Need]) -> pa.Table:
    if not path.exists():
        raise InputError(f"The {what} table {path} does not exist. Check the path.")
    extension = table_format(path)
    if extension is None or (path.is_dir() and extension != ".parquet"):
        raise InputError(f"{path} is not a table. Give the {what} as {', '.join(_EXTENSIONS)}, or with .gz.")
    with reading(path):
        if extension == ".parquet":
            table = read_parquet(path)
        else:
            check_unpacked_size(path)
            table = read_delimited(path, needs) if extension in (".csv", ".tsv") else read_json_lines(path)
    check_table(str(path), table)
    return table


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [column_of(column) for _, column in frame.items()]
    return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])


def check_table_path(path: StrPath) -> None:
    """Refuse an output name that `write_table` could not use, before any work is spent on it."""
    path = Path(path)
    if table_format(path) is None or path.is_dir():
        raise InputError(f"Cannot write a table to {path}. Name a file ending in {', '.join(_EXTENSIONS)}.")
    check_writable(path)


def write_table(table: pd.DataFrame | pa.Table, path: StrPath) -> None:
    """Write a table whole or not at all. In CSV and TSV, lists become JSON and formulas stay text."""
    check_table_path(path)
    arrow = table if isinstance(table, pa.Table) else _from_frame(table)
    extension = table_format(Path(path))
    packing: Any = "gzip" if Path(path).suffix.lower() == ".gz" else None
    with replacing(Path(path)) as draft, pa.output_stream(str(draft), packing) as stream:
        if extension == ".parquet":
            pq.write_table(arrow, stream)
        elif extension in (".csv", ".tsv"):
            write_delimited(arrow, stream, "," if extension == ".csv" else "\t")
        else:
            write_json_lines(arrow, stream)
