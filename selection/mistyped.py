"""Pilots' scores that are of another size than the rest, as 80.2 is among scores near 0.8."""

import logging

import numpy as np

from ..drives.errors import InputError, some_of
from .curves import Floats
from .outliers import Mask, far_below, unconfirmed
from .trainings import Trainings

logger = logging.getLogger(__name__)

_OTHER_SIZE = 5
_GAP, _UNDER_HALF = 1.5, 0.49
_NEAR_0 = 0.1
# With their decimal points moved, all scores lie within this factor of one another.
_ALIKE, _VERY_ALIKE = 2.5, 1.15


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
