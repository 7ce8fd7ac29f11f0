"""Mends the `score` of NAVSIM result files. Before September 2025 it lacked the columns' human filter."""

import logging
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .epdms_formula import EXTENDED_COMFORT, FRAME_SUB_SCORES, SUB_SCORES, WEIGHTS, epdms
from .errors import counted

logger = logging.getLogger(__name__)

_ROUNDING = 0.006
_MOST_SHARE_TOO_HIGH = 0.01
_DISCRETE = [name for name in FRAME_SUB_SCORES if name != "ego_progress"]


def mended_scores(table: pd.DataFrame, where: str) -> NDArray[np.float64]:
    """`score`, recomputed where it is empty or below what the sub-scores give, unless it is not EPDMS."""
    scores = table["score"].to_numpy()
    if not all(name in table for name in FRAME_SUB_SCORES):
        return scores
    columns = {name: table[name].to_numpy() for name in SUB_SCORES if name in table}
    implied = epdms(columns)
    too_low, too_high = scores < implied - _ROUNDING, scores > implied + _ROUNDING
    empty = np.isnan(scores) & np.isfinite(implied)
    # The formula does not hold for means over a clip's frames.
    are_means = any((columns[name] % 0.5 > 0).any() for name in _DISCRETE)
    if are_means or not (too_low | empty).any():
        return scores
    if too_high.mean() > _MOST_SHARE_TOO_HIGH or (
        too_low.mean() > 0.5 and not (_is_unfiltered(scores, columns) | ~too_low).all()
    ):
        logger.info(f"The score in {where} is not the EPDMS of its sub-scores. It is used as it is.")
        return scores
    if too_low.any():
        logger.warning(
            f"Recomputed {counted(int(too_low.sum()), 'score')} of {where} that are lower than their own "
            "sub-scores give, as in files from before NAVSIM's human-filter fix."
        )
    if empty.any():
        logger.warning(f"Recomputed {counted(int(empty.sum()), 'empty score')} of {where} from sub-scores.")
    return np.where(too_low | empty, implied, scores)


def _is_unfiltered(scores: NDArray[np.float64], columns: dict[str, NDArray[np.float64]]) -> NDArray[np.bool_]:
    """Whether each score is what the formula gives with some of the sub-scores set back to a failure."""
    weighted = [name for name in (*WEIGHTS, EXTENDED_COMFORT) if name in columns]
    explained = scores == 0
    for kept in product((0, 1), repeat=len(weighted)):
        lower = epdms(
            columns | {name: columns[name] * keep for name, keep in zip(weighted, kept, strict=True)}
        )
        explained |= (abs(scores - lower) <= _ROUNDING) | (abs(scores - lower / 2) <= _ROUNDING)
    return explained
