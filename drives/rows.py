"""Checks on the rows of a table that has been read."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .columns import as_labels, as_numbers
from .errors import InputError, counted, some_of
from .json_lines import column_of

logger = logging.getLogger(__name__)


def numbers(table: pd.DataFrame, column: str, where: str) -> NDArray[np.float64]:
    """A column as floats, NaN where a cell is empty."""
    return np.array(as_numbers(column_of(table[column]), column, where), dtype=np.float64)


def labels(table: pd.DataFrame, column: str, where: str) -> pd.Series:
    """A column as trimmed text, missing where a cell is empty."""
    text = as_labels(column_of(table[column]), column, where)
    return pa.table([text], [column]).to_pandas()[column].set_axis(table.index)


def among(ids: pd.Series, others: pd.Series) -> pd.Series:
    """`ids.isin(others)` for text. Pandas would convert `others` one by one, at 5 s a million."""
    found = pc.is_in(
        pa.array(ids, pa.large_string()), pa.array(others.dropna().astype("str"), pa.large_string())
    )
    return pd.Series(np.asarray(found), ids.index)


def require_filled(table: pd.DataFrame, column: str, where: str) -> None:
    blank = np.flatnonzero(table[column].isna())
    if len(blank):
        raise InputError(
            f"{where} has no {column} in {counted(len(blank), 'row')}, first in data row {blank[0] + 1}. "
            "Fill in or delete those rows."
        )


def one_row_each(table: pd.DataFrame, key: str, must_agree: Sequence[str], where: str) -> pd.DataFrame:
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
            f"{where} repeats {counted(len(conflicts), key)} with a different "
            f"{' or '.join(must_agree)}: {some_of(conflicts)}. Keep one row for each {key}."
        )
    unique = table.drop_duplicates(key)
    logger.warning(f"Dropped {counted(len(table) - len(unique), 'duplicate row')} of {where}.")
    return unique
