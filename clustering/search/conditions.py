"""Conditions on columns, such as `city=boston` or `novelty>0.9`."""

import logging
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...common.config import as_python
from ...common.documents import shorten
from ...common.errors import InputError, some_of
from ...tables.cells import as_flags, as_numbers, column_of
from ..tags.matching import Flags

logger = logging.getLogger(__name__)

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*([^=<>!]*[^=<>!\s])\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
_OPTION = "`where=`"


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.relation}{self.value}"


def parse_conditions(where: Mapping[str, Any] | Iterable[str] | str | None) -> list[Condition]:
    if isinstance(where, Mapping):
        listed = {
            name: each if isinstance(each, list | tuple | set) else [each]
            for name, each in as_python(where).items()
        }
        if empty := [name for name, values in listed.items() if not values]:
            raise InputError(f"{_OPTION} lists no value for {some_of(empty)}. Give at least one.")
        return [Condition(name, "=", "" if x is None else str(x)) for name in listed for x in listed[name]]
    conditions = []
    for text in where if isinstance(where, list | tuple | set) else [] if where is None else [where]:
        if not (parts := _CONDITION.fullmatch(str(text))):
            raise InputError(
                f"{_OPTION} is {shorten(text)!r}. Write COLUMN=VALUE, as in city=boston or night=true."
            )
        conditions.append(Condition(parts[1], parts[2].replace("==", "="), parts[3]))
    return conditions


def apply_conditions(column: pd.Series, conditions: Iterable[Condition]) -> Flags:
    """The rows that equal any of the conditions' values, and meet all their other relations."""
    holds, equal = np.ones(len(column), np.bool_), []
    for condition in conditions:
        if condition.relation in _ORDERS:
            holds &= _compare(column, condition)
        elif condition.relation == "!=":
            holds &= ~_equals(column, condition)
        else:
            equal.append(_equals(column, condition))
    return holds & np.any(equal, axis=0) if equal else holds


def _equals(column: pd.Series, condition: Condition) -> Flags:
    """Text is compared without case. A list, or a cell such as `night;rain`, equals each of its items."""
    if not condition.value:
        return (column.isna() | (column.astype("str").str.strip() == "")).to_numpy(np.bool_)
    items = (
        column.reset_index(drop=True).explode() if column.dtype == object else column.reset_index(drop=True)
    )
    codes, distinct = pd.factorize(items.map(str, "ignore") if items.dtype == object else items)
    labels = pd.Series(distinct).astype("str").str.strip().str.casefold()
    is_equal = labels == condition.value.casefold()
    if labels.str.contains(";", regex=False).any():
        wanted = {item.strip() for item in condition.value.casefold().split(";")}
        is_equal = labels.map(lambda label: wanted <= {item.strip() for item in label.split(";")})
    elif len(labels) and labels.isin(["true", "false"]).all():
        flag = as_flags(column_of([condition.value]), condition.column, _OPTION)[0].as_py()
        is_equal = labels == str(flag).lower()
    elif pd.api.types.is_numeric_dtype(distinct) and not is_equal.any():
        is_equal = pd.Series(distinct) == _read_number(
            {"true": "1", "false": "0"}.get(condition.value.lower()), condition
        )
    if not is_equal.any() and not pd.api.types.is_bool_dtype(distinct):
        logger.warning(
            f"No clip has {condition.column}={condition.value}. It has {some_of(distinct, 8) or 'no values'}."
        )
    is_hit = np.append(is_equal.to_numpy(np.bool_), False)[codes]
    return np.bincount(items.index[is_hit], minlength=len(column)) > 0


def _compare(column: pd.Series, condition: Condition) -> Flags:
    """Numbers by size, and dates by time. An empty cell meets no such condition."""
    compare = _ORDERS[condition.relation]
    if re.match(r"\d{4}-\d\d", condition.value):
        times = pd.to_datetime(column.astype("str"), errors="coerce", utc=True, format="ISO8601")
        limit = pd.to_datetime(condition.value, errors="coerce", utc=True, format="ISO8601")
        if pd.isna(limit) or times.isna().all():
            raise InputError(
                f"{_OPTION} {condition} needs dates such as 2025-01-31, there and in the column."
            )
        return compare(times, limit).to_numpy(np.bool_)
    numbers = np.asarray(as_numbers(column_of(column), condition.column, "the clips"), np.float64)
    return compare(numbers, _read_number(None, condition))


def _read_number(instead: str | None, condition: Condition) -> float:
    try:
        return float(instead or condition.value)
    except ValueError:
        raise InputError(
            f"{_OPTION} {shorten(condition)} needs a number, such as {condition.column}>0.5."
        ) from None
