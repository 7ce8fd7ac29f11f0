"""The results table of a comparison: the test score of each method, budget and seed."""

import logging
import re

import numpy as np
import pandas as pd

from ..drives.columns import find_column
from ..drives.errors import InputError, counted, some_of
from ..drives.rows import labels, numbers, require_filled
from ..drives.tables import TableSource, describe, read_table
from .pilot_table import clip_counts

logger = logging.getLogger(__name__)

RANDOM, WHOLE_POOL = "random", "whole-pool"
RUN = ["method", "domains", "budget", "seed"]
_ALIASES = {"budget": ("budget", "clips"), "score": ("score", "epdms")}
_WHOLE_POOL_NAMES = r"all|full|(whole|full)[ _-]?pool"


def read_results(source: TableSource, score_column: str = "score") -> pd.DataFrame:
    """`RUN`, `score`, `pilot_clips`, `drive_id` and `scenes`, with plain values where the table has none."""
    where = describe(source, "results")
    aliases = _ALIASES | ({} if score_column == "score" else {"score": (score_column,)})
    given = read_table(source, "results", ["method", *aliases.values()])

    def column(name: str) -> str | None:
        return next(
            filter(None, (find_column(given.columns, own) for own in aliases.get(name, [name]))), None
        )

    def text(name: str) -> pd.Series:
        return labels(given, own, where).fillna("") if (own := column(name)) else pd.Series("", given.index)

    def number(name: str, otherwise: float) -> pd.Series:
        return pd.Series(numbers(given, own, where) if (own := column(name)) else otherwise, given.index)

    table = pd.DataFrame({name: text(name) for name in ("method", "domains", "seed", "drive_id")})
    table["budget"] = clip_counts(given, str(column("budget")), where)
    table["score"], table["scenes"] = number("score", np.nan), number("scenes", 1.0)
    table["pilot_clips"] = number("pilot_clips", np.nan)
    if not (table["scenes"] > 0).all() or np.isinf(table["score"]).any():
        raise InputError(f"{where} has an infinite score, or a count of scenes that is not above 0. Mend it.")
    require_filled(
        table.assign(method=table["method"].replace("", None).mask(table["budget"] == 0, "")), "method", where
    )
    # Spellings of one method that differ only in capitals take the first.
    table["method"] = table.groupby(table["method"].str.casefold())["method"].transform("first")
    for pattern, name in ((RANDOM, RANDOM), (_WHOLE_POOL_NAMES, WHOLE_POOL)):
        table.loc[table["method"].str.fullmatch(pattern, flags=re.IGNORECASE), "method"] = name
    if (unfinished := table["score"].isna()).any():
        logger.warning(f"Left out {counted(int(unfinished.sum()), 'row')} of {where} without a score.")
    return _checked(table[~unfinished], where)


def _checked(table: pd.DataFrame, where: str) -> pd.DataFrame:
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
    return table
