"""Choose the number of domains by how well each one comes back when drives are left out."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .kmeans import k_means, main_axes, nearest, project
from .vectors import Vectors

MOST_AUTO_K = 12
STEADY, _EXACT = 0.8, 0.99

_RESAMPLES, _DRIVES_KEPT = 8, 0.8
_STARTS, _MOST_CLIPS, _SILHOUETTE_CLIPS = 24, 4000, 1500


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
            labels.append(nearest(points, k_means(points[kept], k, int(random.integers(2**31)), _STARTS)))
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
