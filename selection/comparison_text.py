"""A comparison in words and short tables, for the terminal and the report."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from .comparison import Comparison

_DIGITS = 4


def label(row: Any) -> str:
    return f"{row['method']}, {row['domains']}" if row["domains"] else row["method"]


def shown_tables(comparison: Comparison) -> list[pd.DataFrame]:
    """By method and budget, then by method. Columns with nothing to show are left out."""
    decimals = _decimals(comparison)

    def interval(row: Any, mean: str) -> str:
        ends = (
            "" if math.isnan(row["low"]) else f" ({row['low']:+.{decimals}f} to {row['high']:+.{decimals}f})"
        )
        return (
            ""
            if math.isnan(row[mean]) or (row[mean] == 0 and not row["high"] > 0)
            else f"{row[mean]:+.{decimals}f}{ends}"
        )

    def at_least(value: float, is_exact: bool, digits: int) -> str:
        return "" if math.isnan(value) else f"{'' if is_exact else '>'}{value:,.{digits}f}"

    cells = [
        {
            "Method": label(row),
            "Budget": f"{row['budget']:,}",
            "Score": f"{row['score']:.{decimals}f}"
            + ("" if math.isnan(row["deviation"]) else f" ± {row['deviation']:.{decimals}f}"),
            "Over random": interval(row, "over_random"),
            "BRMR": at_least(row["brmr"], row["matches_random"], 2),
            "With pilots": at_least(row["brmr_with_pilots"], row["matches_random"], 2),
        }
        for row in comparison.table.to_dict("records")
    ]
    methods = [
        {
            "Method": label(row),
            f"Lead of {label(comparison.methods.iloc[0])}": interval(row, "lead"),
            "Clips to match the whole pool": at_least(row["whole_pool_budget"], row["matches_whole_pool"], 0),
        }
        for row in comparison.methods.to_dict("records")
    ]
    tables = [pd.DataFrame(cells), pd.DataFrame(methods)]
    return [table.loc[:, (table != "").any()] for table in tables]


def findings(comparison: Comparison) -> list[str]:
    decimals, whole = _decimals(comparison), comparison.whole_pool
    return [
        f"With no new clips the score is {comparison.base:.{decimals}f}"
        + ("." if whole is None else f", and with the whole pool {whole:.{decimals}f}."),
        "± is the deviation over seeds, and intervals are paired, at 90%. BRMR is the share of a budget "
        "that a method needs for random's score at that budget; > marks a lower bound.",
    ]


def _decimals(comparison: Comparison) -> int:
    largest = max(float(comparison.table["score"].abs().max()), 1e-9)
    return max(0, _DIGITS - 1 - math.floor(math.log10(largest)))
