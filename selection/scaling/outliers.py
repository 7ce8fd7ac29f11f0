"""What is not noise in the pilots' scores: seed effects, trainings that diverged, and typing errors."""

import logging
import re

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError, some_of
from ...tables.epdms import SUB_SCORES
from ...tables.rows import numbers
from .fit import Floats, Trainings

logger = logging.getLogger(__name__)

Mask = NDArray[np.bool_]

_BACKFITTING_ROUNDS = 200
_AGREEMENT = 1 / 3  # the share of an outlier's change that a related pilot must show, to confirm it
# Gap tests: the gap in ranges of the other values, and the largest share of values that may lie beyond it.
_DIVERGED, _MISTYPED = (2, 0.2), (1.5, 0.49)
# Fences: the distance in interquartile ranges, and the least distance as a share of the median.
_FENCE, _WIDE_FENCE = (8, 0.05), (25, 0.2)
# A few values may lie close by chance, so their fence is wider, and their spread has a floor.
_FENCE_OF_TWO, _LEAST_SPREAD = 300, 1e-3
_LEAST_IF_TIED = 0.25  # Ties suggest a score that moves in steps, as accuracy on a few scenes does.
_OTHER_MAGNITUDE = 5
_NEAR_0 = 0.1  # Scores below this may honestly change by any factor.
_ALIKE, _VERY_ALIKE = 2.5, 1.15  # factors within which all scores lie once their decimal points are moved
_TOPS, _ROUNDING = (1.0, 100.0), 1e-6


def score_range(column: str, values: Floats) -> tuple[float, float]:
    """0 to 1 or 0 to 100, if the column's name and all these values allow. Higher values are better."""
    if (column in SUB_SCORES or re.search("score|pdms", column.lower())) and np.nanmin(values) >= 0:
        for top in _TOPS:
            if np.nanmax(values) <= top * (1 + _ROUNDING):
                return 0.0, top
    return -np.inf, np.inf


def remove_seed_effects(gains: Floats, design: NDArray[np.intp], seeds: NDArray[np.intp]) -> Floats:
    """A seed may lift all of its pilots alike, as when it has its own base model."""
    seed_freedom = len(set(seeds)) - 1
    freedom = len(gains) - len(set(design)) - seed_freedom
    if min(seed_freedom, freedom) < 1:
        return gains
    lift, seeds = np.zeros(len(gains)), np.unique(seeds, return_inverse=True)[1]
    # Least squares by backfitting, since not every seed need have every pilot.
    for _ in range(_BACKFITTING_ROUNDS):
        lift = _means(gains - _means(gains - lift, design), seeds)
    before, after = (np.square(values - _means(values, design)).sum() for values in (gains, gains - lift))
    if not before > after:
        return gains
    # The effects are shrunk by 1 - 1/F, so that those which noise explains stay in.
    return gains - max(0, 1 - after / freedom / ((before - after) / seed_freedom)) * lift


def _means(values: Floats, groups: NDArray[np.intp]) -> Floats:
    return (np.bincount(groups, values) / np.bincount(groups))[groups]


def drop_diverged(trainings: Trainings, direction: int) -> Trainings:
    """Drop the few pilots that lie far below all others, unless a related pilot agrees."""
    scores = trainings.results["score"].to_numpy(float)
    is_outlier = _unconfirmed(trainings, direction * scores, _below_gap(direction * scores, *_DIVERGED))
    if is_outlier.any():
        names = some_of(trainings.describe(is_outlier, scores))
        logger.warning(f"Left out pilots far worse than all others, as failed trainings: {names}.")
    return trainings.only(~is_outlier)


def screen_typos(
    trainings: Trainings, values: Floats, is_used: Mask, column: str, direction: int, is_score: bool
) -> Floats:
    """`values`, a column of the pilots. A typo is refused, or left out if it is an outlying sub-score.

    Trainings that the fit does not use still confirm others, and are held only to the coarser checks.
    """
    known = np.isfinite(values)
    measured, own = trainings.only(known), values[known]
    parts, clips = measured.domains_added, measured.clips.to_numpy().max(axis=1, initial=0)
    is_base = parts == 0
    if not is_base.any():
        return values

    def refuse(wrong: Mask, fault: str, advice: str = "") -> None:
        if wrong.any():
            raise InputError(
                f"The {column} of {some_of(measured.describe(wrong, own))} in {trainings.where} {fault}. "
                f"Correct it, or leave it empty if its training failed. {advice}".strip()
            )

    is_pasted = (own == clips) & ~is_base
    if len(set(clips[is_pasted])) > 1 or (is_pasted.sum() > 1 and is_pasted[parts == 1].all()):
        refuse(is_pasted, "equals its number of clips")

    # A few values may leave the range that the rest keep to. EPDMS cannot, but another score may.
    middle = np.quantile(own, [0.5], method="lower")
    low, top = score_range(column, middle) if direction > 0 else (-np.inf, np.inf)
    is_above = own > top * (1 + _ROUNDING)
    is_above &= is_above.sum() <= max(1, len(own) // 4)
    is_epdms = (column in SUB_SCORES or "pdms" in column.lower()) and own[is_base].any()
    is_impossible = is_above & is_epdms
    is_outside = is_above | (own < low)
    is_outlier = _low_outliers(measured, -direction * own, _FENCE, is_outside)
    if not is_score:  # A score that is far too bad is left to `drop_diverged`.
        is_outlier |= _low_outliers(measured, direction * own, _WIDE_FENCE, is_outside)
    is_outlier = (is_outlier & is_used[known]) | _of_other_magnitude(measured, own)
    if not is_score and (dropped := (is_outlier | is_impossible & ~is_base)).any():
        names = some_of(measured.describe(dropped, own))
        logger.warning(f"Left out the {column} of pilots that lie far from all others: {names}.")
        values = values.copy()
        values[np.flatnonzero(known)[dropped]] = np.nan
        return screen_typos(trainings, values, is_used, column, direction, is_score)

    far = f"is far from the others, which are near {middle[0]:.3g}"
    repeat = "If it is right, confirm it with another seed."
    can_be_typo = ~_are_scored_by_scene(measured)
    refuse(is_outlier & ~is_impossible & can_be_typo, far, repeat)
    refuse(_off_by_powers_of_ten(own, is_base, direction), far, "Write all values in one unit.")
    refuse(is_impossible, f"is above {top:g}, the top of its range")
    if is_base.sum() == 1 and can_be_typo[is_base].all() and abs(middle[0]) > _NEAR_0:
        for signed in (own, -own):
            refuse(is_base & _below_fence(signed, *_WIDE_FENCE) & _below_gap(signed, *_MISTYPED), far, repeat)
    if is_above.sum() == 1:
        name = some_of(measured.describe(is_above, own))
        logger.warning(f"Only {name} is above {top:g}, so forecasts of the {column} may be too. Check it.")
    return values


def _are_scored_by_scene(trainings: Trainings) -> Mask:
    """Scores that are the means of a result file with NAVSIM's sub-scores, and that nobody typed over."""
    results = trainings.results.reindex(columns=["score", "collected", *SUB_SCORES])
    scores, collected = (numbers(results, name, trainings.where) for name in ("score", "collected"))
    return np.isclose(scores, collected) & results[list(SUB_SCORES)].notna().any(axis=1).to_numpy()


def _low_outliers(trainings: Trainings, values: Floats, fence: tuple[float, float], is_outside: Mask) -> Mask:
    """Unconfirmed values below the fence, or below a gap and outside the others' range."""
    is_far = _below_fence(values, *fence) | (is_outside & _below_gap(values, *_MISTYPED))
    # A mixed pilot adds up its domains' gains, each of which noise may hide.
    parts = trainings.domains_added
    is_far &= (parts <= 1) | (values < values[parts <= 1].min() - parts * np.ptp(values[parts <= 1]))
    return _unconfirmed(trainings, values, is_far, strict=True)


def _of_other_magnitude(trainings: Trainings, values: Floats) -> Mask:
    """Unconfirmed values beyond a gap, which are several times larger or smaller than every other."""
    low, high = (_unconfirmed(trainings, own, _below_gap(own, *_MISTYPED)) for own in (values, -values))
    powers = _powers_of_ten(values)
    others = powers[~(low | high)]
    return np.abs(powers - powers.clip(others.min(), others.max())) > np.log10(_OTHER_MAGNITUDE)


def _below_gap(values: Floats, gap: float, most: float) -> Mask:
    """The values, at most the share `most` of all, that lie below the others by `gap` times their range."""
    ordered = np.sort(values)
    counts = np.arange(1, int(most * len(values)) + 1)
    counts = counts[ordered[counts] - ordered[counts - 1] > gap * (ordered[-1] - ordered[counts])]
    return values < ordered[counts.max(initial=0)]


def _below_fence(values: Floats, spreads: float, least: float) -> Mask:
    """Tukey's lower fence. Unlike a gap, it is not hidden by an outlier on the other side."""
    inner = np.sort(values)[max(1, len(values) // 4) : len(values) - (len(values) - 1) // 4]
    if len(inner) < 2 or not (level := abs(np.median(inner))):
        return np.zeros(len(values), bool)
    spreads = max(spreads, _FENCE_OF_TWO ** (1 / (len(inner) - 1)))
    least = least if np.ptp(inner) else _LEAST_IF_TIED
    return values < inner[0] - max(spreads * max(np.ptp(inner), _LEAST_SPREAD * level), least * level)


def _unconfirmed(trainings: Trainings, values: Floats, is_far: Mask, strict: bool = False) -> Mask:
    """Of the pilots far below the rest, those that no repeat, other size or mixed pilot agrees with.

    If `strict`, a mixed pilot can contradict a domain's only pilot, and else must show the drop outright.
    """
    if not is_far.any():
        return is_far
    clips, designs, parts = trainings.clips.to_numpy(), trainings.designs, trainings.domains_added
    bases, is_single = values[parts == 0], parts == 1
    drops = bases[np.abs(bases - np.median(values)).argmin()] - values

    def is_confirmed(row: int) -> bool:
        drop, sizes, shown = drops[row], clips[:, clips[row] > 0], drops
        others = np.arange(len(sizes)) != row
        related = others & sizes.any(axis=1)
        can_contradict = related if is_single[row] and strict else related & is_single
        if drop <= 0 or not sizes[can_contradict].any(axis=0).all():
            return True
        if is_single[row]:
            # A smaller pilot shows its share of the drop. A mixed one has the other domains' gains in it.
            shares = np.where(is_single & related, np.minimum(sizes[:, 0] / sizes[row, 0], 1), 1)
            best_gain = -drops[is_single & ~sizes.any(axis=1)].min(initial=0)
            is_outright = strict and (related & is_single).any()
            shown = drops / shares + np.where(is_single | is_outright, 0, best_gain)
        elif sum(drops[is_single & (own > 0)].mean() for own in sizes.T) > _AGREEMENT * drop:
            return True
        agrees = is_far | (shown > _AGREEMENT * drop)
        witnesses = related | (others & (designs == designs[row]))
        return any(agrees[witnesses & (designs == design)].mean() > 0.5 for design in set(designs[witnesses]))

    return np.array([far and not is_confirmed(row) for row, far in enumerate(is_far)])


def _off_by_powers_of_ten(values: Floats, is_base: Mask, direction: int) -> Mask:
    """Values that fit the rest once their decimal point is moved. These count even if they agree."""
    powers = _powers_of_ten(values)
    is_off = powers.round() != 0
    # A tenfold change can be real, as can any change of a score near 0, unless it makes the base the best.
    is_usual = np.abs(powers).max() < 1.5 or (np.abs(values[is_base]).max() < _NEAR_0 and values.max() <= 1)
    base_is_best = (is_off & is_base & (direction * values > direction * np.median(values))).any()
    could_be_real = is_usual and not base_is_best
    return is_off & (np.ptp(powers - powers.round()) < np.log10(_VERY_ALIKE if could_be_real else _ALIKE))


def _powers_of_ten(values: Floats) -> Floats:
    """By which each value exceeds the median. 0 where no factor leads from one to the other."""
    ratios = values / (np.quantile(values, 0.5, method="lower") or np.inf)
    return np.log10(np.where(ratios > 0, ratios, 1))
