"""Angles and oriented boxes. Metres and radians. Shapes touch when they share any point, edges included."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled, inlined
from ...drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH, HALF_WIDTH

_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7, -1, -1))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(7, -1, -1))


class Box(NamedTuple):
    """A rectangle by its centre, and the cosine and sine of its heading."""

    x: float
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float


@inlined
def wrap(angle: float) -> float:
    return angle - math.tau * np.rint(angle * (1 / math.tau))


@inlined
def clamp_to_index(position: float, count: int) -> int:
    """The whole part of `position`, from 0 to `count` - 1. NaN gives 0. 32 bits vectorise without AVX-512."""
    position = position if position > 0 else 0.0
    return np.int32(position if position < count - 1 else count - 1.0)  # pyright: ignore[reportReturnType]


@inlined
def cos_sin(angle: float) -> tuple[float, float]:
    """Within 10⁻¹⁴ of the C library's. Unlike a call to it, this vectorises."""
    quarter = 0.25 * wrap(angle)
    square = quarter * quarter
    sin = cos = 0.0
    for term in range(len(_SINE_SERIES)):
        sin = sin * square + _SINE_SERIES[term]
        cos = cos * square + _COSINE_SERIES[term]
    sin *= quarter
    cos, sin = 1 - 2 * sin * sin, 2 * sin * cos
    return 1 - 2 * sin * sin, 2 * sin * cos


@inlined
def ego_box(axle_x: float, axle_y: float, cos: float, sin: float) -> Box:
    return Box(
        axle_x + AXLE_TO_CENTRE * cos, axle_y + AXLE_TO_CENTRE * sin, cos, sin, HALF_LENGTH, HALF_WIDTH
    )


@inlined
def segment_box(ax: float, ay: float, bx: float, by: float) -> Box:
    """The segment from a to b, as a box without width."""
    length = math.sqrt((bx - ax) * (bx - ax) + (by - ay) * (by - ay))
    cos, sin = ((bx - ax) / length, (by - ay) / length) if length > 0 else (1.0, 0.0)
    return Box((ax + bx) / 2, (ay + by) / 2, cos, sin, length / 2, 0.0)


@inlined
def slide(box: Box, distance: float, half_length: float) -> Box:
    """The box moved along its heading, and given another length."""
    return Box(
        box.x + distance * box.cos, box.y + distance * box.sin, box.cos, box.sin, half_length, box.half_width
    )


@inlined
def corner(box: Box, index: int) -> tuple[float, float]:
    """Corners 0 to 3: front left, front right, rear right, rear left."""
    along = box.half_length if index < 2 else -box.half_length
    across = box.half_width if index == 0 or index == 3 else -box.half_width
    return box.x + along * box.cos - across * box.sin, box.y + along * box.sin + across * box.cos


@inlined
def bounds(box: Box) -> tuple[float, float, float, float]:
    """Least x, least y, greatest x, greatest y."""
    extent_x = box.half_length * abs(box.cos) + box.half_width * abs(box.sin)
    extent_y = box.half_length * abs(box.sin) + box.half_width * abs(box.cos)
    return box.x - extent_x, box.y - extent_y, box.x + extent_x, box.y + extent_y


@inlined
def to_box_frame(box: Box, x: float, y: float) -> tuple[float, float]:
    dx, dy = x - box.x, y - box.y
    return dx * box.cos + dy * box.sin, dy * box.cos - dx * box.sin


@inlined
def boxes_touch(one: Box, other: Box) -> bool:
    """The separating-axis test. A box at NaN touches nothing."""
    cos = abs(one.cos * other.cos + one.sin * other.sin)
    sin = abs(one.cos * other.sin - one.sin * other.cos)
    along, across = to_box_frame(one, other.x, other.y)
    back_along, back_across = to_box_frame(other, one.x, one.y)
    return (
        (abs(along) <= one.half_length + other.half_length * cos + other.half_width * sin)
        & (abs(across) <= one.half_width + other.half_length * sin + other.half_width * cos)
        & (abs(back_along) <= other.half_length + one.half_length * cos + one.half_width * sin)
        & (abs(back_across) <= other.half_width + one.half_length * sin + one.half_width * cos)
    )


@inlined
def segment_touches(box: Box, ax: float, ay: float, bx: float, by: float) -> bool:
    ax, ay = to_box_frame(box, ax, ay)
    bx, by = to_box_frame(box, bx, by)
    return (
        (abs(ax + bx) <= 2 * box.half_length + abs(bx - ax))
        & (abs(ay + by) <= 2 * box.half_width + abs(by - ay))
        & (abs(ax * by - ay * bx) <= box.half_length * abs(by - ay) + box.half_width * abs(bx - ax))
    )


@inlined
def nearest_on_segment(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> tuple[float, float]:
    """The squared distance to the segment's nearest point, and how far along that is, from 0 to 1."""
    dx, dy = bx - ax, by - ay
    share = min(max(((x - ax) * dx + (y - ay) * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    gap_x, gap_y = ax + share * dx - x, ay + share * dy - y
    return gap_x * gap_x + gap_y * gap_y, share


@inlined
def squared_distance_to_box(box: Box, x: float, y: float) -> float:
    along, across = to_box_frame(box, x, y)
    along, across = max(abs(along) - box.half_length, 0.0), max(abs(across) - box.half_width, 0.0)
    return along * along + across * across


@compiled
def distance_between(one: Box, other: Box) -> float:
    if boxes_touch(one, other):
        return 0.0
    squared = math.inf
    for index in range(4):
        squared = min(squared, squared_distance_to_box(other, *corner(one, index)))
        squared = min(squared, squared_distance_to_box(one, *corner(other, index)))
    return math.sqrt(squared)


@inlined
def distance_to_segment(box: Box, ax: float, ay: float, bx: float, by: float) -> float:
    if segment_touches(box, ax, ay, bx, by):
        return 0.0
    squared = min(squared_distance_to_box(box, ax, ay), squared_distance_to_box(box, bx, by))
    for index in range(4):
        x, y = corner(box, index)
        squared = min(squared, nearest_on_segment(x, y, ax, ay, bx, by)[0])
    return math.sqrt(squared)
