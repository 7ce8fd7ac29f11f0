"""Principal component analysis of caption vectors."""

import numpy as np
from scipy.sparse import csr_array

from ..text.tfidf import Floats, Vectors

_MIN_COMPONENTS = 16
_EXTRA_DIRECTIONS, _POWER_ITERATIONS = 16, 8


def count_components(k: int) -> int:
    return max(_MIN_COMPONENTS, k + 4)


def fit_pca(vectors: Vectors, components: int) -> tuple[Floats, Floats, Floats]:
    """The mean (features,), the leading unit axes (features, components), and the variance along each."""
    dense = vectors.astype(np.float32).toarray() if isinstance(vectors, csr_array) else vectors
    mean = dense.mean(axis=0, dtype=np.float64)
    return mean, *find_principal_axes(dense.T @ dense / len(dense) - np.outer(mean, mean), components)


def find_principal_axes(covariance: Floats, components: int) -> tuple[Floats, Floats]:
    """The leading unit axes, and the variance along each."""
    width = components + _EXTRA_DIRECTIONS
    if len(covariance) > 3 * width:
        # Subspace iteration, since a full decomposition of a large vocabulary takes seconds.
        basis = np.random.default_rng(0).standard_normal((len(covariance), width))
        for _ in range(_POWER_ITERATIONS // 2):
            basis = np.linalg.qr(covariance @ (covariance @ basis))[0]
    else:
        basis = np.eye(len(covariance))
    variances, axes = np.linalg.eigh(basis.T @ covariance @ basis)
    variances, axes = variances[::-1][:components], basis @ axes[:, ::-1][:, :components]
    # An axis's sign is arbitrary, so fix it for the sake of what is stored.
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(variances))])
    return axes * signs, np.maximum(variances, 0)


def project(vectors: Vectors, mean: Floats, axes: Floats) -> Floats:
    return compress_lengths(vectors @ axes - mean @ axes)


def compress_lengths(points: Floats) -> Floats:
    """Divide each row by the square root of its length.

    Unit length would be less stable, and no scaling blurs small domains.
    """
    return points / np.sqrt(np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9))
