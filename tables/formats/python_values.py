"""Tables from Python's own values, which are also what a JSON file holds."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...common.errors import InputError, some_of
from .. import limits
from ..cells import Column, column_of
from ..schema import ID_COLUMNS, Layout, find_column, unmet
from .shards import SPLIT_OF_WORD, union, with_default

_CONTAINERS = frozenset({dict, list, tuple})

LISTS = list | tuple | range | np.ndarray | pd.Index | pd.api.extensions.ExtensionArray
_COLUMNS = LISTS | pd.Series | pa.Array | pa.ChunkedArray
_LISTS_OF_IDS = ("clips", "excluded", "selection")
_TABLES_OF_VECTORS = ("embeddings", "plans")


def check_records(records: Iterable[Any], where: object) -> int:
    """Check records against the limits before they become columns, where a key takes room in every row.

    Returns the number of columns. Nested keys count too.
    """
    rows = columns = filled = 0

    def visit(value: Any, keys: dict[Any, Any], depth: int) -> None:
        nonlocal rows, columns, filled
        if depth > limits.MAX_DEPTH:
            raise limits.too_deep(where)
        if type(value) is dict:
            filled += len(value)
            for key, inner in value.items():
                if key not in keys:
                    keys[key] = {}
                    columns += 1
                    limits.check_size(where, columns=columns)
                if type(inner) in _CONTAINERS:
                    visit(inner, keys[key], depth + 1)
        elif type(value) in _CONTAINERS and not _CONTAINERS.isdisjoint(map(type, value)):
            for inner in value:
                rows += type(inner) is dict
                visit(inner, keys, depth + 1)

    seen_keys: dict[Any, Any] = {}
    for record in records:
        rows += 1
        visit(record, seen_keys, 1)
    limits.check_filled(where, rows * columns, max(filled, rows))
    return columns


def from_records(records: Iterable[Mapping[Any, Any]], where: object) -> pa.Table:
    rows = [record if type(record) is dict else dict(record) for record in records]
    check_records(rows, where)
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = [make_storable(column_of([row.get(key) for row in rows])) for key in keys]
    return pa.table(columns, list(map(str, keys)))


def _column_of_cells(cells: Any, where: object) -> Column:
    """`column_of` for cells that may hold records."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, list | tuple):
        check_records([cells], where)
    return make_storable(column_of(cells))


def make_storable(column: Column) -> Column:
    """Parquet cannot hold an object that is empty in every row, so such a column travels as text."""
    if "struct<>" not in str(column.type):
        return column
    return pa.array([None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()])


def result_table(source: object) -> pd.DataFrame | None:
    """The table of a result such as `Domains` or `Selection`."""
    table = None if isinstance(source, pd.DataFrame | pd.Series) else getattr(source, "table", None)
    return table if isinstance(table, pd.DataFrame) else None


def from_python(source: Any, layout: Layout, where: str) -> pa.Table:
    if (table := result_table(source)) is not None:
        source = table
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    if isinstance(source, pa.Table | pa.RecordBatch):
        return source if isinstance(source, pa.Table) else pa.Table.from_batches([source])
    if isinstance(source, pd.Series):
        return _from_series(source, layout, where)
    if isinstance(source, Mapping):
        return _from_mapping(source, layout, where)
    if isinstance(source, _COLUMNS | Collection) and not isinstance(source, str | bytes | bytearray):
        return _from_list(source, layout, where)
    raise _refusal(f"a value of type {type(source).__name__}", layout, where)


def _refusal(found: str, layout: Layout, where: str) -> InputError:
    forms = ["a table's path", "a DataFrame", "a result with a .table", "a list of records"]
    if layout.value:
        forms.append(f"a Series or mapping of {layout.value} by {layout.id}")
    if layout.what == "captions" or layout.what in _LISTS_OF_IDS:
        forms.append(f"a list of {'captions' if layout.value else 'ids'}")
    return InputError(f"Cannot read {where} from {found}. Give {', '.join(forms)} or a dict of columns.")


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    columns = [column_of(column) for _, column in frame.items()]
    return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])


def _from_series(series: pd.Series, layout: Layout, where: str) -> pa.Table:
    index = series.index
    is_by_id = any(map(layout.id_named, index.names))
    if not layout.value and (layout.id_named(series.name) or (layout.what in _LISTS_OF_IDS and not is_by_id)):
        if is_by_id and layout.what not in _LISTS_OF_IDS:
            return _from_frame(series.to_frame())
        return _from_list(series, layout, where)
    if not isinstance(index, pd.MultiIndex):
        ids = pa.table({layout.id_named(index.name) or layout.id: column_of(index)})
    elif is_by_id:
        ids = _from_frame(index.to_frame(index=False))
    else:
        raise _refusal(f"a Series with no {layout.id} among the levels of its index", layout, where)
    return _with_values(ids, series, layout, where)


def _with_values(ids: pa.Table, values: Any, layout: Layout, where: str) -> pa.Table:
    column = _column_of_cells(values, where)
    if layout.what in _LISTS_OF_IDS and pa.types.is_boolean(column.type):
        # The ids marked False would count too.
        raise _refusal("True and False", layout, where)
    return ids.append_column(layout.value or str(getattr(values, "name", None) or "value"), column)


def _from_list(source: Any, layout: Layout, where: str) -> pa.Table:
    if isinstance(source, np.ndarray) and source.ndim != 1:
        raise _refusal(f"an array of shape {source.shape}", layout, where)
    items: list[Any] = source.to_pylist() if isinstance(source, pa.Array | pa.ChunkedArray) else list(source)
    if isinstance(source, set | frozenset):
        items.sort(key=str)
    if not items:
        return _empty(layout)
    if _are_records(items):
        return from_records(items, where)
    are_captions = layout.what == "captions"
    for item in items:
        is_id = isinstance(item, Integral) and not isinstance(item, bool) and not are_captions
        if not (isinstance(item, str) or is_id or pd.isna(item) is True):
            raise _refusal(f"a list that holds a value of type {type(item).__name__}", layout, where)
    if are_captions:
        return _with_values(pa.table({layout.id: pa.array(range(len(items)))}), items, layout, where)
    if layout.value:
        raise _refusal("a list without ids", layout, where)
    # Drives and tokens must not pass for clips.
    name = find_column(ID_COLUMNS[1:], str(getattr(source, "name", None)))
    return pa.table({name or layout.id: column_of(items)})


def _empty(layout: Layout) -> pa.Table:
    return pa.table({name: pa.array([], pa.string()) for name in (layout.id, layout.value) if name})


def _are_records(items: object) -> bool:
    return isinstance(items, list | tuple) and bool(items) and all(isinstance(x, Mapping) for x in items)


def _from_mapping(mapping: Mapping[Any, Any], layout: Layout, where: str) -> pa.Table:
    """Parts by split, a wrapper around a table, records by id, columns by name, or values by id."""
    values = [value for value in mapping.values() if value is not None]
    if not mapping:
        return _empty(layout)
    are_tables = all(isinstance(value, _COLUMNS | Mapping | pd.DataFrame) for value in values)
    if are_tables and all(str(key).lower() in SPLIT_OF_WORD for key in mapping):
        return _from_splits(mapping, layout, where)
    wrapped = [key for key, value in mapping.items() if _are_records(value)]
    wrapped = wrapped or [key for key in mapping if _is_named_table(mapping, key, layout)]
    if wrapped and not layout.wants_any(mapping.keys() - {*wrapped, "split"}):
        return _from_wrapper(mapping, wrapped, layout, where)
    if values and all(isinstance(value, Mapping) for value in values):
        return _from_mappings(mapping, layout, where)
    are_lists = [isinstance(value, _COLUMNS) for value in values]
    if layout.wants_any(mapping):
        return _from_columns(mapping, layout, where)
    if layout.what == "captions" and layout.needs and all(are_lists):
        if several := [key for key, value in mapping.items() if value is not None and len(value) > 1]:
            raise InputError(
                f"{where} has several values under {some_of(several)}. Give each clip one caption, or, if "
                f"these are columns, name them {layout.id!r} and {layout.value!r}."
            )
        mapping = {key: None if value is None else next(iter(value), None) for key, value in mapping.items()}
    elif any(are_lists) and layout.what not in _TABLES_OF_VECTORS:
        return _from_columns(mapping, layout, where)
    if any(isinstance(value, Mapping) for value in values):
        raise _refusal("a mapping that holds both records and plain values", layout, where)
    ids = pa.table({layout.id: column_of(list(mapping))})
    return _with_values(ids, list(mapping.values()), layout, where)


def _is_named_table(wrapper: Mapping[Any, Any], key: Any, layout: Layout) -> bool:
    """A mapping under a key such as `captions`. Beside another with the same keys, it is a column instead."""
    value = wrapper[key]
    if not isinstance(value, Mapping) or str(key).lower() != layout.what or layout.wants_any([key]):
        return False
    return sum(isinstance(other, Mapping) and other.keys() == value.keys() for other in wrapper.values()) == 1


def _from_splits(parts: Mapping[Any, Any], layout: Layout, where: str) -> pa.Table:
    """`{"train": ..., "test": ...}`."""
    inner = replace(layout, what="clips", value=None) if layout.what == "splits" else layout
    tables = [
        with_default(from_python(part, inner, where), "split", SPLIT_OF_WORD[key.lower()], where)
        for key, part in parts.items()
        if part is not None
    ]
    return union(tables, where)


def _from_wrapper(wrapper: Mapping[Any, Any], wrapped: list[Any], layout: Layout, where: str) -> pa.Table:
    """`{"version": 1, "annotations": [...]}` or `{"version": 1, "captions": {...}}`."""
    if len(wrapped) > 1:
        raise InputError(
            f"{where} holds several lists of records: {some_of(wrapped)}. Join them, or keep one."
        )
    split = wrapper.get("split")
    table = from_python(wrapper[wrapped[0]], layout, where)
    return with_default(table, "split", split if isinstance(split, str) else None, where)


def _from_mappings(outer: Mapping[Any, Any], layout: Layout, where: str) -> pa.Table:
    """Records by id, or columns of cells by row, as pandas' `to_dict` and `to_json` give."""
    rows = {key: inner or {} for key, inner in outer.items()}
    first = next(iter(rows.values()))
    if not layout.wants_any(first) and (layout.wants_any(outer) or _are_row_numbers(first)):
        columns, rows = rows, {}
        for name, cells in columns.items():
            for key, cell in cells.items():
                rows.setdefault(key, {})[name] = cell
    table = from_records(rows.values(), where)
    # Row numbers and tokens are not clip ids.
    is_keyed_otherwise = _are_row_numbers(rows) or find_column(table.column_names, "token")
    if is_keyed_otherwise and layout.needs and not unmet(table.column_names, layout.needs):
        return table
    ids = column_of(list(rows))
    return with_default(table, layout.id, ids, where) if table.num_columns else pa.table({layout.id: ids})


def _are_row_numbers(keys: Collection[Any]) -> bool:
    return bool(keys) and all(str(key).isdecimal() for key in keys)


def _from_columns(columns: Mapping[Any, Any], layout: Layout, where: str) -> pa.Table:
    """Columns by name. Where the id is a plain value, this is one record."""
    limits.check_size(where, columns=len(columns))
    wanted = [value for name, value in columns.items() if layout.wants_any([name])]
    if wanted and not isinstance(columns.get(layout.id, wanted[0]), _COLUMNS):
        return from_records([columns], where)
    lists = {name: cells for name, cells in columns.items() if isinstance(cells, _COLUMNS)}
    lengths = set(map(len, lists.values()))
    if len(lengths) > 1:
        raise _refusal(f"lists of different lengths ({some_of(lists)})", layout, where)
    rows = lengths.pop()
    cells = [_column_of_cells(x if name in lists else [x] * rows, where) for name, x in columns.items()]
    return pa.table(cells, list(map(str, columns)))
