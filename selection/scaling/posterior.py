"""The posterior of the domains' curves, given the single-domain pilots. Grid sums take the place of MCMC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fit import Floats
from .prior import AMPLITUDE_MEANS, AMPLITUDE_SDS, BASIS_SIZE, NOISE_GRID, basis_at, sample_hyperprior

DRAWS = 2000
DISCREPANCY = 0.012
"""Model discrepancy: how far a true curve may lie from a basis curve, however many seeds measure it."""

_BASE_ERRORS = np.linspace(-3.3, 3.3, 15)  # in standard errors
# Smaller terms change nothing, and would slow the sums as subnormal numbers.
_LEAST_LOG = -45.0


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
    domains: Sequence[Observations], base_repeats: int, within_squares: float
) -> tuple[Draws, Floats]:
    """Draws, and the (domains, basis curves) coefficients of each domain's posterior mean curve.

    `within_squares` is the sum of squares of all pilots about the means of their repeats.
    """
    hyperprior, random = sample_hyperprior(), np.random.default_rng(0)
    noise = np.repeat(NOISE_GRID, len(_BASE_ERRORS))
    base_error = np.tile(_BASE_ERRORS, len(NOISE_GRID))
    base = base_error * np.sqrt(noise**2 / base_repeats + DISCREPANCY**2)
    freedom = base_repeats - 1 + sum((domain.repeats - 1).sum() for domain in domains)
    log_shared = -0.5 * base_error**2 - freedom * np.log(noise) - 0.5 * within_squares / noise**2
    log_joint = log_shared[:, None] + np.repeat(hyperprior.log_noise, len(_BASE_ERRORS), axis=0)
    for domain in domains:
        likelihood = _Likelihood(domain, noise, base)
        log_joint += np.log(likelihood.relative @ hyperprior.curves.T) + likelihood.log_scale[:, None]
    setting, sample = np.divmod(resample(log_joint.ravel(), random), len(hyperprior.curves))

    # Given the noise, the base error and the hyperparameters, domains are independent.
    settings, setting_of = np.unique(setting, return_inverse=True)
    prior = hyperprior.curves[sample]
    drawn = [
        _Likelihood(domain, noise[settings], base[settings]).draw(setting_of, prior, random)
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

    def __init__(self, observed: Observations, noise: Floats, base: Floats) -> None:
        basis, gains = basis_at(observed.sizes), observed.gains - base[:, None]
        weights = 1 / (noise[:, None] ** 2 / observed.repeats + DISCREPANCY**2)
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
