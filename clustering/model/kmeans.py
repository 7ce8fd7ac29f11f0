"""k-means with enough restarts to agree from any seed, and the choice of k by stability under resampling.

scikit-learn is imported late, because `assign` only needs `nearest_centre`.
"""

import warnings
from collections.abc import Iterator
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ..text.tfidf import Floats, Vectors
from .projection import fit_pca, project

Labels = NDArray[np.intp]
Stability = list[dict[str, float]]

_ROUNDS, _STARTS_PER_ROUND = 8, 8
_START_POINTS, _START_ITERATIONS = 4000, 20

MAX_AUTO_K = 12
STABLE_JACCARD, _EXACT_JACCARD = 0.8, 0.99
_RESAMPLES, _SHARE_OF_DRIVES_KEPT = 8, 0.8
_REFIT_STARTS, _REFIT_CLIPS, _SILHOUETTE_CLIPS = 16, 4000, 1500


def nearest_centre(points: Vectors, centres: Floats) -> Labels:
    return np.argmax(points @ centres.T - (centres**2).sum(axis=1) / 2, axis=1)


def fit_k_means(points: Floats, k: int, seed: int) -> Floats:
    """The centres (k, dimensions) of lowest inertia. `points` must be in random order.

    Each round makes several short k-means++ starts on a sample, and runs the best one on all points.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    random = np.random.RandomState(np.random.MT19937(seed))
    points = points.astype(np.float32)
    # The sample must hold k distinct points even among a mass of duplicates.
    distinct = np.unique(points.sum(axis=1), return_index=True)[1]
    sample = points[np.union1d(np.arange(min(len(points), _START_POINTS)), distinct[:k])]
    start = KMeans(min(k, len(sample)), max_iter=_START_ITERATIONS, random_state=random)
    start.set_params(n_init=_STARTS_PER_ROUND)
    fits = []
    # With one thread, sums do not depend on the machine. Rounding may leave under k distinct points.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for _ in range(_ROUNDS):
            centres = start.fit(sample).cluster_centers_
            fits.append(KMeans(len(centres), tol=0).set_params(init=centres).fit(points))
    return min(fits, key=lambda fit: fit.inertia_).cluster_centers_.astype(np.float64)


def _fit_each_k(points: Floats, max_k: int, seed: int) -> Iterator[Floats]:
    """The centres for k = 2 to `max_k`, faster than `fit_k_means` would find them.

    Seeding takes half of the time, and the first k points of a k-means++ seeding are one too, so all share.
    """
    from sklearn.cluster import KMeans, kmeans_plusplus

    random, most = np.random.RandomState(seed), min(max_k, len(points))
    seedings = cycle([kmeans_plusplus(points, most, random_state=random)[1] for _ in range(_REFIT_STARTS)])
    points = points.astype(np.float32)
    for k in range(2, max_k + 1):
        start = KMeans(min(k, most), max_iter=_START_ITERATIONS)
        start.set_params(n_init=_REFIT_STARTS, init=lambda rows, count, **_: rows[next(seedings)[:count]])
        centres = start.fit(points).cluster_centers_
        yield KMeans(len(centres), tol=0).set_params(init=centres).fit(points).cluster_centers_


def measure_stability(vectors: Vectors, drives: Labels, max_k: int, seed: int) -> Stability:
    """For each k, refit several times without a random fifth of the drives, and compare with the full fit.

    `agreement` is the mean adjusted Rand index. `weakest_domain` is the lowest, over the full fit's domains,
    of the mean Jaccard overlap with the refit's closest domain. `separation` is the silhouette.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import adjusted_rand_score, silhouette_score

    random = np.random.default_rng(seed)
    vectors, drives = vectors[:_REFIT_CLIPS], drives[:_REFIT_CLIPS]
    if len(np.unique(drives)) < 2 * MAX_AUTO_K:
        # With few drives, leaving one out can remove a whole domain. Leave out clips instead.
        drives = np.arange(len(drives))
    every_drive = np.unique(drives)
    count = round(_SHARE_OF_DRIVES_KEPT * len(every_drive))
    resamples = [random.permutation(every_drive)[:count] for _ in range(_RESAMPLES)]
    fits: dict[int, list[Labels]] = {k: [] for k in range(2, max_k + 1)}
    # A resample may have fewer than k distinct points.
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for kept_drives in (every_drive, *resamples):
            kept = np.flatnonzero(np.isin(drives, kept_drives))
            points = project(vectors, *fit_pca(vectors[kept], max_k))
            for k, centres in enumerate(_fit_each_k(points[kept], max_k, int(random.integers(2**31))), 2):
                fits[k].append(nearest_centre(points, centres))
    sample = project(vectors[:_SILHOUETTE_CLIPS], *fit_pca(vectors, max_k))

    rows = []
    for k, (full, *refits) in fits.items():
        agreement = float(np.mean([adjusted_rand_score(full, refit) for refit in refits]))
        weakest = float(np.mean([_jaccard(full, refit, k) for refit in refits], axis=0).min())
        labels = full[: len(sample)]
        separation = float(silhouette_score(sample, labels)) if 1 < len(set(labels)) < len(sample) else 0.0
        rows.append({"k": k, "agreement": agreement, "weakest_domain": weakest, "separation": separation})
    return rows


def _jaccard(full: Labels, refit: Labels, k: int) -> Floats:
    """(k,) Each cluster's overlap with the refit's closest cluster."""
    both = np.bincount(full * k + refit, minlength=k * k).reshape(k, k)
    return (both / np.maximum(both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both, 1)).max(axis=1)


def choose_k(stability: Stability) -> int:
    """The most domains that are all stable, or else the number whose weakest domain is strongest.

    Where three or more come back exactly, as with templated captions, stability cannot choose among those
    numbers, and the silhouette does.
    """
    exact = [row for row in stability if row["weakest_domain"] >= _EXACT_JACCARD]
    if any(row["k"] >= 3 for row in exact):
        return int(max(exact, key=lambda row: (row["separation"], row["k"]))["k"])
    enough = min(STABLE_JACCARD, max(row["weakest_domain"] for row in stability))
    return int(max(row["k"] for row in stability if row["weakest_domain"] >= enough))
