"""The default fit: a hierarchical Bayesian model of the domains' curves, their noise and their overlap.

A domain alone always gives its own curve. A strength of 0 means that gains add.
"""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..allocation import allocate_greedily
from .curves import SHAPES, Floats, shapes_at
from .fit import Estimate
from .outliers import without_seed_effects
from .posterior import DRAWS, MISFIT, Draws, Points, choose, draw_curves, resample
from .trainings import Trainings

_STRENGTHS = np.array([-0.15, 1e-6, 0.08, 0.17, 0.28, 0.42, 0.6, 0.8, 1.0])
# The paper's sums are 15 to 29% above what its four cities gave together.
OVERLAP_CHANCES = np.tile([0.02, 0.24, 0.18, 0.18, 0.15, 0.11, 0.07, 0.035, 0.015], 3)
"""For each cause and strength, before any mixed pilot is seen."""
_PLENTY = 4.0

_LEAST_EFFECTIVE_DRAWS = 100
_CURVE_KNOTS = 400


def joint_gains(solo: Callable[[Floats], Floats], sizes: Floats) -> Floats:
    """(draws, overlaps) gains from `sizes` of all domains at once. `solo` gives (draws, domains) apart."""
    gains = solo(sizes)
    helpful = np.maximum(gains, 1e-12)
    total, harm = helpful.sum(axis=1), (gains - helpful).sum(axis=1)

    # A share of what a domain teaches, the others teach too.
    repeated = total - np.outer(_STRENGTHS, total - (helpful**2).sum(axis=1) / total)

    # Other domains' clips move a domain along its own curve.
    crowds = sizes + np.outer(np.maximum(_STRENGTHS, 0) ** 2, sizes.sum() - sizes)
    crowded = [solo(crowd) @ (sizes / np.maximum(crowd, 1e-12)) for crowd in crowds]

    # All domains mend the same failures, of which there are only so many.
    failures = np.maximum(solo(np.maximum(sizes, _PLENTY)), 1e-12).sum(axis=1) / _STRENGTHS[:, None]
    limited = failures * (1 - (1 - helpful / failures[..., None]).prod(axis=2))
    return np.concatenate([repeated + harm, crowded, limited + harm]).T


class PooledFit:
    uses_mixtures: ClassVar[bool] = True
    drops_diverged: ClassVar[bool] = True
    noise_is_assumed = False

    # These matrices are too small to gain from threads, which stall badly on a busy machine.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        """`scores` has a number for each training, where higher is better."""
        self._domains = trainings.clips.columns.tolist()
        clips = trainings.clips.to_numpy(float)
        self._pilot_size = float(np.median(clips.max(axis=0)))
        sizes, parts = clips / self._pilot_size, trainings.domains_added
        design = trainings.designs
        gains = without_seed_effects(scores - scores[parts == 0].mean(), design, trainings.seeds)
        gains -= gains[parts == 0].mean()
        means = pd.Series(gains).groupby(design).transform("mean").to_numpy()
        self._unit = float(np.abs(gains[parts <= (1 if (parts == 1).any() else parts.max())]).max())
        # Rounding removes the last bits, in which scores of 0 to 1 and of 0 to 100 differ.
        gains, means = (np.round(values / (self._unit or 1), 7) for values in (gains, means))

        alone = [(parts == 1) & (own > 0) for own in sizes.T]
        points = [_points(own[rows], means[rows]) for own, rows in zip(sizes.T, alone, strict=True)]
        scatter = ((gains - means)[parts <= 1] ** 2).sum()
        self._draws, self._mean_weights = draw_curves(points, int((parts == 0).sum()), scatter)
        self._learn_overlap(sizes[parts > 1], gains[parts > 1])

    @property
    def noise(self) -> float:
        return float(np.median(self._draws.noise)) * self._unit

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        sizes = np.array([allocation.get(domain, 0) for domain in self._domains]) / self._pilot_size
        if np.count_nonzero(sizes) > 1:
            draws = joint_gains(self._solo, sizes)[np.arange(DRAWS), self._overlap]
        else:
            draws = self._solo(sizes.max(keepdims=True), [int(sizes.argmax())])[:, 0]
        return Estimate(draws * self._unit)

    def picks(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        """Greedy on the mean curves, which gives the most gain on average."""
        knots = np.unique(np.geomspace(1, max(available.values()) + 1, _CURVE_KNOTS).round()) - 1
        steps = np.diff(shapes_at(np.stack([knots, knots + 1]) / self._pilot_size), axis=0)[0]
        weights = dict(zip(self._domains, self._mean_weights * np.sign(self._unit), strict=True))
        return allocate_greedily(
            [np.interp(np.arange(clips), knots, steps @ weights[name]) for name, clips in available.items()]
        )

    def _solo(self, sizes: Floats, domains: list[int] | slice = slice(None)) -> Floats:
        values = shapes_at(sizes)[np.arange(len(sizes)), self._draws.shape[:, domains]]
        return self._draws.height[:, domains] * values

    def _learn_overlap(self, sizes: Floats, gains: Floats) -> None:
        """Give each draw an overlap, and keep the draws that also explain the mixed pilots."""
        random, draws = np.random.default_rng(1), self._draws
        log_fit = np.zeros((DRAWS, len(OVERLAP_CHANCES)))
        mixtures, mixture_of = np.unique(sizes, axis=0, return_inverse=True)
        for number, mixture in enumerate(mixtures):
            measured = gains[mixture_of.ravel() == number]
            expected = joint_gains(self._solo, mixture)
            variance = draws.noise[:, None] ** 2 / len(measured) + MISFIT**2 + (0.03 * expected) ** 2
            miss = measured.mean() - draws.base[:, None] - expected
            log_fit -= 0.5 * (miss**2 / variance + np.log(variance))
        # Many mixed pilots would leave a handful of draws, and too narrow an interval. They then count less.
        while True:
            chances = np.exp(log_fit - log_fit.max()) * OVERLAP_CHANCES + 1e-300
            weights = chances.sum(axis=1) / chances.sum()
            if 1 / (weights**2).sum() >= _LEAST_EFFECTIVE_DRAWS:
                break
            log_fit *= 0.7
        kept = resample(np.log(weights), random)
        self._overlap = choose(chances[kept], random)
        shift = (weights - 1 / DRAWS)[:, None] * draws.height
        self._mean_weights += [np.bincount(*own, SHAPES) for own in zip(draws.shape.T, shift.T, strict=True)]
        self._draws = Draws._make(values[kept] for values in draws)


def _points(sizes: Floats, means: Floats) -> Points:
    sizes, first, repeats = np.unique(sizes, return_index=True, return_counts=True)
    return Points(sizes, means[first], repeats.astype(float))
