"""Vehicles, people, plants and buildings, each built around the origin and facing +x."""

from functools import cache

import numpy as np

from .actors import SIZES
from .shapes import Colour, Shapes, ball, box, joined, panel, quads, shifted

PAINTS: list[Colour] = [
    (235, 235, 235), (190, 35, 35), (40, 80, 180), (170, 175, 182), (45, 48, 55), (230, 180, 40)
]  # fmt: skip
SIGNAL_COLOURS: list[Colour] = [(255, 30, 20), (255, 180, 0), (20, 255, 90)]
_BLACK, _GLASS, _STEEL = (22, 22, 25), (50, 70, 90), (110, 112, 118)
_SKIN, _BARK, _LAMPLIGHT = (215, 165, 130), (100, 70, 45), (255, 225, 140)


@cache
def actor_model(kind: str, paint: Colour, night: bool, rain: bool) -> Shapes:
    if kind in ("car", "truck"):
        return _vehicle(kind, paint, night)
    if kind == "traffic_cone":
        orange = (255, 110, 10)
        return joined(
            [box(0.45, 0.45, (0, 0.8), orange, 0.15), box(0.28, 0.28, (0.35, 0.5), PAINTS[0], 0.75)]
        )
    legs = [shifted(box(0.16, 0.16, (0, 0.9), (35, 40, 70)), y, y) for y in (-0.13, 0.13)]
    parts = [*legs, box(0.42, 0.55, (0.85, 1.48), paint, 0.85), ball((0, 0, 1.62), 0.14, _SKIN)]
    if kind == "bicycle":
        parts.insert(0, box(1.8, 0.1, (0, 0.7), _BLACK))
    elif rain:
        parts.append(box(1.2, 1.2, (1.8, 2.1), paint, 0.3))
    return joined(parts)


def _vehicle(kind: str, paint: Colour, night: bool) -> Shapes:
    length, width, height = SIZES[kind]
    end, side = length / 2, width / 2
    wheels = [
        shifted(box(0.7, 0.3, (0, 0.4), _BLACK), x, y)
        for x in (0.8 - end, end - 0.8)
        for y in (0.15 - side, side - 0.15)
    ]
    parts = [*(wheel[:4] for wheel in wheels)]
    if kind == "truck":
        parts += [box(length, width, (0.4, height), paint), panel(end, (-1, 1), (1.6, 2.5), _GLASS)]
    else:
        parts += [box(length, width, (0.28, 0.95), paint), box(2.9, 1.75, (0.95, 1.42), _GLASS, 0.75)]
        parts.append(box(2.2, 1.35, (1.42, height), paint))
    for y in (-side + 0.3, side - 0.3):
        parts.append(panel(-end, (y + 0.22, y - 0.22), (0.65, 0.85), (230, 25, 25), night))
        parts.append(panel(end, (y - 0.22, y + 0.22), (0.6, 0.85), (255, 252, 225), night))
    return joined([*parts, panel(-end, (0.25, -0.25), (0.42, 0.58), PAINTS[0])])


@cache
def signal_model(state: int, reach: float) -> Shapes:
    """A traffic light over the origin, facing -x, on a pole `reach` to the left. Larger than life."""
    lamps = [
        ball((0, 0, 6.9 - 0.95 * lamp), 0.45, colour if lamp == state else (50, 50, 50), lamp == state)
        for lamp, colour in enumerate(SIGNAL_COLOURS)
    ]
    pole = shifted(box(0.25, 0.25, (0, 7), _STEEL), 0, reach)
    arm = panel(0, (max(reach, 0), min(reach, 0)), (6.8, 7), _STEEL)
    return joined([pole, arm, panel(0, (0.65, -0.65), (4.4, 7.5), _BLACK), *lamps])


@cache
def street_lamp(night: bool) -> Shapes:
    """Its arm reaches out to the left."""
    parts = [box(0.2, 0.2, (0, 7.5), _STEEL)[:4], shifted(box(0.15, 2, (7.35, 7.5), _STEEL)[:4], 0, 1)]
    bulbs = [(0.8, (120, 100, 60)), (0.5, (255, 245, 200))] if night else [(0.22, PAINTS[0])]
    return joined([*parts, *(ball((0, 2, 7.2), radius, colour, night) for radius, colour in bulbs)])


@cache
def plant(species: str, variant: int) -> Shapes:
    height, green = 6.0 + 1.2 * variant, (35 + 9 * variant, 105 + 10 * variant, 40)
    if species == "cactus":
        arms = [shifted(box(0.3, 0.3, (z, z + 1.2), green), y, y) for y, z in ((-0.45, 1.2), (0.45, 1.7))]
        return joined([box(0.45, 0.45, (0, height / 2), green), *arms])
    trunk = box(0.45, 0.45, (0, 0.7 * height), _BARK)[:4]
    if species == "pine":
        tiers = [
            box(4 - tier, 4 - tier, (1.8 + 2 * tier, height + 1.5 * tier - 1), green, 0)[:4]
            for tier in range(3)
        ]
        return joined([trunk, *tiers])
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
        return joined([trunk, *fronds])
    shade = (green[0] * 0.75, green[1] * 0.75, 35)
    crown = [ball((y, y, 0.65 * height), 0.25 * height, shade) for y in (-1.0, 1.0)]
    return joined([trunk, *crown, ball((0, 0, 0.82 * height), 0.28 * height, green)])


@cache
def building(wall: Colour, floors: int, night: bool) -> Shapes:
    """16 m square. Bands of glass and piers of wall make a grid of windows from few shapes."""
    height = 3.6 * floors + 1
    glass = _LAMPLIGHT if night else (75, 105, 135)
    bands = [
        box(16, 16, (3.6 * floor + 1.4, 3.6 * floor + 3.1), glass, glows=night)[:4] for floor in range(floors)
    ]
    piers = [
        box(*size, (0, height), wall)[faces] for size, faces in (((16, 1.6), [0, 2]), ((1.6, 16), [1, 3]))
    ]
    spots = (-7.2, -2.4, 2.4, 7.2)
    grid = [shifted(piers[0], 0, at) for at in spots] + [shifted(piers[1], at) for at in spots]
    return joined([box(16, 16, (0, height), wall)[:4], *bands, *grid])
