"""The default fit: a hierarchical Bayesian model of the domains' curves, their noise and their overlap."""

from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..allocation import allocate_greedily
from .fit import Estimate, Floats, Trainings
from .outliers import remove_seed_effects
from .posterior import DISCREPANCY, DRAWS, Draws, Observations, draw_categorical, draw_posterior, resample
from .prior import BASIS_SIZE, basis_at

# At a strength of 0 gains add, and below it they reinforce one another. 1e-6 stands for 0, as it divides.
_STRENGTHS = np.array([-0.15, 1e-6, 0.08, 0.17, 0.28, 0.42, 0.6, 0.8, 1.0])
# The paper's sums are 15 to 29% above what its four cities gave together.
_OVERLAP_PRIOR = np.tile([0.02, 0.24, 0.18, 0.18, 0.15, 0.11, 0.07, 0.035, 0.015], 3)
_CEILING_SIZE = 4.0  # in large pilots: the domains' gains at this size set the common ceiling
_OVERLAP_DISCREPANCY = 0.03  # of a joint gain: how far it may lie from the nearest form and strength
_TEMPERING, _LEAST_EFFECTIVE_DRAWS = 0.7, 100
_CURVE_KNOTS = 400


def joint_gains(solo: Callable[[Floats], Floats], sizes: Floats) -> Floats:
    """(draws, overlaps) gains from `sizes` of all domains at once. `solo` gives (draws, domains) apart."""
    gains = solo(sizes)
    helpful = np.maximum(gains, 1e-12)
    total, harm = helpful.sum(axis=1), (gains - helpful).sum(axis=1)

    # Discount: a share of what a domain teaches, the others teach too.
    discounted = total - np.outer(_STRENGTHS, total - (helpful**2).sum(axis=1) / total)

    # Spill-over: other domains' clips move a domain along its own curve.
    effective = sizes + np.outer(np.maximum(_STRENGTHS, 0) ** 2, sizes.sum() - sizes)
    spilled = [solo(seen) @ (sizes / np.maximum(seen, 1e-12)) for seen in effective]

    # Ceiling: all domains fix the same failures, of which there are only so many.
    ceiling = np.maximum(solo(np.maximum(sizes, _CEILING_SIZE)), 1e-12).sum(axis=1) / _STRENGTHS[:, None]
    capped = ceiling * (1 - (1 - helpful / ceiling[..., None]).prod(axis=2))
    return np.concatenate([discounted + harm, spilled, capped + harm]).T


class HierarchicalFit:
    uses_mixtures: ClassVar[bool] = True
    drops_diverged: ClassVar[bool] = True
    noise_is_assumed = False

    # These matrices are too small to gain from threads, which stall badly on a busy machine.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        self._domains = trainings.clips.columns.tolist()
        clips = trainings.clips.to_numpy(float)
        self._pilot_size = float(np.median(clips.max(axis=0)))
        sizes, parts = clips / self._pilot_size, trainings.domains_added
        design = trainings.designs
        gains = remove_seed_effects(scores - scores[parts == 0].mean(), design, trainings.seeds)
        gains -= gains[parts == 0].mean()
        means = pd.Series(gains).groupby(design).transform("mean").to_numpy()
        self._unit = float(np.abs(gains[parts <= (1 if (parts == 1).any() else parts.max())]).max())
        # Rounding removes the last bits, in which scores of 0 to 1 and of 0 to 100 differ.
        gains, means = (np.round(values / (self._unit or 1), 7) for values in (gains, means))

        alone = [(parts == 1) & (own > 0) for own in sizes.T]
        observed = [_observe(own[rows], means[rows]) for own, rows in zip(sizes.T, alone, strict=True)]
        within_squares = ((gains - means)[parts <= 1] ** 2).sum()
        self._draws, self._mean_coefficients = draw_posterior(
            observed, int((parts == 0).sum()), within_squares
        )
        self._fit_overlap(sizes[parts > 1], gains[parts > 1])
        self.noise = float(np.median(self._draws.noise)) * self._unit

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        sizes = np.array([allocation.get(domain, 0) for domain in self._domains]) / self._pilot_size
        if np.count_nonzero(sizes) > 1:
            draws = joint_gains(self._solo, sizes)[np.arange(DRAWS), self._overlap]
        else:
            draws = self._solo(sizes.max(keepdims=True), [int(sizes.argmax())])[:, 0]
        return Estimate(draws * self._unit)

    def allocate(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        """Greedy on the posterior mean curves, which maximises the expected sum of the gains."""
        knots = np.unique(np.geomspace(1, max(available.values()) + 1, _CURVE_KNOTS).round()) - 1
        steps = np.diff(basis_at(np.stack([knots, knots + 1]) / self._pilot_size), axis=0)[0]
        weights = dict(zip(self._domains, self._mean_coefficients * np.sign(self._unit), strict=True))
        return allocate_greedily(
            [np.interp(np.arange(clips), knots, steps @ weights[name]) for name, clips in available.items()]
        )

    def _solo(self, sizes: Floats, domains: list[int] | slice = slice(None)) -> Floats:
        values = basis_at(sizes)[np.arange(len(sizes)), self._draws.basis[:, domains]]
        return self._draws.amplitude[:, domains] * values

    def _fit_overlap(self, sizes: Floats, gains: Floats) -> None:
        """Give each draw an overlap, by importance resampling on the mixed pilots."""
        random, draws = np.random.default_rng(1), self._draws
        log_likelihood = np.zeros((DRAWS, len(_OVERLAP_PRIOR)))
        mixtures, mixture_of = np.unique(sizes, axis=0, return_inverse=True)
        for number, mixture in enumerate(mixtures):
            measured = gains[mixture_of.ravel() == number]
            expected = joint_gains(self._solo, mixture)
            variance = draws.noise[:, None] ** 2 / len(measured) + DISCREPANCY**2
            variance = variance + (_OVERLAP_DISCREPANCY * expected) ** 2
            residual = measured.mean() - draws.base[:, None] - expected
            log_likelihood -= 0.5 * (residual**2 / variance + np.log(variance))
        # Many mixed pilots would leave a handful of draws and too narrow an interval, so they are tempered.
        while True:
            posterior = np.exp(log_likelihood - log_likelihood.max()) * _OVERLAP_PRIOR + 1e-300
            weights = posterior.sum(axis=1) / posterior.sum()
            if 1 / (weights**2).sum() >= _LEAST_EFFECTIVE_DRAWS:
                break
            log_likelihood *= _TEMPERING
        kept = resample(np.log(weights), random)
        self._overlap = draw_categorical(posterior[kept], random)
        shift = (weights - 1 / DRAWS)[:, None] * draws.amplitude
        self._mean_coefficients += [
            np.bincount(*own, BASIS_SIZE) for own in zip(draws.basis.T, shift.T, strict=True)
        ]
        self._draws = Draws._make(values[kept] for values in draws)


def _observe(sizes: Floats, means: Floats) -> Observations:
    sizes, first, repeats = np.unique(sizes, return_index=True, return_counts=True)
    return Observations(sizes, means[first], repeats.astype(float))
