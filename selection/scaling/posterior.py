"""Curves that agree with the single-domain pilots. Sums over grids take the place of a Markov chain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .curves import SHAPES, Floats, shapes_at
from .prior import HEIGHT_SPREADS, HEIGHTS, NOISES, kinds_of_pool

DRAWS = 2000
MISFIT = 0.012
"""How far a true curve may lie from the nearest shape, however many seeds measure it."""

_BASE_ERRORS = np.linspace(-3.3, 3.3, 15)
# Smaller terms change nothing, and would slow the sums as subnormal numbers.
_LEAST_LOG = -45.0


class Points(NamedTuple):
    """One domain's pilots, averaged over seeds."""

    sizes: Floats
    gains: Floats
    """Over the mean base score."""
    repeats: Floats


class Draws(NamedTuple):
    """Equally likely states of the world. The first axis has one for each draw."""

    noise: Floats
    base: Floats
    """The true base score, less the measured one."""
    shape: NDArray[np.intp]
    height: Floats
    """Like `shape`, with a column a domain."""


def draw_curves(domains: Sequence[Points], base_repeats: int, scatter: float) -> tuple[Draws, Floats]:
    """Draws, and the (domains, shapes) weights whose sum over shapes is each domain's mean curve.

    `scatter` is the sum of squares of all pilots about the means of their repeats.
    """
    pools, random = kinds_of_pool(), np.random.default_rng(0)
    noise = np.repeat(NOISES, len(_BASE_ERRORS))
    base_error = np.tile(_BASE_ERRORS, len(NOISES))
    base = base_error * np.sqrt(noise**2 / base_repeats + MISFIT**2)
    freedom = base_repeats - 1 + sum((domain.repeats - 1).sum() for domain in domains)
    log_own = -0.5 * base_error**2 - freedom * np.log(noise) - 0.5 * scatter / noise**2
    log_chance = log_own[:, None] + np.repeat(pools.log_noise, len(_BASE_ERRORS), axis=0)
    for domain in domains:
        evidence = _Evidence(domain, noise, base)
        log_chance += np.log(evidence.relative @ pools.curves.T) + evidence.log_scale[:, None]
    setting, kind = np.divmod(resample(log_chance.ravel(), random), len(pools.curves))

    settings, setting_of = np.unique(setting, return_inverse=True)
    prior = pools.curves[kind]
    drawn = [
        _Evidence(domain, noise[settings], base[settings]).draw(setting_of, prior, random)
        for domain in domains
    ]
    shape, height, weights = (np.stack(part, axis=1) for part in zip(*drawn, strict=True))
    return Draws(noise[setting], base[setting], shape, height), weights.T


def resample(log_weights: Floats, random: np.random.Generator) -> NDArray[np.intp]:
    """`DRAWS` positions, each as often as its weight says."""
    edges = np.exp(log_weights - log_weights.max()).cumsum()
    return random.permutation(np.searchsorted(edges, (np.arange(DRAWS) + 0.5) / DRAWS * edges[-1]))


def choose(weights: NDArray[np.floating], random: np.random.Generator) -> NDArray[np.intp]:
    """A column for each row, by the row's weights."""
    edges = weights.cumsum(axis=1)
    return (edges < random.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1)


class _Evidence:
    """How well each curve explains a domain's pilots, at each setting of the noise and the base score."""

    def __init__(self, points: Points, noise: Floats, base: Floats) -> None:
        shapes, gains = shapes_at(points.sizes), points.gains - base[:, None]
        weights = 1 / (noise[:, None] ** 2 / points.repeats + MISFIT**2)
        precision = weights @ shapes**2 + 1e-9  # A domain may be in mixed pilots only.
        best = (weights * gains) @ shapes / precision
        misfit = (weights * gains**2).sum(axis=1, keepdims=True) - precision * best**2

        # The height is normal before and after the pilots, so it is summed out exactly.
        best, error = best[..., None].astype(np.float32), 1 / precision[..., None].astype(np.float32)
        spread, surprise = np.float32(HEIGHT_SPREADS**2), best - np.float32(HEIGHTS)
        trust = error / (spread + error)
        self._heights, self._variances = best - trust * surprise, trust * spread
        log = 0.5 * (np.log(trust) - surprise**2 / (spread + error) - misfit[..., None].astype(np.float32))
        log = log.reshape(len(noise), -1)
        top = log.max(axis=1)
        self.relative = np.exp(np.maximum(log - top[:, None], _LEAST_LOG))
        self.log_scale = top + 0.5 * np.log(weights).sum(axis=1)

    def draw(
        self, setting: NDArray[np.intp], prior: NDArray[np.float32], random: np.random.Generator
    ) -> tuple[NDArray[np.intp], Floats, Floats]:
        """A shape and a height for each draw, and the mean weight of each shape."""
        chances = (self.relative[setting] * prior).reshape(DRAWS, SHAPES, -1)
        of_shapes = np.einsum("dsh->ds", chances)
        shape = choose(of_shapes, random)
        drawn = setting, shape, choose(chances[np.arange(DRAWS), shape], random)
        height = random.normal(self._heights[drawn], np.sqrt(self._variances[drawn]))
        weights = np.einsum("dsh,dsh->ds", chances, self._heights[setting])
        return shape, height, (weights / of_shapes.sum(axis=1, keepdims=True)).mean(axis=0, dtype=float)
