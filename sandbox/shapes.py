"""Flat-coloured shapes in three dimensions, which everything in a picture is made of."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..drives.scene import Floats
from .roads import beside

Colour = tuple[float, float, float]
Shapes = NDArray[Any]

SHAPE = np.dtype(
    [
        ("corners", float, (4, 3)),  # Anticlockwise, seen from the side that shows.
        ("anchor", float, 2),  # Shapes that share one are painted together, in order.
        ("colour", float, 3),
        ("radius", float),  # Above 0, it is a ball around its first corner.
        ("glows", bool),
        ("on_ground", bool),
    ]
)


def quads(corners: ArrayLike, colour: Colour, glows: bool = False) -> Shapes:
    points = np.reshape(corners, (-1, 4, 3))
    shapes = np.zeros(len(points), SHAPE)
    shapes["corners"], shapes["colour"], shapes["glows"] = points, colour, glows
    return shapes


def ball(centre: tuple[float, float, float], radius: float, colour: Colour, glows: bool = False) -> Shapes:
    shapes = quads([centre] * 4, colour, glows)
    shapes["radius"] = radius
    return shapes


def panel(
    x: float, y: tuple[float, float], z: tuple[float, float], colour: Colour, glows: bool = False
) -> Shapes:
    """An upright rectangle that faces +x if its y rises, and -x if it falls."""
    return quads([(x, y[0], z[0]), (x, y[1], z[0]), (x, y[1], z[1]), (x, y[0], z[1])], colour, glows)


def box(
    length: float,
    width: float,
    z: tuple[float, float],
    colour: Colour,
    taper: float = 1.0,
    glows: bool = False,
) -> Shapes:
    """Four walls and a top around the origin. The top is `taper` times the size of the base."""
    outline = np.array([(1, -1), (1, 1), (-1, 1), (-1, -1)]) * (length / 2, width / 2)
    low, high = np.insert(outline, 2, z[0], axis=1), np.insert(outline * taper, 2, z[1], axis=1)
    after = [1, 2, 3, 0]
    shapes = quads([*np.stack([low, low[after], high[after], high], axis=1), high], colour, glows)
    shapes["colour"] *= np.array([0.9, 0.75, 0.9, 0.75, 1.0])[:, None]
    return shapes


def strip(
    spine: Floats, offsets: tuple[float, float], colour: Colour, z: tuple[float, float] = (0, 0)
) -> Shapes:
    """A band between two offsets, with a quad between each pose and the next. `z` lifts its two edges."""
    (right, right_z), (left, left_z) = sorted(zip(offsets, z, strict=True))
    one, other = beside(spine, right), beside(spine, left)
    one[:, 2], other[:, 2] = right_z, left_z
    shapes = quads(np.stack([one[:-1], one[1:], other[1:], other[:-1]], axis=1), colour)
    shapes["anchor"], shapes["on_ground"] = shapes["corners"][..., :2].mean(axis=1), not any(z)
    return shapes


def joined(parts: list[Shapes]) -> Shapes:
    # As plain bytes, because NumPy copies records field by field.
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), SHAPE)


def moved(shapes: Shapes, poses: Floats) -> Shapes:
    """Each shape, built around the origin, put at its own row of `poses`."""
    result = shapes.copy()
    x, y = shapes["corners"][..., 0], shapes["corners"][..., 1]
    cos, sin = np.cos(poses[:, 2:]), np.sin(poses[:, 2:])
    result["corners"][..., 0] = poses[:, :1] + cos * x - sin * y
    result["corners"][..., 1] = poses[:, 1:2] + sin * x + cos * y
    result["anchor"] = poses[:, :2]
    return result


def copies(model: Shapes, poses: Floats) -> Shapes:
    return moved(np.tile(model, len(poses)), np.repeat(poses, len(model), axis=0))


def shifted(shapes: Shapes, x: float, y: float = 0.0) -> Shapes:
    return copies(shapes, np.array([[x, y, 0.0]]))
