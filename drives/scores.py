"""Score tables, NAVSIM's result files included, and the score of a clip."""

import logging

import numpy as np
import pandas as pd

from .epdms_formula import EXTENDED_COMFORT, FRAME_SUB_SCORES, SUB_SCORES, epdms
from .errors import InputError, counted, some_of
from .rows import labels, numbers, require_filled
from .tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

_SUMMARY_ROW = r"average(_\w+)?|pseudo_closed_loop|extended_pdm_score(_\w+)?"
_TWO_STAGE_TOTALS = ("extended_pdm_score_combined", "extended_pdm_score", "pseudo_closed_loop")
_ROUNDING = 0.006
_LEAST_SHARE_ON_FORMULA = 0.5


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
    if "token" in table:
        totals = table["score"][table["token"].isin(_TWO_STAGE_TOTALS)].dropna().tolist()
        table = table[~table["token"].str.fullmatch(_SUMMARY_ROW)]
    usable = np.isfinite(table["score"])
    if "valid" in table:
        usable &= ~labels(table, "valid", where).str.lower().isin(["false", "0", "no"])
    if not usable.any():
        raise InputError(f"{where} has no valid row with a {score_column}. Score the clips again.")
    if not usable.all():
        logger.warning(
            f"Left out {counted(int((~usable).sum()), 'row')} of {where}: invalid, or without a score."
        )
    table = table[usable].reset_index(drop=True)
    if score_column == "score" and "token" in table and all(name in table for name in FRAME_SUB_SCORES):
        _apply_human_filter(table, where)
    table.attrs["total"] = totals[-1] if totals else None
    return table


def _apply_human_filter(table: pd.DataFrame, where: str) -> None:
    """Before September 2025, NAVSIM filtered the sub-score columns but not the `score` made of them."""
    names = [*FRAME_SUB_SCORES, *([EXTENDED_COMFORT] if EXTENDED_COMFORT in table else [])]
    implied = epdms({name: table[name].to_numpy() for name in names})
    shortfall = implied - table["score"].to_numpy()
    too_low = shortfall > _ROUNDING
    # A score that mostly differs from the formula, or ever exceeds it, is the user's own metric.
    is_epdms = too_low.mean() <= _LEAST_SHARE_ON_FORMULA and not (shortfall < -_ROUNDING).any()
    if too_low.any() and is_epdms:
        table["score"] = np.where(too_low, implied, table["score"])
        logger.warning(
            f"Recomputed {counted(int(too_low.sum()), 'score')} of {where} that are lower than their own "
            "sub-scores give, as in files from before NAVSIM's human-filter fix."
        )


def clip_scores(clips: pd.DataFrame, scores: pd.DataFrame, where: str) -> pd.Series:
    """The mean score of each clip's rows, NaN where it has none."""
    key = "clip_id" if "clip_id" in scores and not scores["clip_id"].isna().all() else "token"
    if key == "clip_id" and "token" in scores:
        scores = scores.assign(clip_id=scores["clip_id"].fillna(scores["token"]))
    require_filled(scores, key, where)
    if "plan" in scores and scores.duplicated("token" if "token" in scores else key).any():
        logger.warning(f"{where} scores several plans a scene. A clip gets the mean of them all.")
    elif repeats := int(scores.duplicated([name for name in ("clip_id", "token") if name in scores]).sum()):
        logger.warning(f"{where} repeats an id in {counted(repeats, 'row')}. Repeats are averaged.")

    by_key = scores.groupby(key, sort=False)["score"].mean()
    found = by_key.reindex(clips["clip_id"]).set_axis(clips.index)
    if key == "token" and "tokens" in clips:
        tokens = clips["tokens"].explode().dropna()
        by_token = by_key.reindex(tokens.astype(str)).set_axis(tokens.index)
        found = found.fillna(by_token.groupby(level=0).mean())
    if found.isna().all():
        raise InputError(
            f"No score in {where} matches a clip. Its {key} has {some_of(by_key.index)}; the clips are "
            f"{some_of(clips['clip_id'])}. Score these clips, or name the right column with --id-column."
        )
    return found
