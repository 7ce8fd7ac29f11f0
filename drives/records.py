"""Records, as JSON and Python hold them, as a table."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from . import limits
from .cells import Column, column_of

_CONTAINERS = frozenset({dict, list, tuple})


class RecordCount:
    """Holds records to the limits before they become columns, where each key takes room in every row."""

    def __init__(self, where: object, records: Iterable[Any] = ()) -> None:
        self.columns = 0
        """Nested keys count too."""
        self._where, self._rows, self._filled = where, 0, 0
        self._keys: dict[Any, Any] = {}
        for record in records:
            self._rows += 1
            self._visit(record, self._keys, 1)
        limits.check_filled(where, self._rows * self.columns, max(self._filled, self._rows))

    def _visit(self, value: Any, keys: dict[Any, Any], depth: int) -> None:
        if depth > limits.MOST_DEPTH:
            raise limits.too_deep(self._where)
        if type(value) is dict:
            self._filled += len(value)
            for key, inner in value.items():
                if key not in keys:
                    keys[key] = {}
                    self.columns += 1
                    limits.check_size(self._where, columns=self.columns)
                if type(inner) in _CONTAINERS:
                    self._visit(inner, keys[key], depth + 1)
        elif type(value) in _CONTAINERS and not _CONTAINERS.isdisjoint(map(type, value)):
            for inner in value:
                self._rows += type(inner) is dict
                self._visit(inner, keys, depth + 1)


def from_records(records: Iterable[Mapping[Any, Any]], where: object) -> pa.Table:
    rows = [record if type(record) is dict else dict(record) for record in records]
    RecordCount(where, rows)
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = [storable(column_of([row.get(key) for row in rows])) for key in keys]
    return pa.table(columns, list(map(str, keys)))


def column_of_cells(cells: Any, where: object) -> Column:
    """`column_of` for cells that may hold records."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if isinstance(cells, list | tuple):
        RecordCount(where, [cells])
    return storable(column_of(cells))


def storable(column: Column) -> Column:
    """Parquet cannot hold an object that is empty in every row, so such a column travels as text."""
    if "struct<>" not in str(column.type):
        return column
    return pa.array([None if cell is None else json.dumps(cell, default=str) for cell in column.to_pylist()])
