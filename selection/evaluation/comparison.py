"""Methods side by side: scores, paired intervals, and BRMR, the budget ratio to match random."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ...common import display
from .results import COSTS, DEFAULT, IS_LOSS, RANDOM, RUN, WHOLE_POOL

logger = logging.getLogger(__name__)

_PAIRED_BY = ["budget", "seed", "drive_id"]
_DIGITS = 4
_NOISE_FREEDOM = 8  # A dozen pilots measure the noise about this well.


class Needed(NamedTuple):
    clips: float
    """NaN where the base model already has the score, so that there is nothing to match."""
    is_reached: bool
    """If not, `clips` is the largest budget tried, and a lower bound."""


def budget_to_reach(target: float, base: float, curve: pd.Series) -> Needed:
    """The first crossing of straight lines from (0, base) through `curve`, the scores by rising budget."""
    budgets, scores = np.r_[0, curve.index], np.r_[base, curve]
    if not target > base:
        return Needed(np.nan, is_reached=True)
    if not (scores >= target).any():
        return Needed(float(budgets[-1]), is_reached=False)
    after = int(np.argmax(scores >= target))
    around = slice(after - 1, after + 1)
    return Needed(float(np.interp(target, scores[around], budgets[around])), True)


@dataclass(frozen=True, repr=False)
class Comparison:
    """Selection methods side by side. BRMR is the share of a budget that matches random's score at it.

    Attributes:
        table: A row for each method and budget: `score`, its `deviation` over seeds, the gain `over_random`
            with `low` and `high`, and `brmr`, a lower bound unless `matches_random`.
        methods: A row a method: the first one's `lead` over it, with `low` and `high`, and the
            `whole_pool_budget` that matches the whole pool, a lower bound unless `matches_whole_pool`. Its
            `pilot_trainings` and `pilot_steps` are what one seed's pilots cost.
        base: The score with no new clips.
        whole_pool: The score with the whole pool, if that was trained.
    """

    table: pd.DataFrame
    methods: pd.DataFrame
    base: float
    whole_pool: float | None

    @classmethod
    def of(cls, results: pd.DataFrame) -> Self:
        """`results` is what `read_results` gives."""
        sign = -1 if results[IS_LOSS].any() else 1
        results = results.assign(score=sign * results["score"])
        is_base, is_whole = results["budget"] == 0, results["method"] == WHOLE_POOL
        bases, wholes, runs = results[is_base], results[is_whole & ~is_base], results[~is_base & ~is_whole]
        random = runs[runs["method"] == RANDOM]
        if (_by_budget(pd.concat([random, wholes])) < _mean(bases)).all():
            hint = (
                "Check that they are losses."
                if sign < 0
                else "If they are losses, give `lower_is_better=True`."
            )
            logger.warning(
                f"Random clips make the scores worse than the base model's at every budget. {hint}"
            )
        groups = dict(list(runs.groupby(["method", "domains"], sort=False)))
        leader = next((name for name in groups if name[0] == DEFAULT), None) or max(
            groups,
            key=lambda name: np.nan_to_num(_difference(groups[name], _matching(groups[name], random)).mean),
        )
        cells, methods = [], []
        for (method, domains), own in {leader: groups[leader], **groups}.items():
            name, base = {"method": method, "domains": domains}, _mean(_matching(own, bases))
            cells += [name | cell for cell in _rows_by_budget(own, _matching(own, random), base)]
            lead = _difference(groups[leader], own)
            needed = budget_to_reach(_mean(_matching(own, wholes)), base, _by_budget(own))
            methods.append(
                name
                | {"lead": lead.mean, "low": lead.low, "high": lead.high}
                | {"whole_pool_budget": needed.clips, "matches_whole_pool": needed.is_reached}
                | own[COSTS].mean().to_dict()
            )
        table = pd.DataFrame(cells)
        table["score"] *= sign
        whole_pool = sign * _mean(wholes) if len(wholes) else None
        return cls(table, pd.DataFrame(methods), sign * _mean(bases), whole_pool)

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        tables = {
            name: rows.astype(object).where(rows.notna(), None).to_dict("records")
            for name, rows in (("table", self.table), ("methods", self.methods))
        }
        return {"base": self.base, "whole_pool": self.whole_pool, **tables}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        table, methods = (pd.DataFrame(stored[name]).fillna(np.nan) for name in ("table", "methods"))
        return cls(table, methods, stored["base"], stored["whole_pool"])

    def __repr__(self) -> str:
        tables = (table.to_string(index=False) for table in format_tables(self))
        return "\n\n".join([*tables, *findings(self)])

    def _repr_html_(self) -> str:
        tables = (display.table(table.to_dict("records")) for table in format_tables(self))
        return display.card("Methods compared", *tables, *findings(self))


def _rows_by_budget(own: pd.DataFrame, random: pd.DataFrame, base: float) -> list[dict[str, Any]]:
    targets, cells = _by_budget(random), []
    for budget, rows in own.groupby("budget"):
        budget, scores, gain = int(str(budget)), _by_run(rows), _difference(rows, random)
        needed = budget_to_reach(float(targets.get(budget, np.nan)), base, _by_budget(own))
        needed = Needed(budget, is_reached=True) if own["method"].iloc[0] == RANDOM else needed
        cells.append(
            {"budget": budget, "score": scores.mean(), "deviation": scores.std(), "seeds": len(scores)}
            | {"over_random": gain.mean, "low": gain.low, "high": gain.high}
            | {"brmr": needed.clips / budget, "matches_random": needed.is_reached}
        )
    return cells


def _matching(own: pd.DataFrame, references: pd.DataFrame) -> pd.DataFrame:
    """Of the base, random or whole-pool rows, those with a method's own partition and seeds, if any."""
    for column in ("domains", "seed"):
        if (is_shared := references[column].isin(own[column])).any():
            references = references[is_shared]
    return references


def _mean(rows: pd.DataFrame) -> float:
    return float(_by_run(rows).mean())


def _by_run(rows: pd.DataFrame) -> pd.Series:
    sums = rows.assign(score=rows["score"] * rows["scenes"]).groupby(RUN)[["score", "scenes"]].sum()
    return sums["score"] / sums["scenes"]


def _by_budget(rows: pd.DataFrame) -> pd.Series:
    return _by_run(rows).groupby("budget").mean()


def _difference(rows: pd.DataFrame, others: pd.DataFrame) -> Difference:
    pairs = rows.merge(others[[*_PAIRED_BY, "score"]], on=_PAIRED_BY)
    if pairs.empty:
        return Difference(float((_by_budget(rows) - _by_budget(others)).mean()), np.nan, np.nan)
    return paired_difference(pairs.assign(difference=pairs["score_x"] - pairs["score_y"]))


def label(row: Any) -> str:
    return f"{row['method']}, {row['domains']}" if row["domains"] else row["method"]


def format_tables(comparison: Comparison) -> list[pd.DataFrame]:
    """By method and budget, then by method. Columns with nothing to show are left out."""
    decimals = _decimals(comparison)

    def interval(row: Any, mean: str) -> str:
        if math.isnan(row[mean]) or (row[mean] == 0 and not row["high"] > 0):
            return ""
        middle, low, high = (f"{row[name]:+.{decimals}f}" for name in (mean, "low", "high"))
        return middle if math.isnan(row["low"]) else f"{middle} ({low} to {high})"

    def at_least(value: float, is_exact: bool, digits: int) -> str:
        return "" if math.isnan(value) else f"{'' if is_exact else '>'}{value:,.{digits}f}"

    def cost(row: Any, name: str) -> str:
        return f"{row[name]:,.0f}" if row.get(name, 0) > 0 else ""

    cells = [
        {
            "Method": label(row),
            "Budget": f"{row['budget']:,}",
            "Score": f"{row['score']:.{decimals}f}"
            + ("" if math.isnan(row["deviation"]) else f" ± {row['deviation']:.{decimals}f}"),
            "Over random": interval(row, "over_random"),
            "BRMR": at_least(row["brmr"], row["matches_random"], 2),
        }
        for row in comparison.table.to_dict("records")
    ]
    methods = [
        {
            "Method": label(row),
            f"Lead of {label(comparison.methods.iloc[0])}": interval(row, "lead"),
            "Clips to match the whole pool": at_least(row["whole_pool_budget"], row["matches_whole_pool"], 0),
            "Pilot trainings": cost(row, "pilot_trainings"),
            "Pilot steps": cost(row, "pilot_steps"),
        }
        for row in comparison.methods.to_dict("records")
    ]
    tables = [pd.DataFrame(cells), pd.DataFrame(methods)]
    return [table.loc[:, (table != "").any()] for table in tables]


def findings(comparison: Comparison) -> list[str]:
    decimals, whole, table = _decimals(comparison), comparison.whole_pool, comparison.table
    if table["deviation"].notna().any():
        spread = "± is the deviation over seeds, and intervals are paired, at 90%."
    elif table["low"].notna().any():
        spread = "With one seed, the 90% intervals cover the test drives but not the noise of training."
    else:
        spread = "With one seed there are no intervals, and any difference may be noise."
    return [
        f"With no new clips the score is {comparison.base:.{decimals}f}"
        + ("." if whole is None else f", and with the whole pool {whole:.{decimals}f}."),
        f"{spread} BRMR is the share of a budget that a method needs for random's score at that budget; "
        "> marks a lower bound.",
    ]


def _decimals(comparison: Comparison) -> int:
    largest = max(float(comparison.table["score"].abs().max()), 1e-9)
    return max(0, _DIGITS - 1 - math.floor(math.log10(largest)))


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    """A 90% interval. NaN with one seed and no drives."""


def paired_difference(pairs: pd.DataFrame, noise: float = 0.0) -> Difference:
    """`pairs` has a `difference` for each `seed` and `drive_id`, measured on so many `scenes`.

    `noise` is the deviation of one training's score, for pairs that have too few seeds to show it.
    """
    mean = float(np.average(pairs["difference"], weights=pairs["scenes"]))
    shares = (pairs["difference"] - mean) * pairs["scenes"] / pairs["scenes"].sum()
    # Scenes of one drive are alike, and so are the results of one seed. Their errors add.
    groups = [shares.groupby(pairs[name]).sum().to_numpy() for name in ("seed", "drive_id")]
    errors = [
        ((sums**2).sum() * len(sums) / (len(sums) - 1), len(sums) - 1) for sums in groups if len(sums) > 1
    ]
    errors += [(2 * noise**2, _NOISE_FREEDOM)] if noise else []
    if not errors:
        return Difference(mean, np.nan, np.nan)
    variance = sum(error for error, _ in errors)
    if not variance:
        return Difference(mean, mean, mean)
    freedom = 1 / sum((error / variance) ** 2 / own for error, own in errors)  # Satterthwaite's
    margin = float(stdtrit(freedom, 0.95) * np.sqrt(variance))
    return Difference(mean, mean - margin, mean + margin)
