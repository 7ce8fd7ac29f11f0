"""Repairs NAVSIM result files from before September 2025, whose `score` lacks the human filter."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import pluralise
from ..tables.epdms import FRAME_SUB_SCORES, SUB_SCORES, epdms

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_ROUNDING = 0.007  # of a score and its progress, both written with two decimals
_MOST_SHARE_TOO_HIGH = 0.01
_DISCRETE = [name for name in FRAME_SUB_SCORES if name != "ego_progress"]
_TTC, _LANE = "time_to_collision_within_bound", "lane_keeping"
# For each row that lost only a weighted sub-score, real files have 0.24 to 0.76 zeroed rows, and at most
# 0.001 halved ones.
_ZEROED_PER_LOST, _HALVED_PER_LOST = 1.0, 0.01
# Times the tolerance, the share of arbitrary penalties that match a lost sub-score by chance.
_CHANCE_PER_TOLERANCE = 20


def repair_scores(table: pd.DataFrame, where: str) -> Floats:
    """`score`, recomputed where it lacks the human filter, and where it is empty unless it is not EPDMS."""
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
    if too_high.mean() > _MOST_SHARE_TOO_HIGH:
        logger.info(f"The score in {where} is not the EPDMS of its sub-scores. It is used as it is.")
        return scores
    unfiltered = _find_unfiltered(scores, implied, columns, too_low)
    if unfiltered.any():
        logger.warning(
            f"Recomputed {pluralise(int(unfiltered.sum()), 'score')} of {where} that are lower than their "
            "own sub-scores give, as in files from before NAVSIM's human-filter fix."
        )
    if own := int((too_low & ~unfiltered).sum()):
        logger.info(
            f"Kept {pluralise(own, 'score')} of {where} below the EPDMS of the sub-scores: "
            "NAVSIM's old human filter does not explain that."
        )
        empty[:] = False  # What penalty these rows would have had is unknown.
    if empty.any():
        logger.warning(f"Recomputed {pluralise(int(empty.sum()), 'empty score')} of {where} from sub-scores.")
    return np.where(unfiltered | empty, implied, scores)


def _find_unfiltered(scores: Floats, implied: Floats, columns: dict[str, Floats], too_low: Mask) -> Mask:
    """The rows whose score is EPDMS with a forgiven sub-score, which reads 1, set back to a failure.

    A user's penalty can give one row the same value, so the rest of the file must bear it out.
    """
    progress = columns["ego_progress"]
    tolerance = 1e-6 + 0.5 * _precision(scores) + 0.2 * _precision(progress[progress % 1 > 0])
    lower = np.array(
        [
            epdms(columns | {name: np.where(columns[name] == 1, 0.0, columns[name]) for name in failed})
            for failed in ((), (_LANE,), (_TTC,), (_LANE, _TTC))
        ]
    )
    may_halve = (columns["no_at_fault_collisions"] == 1) | (columns["driving_direction_compliance"] == 1)
    zeroed = too_low & (scores == 0)
    lost = too_low & ~zeroed & (abs(scores - lower) <= tolerance).any(axis=0)
    halved = too_low & ~zeroed & may_halve & (abs(scores - lower / 2) <= tolerance).any(axis=0)

    own = too_low & ~(zeroed | lost | halved)
    # Losing both weighted sub-scores can take exactly half.
    either, lost, halved = lost & halved, lost & ~halved, halved & ~lost
    # A fixed factor or deduction shows in the rows that no filter explains.
    for penalty in (scores / np.maximum(implied, _ROUNDING), implied - scores):
        if own.sum() > 1:
            is_usual = abs(penalty - np.median(penalty[own])) <= 2 * tolerance
            if is_usual[own].mean() > 0.5:
                lost &= ~is_usual
    if lost.sum() < _CHANCE_PER_TOLERANCE * tolerance * own.sum():
        return np.zeros_like(too_low)
    # Zeroing and halving are the commonest penalties. The filter does both only beside its other traces.
    zeroed &= zeroed.sum() <= 1 + _poisson_bound(_ZEROED_PER_LOST * lost.sum())
    is_rare = halved.sum() <= _poisson_bound(_HALVED_PER_LOST * lost.sum()) and either.sum() <= lost.sum()
    return lost | zeroed | ((halved | either) & is_rare)


def _poisson_bound(expected: float) -> float:
    """Three standard deviations above a Poisson count's mean."""
    return expected + 3 * expected**0.5


def _precision(values: Floats) -> float:
    """How finely a column was written, down to what float32 keeps."""
    values = values[np.isfinite(values)]
    written = (digits for digits in range(2, 6) if (abs(values - values.round(digits)) < 1e-7).all())
    return 10.0 ** -next(written, 6) if len(values) else 0.0
