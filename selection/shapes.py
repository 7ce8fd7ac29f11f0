"""The shapes that a scaling curve may take: four families, each from quick to slow to level off."""

import numpy as np
from numpy.typing import ArrayLike

from .curves import Floats, saturation

PACES = 12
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
