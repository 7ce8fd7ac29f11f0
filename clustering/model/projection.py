"""Dimensionality reduction: PCA for k-means, and t-SNE for the report's map."""

import numpy as np
import pyarrow as pa
from scipy.linalg import eigh
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ..text.terms import find_terms
from ..text.tfidf import Floats, Vectors, fit_vocabulary, word_vectors

_MIN_COMPONENTS = 16
_LANDMARKS, _NEIGHBOURS = 1200, 3


def fit_pca(vectors: Vectors, k: int) -> tuple[Floats, Floats]:
    """The mean (features,), and enough principal axes (features, components) for `k` clusters.

    Each axis is scaled by the fourth root of its variance, so that stronger axes count for more.
    """
    count, width = vectors.shape or (0, 0)
    mean = np.asarray(vectors.mean(axis=0), np.float64)
    gram = vectors.T @ vectors
    covariance = (gram.toarray() if isinstance(gram, csr_array) else gram) / count - np.outer(mean, mean)
    components = min(max(_MIN_COMPONENTS, k + 4), width)
    variances, axes = eigh(covariance, subset_by_index=(width - components, width - 1))
    # An axis's sign is arbitrary, so fix it for the sake of what is stored.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(components)])
    return mean, (axes * signs * np.maximum(variances, 0) ** 0.25)[:, ::-1]


def project(vectors: Vectors, mean: Floats, axes: Floats) -> Floats:
    """(rows, components), each row divided by the square root of its length.

    Unit length would be less stable, and no scaling blurs small domains.
    """
    points = vectors @ axes - mean @ axes
    return points / np.sqrt(np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9))


def caption_map(captions: pa.Array) -> Floats | None:
    """(captions, 2) within a unit square, or None where there are too few words. Give them in random order.

    t-SNE places the first distinct captions, and the rest go beside their nearest ones among those.
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    terms, presence = find_terms(captions)
    vocabulary, idf = fit_vocabulary(terms, presence)
    if len(vocabulary) < 2:
        return None
    with threadpool_limits(1):
        vectors, _ = word_vectors(terms, presence, vocabulary, idf)
        points = project(vectors, *fit_pca(vectors, 0))
        landmarks = points[np.sort(np.unique(points.round(5), axis=0, return_index=True)[1])[:_LANDMARKS]]
        if len(landmarks) <= _NEIGHBOURS:
            plane = points[:, :2]
        else:
            layout = TSNE(perplexity=min(30, (len(landmarks) - 1) / 3), max_iter=500, random_state=0)
            neighbours = KNeighborsRegressor(_NEIGHBOURS).set_params(weights=lambda gap: (gap + 1e-6) ** -4)
            plane = neighbours.fit(landmarks, layout.fit_transform(landmarks)).predict(points)
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    # Equal captions would hide each other.
    return plane + np.random.default_rng(0).normal(0, 0.005, plane.shape)
