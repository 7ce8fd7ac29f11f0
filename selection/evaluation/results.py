"""The results table of a comparison: the test score of each method, budget and seed."""

import logging
import re

import numpy as np
import pandas as pd

from ...common.errors import InputError, pluralise, some_of
from ...tables.io import TableSource, describe, read_table
from ...tables.rows import labels, numbers, require_filled
from ...tables.schema import find_column
from ..pilots.results import clip_counts

logger = logging.getLogger(__name__)

DEFAULT, RANDOM, WHOLE_POOL = "default", "random", "whole-pool"
RUN = ["method", "domains", "budget", "seed"]
COSTS = ["pilot_trainings", "pilot_steps"]
IS_LOSS = "lower_is_better"
_ALIASES = {"budget": ("budget", "clips"), "score": ("score", "epdms")}
_WHOLE_POOL_NAMES = r"(all|full|whole)([ _-]?(pool|data))?"


def read_results(
    source: TableSource, score_column: str = "score", lower_is_better: bool = False
) -> pd.DataFrame:
    """`RUN`, `score`, `IS_LOSS`, `COSTS`, `drive_id` and `scenes`, with defaults where the table has none."""
    where = describe(source, "results")
    aliases = _ALIASES | ({} if score_column == "score" else {"score": (score_column,)})
    given = read_table(source, "results", ["method", *aliases.values()])

    def column(name: str) -> str | None:
        found = (find_column(given.columns, own) for own in aliases.get(name, [name]))
        return next(filter(None, found), None)

    def text(name: str) -> pd.Series:
        return labels(given, own, where).fillna("") if (own := column(name)) else pd.Series("", given.index)

    def count(name: str, otherwise: float) -> pd.Series:
        counts, written = pd.Series(otherwise, given.index, float), text(name) != ""
        if written.any():
            counts[written] = clip_counts(given[written], str(column(name)), where)
        return counts

    table = pd.DataFrame({name: text(name) for name in ("method", "domains", "seed", "drive_id")})
    # Spellings of one method that differ only in capitals take the first.
    table["method"] = table.groupby(table["method"].str.casefold())["method"].transform("first")
    for pattern, name in ((RANDOM, RANDOM), (DEFAULT, DEFAULT), (_WHOLE_POOL_NAMES, WHOLE_POOL)):
        table.loc[table["method"].str.fullmatch(pattern, flags=re.IGNORECASE), "method"] = name
    # The whole pool's size is not used, so it may be left out.
    budgets = count("budget", np.nan)
    table["budget"] = budgets.mask(budgets.isna() & (table["method"] == WHOLE_POOL), 1)
    require_filled(table, "budget", where)
    table["budget"], table["score"] = table["budget"].astype(int), numbers(given, str(column("score")), where)
    table = table.assign(scenes=count("scenes", 1), **{name: count(name, np.nan) for name in COSTS})
    if not (table["scenes"] > 0).all() or np.isinf(table["score"]).any():
        raise InputError(
            f"{where} has an infinite score, or a count of scenes that is not above 0. Correct it."
        )
    methods = table["method"].replace("", None).mask(table["budget"] == 0, "")
    require_filled(table.assign(method=methods), "method", where)
    if (unfinished := table["score"].isna()).any():
        logger.warning(f"Left out {pluralise(int(unfinished.sum()), 'row')} of {where} without a score.")
    stated = set(text(IS_LOSS).str.lower().replace({"1": "true", "0": "false"})) - {""}
    if stated not in (set(), {"true"}, {"false"}):
        raise InputError(
            f"{where} has {some_of(sorted(stated))} in {IS_LOSS}. Write true or false in all rows."
        )
    if lower_is_better and stated == {"false"}:
        raise InputError(f"{where} says that its scores are not losses. Leave out `lower_is_better=True`.")
    table[IS_LOSS] = lower_is_better or stated == {"true"}
    return _check_runs(table[~unfinished], where)


def _check_runs(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """Refuse runs that cannot be compared. Repeats without a seed are numbered."""
    if not (table["budget"] == 0).any():
        raise InputError(f"{where} has no score for the base model. Add it in a row with a budget of 0.")
    if not ((table["method"] == RANDOM) & (table["budget"] > 0)).any():
        raise InputError(
            f"{where} has no method {RANDOM!r}, which the others are measured against. "
            f"It has {some_of(table['method'].unique(), 8)}."
        )
    if (table["seed"] == "").all() and table.duplicated([*RUN, "drive_id"]).any():
        logger.warning(f"{where} repeats runs but has no seed column. Repeats are paired in their order.")
        table = table.assign(seed=table.groupby([*RUN, "drive_id"]).cumcount().astype("str"))
    if len(repeats := table[table.duplicated([*RUN, "drive_id"])]):
        method, _, budget, seed = repeats[RUN].iloc[0]
        raise InputError(
            f"{where} has several rows for {method!r} at {budget:,} clips with seed {seed}. Keep one, "
            "or tell them apart in a column named domains."
        )
    runs = table[(table["budget"] > 0) & (table["method"] != WHOLE_POOL)]
    if runs.groupby(["method", "domains", "budget"])["seed"].agg(frozenset).nunique() > 1:
        logger.warning(
            f"The runs of {where} differ in their seeds. Each is set against the seeds that it shares with "
            "random, or else against all of them, without an interval."
        )
    if len(unmatched := sorted(set(runs["budget"]) - set(runs["budget"][runs["method"] == RANDOM]))):
        logger.warning(f"{where} has no random run at {some_of(unmatched)} clips, so there is no BRMR there.")
    return table
