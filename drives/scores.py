"""Score tables, NAVSIM's result files included, and the score of a clip."""

import logging
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .cells import column_of
from .columns import fold
from .epdms_formula import SUB_SCORES
from .errors import InputError, counted, some_of
from .human_filter import mended_scores
from .rows import flags, numbers, require_filled
from .tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

_SUMMARY_ROW = r"average(_\w+)?|pseudo_closed_loop|extended_pdm_score(_\w+)?"
_TWO_STAGE_TOTALS = ("extended_pdm_score_combined", "extended_pdm_score", "pseudo_closed_loop")


def read_scores(source: TableSource, score_column: str = "score", id_column: str = "clip_id") -> pd.DataFrame:
    """Rows with a usable `score`, and whichever sub-scores the table has, as floats.

    NAVSIM's summary rows and invalid rows are left out. A two-stage file's own total, which its rows cannot
    give, is in `attrs["total"]`.
    """
    where = describe(source, "scores")
    aliases = {"score": score_column, "clip_id": id_column}
    table = read_table(source, "scores", [("clip_id", "token"), "score"], aliases)
    table["score"] = numbers(table, "score", where)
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
    table = table[np.isfinite(table["score"])].reset_index(drop=True)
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
    """The mean score of each clip's rows, NaN where it has none.

    A row names its clip by `clip_id`. Without one, its token is a clip's id or one of a clip's `tokens`.
    """
    key = "clip_id" if "clip_id" in scores and not scores["clip_id"].isna().all() else "token"
    if key == "clip_id" and "token" in scores:
        scores = scores.assign(clip_id=scores["clip_id"].fillna(scores["token"]))
    require_filled(scores, key, where)
    report_repeats(scores, where)

    id_numbers, ids = pd.factorize(scores[key])
    means = np.bincount(id_numbers, scores["score"]) / np.bincount(id_numbers)
    matches = _positions(pa.array(clips["clip_id"]), ids)
    owners = np.arange(len(clips))
    if "token" in scores and "tokens" in clips and (matches < 0).any():
        tokens, holders = _tokens_of(clips["tokens"][matches < 0])
        owners = np.concatenate([owners, owners[matches < 0][holders]])
        matches = np.concatenate([matches, _positions(tokens, ids)])
    owners, matches = owners[matches >= 0], matches[matches >= 0]
    if not len(matches):
        raise InputError(
            f"No score in {where} matches a clip. Its {key} has {some_of(ids)}; the clips are "
            f"{some_of(clips['clip_id'])}. Score these clips, or name the right column with --id-column."
        )
    if len(unused := ids.delete(matches)):
        logger.info(f"{where} has {counted(len(unused), key)} of none of these clips: {some_of(unused)}.")
    totals, counts = (np.bincount(owners, weights, len(clips)) for weights in (means[matches], None))
    return pd.Series(totals / np.where(counts, counts, np.nan), clips.index, name="score")


def _positions(wanted: Any, ids: pd.Index) -> NDArray[np.intp]:
    """Where each is in `ids`, or -1."""
    found = pc.index_in(wanted.cast(pa.large_string()), pa.array(ids.astype("str"), pa.large_string()))
    return np.asarray(found.fill_null(-1), np.intp)


def _tokens_of(cells: pd.Series) -> tuple[Any, NDArray[np.intp]]:
    """Every token, and the position of the cell that holds it."""
    lists = column_of(cells)
    if not pa.types.is_nested(lists.type):
        return lists, np.arange(len(lists))
    return pc.list_flatten(lists), np.asarray(pc.list_parent_indices(lists), np.intp)
