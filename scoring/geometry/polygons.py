"""Polygons and polylines packed into flat arrays, and exact queries on them. Lengths are in metres."""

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

_EDGES_PER_CHUNK = 16
_SPAN = record_type(
    first=np.int64, stop=np.int64, left=np.float64, bottom=np.float64, right=np.float64, top=np.float64
)


class Packed(NamedTuple):
    """Edge i joins points i and i + 1. A chunk spans a few edges, a shape spans chunks. Both have bounds."""

    points: Floats
    """(n, 2)."""
    chunks: Records
    shapes: Records
    flags: NDArray[np.int64]
    """A bit field for each shape, whose meaning is the caller's."""


def pack_polygons(polygons: Sequence[Geometry], origin: Floats, flags: ArrayLike = 0) -> Packed:
    """Pack polygons, holes and parts included, into the frame of the pose `origin`."""
    rings = np.array(polygons, object)
    owners = np.arange(len(rings))
    # A multipolygon reports no holes, even when its only part has some.
    is_simple = shapely.get_type_id(rings) == shapely.GeometryType.POLYGON
    if not is_simple.all() or shapely.get_num_interior_rings(rings).any():
        parts, part_owners = shapely.get_parts(rings, return_index=True)
        rings, ring_owners = shapely.get_rings(parts, return_index=True)
        owners = part_owners[ring_owners]
    points, sizes = shapely.get_coordinates(rings), shapely.get_num_coordinates(rings).astype(np.int64)
    return _pack(points, sizes, owners, np.full(len(polygons), flags, np.int64), origin)


def pack_line(points: Floats) -> Packed:
    only = np.zeros(1, np.int64)
    return _pack(np.array(points, order="C"), only + len(points), only, only, np.zeros(3))


def _pack(
    points: Floats,
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    flags: NDArray[np.int64],
    origin: Floats,
) -> Packed:
    chunks = np.empty(len(points) // _EDGES_PER_CHUNK + len(sizes), _SPAN)
    shapes = np.full(len(flags), np.array((0, 0, np.inf, np.inf, -np.inf, -np.inf), _SPAN))
    used = _index_rings(points, sizes, owners, chunks, shapes, *origin.tolist())
    return Packed(points, chunks[:used], shapes, flags)


@entry_point
def _index_rings(
    points: Floats,
    sizes: NDArray[np.int64],
    owners: NDArray[np.int64],
    chunks: Records,
    shapes: Records,
    origin_x: float,
    origin_y: float,
    heading: float,
) -> int:
    """Move `points` into the origin's frame, and fill `chunks` and `shapes`. Returns the chunks used."""
    cos, sin = math.cos(heading), math.sin(heading)
    for index in range(len(points)):
        dx, dy = points[index, 0] - origin_x, points[index, 1] - origin_y
        points[index, 0], points[index, 1] = dx * cos + dy * sin, dy * cos - dx * sin
    used = start = 0
    for ring in range(len(sizes)):
        shape, last = shapes[owners[ring]], start + sizes[ring] - 1
        if shape.stop == 0:
            shape.first = used
        for first in range(start, last, _EDGES_PER_CHUNK):
            chunk = chunks[used]
            chunk.first, chunk.stop = first, min(first + _EDGES_PER_CHUNK, last)
            chunk.left = chunk.bottom = math.inf
            chunk.right = chunk.top = -math.inf
            for index in range(first, chunk.stop + 1):
                _include(chunk, points[index, 0], points[index, 1])
            _include(shape, chunk.left, chunk.bottom)
            _include(shape, chunk.right, chunk.top)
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
def segments_cross(
    px: float, py: float, qx: float, qy: float, ax: float, ay: float, bx: float, by: float
) -> bool:
    splits_pq = (side(qx, qy, ax, ay, bx, by) > 0) != (side(px, py, ax, ay, bx, by) > 0)
    splits_ab = (side(ax, ay, px, py, qx, qy) > 0) != (side(bx, by, px, py, qx, qy) > 0)
    return splits_pq & splits_ab


@inlined
def lies_on(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> bool:
    return side(x, y, ax, ay, bx, by) == 0 and (x - ax) * (x - bx) <= 0 and (y - ay) * (y - by) <= 0


@compiled
def contains(packed: Packed, index: int, x: float, y: float) -> bool:
    """Whether the point is in the interior of a polygon: not on an edge, and not in a hole."""
    shape, inside = packed.shapes[index], False
    for chunk in packed.chunks[shape.first : shape.stop]:
        if overlaps(chunk, x, y, x, math.inf):
            for first in range(chunk.first, chunk.stop):
                ax, ay, bx, by = edge(packed.points, first)
                if (x - ax) * (x - bx) <= 0:
                    if lies_on(x, y, ax, ay, bx, by):
                        return False
                    inside ^= ((ax > x) != (bx > x)) & ((side(x, y, ax, ay, bx, by) < 0) == (bx > ax))
    return inside


@inlined
def touches(packed: Packed, index: int, box: Box) -> bool:
    """Whether a polygon and a box share a point."""
    return overlaps(packed.shapes[index], *bounds(box)) and _touches(packed, index, box)


@compiled
def _touches(packed: Packed, index: int, box: Box) -> bool:
    shape, around = packed.shapes[index], bounds(box)
    for chunk in packed.chunks[shape.first : shape.stop]:
        if overlaps(chunk, *around):
            for first in range(chunk.first, chunk.stop):
                if segment_touches(box, *edge(packed.points, first)):
                    return True
    return overlaps(shape, box.x, box.y, box.x, box.y) and contains(packed, index, box.x, box.y)


@compiled
def distance_to_box(packed: Packed, index: int, box: Box) -> float:
    if touches(packed, index, box):
        return 0.0
    shape, squared = packed.shapes[index], math.inf
    for chunk in packed.chunks[shape.first : shape.stop]:
        for first in range(chunk.first, chunk.stop):
            ax, ay, bx, by = edge(packed.points, first)
            squared = min(squared, squared_distance_to_box(box, ax, ay))
            for which in range(4):
                x, y = corner(box, which)
                squared = min(squared, nearest_on_segment(x, y, ax, ay, bx, by)[0])
    return math.sqrt(squared)


class Path(NamedTuple):
    """A polyline with headings, measured by arc length: the centreline, or a copy to one side of it."""

    line: Packed
    headings: Floats
    """Unwrapped, one a vertex."""
    arc: Floats
    """Arc length at each vertex."""


def make_path(points: Floats, headings: Floats) -> Path:
    lengths = np.hypot(*np.diff(points, axis=0).T)
    return Path(pack_line(points), headings, np.concatenate([[0.0], np.cumsum(lengths)]))


def offset_path(path: Path, metres: float) -> Path:
    """The path moved to its left."""
    left = np.column_stack([-np.sin(path.headings), np.cos(path.headings)])
    return make_path(path.line.points + metres * left, path.headings)


@inlined
def _squared_distance_to_bounds(chunk: Record, x: float, y: float) -> float:
    dx, dy = max(chunk.left - x, x - chunk.right, 0.0), max(chunk.bottom - y, y - chunk.top, 0.0)
    return dx * dx + dy * dy


@compiled
def project(path: Path, x: float, y: float) -> float:
    """The arc length of the path's nearest point; the earliest, on a tie."""
    points, chunks, bound = path.line.points, path.line.chunks, math.inf
    for index in range(0, len(chunks), 4):  # Any vertex bounds the distance, so a sample will do.
        dx, dy = points[chunks[index].first, 0] - x, points[chunks[index].first, 1] - y
        bound = min(bound, dx * dx + dy * dy)
    nearest, arc, margin = math.inf, 0.0, math.sqrt(bound) + 1e-6
    for chunk in chunks:
        if overlaps(chunk, x - margin, y - margin, x + margin, y + margin) and (
            _squared_distance_to_bounds(chunk, x, y) <= min(nearest, margin * margin)
        ):
            for first in range(chunk.first, chunk.stop):
                squared, share = nearest_on_segment(x, y, *edge(points, first))
                if squared < nearest:
                    nearest, arc = squared, path.arc[first] + share * (path.arc[first + 1] - path.arc[first])
    return arc


@compiled
def pose_at(path: Path, arc: float) -> tuple[float, float, float]:
    """Linear between vertices, and held at the ends."""
    arc = min(max(arc, 1e-5), path.arc[-1])
    before, after = 0, len(path.arc) - 1
    while after - before > 1:
        middle = (before + after) // 2
        before, after = (middle, after) if path.arc[middle] < arc else (before, middle)
    share = (arc - path.arc[before]) / max(path.arc[after] - path.arc[before], 1e-300)
    ax, ay, bx, by = edge(path.line.points, before)
    heading = path.headings[before] + share * (path.headings[after] - path.headings[before])
    return ax + share * (bx - ax), ay + share * (by - ay), heading
