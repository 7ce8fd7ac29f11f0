"""What is not noise in the pilots' scores: a seed's own level, a training that diverged, and a typing error."""

import logging

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError, some_of
from .curves import Floats
from .trainings import Trainings

logger = logging.getLogger(__name__)

Mask = NDArray[np.bool_]

_AGREEMENT = 1 / 3

_ROUNDS = 200
_DIVERGED_GAP, _MOST_DIVERGED = 2, 0.2

_OTHER_SIZE = 5
_GAP, _UNDER_HALF = 1.5, 0.49
_NEAR_0 = 0.1
# With their decimal points moved, all scores lie within this factor of one another.
_ALIKE, _VERY_ALIKE = 2.5, 1.15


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


def without_mistyped(trainings: Trainings, values: Floats, measure: str, direction: int) -> Floats:
    """`values`, a column of the pilots. A mistyped one is refused, or left out if it is a lone sub-score."""
    known = np.isfinite(values)
    measured, own = trainings.only(known), values[known]
    if 0 not in measured.domains_added:
        return values
    is_lone = _lone_and_of_other_size(measured, own)
    if is_lone.any() and measure != "score":
        names = some_of(measured.named(is_lone, own))
        logger.warning(f"Left out the {measure} of pilots that lie far from all others: {names}.")
        values = values.copy()
        values[np.flatnonzero(known)[is_lone]] = np.nan
        return without_mistyped(trainings, values, measure, direction)
    if is_lone.any():
        wrong, fix = is_lone, "If it is right, confirm it with another seed."
    else:
        wrong = _off_by_powers_of_ten(own, measured.domains_added == 0, direction)
        fix = "If it is right, add the same large number to the whole column."
    if wrong.any():
        raise InputError(
            f"The {measure} of {some_of(measured.named(wrong, own))} in {trainings.where} is far from the "
            f"others, which are near {np.median(own[~wrong]):.3g}. Correct it, or leave it empty if its "
            f"training failed. {fix}"
        )
    return values


def _lone_and_of_other_size(trainings: Trainings, values: Floats) -> Mask:
    low, high = (unconfirmed(trainings, own, far_below(own, _GAP, _UNDER_HALF)) for own in (values, -values))
    powers = _powers_of_ten(values)
    others = powers[~(low | high)]
    return np.abs(powers - powers.clip(others.min(), others.max())) > np.log10(_OTHER_SIZE)


def _off_by_powers_of_ten(values: Floats, is_base: Mask, direction: int) -> Mask:
    """Typos may agree with one another, and nothing bears out the base. The digits give those away."""
    powers = _powers_of_ten(values)
    is_off = powers.round() != 0
    # A tenfold change happens, and so does any change of a score near 0, but no base beats all pilots so far.
    is_usual = np.abs(powers).max() < 1.5 or (np.abs(values[is_base]).max() < _NEAR_0 and values.max() <= 1)
    base_is_best = (is_off & is_base & (direction * values > direction * np.median(values))).any()
    could_be_real = is_usual and not base_is_best
    return is_off & (np.ptp(powers - powers.round()) < np.log10(_VERY_ALIKE if could_be_real else _ALIKE))


def _powers_of_ten(values: Floats) -> Floats:
    """By which each value exceeds the median. 0 where no factor leads from one to the other."""
    ratios = values / (np.quantile(values, 0.5, method="lower") or np.inf)
    return np.log10(np.where(ratios > 0, ratios, 1))
