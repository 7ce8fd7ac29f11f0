"""The arrays that clustering passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats = NDArray[np.floating]
Vectors = csr_array | Floats
"""A row a caption."""


def unit_rows(vectors: Floats) -> NDArray[Any]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
