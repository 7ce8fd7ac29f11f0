"""What pools are like before any pilot is seen. Gains are in units of the largest that a pilot measured.

A curve is a shape times a height, and a height comes from one of a few normal distributions. A kind of pool
gives each pair a probability. Pilots show which kinds are likely, and so each domain informs the others.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .curves import PACES, SHAPES, Floats, shapes_at

_HELPFUL, _HARMFUL = np.geomspace(0.025, 3.2, 12), np.geomspace(0.05, 1.6, 5)
HEIGHTS = np.concatenate([_HELPFUL, -_HARMFUL, [0.0]])
HEIGHT_SPREADS = np.concatenate([0.24 * _HELPFUL, 0.4 * _HARMFUL, [0.015]])
NOISES = np.geomspace(0.008, 1.2, 14)

_KINDS = 768
_HORIZON = 16.0
_LEAST_CHANCE = 1e-9


class Pools(NamedTuple):
    curves: NDArray[np.float32]
    """(kinds, shapes × heights): the chance that a domain has that curve."""
    log_noise: Floats
    """(noises, kinds): the log chance of that noise."""


@cache
def kinds_of_pool() -> Pools:
    random = np.random.default_rng(0)

    def spread_over(low: float, high: float) -> Floats:
        return random.permutation(np.linspace(low, high, _KINDS))[:, None]

    typical_pace, pace_spread = spread_over(0.25, 0.65), spread_over(0.17, 0.3)
    paces = _bell(np.linspace(0, 1, PACES), typical_pace, pace_spread)
    families = random.dirichlet([1.4, 0.35, 0.25, 0.45], _KINDS)
    shapes = (families[..., None] * paces[:, None]).reshape(_KINDS, SHAPES)

    # Where domains are alike in what they give in the end, one that starts slowly has more to come.
    to_come = np.log(shapes_at(_HORIZON))
    handicap = spread_over(0.4, 1.3) * (to_come - (shapes @ to_come)[:, None])
    typical_height = spread_over(np.log(0.08), np.log(1.2))
    centre, spread = (typical_height - handicap)[..., None], spread_over(0.3, 0.9)[..., None]
    helpful, harmful, useless = random.dirichlet([4.0, 0.4, 0.4], _KINDS).T[..., None, None]
    heights = [
        helpful * _bell(np.log(_HELPFUL), centre, spread),
        harmful * _bell(np.log(_HARMFUL), centre - 0.7, 0.8),
        useless * np.ones_like(centre),
    ]
    curves = (shapes[..., None] * np.concatenate(heights, axis=2)).reshape(_KINDS, -1)

    # In the paper's tables, seeds differ by about a third of what a pilot's worth of clips gains.
    log_noise = np.log(_bell(np.log(NOISES), typical_height + np.log(1 / 3), 0.9) + 1e-3).T
    return Pools(np.maximum(curves, _LEAST_CHANCE).astype(np.float32), log_noise)


def _bell(points: Floats, centre: Floats, spread: Floats | float) -> Floats:
    weights = np.exp(-0.5 * ((points - centre) / spread) ** 2)
    return weights / weights.sum(axis=-1, keepdims=True)
