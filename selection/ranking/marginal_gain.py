"""The default ranking: hard clips first, without near-duplicates, by whatever features each clip has."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...common.errors import counted
from ...drives.links import drive_ids
from ...drives.sampling import Rows
from ..scaling.curves import Floats
from .coverage import difficulty_of, scaled, tamed, worth_in_domain
from .difficulty import LEAST_SCORED, predict_scores
from .features import Features, Matrix

logger = logging.getLogger(__name__)

# Two captions of one scene differ far more than a planner's features of it do.
_CAPTION_REACH, _VECTOR_REACH = 0.6, 0.25


class Worth(NamedTuple):
    """Each array has a row for each pool clip. A worth is NaN if the clip's score is unknown."""

    alone: Floats
    """Before any pick."""
    in_domain: Floats
    """When its turn comes, if only its own domain is picked from."""
    points: list[Matrix]
    """For each kind of features, the clips that are compared by it."""
    source: NDArray[np.intp]
    """Which of `points` has the clip, or -1."""
    point: Rows
    """Its row there."""
    original: Rows
    """The first of its near-duplicates, which may be itself."""


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def worth_of(
    pool: pd.DataFrame, order: Rows, scores: Floats, domain: NDArray[np.intp], columns: Sequence[str]
) -> tuple[Worth, float | None]:
    """Each clip's worth, and the rank correlation of most predicted scores. `order` is shuffled."""
    sources = {name: Features(pool, name, order) for name in columns if name in pool}
    scores, correlation = _with_predictions(scores[order], sources, pd.factorize(drive_ids(pool))[0][order])
    alone, in_domain = np.full((2, len(pool)), np.nan)
    source, point = np.full((2, len(pool)), -1)
    original = np.arange(len(pool))
    worth, waiting = Worth(alone, in_domain, [], source, point, original), ~np.isnan(scores)
    if not waiting.any():
        return worth, None
    difficulty = difficulty_of(scores)
    alone[order] = in_domain[order] = difficulty**1.5  # as for a clip that is like no other
    for features in sources.values():
        if len(rows := np.flatnonzero(waiting & features.known)):
            reach = _CAPTION_REACH if features.is_text else _VECTOR_REACH
            waiting[rows], clips = False, order[rows]
            if (points := scaled(features.points(rows), reach)) is not None:
                alone[clips], in_domain[clips], first = worth_in_domain(
                    points, difficulty[rows], domain[clips]
                )
                original[clips] = clips[first]
                source[clips], point[clips] = len(worth.points), np.arange(len(rows))
                worth.points.append(points)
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
