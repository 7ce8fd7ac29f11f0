"""Polygons and polylines packed into flat arrays, and exact questions about them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray
from shapely import Geometry

from ...common.compiling import Record, Records, compiled, entry_point, inlined, record_type
from ...drives.scene import Floats
from .boxes import Box, bounds, corner, nearest_on_segment, segment_touches, squared_distance_to_box

_EDGES_PER_RUN = 16
_SPAN = record_type(
    first=np.int64, stop=np.int64, left=np.float64, bottom=np.float64, right=np.float64, top=np.float64
)


class Outlines(NamedTuple):
    """Edge i joins points i and i + 1. A run spans a few edges, a shape spans runs, and both have bounds."""

    points: Floats
    runs: Records
    shapes: Records
    flags: NDArray[np.int64]
    """Bits that the owner gives each shape."""


def pack_polygons(polygons: Sequence[Geometry], origin: Floats, flags: ArrayLike = 0) -> Outlines:
    """Pack polygons, holes and parts included, into the frame of the pose `origin`."""
    rings = np.array(polygons, object)
    owners = np.arange(len(rings))
    # A multipolygon reports no holes, even when its only part has some.
    is_simple = shapely.get_type_id(rings) == shapely.GeometryType.POLYGON
    if not is_simple.all() or shapely.get_num_interior_rings(rings).any():
        parts, part_owners = shapely.get_parts(rings, return_index=True)
        rings, ring_owners = shapely.get_rings(parts, return_index=True)
        owners = part_owners[ring_owners]
    sizes = shapely.get_num_coordinates(rings).astype(np.int64)
    return _pack(
        shapely.get_coordinates(rings), sizes, owners, np.full(len(polygons), flags, np.int64), origin
    )


def pack_line(points: Floats) -> Outlines:
    only = np.zeros(1, np.int64)
    return _pack(np.array(points, order="C"), only + len(points), only, only, np.zeros(3))


def _pack(
    points: Floats,
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    flags: NDArray[np.int64],
    origin: Floats,
) -> Outlines:
    runs = np.empty(len(points) // _EDGES_PER_RUN + len(sizes), _SPAN)
    shapes = np.full(len(flags), np.array((0, 0, np.inf, np.inf, -np.inf, -np.inf), _SPAN))
    used = _index_rings(points, sizes, owners, runs, shapes, *origin.tolist())
    return Outlines(points, runs[:used], shapes, flags)


@entry_point
def _index_rings(
    points: Floats,
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    runs: Records,
    shapes: Records,
    origin_x: float,
    origin_y: float,
    heading: float,
) -> int:
    """Move `points` into the origin's frame, and fill `runs` and `shapes`. Returns the number of runs."""
    cos, sin = math.cos(heading), math.sin(heading)
    for index in range(len(points)):
        dx, dy = points[index, 0] - origin_x, points[index, 1] - origin_y
        points[index, 0], points[index, 1] = dx * cos + dy * sin, dy * cos - dx * sin
    used = start = 0
    for ring in range(len(sizes)):
        shape, last = shapes[owners[ring]], start + sizes[ring] - 1
        if shape.stop == 0:
            shape.first = used
        for first in range(start, last, _EDGES_PER_RUN):
            run = runs[used]
            run.first, run.stop = first, min(first + _EDGES_PER_RUN, last)
            run.left = run.bottom = math.inf
            run.right = run.top = -math.inf
            for index in range(first, run.stop + 1):
                _include(run, points[index, 0], points[index, 1])
            _include(shape, run.left, run.bottom)
            _include(shape, run.right, run.top)
            used = shape.stop = used + 1
        start = last + 1
    return used


@inlined
def _include(span: Record, x: float, y: float) -> None:
    span.left, span.right = min(span.left, x), max(span.right, x)
    span.bottom, span.top = min(span.bottom, y), max(span.top, y)


@inlined
def overlaps(span: Record, left: float, bottom: float, right: float, top: float) -> bool:
    return (span.left <= right) & (span.right >= left) & (span.bottom <= top) & (span.top >= bottom)


@inlined
def edge(points: Floats, index: int) -> tuple[float, float, float, float]:
    return points[index, 0], points[index, 1], points[index + 1, 0], points[index + 1, 1]


@inlined
def side(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> float:
    """Positive when the point is to the left of the line from a to b."""
    return (bx - ax) * (y - ay) - (by - ay) * (x - ax)


@inlined
def lies_on(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> bool:
    return side(x, y, ax, ay, bx, by) == 0 and (x - ax) * (x - bx) <= 0 and (y - ay) * (y - by) <= 0


@compiled
def contains(outlines: Outlines, index: int, x: float, y: float) -> bool:
    """Whether the point is in the interior of a polygon: not on an edge, and not in a hole."""
    shape, inside = outlines.shapes[index], False
    for run in outlines.runs[shape.first : shape.stop]:
        if overlaps(run, x, y, x, math.inf):
            for first in range(run.first, run.stop):
                ax, ay, bx, by = edge(outlines.points, first)
                if (x - ax) * (x - bx) <= 0:
                    if lies_on(x, y, ax, ay, bx, by):
                        return False
                    inside ^= ((ax > x) != (bx > x)) & ((side(x, y, ax, ay, bx, by) < 0) == (bx > ax))
    return inside


@inlined
def touches(outlines: Outlines, index: int, box: Box) -> bool:
    """Whether a polygon and a box share a point."""
    return overlaps(outlines.shapes[index], *bounds(box)) and _touches(outlines, index, box)


@compiled
def _touches(outlines: Outlines, index: int, box: Box) -> bool:
    shape, around = outlines.shapes[index], bounds(box)
    for run in outlines.runs[shape.first : shape.stop]:
        if overlaps(run, *around):
            for first in range(run.first, run.stop):
                if segment_touches(box, *edge(outlines.points, first)):
                    return True
    return overlaps(shape, box.x, box.y, box.x, box.y) and contains(outlines, index, box.x, box.y)


@compiled
def distance_to_box(outlines: Outlines, index: int, box: Box) -> float:
    if touches(outlines, index, box):
        return 0.0
    shape, squared = outlines.shapes[index], math.inf
    for run in outlines.runs[shape.first : shape.stop]:
        for first in range(run.first, run.stop):
            ax, ay, bx, by = edge(outlines.points, first)
            squared = min(squared, squared_distance_to_box(box, ax, ay))
            for which in range(4):
                x, y = corner(box, which)
                squared = min(squared, nearest_on_segment(x, y, ax, ay, bx, by)[0])
    return math.sqrt(squared)
