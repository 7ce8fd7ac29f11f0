"""Flat-shaded 3D primitives, and the vehicles, people, plants and buildings that are made of them.

A model is built around the origin, in metres, facing +x with z up.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..drives.scene import Floats
from .roads import shift_left
from .traffic import SIZES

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

PAINTS: list[Colour] = [
    (235, 235, 235), (190, 35, 35), (40, 80, 180), (170, 175, 182), (45, 48, 55), (230, 180, 40)
]  # fmt: skip
SIGNAL_COLOURS: list[Colour] = [(255, 30, 20), (255, 180, 0), (20, 255, 90)]
_BLACK, _GLASS, _STEEL = (22, 22, 25), (50, 70, 90), (110, 112, 118)
_SKIN, _BARK, _LAMPLIGHT = (215, 165, 130), (100, 70, 45), (255, 225, 140)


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
    """Four walls, then a top, which `[:4]` leaves off. The top is `taper` times the size of the base."""
    outline = np.array([(1, -1), (1, 1), (-1, 1), (-1, -1)]) * (length / 2, width / 2)
    low, high = np.insert(outline, 2, z[0], axis=1), np.insert(outline * taper, 2, z[1], axis=1)
    after = [1, 2, 3, 0]
    shapes = quads([*np.stack([low, low[after], high[after], high], axis=1), high], colour, glows)
    shapes["colour"] *= np.array([0.9, 0.75, 0.9, 0.75, 1.0])[:, None]
    return shapes


def strip(
    ref_line: Floats, offsets: tuple[float, float], colour: Colour, z: tuple[float, float] = (0, 0)
) -> Shapes:
    """A band between two offsets, with a quad between each pose and the next. `z` lifts its two edges."""
    (right, right_z), (left, left_z) = sorted(zip(offsets, z, strict=True))
    one, other = shift_left(ref_line, right), shift_left(ref_line, left)
    one[:, 2], other[:, 2] = right_z, left_z
    shapes = quads(np.stack([one[:-1], one[1:], other[1:], other[:-1]], axis=1), colour)
    shapes["anchor"], shapes["on_ground"] = shapes["corners"][..., :2].mean(axis=1), not any(z)
    return shapes


def combine(parts: list[Shapes]) -> Shapes:
    # As plain bytes, because NumPy copies records field by field.
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), SHAPE)


def place_shapes(shapes: Shapes, poses: Floats) -> Shapes:
    """Each shape, built around the origin, put at its own row of `poses`."""
    result = shapes.copy()
    x, y = shapes["corners"][..., 0], shapes["corners"][..., 1]
    cos, sin = np.cos(poses[:, 2:]), np.sin(poses[:, 2:])
    result["corners"][..., 0] = poses[:, :1] + cos * x - sin * y
    result["corners"][..., 1] = poses[:, 1:2] + sin * x + cos * y
    result["anchor"] = poses[:, :2]
    return result


def instance(model: Shapes, poses: Floats) -> Shapes:
    return place_shapes(np.tile(model, len(poses)), np.repeat(poses, len(model), axis=0))


def translate(shapes: Shapes, x: float, y: float = 0.0) -> Shapes:
    return instance(shapes, np.array([[x, y, 0.0]]))


@cache
def actor_model(kind: str, paint: Colour, night: bool, rain: bool) -> Shapes:
    if kind in ("car", "truck"):
        return _vehicle(kind, paint, night)
    if kind == "traffic_cone":
        cone = box(0.45, 0.45, (0, 0.8), (255, 110, 10), 0.15)
        return combine([cone, box(0.28, 0.28, (0.35, 0.5), PAINTS[0], 0.75)])
    legs = [translate(box(0.16, 0.16, (0, 0.9), (35, 40, 70)), y, y) for y in (-0.13, 0.13)]
    parts = [*legs, box(0.42, 0.55, (0.85, 1.48), paint, 0.85), ball((0, 0, 1.62), 0.14, _SKIN)]
    if kind == "bicycle":
        parts.insert(0, box(1.8, 0.1, (0, 0.7), _BLACK))
    elif rain:
        parts.append(box(1.2, 1.2, (1.8, 2.1), paint, 0.3))
    return combine(parts)


def _vehicle(kind: str, paint: Colour, night: bool) -> Shapes:
    length, width, height = SIZES[kind]
    end, side = length / 2, width / 2
    wheel = box(0.7, 0.3, (0, 0.4), _BLACK)[:4]
    parts = [translate(wheel, x, y) for x in (0.8 - end, end - 0.8) for y in (0.15 - side, side - 0.15)]
    if kind == "truck":
        parts += [box(length, width, (0.4, height), paint), panel(end, (-1, 1), (1.6, 2.5), _GLASS)]
    else:
        parts += [box(length, width, (0.28, 0.95), paint), box(2.9, 1.75, (0.95, 1.42), _GLASS, 0.75)]
        parts.append(box(2.2, 1.35, (1.42, height), paint))
    for y in (-side + 0.3, side - 0.3):
        parts.append(panel(-end, (y + 0.22, y - 0.22), (0.65, 0.85), (230, 25, 25), night))
        parts.append(panel(end, (y - 0.22, y + 0.22), (0.6, 0.85), (255, 252, 225), night))
    return combine([*parts, panel(-end, (0.25, -0.25), (0.42, 0.58), PAINTS[0])])


@cache
def signal_model(state: int, reach: float) -> Shapes:
    """A traffic light over the origin, facing -x, on a pole `reach` to the left. Larger than life."""
    lamps = [
        ball((0, 0, 6.9 - 0.95 * lamp), 0.45, colour if lamp == state else (50, 50, 50), lamp == state)
        for lamp, colour in enumerate(SIGNAL_COLOURS)
    ]
    pole = translate(box(0.25, 0.25, (0, 7), _STEEL), 0, reach)
    arm = panel(0, (max(reach, 0), min(reach, 0)), (6.8, 7), _STEEL)
    return combine([pole, arm, panel(0, (0.65, -0.65), (4.4, 7.5), _BLACK), *lamps])


@cache
def street_lamp(night: bool) -> Shapes:
    """Its arm reaches out to the left."""
    parts = [box(0.2, 0.2, (0, 7.5), _STEEL)[:4], translate(box(0.15, 2, (7.35, 7.5), _STEEL)[:4], 0, 1)]
    bulbs = [(0.8, (120, 100, 60)), (0.5, (255, 245, 200))] if night else [(0.22, PAINTS[0])]
    return combine([*parts, *(ball((0, 2, 7.2), radius, colour, night) for radius, colour in bulbs)])


@cache
def plant(species: str, variant: int) -> Shapes:
    height, green = 6.0 + 1.2 * variant, (35 + 9 * variant, 105 + 10 * variant, 40)
    if species == "cactus":
        arms = [translate(box(0.3, 0.3, (z, z + 1.2), green), y, y) for y, z in ((-0.45, 1.2), (0.45, 1.7))]
        return combine([box(0.45, 0.45, (0, height / 2), green), *arms])
    trunk = box(0.45, 0.45, (0, 0.7 * height), _BARK)[:4]
    if species == "pine":
        tiers = [
            box(4 - tier, 4 - tier, (1.8 + 2 * tier, height + 1.5 * tier - 1), green, 0)[:4]
            for tier in range(3)
        ]
        return combine([trunk, *tiers])
    if species == "palm":
        top, fronds = 0.7 * height, []
        for x, y in zip(np.cos(np.arange(7) * 0.9), np.sin(np.arange(7) * 0.9), strict=True):
            leaf = [
                (0, 0, top),
                (1.5 * x, 1.5 * y, top + 0.2),
                (3 * x, 3 * y, top - 0.8),
                (1.4 * x, 1.4 * y, top + 1),
            ]
            fronds.append(quads([leaf, leaf[::-1]], green))
        return combine([trunk, *fronds])
    shade = (green[0] * 0.75, green[1] * 0.75, 35)
    crown = [ball((y, y, 0.65 * height), 0.25 * height, shade) for y in (-1.0, 1.0)]
    return combine([trunk, *crown, ball((0, 0, 0.82 * height), 0.28 * height, green)])


@cache
def building(wall: Colour, floors: int, night: bool) -> Shapes:
    """16 m square. Bands of glass and piers of wall make a grid of windows from few shapes."""
    height = 3.6 * floors + 1
    glass = _LAMPLIGHT if night else (75, 105, 135)
    bands = [
        box(16, 16, (3.6 * floor + 1.4, 3.6 * floor + 3.1), glass, glows=night)[:4] for floor in range(floors)
    ]
    along, across = box(16, 1.6, (0, height), wall)[[0, 2]], box(1.6, 16, (0, height), wall)[[1, 3]]
    spots = (-7.2, -2.4, 2.4, 7.2)
    piers = [translate(along, 0, at) for at in spots] + [translate(across, at) for at in spots]
    return combine([box(16, 16, (0, height), wall)[:4], *bands, *piers])
