"""k-means, with a search that is thorough enough to reach the same centres from any seed.

Many starts run side by side as one matrix product. That takes less time than importing scikit-learn.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..text.tfidf import Floats, Vectors

Labels = NDArray[np.intp]

# Starts in a round, points searched on, and rounds with no gain before the search ends.
_THOROUGH, _QUICK = (64, 1500, 5), (16, 1000, 1)
_PARENTS = 4
_DISTANCES_AT_ONCE = 400_000
_SEARCH_ITERATIONS, _MAX_ITERATIONS = 10, 100
_MAX_ROUNDS = 20
_SAME_INERTIA = 1e-5


def nearest_centre(points: Vectors, centres: Floats) -> Labels:
    return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)


def fit_k_means(points: Floats, k: int, seed: int, quick: bool = False) -> Floats:
    """The centres (k, dimensions) of lowest inertia. `points` must be in random order.

    k-means++ starts on a sample are improved by random swap (Fränti and Kivijärvi, 2000): a centre moves to
    a badly fitted point, and Lloyd's algorithm runs again. That ends after a few rounds with no gain.
    A `quick` search, for a refit, has fewer starts and points, and ends at the first such round.
    """
    random = np.random.default_rng(seed)
    points, weights = _merge_equal_points(points)
    most_starts, most_points, patience = _QUICK if quick else _THOROUGH
    sample, sample_weights = points[:most_points], weights[:most_points]
    starts = int(np.clip(_DISTANCES_AT_ONCE // (k * len(sample)), _PARENTS, most_starts))
    centres = _seed_centres(sample, sample_weights, min(k, len(sample)), starts, random)
    best, inertias = _keep_best(sample, sample_weights, centres)
    idle_rounds = 0
    for _ in range(_MAX_ROUNDS):
        if idle_rounds == patience or k == 1:
            break
        swapped = _swap_centres(sample, sample_weights, best[np.arange(starts) % len(best)], random)
        before = inertias[0]
        best, inertias = _keep_best(sample, sample_weights, np.concatenate([best, swapped]))
        idle_rounds = 0 if inertias[0] < before * (1 - _SAME_INERTIA) else idle_rounds + 1
    best, inertias = _run_lloyd(points, weights, best, _MAX_ITERATIONS)
    centres = best[inertias.argmin()].astype(np.float64)
    # The same centres get the same numbers, whichever start found them.
    return centres[np.lexsort(centres.round(3).T[::-1])]


def _merge_equal_points(points: Floats) -> tuple[Floats, Floats]:
    """The distinct points in order of appearance, and how often each occurs."""
    codes = pd.factorize(points.round(5) @ np.random.default_rng(0).standard_normal(points.shape[1]))[0]
    first = np.unique(codes, return_index=True)[1]
    return points[first].astype(np.float32), np.bincount(codes).astype(np.float32)


def _keep_best(points: Floats, weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """The most promising starts of distinct inertia, run to convergence, best first, and their inertias."""
    for iterations, count in ((_SEARCH_ITERATIONS, 2 * _PARENTS), (_MAX_ITERATIONS, _PARENTS)):
        centres, inertias = _run_lloyd(points, weights, centres, iterations)
        order = np.argsort(inertias, kind="stable")
        kept = order[np.diff(inertias[order], prepend=-np.inf) > _SAME_INERTIA * abs(inertias.min())][:count]
        centres, inertias = centres[kept], inertias[kept]
    return centres, inertias  # pyright: ignore[reportPossiblyUnboundVariable]


def _run_lloyd(points: Floats, weights: Floats, centres: Floats, iterations: int) -> tuple[Floats, Floats]:
    """From `centres` (starts, k, dimensions): where Lloyd's algorithm leaves them, and their inertias."""
    centres, (starts, k, _) = centres.copy(), centres.shape
    weighted = np.column_stack([points * weights[:, None], weights])
    total = float(weights @ (points.astype(np.float64) ** 2).sum(axis=1))
    inertias, moving = np.zeros(starts), np.arange(starts)
    for _ in range(iterations):
        current = centres[moving]
        scores = _score_centres(points, current)
        nearest = scores.max(axis=1, keepdims=True)
        inertias[moving] = total - 2 * nearest[:, 0].astype(np.float64) @ weights
        members = np.equal(scores, nearest, out=scores, casting="unsafe")
        sums = (members.reshape(-1, len(points)) @ weighted).reshape(len(moving), k, -1)
        sizes = sums[..., -1:]
        centres[moving] = np.where(sizes > 0, sums[..., :-1] / np.maximum(sizes, 1), current)
        moving = moving[np.abs(centres[moving] - current).max(axis=(1, 2)) > 1e-6]
        if not len(moving):
            break
    return centres, inertias


def _score_centres(points: Floats, centres: Floats) -> Floats:
    """(starts, k, points) x·c - |c|²/2, which is highest for the centre c that is nearest to the point x."""
    flat = centres.reshape(-1, points.shape[1])
    scores = flat @ points.T
    scores -= (flat**2).sum(axis=1, keepdims=True) / 2
    return scores.reshape(*centres.shape[:2], len(points))


def _draw_far_points(points: Floats, weights: Floats, nearest: Floats, random: np.random.Generator) -> Floats:
    """D² sampling, as in k-means++: a point for each start, with odds of its squared distance to a centre.

    `nearest` (starts, points) is each point's highest `_score_centres`.
    """
    squares = np.maximum((points**2).sum(axis=1) - 2 * nearest, 0)
    cumulative = (squares * weights).cumsum(axis=1)
    drawn = (cumulative < random.random((len(nearest), 1)) * cumulative[:, -1:]).sum(axis=1)
    return points[drawn]


def _seed_centres(
    points: Floats, weights: Floats, k: int, starts: int, random: np.random.Generator
) -> Floats:
    """k-means++ (starts, k, dimensions)."""
    centres = [points[random.integers(len(points), size=starts)]]
    nearest = np.full((starts, len(points)), -np.inf, np.float32)
    for _ in range(k - 1):
        nearest = np.maximum(nearest, _score_centres(points, centres[-1][:, None])[:, 0])
        centres.append(_draw_far_points(points, weights, nearest, random))
    return np.stack(centres, axis=1)


def _swap_centres(points: Floats, weights: Floats, centres: Floats, random: np.random.Generator) -> Floats:
    starts, k, _ = centres.shape
    far = _draw_far_points(points, weights, _score_centres(points, centres).max(axis=1), random)
    centres[np.arange(starts), random.integers(k, size=starts)] = far
    return centres
