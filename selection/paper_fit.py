"""MOSAIC's fit as published, and an interval around its forecast."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..drives.errors import InputError, some_of
from .curves import Curve, Floats, fit_curves, saturation

logger = logging.getLogger(__name__)

_REFITS = 400
# In the paper's tables, seeds differ by about a third of what a pilot's worth of clips gains.
_ASSUMED_NOISE_TO_GAIN = 1 / 3


@dataclass(frozen=True)
class Forecast:
    """The gain over the base model in the pilots' units, with a 90% interval. Positive is better."""

    mean: float
    low: float
    high: float
    noise: float
    """The standard deviation of one pilot's score."""
    noise_is_assumed: bool
    """The pilots were too few to measure it."""

    def __str__(self) -> str:
        source = (
            "assumed, as only more seeds or sizes can measure it" if self.noise_is_assumed else "measured"
        )
        return (
            f"Forecast gain over the base model: {self.mean:+.3g} (90% interval {self.low:+.3g} to "
            f"{self.high:+.3g}). Pilot noise of {self.noise:.2g} is {source}."
        )


class PaperFit:
    """One curve a domain, each through its own pilots' gains over the mean base score."""

    def __init__(self, pilots: pd.DataFrame, available: Mapping[str, int], lower_is_better: bool) -> None:
        scores = pilots["score"].to_numpy(float) * (-1 if lower_is_better else 1)
        clips = pilots["clips"].to_numpy(float)
        gains = scores - scores[clips == 0].mean()
        self._base = gains[clips == 0]
        rows = {domain: (pilots["domain"] == domain).to_numpy() & (clips > 0) for domain in available}
        self._pilots = {domain: (clips[mine], gains[mine]) for domain, mine in rows.items()}
        _check_coverage(self._pilots, available, pilots["domain"][clips > 0])
        self.curves = {
            domain: Curve(*(float(value[0]) for value in _fit(sizes, measured[None])))
            for domain, (sizes, measured) in self._pilots.items()
        }

    def forecast(self, allocation: Mapping[str, int]) -> Forecast:
        """Add the domains' gains, as the paper does. The interval refits to pilots redrawn with noise."""
        noise, freedom = self._noise()
        random = np.random.default_rng(0)
        # Noise measured on few pilots is itself uncertain.
        spread = noise * np.sqrt(freedom / random.chisquare(freedom, (_REFITS, 1))) if freedom else noise
        base_error = spread * random.standard_normal((_REFITS, 1)) / np.sqrt(len(self._base))
        totals = np.zeros(_REFITS)
        for domain, (sizes, measured) in self._pilots.items():
            if allocation[domain]:
                redrawn = measured + spread * random.standard_normal((_REFITS, len(sizes))) - base_error
                a, tau = _fit(sizes, redrawn)
                totals += a * saturation(allocation[domain], tau)
        mean = sum(float(self.curves[domain].gain(clips)) for domain, clips in allocation.items())
        low, high = np.quantile(totals, [0.05, 0.95]).tolist()
        return Forecast(mean, min(low, mean), max(high, mean), noise, noise_is_assumed=not freedom)

    def _noise(self) -> tuple[float, int]:
        """The noise, and the degrees of freedom that measured it."""
        misses = [gains - self.curves[domain].gain(sizes) for domain, (sizes, gains) in self._pilots.items()]
        freedom = len(self._base) - 1 + sum(len(s) - min(len(set(s)), 2) for s, _ in self._pilots.values())
        if freedom:
            return float(np.sqrt((np.concatenate([self._base, *misses]) ** 2).sum() / freedom)), freedom
        gains = np.concatenate([gains for _, gains in self._pilots.values()])
        return _ASSUMED_NOISE_TO_GAIN * float(np.sqrt((gains**2).mean())), 0


def _fit(sizes: Floats, gains: Floats) -> tuple[Floats, Floats]:
    if len(set(sizes)) > 1:
        return fit_curves(sizes, gains)
    # One pilot that took the whole domain fixes only the end of the curve. Draw a straight line to it.
    tau = np.full(len(gains), sizes[0] * 1e5)
    return gains.mean(axis=1) / saturation(sizes[0], tau), tau


def _check_coverage(
    pilots: Mapping[str, tuple[Floats, Floats]], available: Mapping[str, int], piloted: pd.Series
) -> None:
    strangers = sorted(set(piloted) - set(available))
    if unpiloted := [domain for domain, (sizes, _) in pilots.items() if not len(sizes)]:
        others = f" They have {some_of(strangers, 8)} instead." if strangers else ""
        raise InputError(
            f"The pilots have no score for the domain {some_of(unpiloted, 8)}.{others} "
            "Run pilots for these domains, or keep their clips out with --exclude."
        )
    if thin := [d for d, (sizes, _) in pilots.items() if len(set(sizes)) < 2 and sizes[0] < available[d]]:
        raise InputError(
            f"A curve needs pilots of two sizes, and {some_of(thin, 8)} has scores for only one. "
            "Finish the other pilot, or add a size with `pilot --sizes`."
        )
    if strangers:
        logger.warning(f"The pool has no clips of {some_of(strangers, 8)}, so those pilots are not used.")
