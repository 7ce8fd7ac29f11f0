"""What is not noise in the pilots' scores: a seed's own level, and a training that diverged."""

import logging

import numpy as np
from numpy.typing import NDArray

from ..drives.errors import some_of
from .curves import Floats
from .outliers import far_below, unconfirmed
from .trainings import Trainings

logger = logging.getLogger(__name__)

_ROUNDS = 200
_DIVERGED_GAP, _MOST_DIVERGED = 2, 0.2


def without_seed_effects(gains: Floats, design: NDArray[np.intp], seeds: NDArray[np.intp]) -> Floats:
    """A seed may lift all of its pilots alike, as when it has its own base model."""
    seed_freedom = len(set(seeds)) - 1
    freedom = len(gains) - len(set(design)) - seed_freedom
    if min(seed_freedom, freedom) < 1:
        return gains
    lift, seeds = np.zeros(len(gains)), np.unique(seeds, return_inverse=True)[1]
    # Least squares by turns, since not every seed need have every pilot.
    for _ in range(_ROUNDS):
        lift = _means(gains - _means(gains - lift, design), seeds)
    before, after = (np.square(values - _means(values, design)).sum() for values in (gains, gains - lift))
    if not before > after:
        return gains
    return gains - max(0, 1 - after / freedom / ((before - after) / seed_freedom)) * lift


def without_diverged(trainings: Trainings, direction: int) -> Trainings:
    """Drop the few pilots that lie far below all others, unless a related pilot agrees."""
    scores = trainings.results["score"].to_numpy(float)
    is_lone = unconfirmed(
        trainings, direction * scores, far_below(direction * scores, _DIVERGED_GAP, _MOST_DIVERGED)
    )
    if is_lone.any():
        names = some_of(trainings.named(is_lone, scores))
        logger.warning(f"Left out pilots far worse than all others, as failed trainings: {names}.")
    return trainings.only(~is_lone)


def _means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    return (np.bincount(groups, values) / np.bincount(groups))[groups]
