"""Pilots that lie far from all others, and whether any related pilot bears them out."""

import numpy as np
from numpy.typing import NDArray

from .curves import Floats
from .trainings import Trainings

Mask = NDArray[np.bool_]

_AGREEMENT = 1 / 3


def far_below(values: Floats, gap: float, most: float) -> Mask:
    """The values, at most the share `most` of all, that lie below the others by `gap` times their range."""
    ordered = np.sort(values)
    counts = np.arange(1, int(most * len(values)) + 1)
    counts = counts[ordered[counts] - ordered[counts - 1] > gap * (ordered[-1] - ordered[counts])]
    return values < ordered[counts.max(initial=0)]


def unconfirmed(trainings: Trainings, values: Floats, is_far: Mask) -> Mask:
    """Of the pilots that lie far below the others, those with which no related pilot agrees."""
    if not is_far.any():
        return is_far
    drops = _Drops(trainings, values, is_far)
    return np.array([far and not drops.is_confirmed(row) for row, far in enumerate(is_far)])


class _Drops:
    """How far each pilot lies below the base model."""

    def __init__(self, trainings: Trainings, values: Floats, is_far: Mask) -> None:
        self._clips, self._designs = trainings.clips.to_numpy(), trainings.designs
        self._parts, self._is_far = trainings.domains_added, is_far
        bases = values[self._parts == 0]
        self._drops = bases[np.abs(bases - np.median(values)).argmin()] - values

    def is_confirmed(self, row: int) -> bool:
        """By its repeats, its domain's other sizes, or a mixed pilot. Nothing contradicts an only pilot."""
        drop, sizes = self._drops[row], self._clips[:, self._clips[row] > 0]
        others, is_single = np.arange(len(sizes)) != row, self._parts == 1
        related = others & sizes.any(axis=1)
        if drop <= 0 or not sizes[related & is_single].any(axis=0).all():
            return True
        shown = self._drops
        if self._parts[row] == 1:
            # A smaller pilot shows its share of the drop. A mixed one has the other domains' gains in it.
            shares = np.where(is_single & related, np.minimum(sizes[:, 0] / sizes[row, 0], 1), 1)
            best_gain = -self._drops[is_single & ~sizes.any(axis=1)].min(initial=0)
            shown = shown / shares + np.where(is_single, 0, best_gain)
        elif sum(shown[is_single & (own > 0)].mean() for own in sizes.T) > _AGREEMENT * drop:
            return True
        agrees = self._is_far | (shown > _AGREEMENT * drop)
        witnesses = related | (others & (self._designs == self._designs[row]))
        return any(
            agrees[witnesses & (self._designs == design)].mean() > 0.5
            for design in np.unique(self._designs[witnesses])
        )
