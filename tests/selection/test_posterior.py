"""The grid posterior, against an integral that shares only its prior."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from drivemosaic.selection.scaling import prior
from drivemosaic.selection.scaling.hierarchical import DISCREPANCY, Observations, draw_posterior

AMPLITUDES = np.arange(-3, 5, 0.005)


def covariance(sizes, noise):
    """Repeats have their own noise, and share their distance from the curve."""
    return noise**2 * np.eye(len(sizes)) + DISCREPANCY**2 * np.equal.outer(sizes, sizes)


def integrate(base, domains, size):
    """The probability of each noise level, and the mean and deviation of each domain's gain at `size`.

    Every training is an observation, and the base score and amplitudes are summed on fine uniform grids.
    """
    hyperprior = prior.sample_hyperprior()
    components = norm.pdf(AMPLITUDES[:, None], prior.AMPLITUDE_MEANS, prior.AMPLITUDE_SDS)
    gains = np.outer(prior.basis_at(size), AMPLITUDES)
    mass, moments = [], 0
    for noise, log_prior in zip(prior.NOISE_GRID, hyperprior.log_noise, strict=True):
        levels, step = np.linspace(-4, 4, 27, retstep=True)
        levels, step = (np.hypot(noise, DISCREPANCY) * each for each in (levels, step))
        of_base = multivariate_normal(cov=covariance(0 * base, noise)).pdf(base - levels[:, None])
        sums = []
        for sizes, scores in domains:
            curves = prior.basis_at(sizes).T[:, None] * AMPLITUDES[:, None]
            density = multivariate_normal(cov=covariance(sizes, noise)).pdf
            likelihood = np.array([density(scores - level - curves) for level in levels])
            powers = np.array([likelihood * gains**power @ components for power in range(3)])
            sums.append(powers.reshape(3, len(levels), -1) @ hyperprior.curves.T + 1e-200)
        sums = np.array(sums)
        joint = step * of_base[:, None] * np.exp(log_prior) * sums[:, 0].prod(axis=0)
        mass.append(joint.sum())
        moments += (joint * sums[:, 1:] / sums[:, :1]).sum(axis=(2, 3))
    mean, square = moments.T / sum(mass)
    return np.array(mass) / sum(mass), mean, np.sqrt(square - mean**2)


@pytest.mark.parametrize(
    ("base", "domains"),
    [
        ([0], [([0.4, 1], [0.55, 1]), ([0.4, 1], [0.3, 0.1])]),
        ([-0.06, 0.06], [([0.4, 0.4, 1], [0.5, 0.68, 1]), ([0.4, 1], [-0.2, -0.3])]),
    ],
)
def test_the_grid_posterior_agrees_with_brute_force(base, domains):
    base, domains = np.array(base, float), [np.array(domain) for domain in domains]
    observed, within_squares = [], (base**2).sum()
    for sizes, scores in domains:
        distinct, design, repeats = np.unique(sizes, return_inverse=True, return_counts=True)
        means = np.bincount(design, scores) / repeats
        observed.append(Observations(distinct, means, repeats))
        within_squares += ((scores - means[design]) ** 2).sum()
    draws, coefficients = draw_posterior(observed, len(base), within_squares)
    gains = draws.amplitude * prior.basis_at(2.0)[draws.basis]

    noise, mean, deviation = integrate(base, domains, 2.0)
    assert (draws.noise[:, None] == prior.NOISE_GRID).mean(axis=0) == pytest.approx(noise, abs=0.003)
    assert coefficients @ prior.basis_at(2.0) == pytest.approx(mean, abs=0.01)
    assert gains.mean(axis=0) == pytest.approx(mean, abs=0.03)
    assert gains.std(axis=0) == pytest.approx(deviation, rel=0.08)
