"""Moves points and poses between a planar frame and its parent.

`origin` is the frame's (x, y, heading) in its parent. Arrays are (..., 2) points or (..., 3) poses.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def rotated(vectors: Floats, angle: float) -> Floats:
    """A copy turned counter-clockwise about (0, 0). Headings turn too, and are not wrapped."""
    cos, sin = np.cos(angle), np.sin(angle)
    turned = np.empty(vectors.shape)
    turned[..., 0] = cos * vectors[..., 0] - sin * vectors[..., 1]
    turned[..., 1] = sin * vectors[..., 0] + cos * vectors[..., 1]
    turned[..., 2:] = vectors[..., 2:] + angle
    return turned


def into_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses - _shift(origin, poses), -origin[2])


def out_of_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses, origin[2]) + _shift(origin, poses)


def _shift(origin: Floats, poses: Floats) -> Floats:
    return np.array([origin[0], origin[1], 0.0])[: poses.shape[-1]]
