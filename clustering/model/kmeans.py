"""k-means that finds the same answer from any seed, and the choice of k by stability."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.sparse import csr_array

from ..vectors import Floats, Vectors

_LEAST_AXES = 16
_STARTS, _FINALISTS = 64, 6
_POINTS_FOR_STARTS = 4000
_EARLY_STEPS, _MOST_STEPS = 20, 200

MOST_AUTO_K = 12
STEADY, _EXACT = 0.8, 0.99

_RESAMPLES, _DRIVES_KEPT = 8, 0.8
_REFIT_STARTS, _MOST_CLIPS, _SILHOUETTE_CLIPS = 24, 4000, 1500


def main_axes(vectors: Vectors, k: int) -> tuple[Floats, Floats]:
    """The mean (features,) and principal axes (features, axes). Stronger axes count for more."""
    count, width = vectors.shape or (0, 0)
    mean = np.asarray(vectors.mean(axis=0), np.float64)
    products = vectors.T @ vectors
    covariance = (products.toarray() if isinstance(products, csr_array) else products) / count - np.outer(
        mean, mean
    )
    variances, axes = eigh(covariance, subset_by_index=(max(width - max(_LEAST_AXES, k + 4), 0), width - 1))
    # An axis's sign is arbitrary, so fix it for the sake of what is stored.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return mean, (axes * signs * np.maximum(variances, 0) ** 0.25)[:, ::-1]


def project(vectors: Vectors, mean: Floats, axes: Floats) -> Floats:
    """Points go halfway to unit length: all the way is less stable, and none blurs small domains."""
    points = vectors @ axes - mean @ axes
    return points / np.sqrt(np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9))


def nearest(points: Vectors, centres: Floats) -> NDArray[np.intp]:
    return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)


def k_means(points: Floats, k: int, seed: int, starts: int = _STARTS) -> Floats:
    """The best centres (k, dimensions) of many starts. `points` must be in random order."""
    random = np.random.default_rng(seed)
    points = points.astype(np.float32)
    # Distinct points too, so that every start can find k of them among a mass of duplicates.
    distinct = np.unique(points, axis=0, return_index=True)[1]
    some = points[np.union1d(np.arange(min(len(points), _POINTS_FOR_STARTS)), distinct[:k])]
    centres, cost = _lloyd(some, _spread_starts(some, k, starts, random), _EARLY_STEPS)
    centres, cost = _lloyd(points, centres[np.argsort(cost)[:_FINALISTS]], _MOST_STEPS)
    return centres[cost.argmin()].astype(np.float64)


def _spread_starts(points: Floats, k: int, starts: int, random: np.random.Generator) -> Floats:
    """k-means++ for every start at once: (starts, k, dimensions)."""
    lengths = (points**2).sum(axis=1)
    chosen = [random.integers(len(points), size=starts)]
    distances = np.full((starts, len(points)), np.inf, np.float32)
    for _ in range(1, k):
        latest = lengths[chosen[-1], None] + lengths - 2 * points[chosen[-1]] @ points.T
        distances = np.minimum(distances, np.maximum(latest, 0))
        running = distances.cumsum(axis=1)
        chosen.append((running >= random.random((starts, 1)) * running[:, -1:]).argmax(axis=1))
    return points[np.stack(chosen, axis=1)]


def _lloyd(points: Floats, centres: Floats, steps: int) -> tuple[Floats, Floats]:
    """Improve every start's centres together. Returns them, and each start's cost up to a constant."""
    starts, k, _ = centres.shape
    with_ones = np.column_stack([points, np.ones(len(points), np.float32)])
    cost = np.zeros(starts)
    moving = np.arange(starts)
    for _ in range(steps):
        now = centres[moving]
        planes = np.concatenate([now, -(now**2).sum(axis=2, keepdims=True) / 2], axis=2)
        closeness = (planes.reshape(len(now) * k, -1) @ with_ones.T).reshape(len(now), k, -1)
        best = closeness.max(axis=1, keepdims=True)
        cost[moving] = -best.sum(axis=(1, 2), dtype=np.float64)
        members = np.equal(closeness, best, out=closeness, casting="unsafe")
        sums = (members.reshape(len(now) * k, -1) @ with_ones).reshape(len(now), k, -1)
        centres[moving] = np.where(sums[..., -1:] > 0, sums[..., :-1] / np.maximum(sums[..., -1:], 1), now)
        moving = moving[np.abs(centres[moving] - now).max(axis=(1, 2)) > 1e-6]
        if not len(moving):
            break
    return centres, cost


def distinct_count(points: Floats) -> int:
    return len(np.unique(points.round(5) + 0.0, axis=0))


def stability_by_k(vectors: Vectors, drives: NDArray[np.intp], most_k: int, seed: int) -> pd.DataFrame:
    """For each k, refit several times without a random fifth of the drives, and compare with the full fit.

    `agreement` is the mean adjusted Rand index. `weakest_domain` is the lowest, over the full fit's domains,
    of the mean Jaccard overlap with the refit's closest domain. `separation` is the silhouette.
    """
    from sklearn.metrics import adjusted_rand_score, silhouette_score

    random = np.random.default_rng(seed)
    vectors, drives = vectors[:_MOST_CLIPS], drives[:_MOST_CLIPS]
    if len(np.unique(drives)) < 2 * MOST_AUTO_K:
        # With few drives, leaving one out can remove a whole domain. Leave out clips instead.
        drives = np.arange(len(drives))
    names = np.unique(drives)
    resamples = [random.permutation(names)[: round(_DRIVES_KEPT * len(names))] for _ in range(_RESAMPLES)]
    fits: dict[int, list[NDArray[np.intp]]] = {k: [] for k in range(2, most_k + 1)}
    for kept_drives in (names, *resamples):
        kept = np.flatnonzero(np.isin(drives, kept_drives))
        points = project(vectors, *main_axes(vectors[kept], most_k))
        for k, labels in fits.items():
            labels.append(
                nearest(points, k_means(points[kept], k, int(random.integers(2**31)), _REFIT_STARTS))
            )
    some = project(vectors[:_SILHOUETTE_CLIPS], *main_axes(vectors, most_k))

    def separation(labels: NDArray[np.intp]) -> float:
        return float(silhouette_score(some, labels)) if 1 < len(np.unique(labels)) < len(some) else 0.0

    rows = [
        {
            "k": k,
            "agreement": np.mean([adjusted_rand_score(full, refit) for refit in refits]),
            "weakest_domain": np.mean([_overlaps(full, refit, k) for refit in refits], axis=0).min(),
            "separation": separation(full[: len(some)]),
        }
        for k, (full, *refits) in fits.items()
    ]
    return pd.DataFrame(rows)


def _overlaps(full: NDArray[np.intp], refit: NDArray[np.intp], k: int) -> NDArray[np.float64]:
    both = np.bincount(full * k + refit, minlength=k * k).reshape(k, k)
    return (both / np.maximum(both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both, 1)).max(axis=1)


def steadiest_k(evidence: pd.DataFrame) -> int:
    """The most domains that are all steady, or else the number whose weakest domain is strongest.

    Where even three or more come back exactly, as with templated captions, stability cannot choose among
    those numbers, and separation does.
    """
    by_k = evidence.set_index("k")
    overlap = by_k["weakest_domain"]
    if (overlap.loc[3:] >= _EXACT).any():
        return int(by_k[overlap >= _EXACT].sort_values("separation").index[-1])
    return int(overlap.index[overlap >= min(STEADY, overlap.max())].max())
