"""How well domains survive a refit without some of the drives, and the choice of their number by that."""

from collections.abc import Sequence

import numpy as np

from ...drives.grouping import Rows
from ..text.tfidf import Floats
from .kmeans import Labels

Stability = list[dict[str, float]]

MAX_AUTO_K = 12
STABLE_JACCARD, _NEARLY_EXACT_JACCARD, _EXACT_JACCARD = 0.8, 0.99, 0.999
_WELL_SEPARATED = 0.5
LOW_AGREEMENT, DISSOLVED_JACCARD = 0.75, 0.6
REFIT_CLIPS, _SILHOUETTE_CLIPS = 3000, 1000
_SHARE_OF_DRIVES_KEPT, _MIN_DRIVES = 0.8, 24


def resample_drives(drives: Labels, resamples: int, seed: int) -> list[Rows]:
    """For each resample, the positions that remain without a random fifth of the drives."""
    if len(np.unique(drives)) < _MIN_DRIVES:
        # With few drives, leaving one out can remove a whole domain. Leave out clips instead.
        drives = np.arange(len(drives))
    random, every_drive = np.random.default_rng(seed), np.unique(drives)
    count = round(_SHARE_OF_DRIVES_KEPT * len(every_drive))
    return [
        np.flatnonzero(np.isin(drives, random.permutation(every_drive)[:count])) for _ in range(resamples)
    ]


def measure_stability(points: Floats, full: Labels, refits: Sequence[Labels], k: int) -> dict[str, float]:
    """Compare the clusters that the full fit and each refit give to the same points.

    `agreement` is the mean adjusted Rand index. `weakest_domain` is the lowest, over the full fit's domains,
    of the mean Jaccard overlap with the refit's closest domain. `separation` is the silhouette.
    """
    tables = [np.bincount(full * k + refit, minlength=k * k).reshape(k, k) for refit in refits]
    overlaps = np.mean([_jaccard(table) for table in tables], axis=0)
    return {
        "k": k,
        "agreement": float(np.mean([_adjusted_rand_index(table) for table in tables])),
        "weakest_domain": float(overlaps[np.unique(full)].min()),
        "separation": _silhouette(points[:_SILHOUETTE_CLIPS], full[:_SILHOUETTE_CLIPS]),
    }


def choose_k(stability: Stability) -> int:
    """The most domains that are all stable, or else the number whose weakest domain is strongest.

    Where three or more come back exactly, as with templated captions, stability cannot choose among those
    numbers, and the silhouette does. A few coarse domains may come back exactly too, so that holds only if
    they are well separated, or better than in any other stable fit.
    """
    enough = min(STABLE_JACCARD, max(row["weakest_domain"] for row in stability))
    stable = [row for row in stability if row["weakest_domain"] >= enough]
    exact = [row for row in stable if row["weakest_domain"] >= _NEARLY_EXACT_JACCARD]
    if any(row["k"] >= 3 for row in exact):
        best = max(exact, key=lambda row: (row["separation"], row["k"]))
        is_best = best["separation"] >= max(row["separation"] for row in stable)
        # Real captions' day, night and rain have the best silhouette too, and can reach 0.99.
        if best["separation"] >= _WELL_SEPARATED or (is_best and best["weakest_domain"] >= _EXACT_JACCARD):
            return int(best["k"])
    return int(max(row["k"] for row in stable))


# scikit-learn has these measures, but importing it would add half to the time of `cluster`.


def _jaccard(table: Labels) -> Floats:
    """From a contingency table: each row's overlap with its closest column."""
    return (table / np.maximum(table.sum(axis=0) + table.sum(axis=1, keepdims=True) - table, 1)).max(axis=1)


def _adjusted_rand_index(table: Labels) -> float:
    both, first, second, every = (
        float(np.sum(counts * (counts - 1))) for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance, most = first * second / max(every, 1), (first + second) / 2
    return (both - chance) / (most - chance) if most > chance else 1.0


def _silhouette(points: Floats, labels: Labels) -> float:
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    if not 1 < len(sizes) < len(labels):
        return 0.0
    squares = (points**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares + squares[:, None] - 2 * points @ points.T, 0))
    sums = distances @ np.eye(len(sizes))[labels]
    within = sums[rows, labels] / np.maximum(sizes[labels] - 1, 1)
    sums[rows, labels] = np.inf
    between = (sums / sizes).min(axis=1)
    return float(
        np.mean((between - within) / np.maximum(np.maximum(within, between), 1e-9) * (sizes[labels] > 1))
    )
