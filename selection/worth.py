"""The default ranking: hard clips first, without near-duplicates, by whatever features each clip has."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..drives.errors import counted
from ..drives.sampling import shuffled
from ..drives.splits import drive_ids
from .coverage import difficulty_of, tamed, worth_in_turn
from .curves import Floats
from .difficulty import LEAST_SCORED, predict_scores
from .features import Features

logger = logging.getLogger(__name__)

# Two captions of one scene differ far more than a planner's features of it do.
_CAPTION_REACH, _VECTOR_REACH = 0.6, 0.25


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def worth_of(pool: pd.DataFrame, scores: Floats, columns: Sequence[str]) -> tuple[Floats, float | None]:
    """Each clip's worth, NaN if its score is unknown, and the rank correlation of most predicted scores."""
    order = shuffled(pool)
    sources = {name: Features(pool, name, order) for name in columns if name in pool}
    scores, correlation = _with_predictions(scores[order], sources, pd.factorize(drive_ids(pool))[0][order])
    worth, waiting = np.full(len(pool), np.nan), ~np.isnan(scores)
    if not waiting.any():
        return worth, None
    difficulty = difficulty_of(scores)
    worth[order] = difficulty**1.5  # as for a clip that is like no other
    for features in sources.values():
        if len(rows := np.flatnonzero(waiting & features.known)):
            reach = _CAPTION_REACH if features.is_text else _VECTOR_REACH
            worth[order[rows]] = worth_in_turn(features.points(rows), difficulty[rows], reach)
            waiting[rows] = False
    return worth, correlation


def _with_predictions(
    scores: Floats, sources: dict[str, Features], drives: NDArray[np.intp]
) -> tuple[Floats, float | None]:
    filled, correlations = scores.copy(), list[tuple[int, float]]()
    for name, features in sources.items():
        scored = np.flatnonzero(features.known & ~np.isnan(scores))
        unscored = np.flatnonzero(features.known & np.isnan(filled))
        if len(unscored) and len(scored) >= LEAST_SCORED:
            filled[unscored], correlation = predict_scores(
                features, scored, tamed(scores[scored]), drives[scored], unscored
            )
            correlations.append((len(unscored), correlation))
            logger.info(
                f"Predicted the difficulty of {counted(len(unscored), 'unscored clip')} from the "
                f"{name.replace('_', ' ')}, with a held-out rank correlation of {correlation:.2f}."
            )
    return filled, max(correlations)[1] if correlations else None
