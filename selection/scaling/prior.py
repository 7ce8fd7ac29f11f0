"""The prior of the hierarchical model. docs/method.md has its equations.

A domain's curve is an amplitude times a basis curve, which is a family at one rate. Sizes are in units of a
large pilot, and gains in units of the largest that a pilot measured. Domains share hyperparameters, so each
informs the others. Unless a source is named, the constants were tuned on the benchmarks' simulated pools.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .fit import NOISE_TO_GAIN, Floats

_RATES = 12
# Each family's rates run from a curve that is nearly flat after one pilot to one that is nearly straight.
_FAMILIES = (
    (lambda size, tau: -np.expm1(-(size / tau)), np.geomspace(0.15, 20, _RATES)),  # exponential
    (lambda size, half: size / (size + half), np.geomspace(0.08, 15, _RATES)),  # hyperbolic
    (lambda size, knee: np.log1p(size / knee), np.geomspace(0.01, 8, _RATES)),  # logarithmic
    (np.power, np.linspace(0.15, 0.92, _RATES)),  # power law
)
BASIS_SIZE = len(_FAMILIES) * _RATES

# The amplitude is a mixture of normals: helpful, harmful, and about 0. Each is about half as wide as the
# step to the next, so that the mixture is smooth.
_HELPFUL, _HARMFUL = np.geomspace(0.025, 3.2, 12), np.geomspace(0.05, 1.6, 5)
AMPLITUDE_MEANS = np.concatenate([_HELPFUL, -_HARMFUL, [0.0]])
AMPLITUDE_SDS = np.concatenate([0.24 * _HELPFUL, 0.4 * _HARMFUL, [0.015]])
NOISE_GRID = np.geomspace(0.008, 1.2, 14)

# The hyperprior. A pair is the range of a uniform distribution.
_SAMPLES = 768
_RATE_MEAN, _RATE_SD = (0.25, 0.65), (0.17, 0.3)  # along a family's rates, from 0 to 1
_FAMILY_DIRICHLET = (1.4, 0.35, 0.25, 0.45)  # favours the exponential, which the paper found to fit
_SIGN_DIRICHLET = (4.0, 0.4, 0.4)  # helpful, harmful, useless: five domains in six help
_LOG_AMPLITUDE_MEAN, _LOG_AMPLITUDE_SD = (np.log(0.08), np.log(1.2)), (0.3, 0.9)
_HARM_LOG_OFFSET, _HARM_LOG_SD = -0.7, 0.8  # harm is about half the size of help
_HORIZON, _COUPLING = 16.0, (0.4, 1.3)  # at a coupling of 1, gains at the horizon do not depend on the rate
_LOG_NOISE_SD, _NOISE_FLOOR = 0.9, 1e-3  # the floor lets repeated seeds establish any noise
_CURVE_FLOOR = 1e-9  # keeps float32 products from underflowing


class Hyperprior(NamedTuple):
    """Equally likely samples of the hyperparameters, each as the prior that it gives."""

    curves: NDArray[np.float32]
    """(samples, basis curves × amplitude components): the probability that a domain has that pair."""
    log_noise: Floats
    """(noise levels, samples): the log probability of that noise."""


def basis_at(sizes: ArrayLike) -> Floats:
    """(..., BASIS_SIZE) values at `sizes`. Every basis curve is 0 at 0, and 1 at 1."""
    sizes = np.asarray(sizes, float)[..., None]
    return np.concatenate([curve(sizes, rates) / curve(1.0, rates) for curve, rates in _FAMILIES], axis=-1)


@cache
def sample_hyperprior() -> Hyperprior:
    random = np.random.default_rng(0)

    def uniform(ends: tuple[float, float]) -> Floats:
        """One axis of a Latin hypercube."""
        return random.permutation(np.linspace(*ends, _SAMPLES))[:, None]

    rates = _discrete_normal(np.linspace(0, 1, _RATES), uniform(_RATE_MEAN), uniform(_RATE_SD))
    families = random.dirichlet(_FAMILY_DIRICHLET, _SAMPLES)
    basis = (families[..., None] * rates[:, None]).reshape(_SAMPLES, BASIS_SIZE)

    # Where domains are alike in what they give in the end, one that starts slowly has more to come.
    log_growth = np.log(basis_at(_HORIZON))
    offset = uniform(_COUPLING) * (log_growth - (basis @ log_growth)[:, None])
    log_amplitude = uniform(_LOG_AMPLITUDE_MEAN)
    mean, sd = (log_amplitude - offset)[..., None], uniform(_LOG_AMPLITUDE_SD)[..., None]
    helpful, harmful, useless = random.dirichlet(_SIGN_DIRICHLET, _SAMPLES).T[..., None, None]
    components = [
        helpful * _discrete_normal(np.log(_HELPFUL), mean, sd),
        harmful * _discrete_normal(np.log(_HARMFUL), mean + _HARM_LOG_OFFSET, _HARM_LOG_SD),
        useless * np.ones_like(mean),
    ]
    curves = (basis[..., None] * np.concatenate(components, axis=2)).reshape(_SAMPLES, -1)
    noise = _discrete_normal(np.log(NOISE_GRID), log_amplitude + np.log(NOISE_TO_GAIN), _LOG_NOISE_SD)
    return Hyperprior(np.maximum(curves, _CURVE_FLOOR).astype(np.float32), np.log(noise + _NOISE_FLOOR).T)


def _discrete_normal(points: Floats, mean: Floats, sd: Floats | float) -> Floats:
    weights = np.exp(-0.5 * ((points - mean) / sd) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)
