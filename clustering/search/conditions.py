"""Conditions on columns, such as `city=boston` or `novelty>0.9`."""

import logging
import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...common.documents import shorten
from ...common.errors import InputError, some_of
from ...tables.cells import as_numbers, column_of
from ..tags.matching import Flags

logger = logging.getLogger(__name__)

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"\s*([^=<>!]*[^=<>!\s])\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
_FLAGS = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}


@dataclass(frozen=True)
class Condition:
    column: str
    relation: str
    value: str

    def __str__(self) -> str:
        return f"{self.column}{self.relation}{self.value}"


def parse_conditions(where: Mapping[str, Any] | Iterable[str] | str | None) -> list[Condition]:
    if not isinstance(where, Mapping):
        return [] if where is None else [_parse_condition(str(text)) for text in _as_list(where)]
    conditions = []
    for name, values in where.items():
        if not (values := _as_list(values)):
            raise InputError(f"`where=` lists no value for {name!r}. Give at least one.")
        conditions += [Condition(str(name), "=", _write_value(value)) for value in values]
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


def _as_list(value: Any) -> list[Any]:
    return list(value) if pd.api.types.is_list_like(value) else [value]


def _write_value(value: Any) -> str:
    return "" if pd.isna(value) is True else str(value)


def _parse_condition(text: str) -> Condition:
    if not (parts := _CONDITION.fullmatch(text)):
        raise InputError(
            f"`where=` is {shorten(text)!r}. Write COLUMN=VALUE, as in city=boston or night=true."
        )
    return Condition(parts[1], parts[2].replace("==", "="), parts[3])


def _equals(column: pd.Series, condition: Condition) -> Flags:
    """A list equals each of its items. No value at all stands for an empty cell."""
    items = column.reset_index(drop=True)
    if items.dtype == object:
        items = items.explode().map(str, "ignore")
    codes, distinct = pd.factorize(items)
    is_equal = _find_equal(pd.Series(distinct), condition)
    if condition.value and not is_equal.any() and not pd.api.types.is_bool_dtype(distinct):
        has = some_of(distinct, 8) or "no values"
        logger.warning(f"No clip has {condition.column}={condition.value}. That column has {has}.")
    is_hit = np.append(is_equal.to_numpy(np.bool_), not condition.value)[codes]
    return np.bincount(items.index[is_hit], minlength=len(column)) > 0


def _find_equal(values: pd.Series, condition: Condition) -> pd.Series:
    """Text is compared without case, and a cell such as `night;rain` equals each of its items."""
    labels, wanted = values.astype("str").str.strip().str.lower(), condition.value.lower()
    if wanted and len(labels) and labels.isin(["true", "false"]).all():
        if wanted not in _FLAGS:
            raise InputError(f"In `where=`, {shorten(condition)} needs true or false.")
        return labels.map(_FLAGS) == _FLAGS[wanted]
    if labels.str.contains(";", regex=False).any():
        items = {item.strip() for item in wanted.split(";")}
        return labels.map(lambda label: items <= {item.strip() for item in str(label).split(";")})
    if wanted and len(labels) and pd.api.types.is_numeric_dtype(values) and not (labels == wanted).any():
        return values == (_FLAGS[wanted] if wanted in _FLAGS else _read_number(condition))
    return labels == wanted


def _compare(column: pd.Series, condition: Condition) -> Flags:
    """Numbers by size, and dates by time. An empty cell meets no such condition."""
    compare = _ORDERS[condition.relation]
    if not re.match(r"\d{4}-\d\d", condition.value):
        numbers = as_numbers(column_of(column), condition.column, "the clips")
        return compare(np.asarray(numbers, np.float64), _read_number(condition))
    times = pd.to_datetime(column.astype("str"), errors="coerce", utc=True, format="ISO8601")
    limit = pd.to_datetime(condition.value, errors="coerce", utc=True, format="ISO8601")
    if pd.isna(limit) or times.isna().all():
        raise InputError(f"In `where=`, {shorten(condition)} needs dates such as 2025-01-31 on both sides.")
    return compare(times, limit).to_numpy(np.bool_)


def _read_number(condition: Condition) -> float:
    try:
        return float(condition.value)
    except ValueError:
        raise InputError(f"In `where=`, {shorten(condition)} needs a number, such as 0.5.") from None
