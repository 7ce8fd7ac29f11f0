"""Score tables, NAVSIM's result files included, and the score of a clip."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .clip_rows import ClipRows
from .columns import Need, fold
from .epdms_formula import SUB_SCORES
from .errors import InputError, counted, some_of
from .human_filter import mended_scores
from .rows import flags, numbers
from .tables import TableSource, read_table

logger = logging.getLogger(__name__)

_SUMMARY_ROW = r"average(_\w+)?|pseudo_closed_loop|extended_pdm_score(_\w+)?"
_TWO_STAGE_TOTALS = ("extended_pdm_score_combined", "extended_pdm_score", "pseudo_closed_loop")


def read_score_rows(
    source: TableSource, needs: Sequence[Need], score_column: str, id_column: str
) -> pd.DataFrame:
    """Every row, as a scene that cannot be scored may still have a planner's features."""
    aliases = {"score": score_column, "clip_id": id_column}
    return read_table(source, "scores", [("clip_id", "token"), *needs], aliases)


def usable_scores(table: pd.DataFrame, where: str, score_column: str) -> pd.DataFrame:
    """Rows with a usable `score`, and whichever sub-scores the table has, as floats.

    NAVSIM's summary rows and invalid rows are left out. A two-stage file's own total, which its rows cannot
    give, is in `attrs["total"]`.
    """
    table = table.drop(columns="features", errors="ignore").assign(score=numbers(table, "score", where))
    for name in SUB_SCORES:
        stages = [column for column in (name, f"{name}_stage_one", f"{name}_stage_two") if column in table]
        if stages:
            table[name] = np.fmax.reduce([numbers(table, column, where) for column in stages])

    totals: list[float] = []
    if "token" in table or any(name in table for name in SUB_SCORES):
        ids = table["token" if "token" in table else "clip_id"]
        totals = table["score"][ids.isin(_TWO_STAGE_TOTALS)].dropna().tolist()
        table = table[~ids.str.fullmatch(_SUMMARY_ROW)]
    rows = len(table)
    if "valid" in table:
        table = table[flags(table, "valid", where, if_empty=True)]
    if fold(score_column) == "score":
        table = table.assign(score=mended_scores(table, where))
    table = table[np.isfinite(table["score"])]
    if table.empty:
        raise InputError(f"{where} has no valid row with a {score_column}. Score the clips again.")
    if len(table) < rows:
        logger.warning(
            f"Left out {counted(rows - len(table), 'row')} of {where}: invalid, or without a score."
        )
    table.attrs["total"] = totals[-1] if totals else None
    return table


def report_repeats(scores: pd.DataFrame, where: str) -> None:
    ids = scores[[name for name in ("clip_id", "token") if name in scores]]
    if repeats := int(ids.duplicated().sum()):
        if "plan" in scores:
            logger.warning(f"{where} scores several plans a scene. Each scene gets the mean of them all.")
        else:
            logger.warning(f"{where} repeats an id in {counted(repeats, 'row')}. Repeats are averaged.")


def clip_scores(clips: pd.DataFrame, scores: pd.DataFrame, where: str) -> pd.Series:
    """The mean score of each clip's rows, NaN where it has none."""
    rows = ClipRows(clips, scores, where)
    if rows.has_repeats:
        report_repeats(scores, where)
    means = pd.Series(rows.mean(scores["score"].to_numpy(float)), clips.index, name="score")
    if means.isna().all():
        raise InputError(
            f"No score in {where} matches a clip. Its {rows.key} has {some_of(rows.unused)}; the clips are "
            f"{some_of(clips['clip_id'])}. Score these clips, or name the right column with --id-column."
        )
    if len(unused := rows.unused):
        logger.info(
            f"{where} has {counted(len(unused), rows.key)} of none of these clips: {some_of(unused)}."
        )
    return means
