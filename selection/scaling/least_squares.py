"""MOSAIC's fit as published: least squares for each domain. Its interval is our parametric bootstrap."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...common.errors import InputError, some_of
from ..allocation import enumerate_clips
from .fit import NOISE_TO_GAIN, Estimate, Floats, Trainings

logger = logging.getLogger(__name__)

_REFITS = 400
# Beyond these, the pilots see a curve that is already flat, or still a straight line.
_FASTEST, _SLOWEST = 1 / 30, 1e5
_GRID_POINTS, _ZOOM_POINTS, _ZOOMS = 129, 17, 11


@dataclass(frozen=True)
class Curve:
    a: float
    """The gain from unlimited clips."""
    tau: float
    """The number of clips that gives 63% of it."""

    def gain(self, clips: ArrayLike) -> Floats:
        return self.a * saturation(clips, self.tau)


def saturation(clips: ArrayLike, tau: ArrayLike) -> Floats:
    return -np.expm1(-np.divide(clips, tau))


class LeastSquaresFit:
    """One curve a domain, each through its own pilots' gains over the mean base score."""

    uses_mixtures: ClassVar[bool] = False
    drops_diverged: ClassVar[bool] = False
    falls_back: ClassVar[bool] = False
    explains_mixture = True

    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        is_base = trainings.domains_added == 0
        gains = scores - scores[is_base].mean()
        self._base = gains[is_base]
        sizes = {str(domain): clips.to_numpy(float) for domain, clips in trainings.clips.items()}
        self._pilots = {domain: (clips[clips > 0], gains[clips > 0]) for domain, clips in sizes.items()}
        self._shared_tau: float | None = None
        self.curves = {domain: self._fit_curve(domain) for domain in sizes}
        # The default method's design gives the smallest domains one size, which cannot fix two parameters.
        thin = [name for name, (own, _) in self._pilots.items() if len(set(own)) < 2 and own[0] > 1]
        rates = [self.curves[name].tau for name, (own, _) in self._pilots.items() if len(set(own)) > 1]
        if thin and rates and trainings.is_planned and trainings.are_finished:
            logger.warning(
                f"The pilots of {some_of(thin, 8)} have one size, so their curves take the others' median τ. "
                "For the method as published, give `pilot` `method='paper'` too."
            )
            self._shared_tau = float(np.median(rates))
            self.curves |= {domain: self._fit_curve(domain) for domain in thin}
        self.noise, self._freedom = self._noise()
        self.seed_noise, self.noise_is_assumed = self.noise, not self._freedom

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        """The domains' gains add, as in the paper."""
        mean, draws = 0.0, np.zeros(_REFITS)
        for domain, clips in allocation.items():
            a, tau = self._bootstrap[domain]
            mean, draws = mean + float(self.curves[domain].gain(clips)), draws + a * saturation(clips, tau)
        return Estimate(draws, mean)

    def allocate(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        sizes = {domain: set(self._pilots[domain][0]) for domain in available}
        thin = [domain for domain, own in sizes.items() if len(own) < 2 and min(own) < available[domain]]
        if thin and not self._shared_tau:
            raise InputError(
                f"The published curve needs pilots of two sizes, and {some_of(thin, 8)} has scores for only "
                "one. Finish the other pilot, or give `pilot` more `sizes=`."
            )
        return allocate_on_curves([self.curves[domain] for domain in available], list(available.values()))

    def _fit_curve(self, domain: str) -> Curve:
        sizes, gains = self._pilots[domain]
        return Curve(*(float(value[0]) for value in fit_curves(sizes, gains[None], self._shared_tau)))

    @cached_property
    def _bootstrap(self) -> dict[str, tuple[Floats, Floats]]:
        """Curves through pilots that are redrawn with noise."""
        random, freedom = np.random.default_rng(0), self._freedom
        # Noise measured on few pilots is itself uncertain.
        spread = self.noise * (np.sqrt(freedom / random.chisquare(freedom, (_REFITS, 1))) if freedom else 1)
        base_error = spread * random.standard_normal((_REFITS, 1)) / np.sqrt(len(self._base))
        return {
            domain: fit_curves(
                sizes,
                gains + spread * random.standard_normal((_REFITS, len(sizes))) - base_error,
                self._shared_tau,
            )
            for domain, (sizes, gains) in self._pilots.items()
        }

    def _noise(self) -> tuple[float, int]:
        """The noise, and the degrees of freedom that measured it."""
        residuals = [
            gains - self.curves[domain].gain(sizes) for domain, (sizes, gains) in self._pilots.items()
        ]
        freedom = len(self._base) - 1 + sum(len(s) - min(len(set(s)), 2) for s, _ in self._pilots.values())
        if freedom:
            return float(np.sqrt((np.concatenate([self._base, *residuals]) ** 2).sum() / freedom)), freedom
        gains = np.concatenate([gains for _, gains in self._pilots.values()])
        return NOISE_TO_GAIN * float(np.sqrt((gains**2).mean())), 0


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


def fit_curves(clips: Floats, gains: Floats, shared_tau: float | None = None) -> tuple[Floats, Floats]:
    """Fit each row of `gains` (fits, pilots) against `clips` (pilots,). Returns `a` and `τ`, each (fits,).

    For a given τ the best `a` has a closed form (variable projection), so a shrinking grid over τ finds the
    global minimum with no starting guess. Pilots of one size take `shared_tau`.
    """
    if len(set(clips)) < 2:
        # Without it, a pilot that took the whole domain fixes only the curve's end. Draw a line to that.
        tau = np.full(len(gains), shared_tau or clips[0] * _SLOWEST)
        return gains.mean(axis=1) / saturation(clips[0], tau), tau
    fits = np.arange(len(gains))
    grid = np.linspace(np.log(clips.min() * _FASTEST), np.log(clips.max() * _SLOWEST), _GRID_POINTS)
    log_tau = np.tile(grid, (len(gains), 1))
    for _ in range(_ZOOMS):
        best = _least_squares(clips, gains, log_tau)[1].argmin(axis=1)
        below, above = np.maximum(best - 1, 0), np.minimum(best + 1, log_tau.shape[1] - 1)
        log_tau = np.linspace(log_tau[fits, below], log_tau[fits, above], _ZOOM_POINTS, axis=1)
    middle = log_tau[:, [_ZOOM_POINTS // 2]]
    return _least_squares(clips, gains, middle)[0][:, 0], np.exp(middle[:, 0])


def _least_squares(clips: Floats, gains: Floats, log_tau: Floats) -> tuple[Floats, Floats]:
    basis = saturation(clips, np.exp(log_tau)[..., None])
    a = (basis * gains[:, None]).sum(axis=2) / (basis**2).sum(axis=2)
    return a, ((a[..., None] * basis - gains[:, None]) ** 2).sum(axis=2)
