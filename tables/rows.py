"""Typed columns, look-ups by id and checks on the rows of a table that has been read."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..common.errors import InputError, pluralise, some_of
from .cells import as_flags, as_labels, as_numbers, column_of, is_text, list_depth, number_lists

logger = logging.getLogger(__name__)

_VECTORS_PER_BATCH = 16_384


def numbers(table: pd.DataFrame, column: str, where: str) -> NDArray[np.float64]:
    """A column as floats, NaN where a cell is empty."""
    return np.array(as_numbers(column_of(table[column]), column, where), dtype=np.float64)


def labels(table: pd.DataFrame, column: str, where: str) -> pd.Series:
    """A column as trimmed text, missing where a cell is empty."""
    text = as_labels(column_of(table[column]), column, where)
    return pa.table([text], [column]).to_pandas()[column].set_axis(table.index)


def flags(table: pd.DataFrame, column: str, where: str, *, if_empty: bool) -> NDArray[np.bool_]:
    found = as_flags(column_of(table[column]), column, where)
    return np.array(found.fill_null(pa.scalar(if_empty)))


def vectors(table: pd.DataFrame, column: str, where: str) -> NDArray[np.float32]:
    """A column of equally long vectors as (rows, width), with a row of NaN where a cell is empty.

    The width is 0 if every cell is empty.
    """
    matrix = np.empty((len(table), 0), np.float32)
    for start in range(0, len(table), _VECTORS_PER_BATCH):
        lists = _vector_lists(table[column].iloc[start : start + _VECTORS_PER_BATCH], column, where)
        widths = np.asarray(pc.list_value_length(lists).fill_null(0))
        filled = np.flatnonzero(widths)
        if len(filled) and not matrix.shape[1]:
            matrix = np.empty((len(table), widths[filled[0]]), np.float32)
            matrix[:start] = np.nan
        width = matrix.shape[1]
        if len(ragged := filled[widths[filled] != width]):
            row = table.iloc[start + ragged[0]]
            which = next((f" ({key} {row[key]!r})" for key in ("token", "clip_id") if key in table), "")
            raise InputError(
                f"Column {column!r} of {where} has vectors of {width:,} and of {widths[ragged[0]]:,} "
                f"numbers{which}. Make them all with one model."
            )
        part = matrix[start : start + len(lists)]
        part[widths == 0] = np.nan
        part[filled] = np.asarray(pc.list_flatten(lists)).reshape(len(filled), width)
    return matrix


def _vector_lists(cells: pd.Series, column: str, where: str) -> Any:
    lists: Any = pa.table([column_of(cells)], [column])[column]
    if lists.null_count == len(lists):
        return pa.nulls(len(lists), pa.list_(pa.float32()))
    if is_text(lists.type):
        text, (lists, unreadable) = lists, number_lists(lists, 1)
        if len(wrong := text.filter(unreadable)):
            cell = wrong[0].as_py()
            cause = "was shortened with '...' when it was printed" if "..." in cell else "is not one"
            raise InputError(
                f"Column {column!r} of {where} must hold lists of numbers, but {cell[:40]!r} {cause}. "
                "Save the table as Parquet, or write each list with json.dumps."
            )
    elif list_depth(lists.type) != 1:
        raise InputError(f"Column {column!r} of {where} must hold flat lists of numbers, not {lists.type}.")
    return lists


def is_in(ids: pd.Series, others: pd.Series) -> pd.Series:
    """`ids.isin(others)` for text. Pandas would convert `others` one by one, at 5 s a million."""
    known = pa.array(others.dropna().astype("str"), pa.large_string())
    return pd.Series(np.asarray(pc.is_in(pa.array(ids, pa.large_string()), known)), ids.index)


def look_up(clips: pd.DataFrame, table: pd.DataFrame, column: str) -> pd.Series:
    """What `table` has in `column` for each clip's id. Missing where it has no row."""
    ids, known = (pa.array(each["clip_id"], pa.large_string()) for each in (clips, table))
    rows = np.asarray(pc.index_in(ids, known).fill_null(-1))
    return pd.Series(table[column].array.take(rows, allow_fill=True), clips.index)


def require_filled(table: pd.DataFrame, column: str, where: str) -> None:
    blank = np.flatnonzero(table[column].isna())
    if len(blank):
        raise InputError(
            f"{where} has no {column} in {pluralise(len(blank), 'row')}, first in data row {blank[0] + 1}. "
            "Fill in or delete those rows."
        )


def deduplicate(table: pd.DataFrame, key: str, must_agree: Sequence[str], where: str) -> pd.DataFrame:
    """Drop rows that repeat a key, and refuse repeats that disagree on `must_agree`."""
    if table.empty:
        raise InputError(f"{where} has no rows. Give a table with at least one.")
    require_filled(table, key, where)
    if table[key].is_unique:
        return table
    repeats = table[table[key].duplicated(keep=False)]
    versions = repeats[[key, *must_agree]].astype(str).drop_duplicates()[key]
    conflicts = versions[versions.duplicated()].unique()
    if len(conflicts):
        raise InputError(
            f"{where} repeats {pluralise(len(conflicts), key)} with a different "
            f"{' or '.join(must_agree)}: {some_of(conflicts)}. Keep one row for each {key}."
        )
    unique = table.drop_duplicates(key)
    logger.warning(f"Dropped {pluralise(len(table) - len(unique), 'duplicate row')} of {where}.")
    return unique
