"""Scaling curves: the published one with its least-squares fit, and the families that the default averages over."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

# Beyond these, the pilots see a curve that is already flat, or still a straight line.
_FASTEST, _SLOWEST = 1 / 30, 1e5
_GRID_POINTS, _ZOOM_POINTS, _ZOOMS = 129, 17, 11

PACES = 12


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


def fit_curves(clips: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """Fit each row of `gains` (fits, pilots) against `clips` (pilots,). Returns `a` and `τ`, each (fits,).

    For a given τ the best `a` has a closed form, so a shrinking grid over τ finds the global minimum with
    no starting guess.
    """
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
    shapes = saturation(clips, np.exp(log_tau)[..., None])
    a = (shapes * gains[:, None]).sum(axis=2) / (shapes**2).sum(axis=2)
    return a, ((a[..., None] * shapes - gains[:, None]) ** 2).sum(axis=2)


_FAMILIES = [
    (saturation, np.geomspace(0.15, 20, PACES)),
    (lambda size, half: size / (size + half), np.geomspace(0.08, 15, PACES)),
    (lambda size, knee: np.log1p(size / knee), np.geomspace(0.01, 8, PACES)),
    (np.power, np.linspace(0.15, 0.92, PACES)),
]
SHAPES = len(_FAMILIES) * PACES


def shapes_at(sizes: ArrayLike) -> Floats:
    """(..., SHAPES) values at `sizes`. Every shape is 0 at 0 and 1 at 1, which is a large pilot's size."""
    sizes = np.asarray(sizes, float)[..., None]
    return np.concatenate([curve(sizes, paces) / curve(1.0, paces) for curve, paces in _FAMILIES], axis=-1)
