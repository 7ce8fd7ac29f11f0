"""MOSAIC's fit as published, and an interval around its forecast."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError, some_of
from ..allocation import enumerate_clips
from .curves import Curve, Floats, fit_curves, saturation
from .fit import Estimate
from .trainings import Trainings

_REFITS = 400
# In the paper's tables, seeds differ by about a third of what a pilot's worth of clips gains.
_ASSUMED_NOISE_TO_GAIN = 1 / 3


class PaperFit:
    """One curve a domain, each through its own pilots' gains over the mean base score."""

    uses_mixtures: ClassVar[bool] = False
    drops_diverged: ClassVar[bool] = False

    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        """`trainings` has no mixed pilots. `scores` has a number for each, where higher is better."""
        is_base = trainings.domains_added == 0
        gains = scores - scores[is_base].mean()
        self._base = gains[is_base]
        sizes = {str(domain): clips.to_numpy(float) for domain, clips in trainings.clips.items()}
        self._pilots = {domain: (clips[clips > 0], gains[clips > 0]) for domain, clips in sizes.items()}
        self.curves = {
            domain: Curve(*(float(value[0]) for value in _fit(sizes, measured[None])))
            for domain, (sizes, measured) in self._pilots.items()
        }
        self.noise, self._freedom = self._noise()
        self.noise_is_assumed = not self._freedom

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        """The domains' gains add, as in the paper."""
        mean, draws = 0.0, np.zeros(_REFITS)
        for domain, clips in allocation.items():
            a, tau = self._refits[domain]
            mean, draws = mean + float(self.curves[domain].gain(clips)), draws + a * saturation(clips, tau)
        return Estimate(draws, mean)

    def picks(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        if thin := [d for d, most in available.items() if _has_one_size_below(self._pilots[d][0], most)]:
            raise InputError(
                f"The published curve needs pilots of two sizes, and {some_of(thin, 8)} has scores for only "
                "one. Finish the other pilot, or add a size with `pilot` with `sizes=`."
            )
        return allocate_on_curves([self.curves[domain] for domain in available], list(available.values()))

    @cached_property
    def _refits(self) -> dict[str, tuple[Floats, Floats]]:
        """Curves through pilots that are redrawn with noise."""
        random, freedom = np.random.default_rng(0), self._freedom
        # Noise measured on few pilots is itself uncertain.
        spread = self.noise * (np.sqrt(freedom / random.chisquare(freedom, (_REFITS, 1))) if freedom else 1)
        base_error = spread * random.standard_normal((_REFITS, 1)) / np.sqrt(len(self._base))
        return {
            domain: _fit(sizes, gains + spread * random.standard_normal((_REFITS, len(sizes))) - base_error)
            for domain, (sizes, gains) in self._pilots.items()
        }

    def _noise(self) -> tuple[float, int]:
        """The noise, and the degrees of freedom that measured it."""
        misses = [gains - self.curves[domain].gain(sizes) for domain, (sizes, gains) in self._pilots.items()]
        freedom = len(self._base) - 1 + sum(len(s) - min(len(set(s)), 2) for s, _ in self._pilots.values())
        if freedom:
            return float(np.sqrt((np.concatenate([self._base, *misses]) ** 2).sum() / freedom)), freedom
        gains = np.concatenate([gains for _, gains in self._pilots.values()])
        return _ASSUMED_NOISE_TO_GAIN * float(np.sqrt((gains**2).mean())), 0


def allocate_on_curves(curves: Sequence[Curve], available: Sequence[int]) -> NDArray[np.intp]:
    """Greedy allocation in one sort: a helpful domain's marginal gains only fall.

    A harmful domain's only rise, so once its first clip is the best left, all of its clips follow.
    """
    domain, taken = enumerate_clips(available)
    a, tau = np.array([(curve.a, curve.tau) for curve in curves]).T
    sign = np.sign(a)[domain]
    # Logarithms, because the gains of a saturated domain underflow long before it runs out.
    log_first = np.log(np.where(a == 0, 1, np.abs(a) * saturation(1, tau)))[domain]
    gain = np.select([sign > 0, sign < 0], [log_first - taken / tau[domain], -log_first], -taken)
    return domain[np.lexsort((-gain, -sign))]


def _fit(sizes: Floats, gains: Floats) -> tuple[Floats, Floats]:
    if len(set(sizes)) > 1:
        return fit_curves(sizes, gains)
    # One pilot that took the whole domain fixes only the end of the curve. Draw a straight line to it.
    tau = np.full(len(gains), sizes[0] * 1e5)
    return gains.mean(axis=1) / saturation(sizes[0], tau), tau


def _has_one_size_below(sizes: Floats, available: int) -> bool:
    return len(set(sizes)) < 2 and sizes[0] < available
