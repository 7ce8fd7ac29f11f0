"""The default fit: a hierarchical Bayesian model of the domains' curves, their noise and their overlap."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..allocation import allocate_greedily
from .fit import DRAWS, Estimate, Floats, Trainings, grow, variance_of_mean
from .outliers import remove_seed_effects
from .prior import AMPLITUDE_MEANS, AMPLITUDE_SDS, BASIS_SIZE, NOISE_GRID, basis_at, sample_hyperprior

DISCREPANCY = 0.012
"""Model discrepancy: how far a true curve may lie from a basis curve, however many seeds measure it."""

_BASE_ERRORS = np.linspace(-3.3, 3.3, 15)  # in standard errors
# Smaller terms change nothing, and would slow the sums as subnormal numbers.
_LEAST_LOG = -45.0
# At a strength of 0 gains add, and below it they reinforce one another. 1e-6 stands for 0, as it divides.
_STRENGTHS = np.array([-0.15, 1e-6, 0.08, 0.17, 0.28, 0.42, 0.6, 0.8, 1.0])
# The paper's sums are 15 to 29% above what its four cities gave together.
_OVERLAP_PRIOR = np.tile([0.02, 0.24, 0.18, 0.18, 0.15, 0.11, 0.07, 0.035, 0.015], 3)
_CEILING_SIZE = 4.0  # in large pilots: the domains' gains at this size set the common ceiling
_OVERLAP_DISCREPANCY = 0.03  # of a joint gain: how far it may lie from the nearest form and strength
_TEMPERING, _LEAST_EFFECTIVE_DRAWS = 0.7, 100
_CURVE_KNOTS = 400
_SATURATING = 0.25  # of the draws
_MOST_MISFIT = 0.1  # of a mixed pilot's gain


class Observations(NamedTuple):
    """One domain's pilots, averaged over seeds."""

    sizes: Floats
    gains: Floats
    """Over the mean base score."""
    repeats: Floats


class Draws(NamedTuple):
    """Posterior draws, along the first axis."""

    noise: Floats
    base: Floats
    """The true base score, less the measured one."""
    basis: NDArray[np.intp]
    amplitude: Floats
    """Like `basis`, (draws, domains)."""


def draw_posterior(
    domains: Sequence[Observations], base_repeats: int, within_squares: float, seed_noise: float = np.inf
) -> tuple[Draws, Floats]:
    """Draws, and the (domains, basis curves) coefficients of each domain's posterior mean curve.

    `within_squares` is the sum of squares of all pilots about the means of their repeats. Noise beyond
    `seed_noise` is the luck of a pilot's clips, which its repeats share and the base does not have.
    """
    hyperprior, random = sample_hyperprior(), np.random.default_rng(0)
    noise = np.repeat(NOISE_GRID, len(_BASE_ERRORS))
    base_error = np.tile(_BASE_ERRORS, len(NOISE_GRID))
    of_seeds = np.minimum(noise, seed_noise)
    base = base_error * np.sqrt(of_seeds**2 / base_repeats + DISCREPANCY**2)
    freedom = base_repeats - 1 + sum((domain.repeats - 1).sum() for domain in domains)
    log_shared = -0.5 * base_error**2 - freedom * np.log(of_seeds) - 0.5 * within_squares / of_seeds**2
    log_joint = log_shared[:, None] + np.repeat(hyperprior.log_noise, len(_BASE_ERRORS), axis=0)
    for domain in domains:
        likelihood = _Likelihood(domain, noise, seed_noise, base)
        log_joint += np.log(likelihood.relative @ hyperprior.curves.T) + likelihood.log_scale[:, None]
    setting, sample = np.divmod(resample(log_joint.ravel(), random), len(hyperprior.curves))

    # Given the noise, the base error and the hyperparameters, domains are independent.
    settings, setting_of = np.unique(setting, return_inverse=True)
    prior = hyperprior.curves[sample]
    drawn = [
        _Likelihood(domain, noise[settings], seed_noise, base[settings]).draw(setting_of, prior, random)
        for domain in domains
    ]
    basis, amplitude, weights = (np.stack(part, axis=1) for part in zip(*drawn, strict=True))
    return Draws(noise[setting], base[setting], basis, amplitude), weights.T


def resample(log_weights: Floats, random: np.random.Generator) -> NDArray[np.intp]:
    """Systematic resampling: `DRAWS` positions, each as often as its weight says."""
    edges = np.exp(log_weights - log_weights.max()).cumsum()
    return random.permutation(np.searchsorted(edges, (np.arange(DRAWS) + 0.5) / DRAWS * edges[-1]))


def draw_categorical(weights: NDArray[np.floating], random: np.random.Generator) -> NDArray[np.intp]:
    """A categorical draw for each row."""
    edges = weights.cumsum(axis=1)
    return (edges < random.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)


class _Likelihood:
    """Of one domain's pilots, for each basis curve and amplitude component, at each noise and base error."""

    def __init__(self, observed: Observations, noise: Floats, seed_noise: float, base: Floats) -> None:
        basis, gains = basis_at(observed.sizes), observed.gains - base[:, None]
        weights = 1 / (variance_of_mean(noise[:, None], seed_noise, observed.repeats) + DISCREPANCY**2)
        precision = weights @ basis**2 + 1e-9  # A domain may be in mixed pilots only.
        estimate = (weights * gains) @ basis / precision
        residual = (weights * gains**2).sum(axis=1, keepdims=True) - precision * estimate**2

        # A normal component is conjugate to the likelihood, so the amplitude is marginalised exactly.
        estimate, error = estimate[..., None].astype(np.float32), 1 / precision[..., None].astype(np.float32)
        variance, deviation = np.float32(AMPLITUDE_SDS**2), estimate - np.float32(AMPLITUDE_MEANS)
        shrinkage = error / (variance + error)
        self._means, self._variances = estimate - shrinkage * deviation, shrinkage * variance
        log = np.log(shrinkage) - deviation**2 / (variance + error) - residual[..., None].astype(np.float32)
        log = 0.5 * log.reshape(len(noise), -1)
        top = log.max(axis=1)
        self.relative = np.exp(np.maximum(log - top[:, None], _LEAST_LOG))
        self.log_scale = top + 0.5 * np.log(weights).sum(axis=1)

    def draw(
        self, setting: NDArray[np.intp], prior: NDArray[np.float32], random: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """A basis curve and an amplitude for each draw, and the posterior mean coefficient of each curve."""
        posterior = (self.relative[setting] * prior).reshape(DRAWS, BASIS_SIZE, -1)
        of_basis = np.einsum("dbc->db", posterior)
        basis = draw_categorical(of_basis, random)
        drawn = setting, basis, draw_categorical(posterior[np.arange(DRAWS), basis], random)
        amplitude = random.normal(self._means[drawn], np.sqrt(self._variances[drawn]))
        weights = np.einsum("dbc,dbc->db", posterior, self._means[setting])
        return basis, amplitude, (weights / of_basis.sum(axis=1, keepdims=True)).mean(axis=0, dtype=float)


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
    falls_back: ClassVar[bool] = True
    noise_is_assumed = False

    # These matrices are too small to gain from threads, which stall badly on a busy machine.
    @threadpool_limits.wrap(limits=1, user_api="blas")
    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        self._domains = trainings.clips.columns.tolist()
        clips = trainings.clips.to_numpy(float)
        self._pilot_size = trainings.pilot_size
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
        freedom = (parts <= 1).sum() - len(set(design[parts <= 1]))
        self._seed_noise = np.inf
        if trainings.is_planned and freedom:
            self._seed_noise = max(NOISE_GRID[0], np.sqrt(within_squares / freedom))
        self._draws, self._mean_coefficients = draw_posterior(
            observed, int((parts == 0).sum()), within_squares, self._seed_noise
        )
        self._fit_overlap(sizes[parts > 1], gains[parts > 1])
        self._measure_misfit(sizes[parts > 1], gains[parts > 1])
        self.noise = float(np.median(self._draws.noise)) * self._unit
        self.seed_noise = min(self.noise, self._seed_noise * (self._unit or 1))

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        sizes = np.array([allocation.get(domain, 0) for domain in self._domains]) / self._pilot_size
        if np.count_nonzero(sizes) > 1:
            draws = self._joint(sizes) + self._departure(sizes.sum())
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

    def _joint(self, sizes: Floats) -> Floats:
        return joint_gains(self._solo, sizes)[np.arange(DRAWS), self._overlap]

    def _departure(self, size: float) -> Floats | float:
        """How far the gain of so many clips in all lies from the curves, given a mixed pilot.

        Besides the misfit, some draws saturate as a whole: where the first clips of any domain mend the same
        faults, the curves promise too little below that pilot's size and too much above it.
        """
        if self._mixture is None:
            return 0.0
        times = size / self._mixture.sum()
        saturating = self._joint(self._mixture) * grow(times) - self._joint(self._mixture * times)
        return self._misfit * grow(times) + saturating * (np.arange(DRAWS) < _SATURATING * DRAWS)

    def _measure_misfit(self, sizes: Floats, gains: Floats) -> None:
        """What the curves leave unexplained of the largest mixed pilot, with James-Stein shrinkage.

        Domains may need one another, or disturb one another, far more than any form of overlap allows.
        """
        self._misfit, self._mixture, self.explains_mixture = 0.0, None, True
        if not len(gains):
            return
        self._mixture = mixture = sizes[sizes.sum(axis=1).argmax()]
        measured, expected = gains[(sizes == mixture).all(axis=1)], self._joint(mixture)
        residual = measured.mean() - expected.mean()
        variance = (
            variance_of_mean(np.median(self._draws.noise), self._seed_noise, len(measured)) + DISCREPANCY**2
        )
        self._misfit = residual * max(0, 1 - variance / (residual**2 or 1))
        self.explains_mixture = bool(self._misfit <= _MOST_MISFIT * abs(measured.mean()))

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
            variance = (
                variance_of_mean(draws.noise[:, None], self._seed_noise, len(measured)) + DISCREPANCY**2
            )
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
