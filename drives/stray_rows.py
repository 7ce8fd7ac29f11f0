"""Rows of a CSV that are not data: the header again, and a spreadsheet's total."""

import logging
import math
import re
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from .cells import as_numbers
from .errors import InputError, counted

logger = logging.getLogger(__name__)

_TOTAL = re.compile(r"\s*(grand )?(totals?|totale|sum|summe|gesamt|mean|avg|average|overall):?\s*", re.I)
_ROUNDING = 0.01


def without_stray_rows(table: pa.Table, header: list[str], where: str) -> pa.Table:
    """`table` holds text, with a column for each name of `header`."""
    table = _without_headers(table, header, where)
    if len(table) > 2 and _ends_in_total(table):
        logger.info(f"Left out the last row of {where}, which sums up the others.")
        return table.slice(0, len(table) - 1)
    return table


def _without_headers(table: pa.Table, header: list[str], where: str) -> pa.Table:
    """Files joined with `cat` repeat their header, perhaps behind a byte-order mark."""
    named = [(column, name) for column, name in zip(table.columns, header, strict=True) if name]
    matches = (
        pc.is_in(column, pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'])) for column, name in named
    )
    first = next(matches, None)
    if first is None or not pc.any(first).as_py():
        return table
    kept = table.filter(pc.invert(reduce(pc.and_, matches, first)))
    if repeats := len(table) - len(kept):
        logger.info(f"Left out {counted(repeats, 'repeated header')} of {where}.")
    return kept


def _ends_in_total(table: pa.Table) -> bool:
    """A clip or a domain may be called `total`, so the row must also hold some column's sum or mean."""
    filled = [(column, cell) for column in table.columns if (cell := column[-1].as_py())]
    if not filled or not _TOTAL.fullmatch(filled[0][1]):
        return False
    label_column, label = filled[0]
    if pc.any(pc.equal(label_column[:-1], pa.scalar(label))).as_py():
        return False
    for column, _ in filled[1:]:
        with suppress(InputError):
            numbers = as_numbers(column, "", "")
            last, summaries = numbers[-1].as_py(), [how(numbers[:-1]).as_py() for how in (pc.sum, pc.mean)]
            if last and any(
                summary and math.isclose(last, summary, rel_tol=_ROUNDING) for summary in summaries
            ):
                return True
    return False
