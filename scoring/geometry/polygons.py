"""Polygons and polylines packed into flat arrays, and exact queries on them. Lengths are in metres."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from ...common.compiling import Record, Records, compiled, entry_point, inlined, record_type
from ...drives.scene import Floats
from .boxes import Box, bounds, distance_to_segment, segment_touches, squared_distance_to_box, to_box_frame

Indices = NDArray[np.int64]

_EDGES_PER_CHUNK = 16
_NO_FLAGS = np.zeros(1, np.int64)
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


class Outlines(NamedTuple):
    """The rings of polygons, holes and parts included. A map is flattened once, and scenes pack from it."""

    points: Floats
    """(n, 2), ring after ring."""
    first_point: Indices
    """Of each ring, then n."""
    first_ring: Indices
    """Of each polygon, then the number of rings."""


def flatten(polygons: NDArray[Any]) -> Outlines:
    # A multipolygon reports no holes, even when its only part has some.
    is_ring = shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON
    is_ring &= shapely.get_num_interior_rings(polygons) == 0
    parts, part_owners = shapely.get_parts(polygons[~is_ring], return_index=True)
    rings, ring_owners = shapely.get_rings(parts, return_index=True)
    owners = np.append(is_ring.nonzero(), (~is_ring).nonzero()[0][part_owners[ring_owners]])
    order = owners.argsort(kind="stable")
    sizes = shapely.get_num_coordinates(np.append(polygons[is_ring], rings))[order]
    first_ring = owners[order].searchsorted(np.arange(len(polygons) + 1))
    return Outlines(shapely.get_coordinates(polygons), np.append(0, sizes.cumsum()), first_ring)


def pack_polygons(outlines: Outlines, chosen: Sequence[int], origin: Floats, flags: ArrayLike = 0) -> Packed:
    """Pack the chosen polygons into the frame of the pose `origin`."""
    indices = np.array(chosen, np.int64)
    points, rings = _count_points_and_rings(outlines, indices)
    chunks, shapes = np.empty(points // _EDGES_PER_CHUNK + rings, _SPAN), np.empty(len(indices), _SPAN)
    packed = Packed(np.empty((points, 2)), chunks, shapes, np.empty(len(indices), np.int64))
    packed.flags[:] = flags
    _copy_polygons(outlines, indices, packed, *origin.tolist())
    return packed


@entry_point
def _count_points_and_rings(outlines: Outlines, indices: Indices) -> tuple[Any, Any]:
    points = rings = 0
    for index in indices:
        first, stop = outlines.first_ring[index], outlines.first_ring[index + 1]
        points += outlines.first_point[stop] - outlines.first_point[first]
        rings += stop - first
    return points, rings


@entry_point
def _copy_polygons(
    outlines: Outlines, indices: Indices, packed: Packed, x: float, y: float, heading: float
) -> None:
    frame, used, chunks = Box(x, y, math.cos(heading), math.sin(heading), 0.0, 0.0), 0, 0
    (source, first_point, first_ring), target, shapes = outlines, packed.points, packed.shapes
    for number in range(len(indices)):
        shape, index = shapes[number], indices[number]
        _start_shape(shape, chunks)
        for ring in range(first_ring[index], first_ring[index + 1]):
            first, size = first_point[ring], first_point[ring + 1] - first_point[ring]
            for at in range(size):
                moved = to_box_frame(frame, source[first + at, 0], source[first + at, 1])
                target[used + at, 0], target[used + at, 1] = moved
            _add_edges(packed, shape, used, used + size - 1)
            used, chunks = used + size, shape.stop


def unindexed_line(points: Floats) -> Packed:
    """A polyline through (n, 2) contiguous points, to be passed to `index_line` once they are final."""
    chunks = np.empty(math.ceil((len(points) - 1) / _EDGES_PER_CHUNK), _SPAN)
    return Packed(points, chunks, np.empty(1, _SPAN), _NO_FLAGS)


@inlined
def index_line(line: Packed) -> None:
    _start_shape(line.shapes[0], 0)
    _add_edges(line, line.shapes[0], 0, len(line.points) - 1)


@inlined
def _start_shape(shape: Record, first_chunk: int) -> None:
    shape.first = shape.stop = first_chunk
    shape.left = shape.bottom = math.inf
    shape.right = shape.top = -math.inf


@compiled
def _add_edges(packed: Packed, shape: Record, first_point: int, last_point: int) -> None:
    """Append to the shape the chunks that join these points."""
    for first in range(first_point, last_point, _EDGES_PER_CHUNK):
        chunk = packed.chunks[shape.stop]
        chunk.first, chunk.stop = first, min(first + _EDGES_PER_CHUNK, last_point)
        points = packed.points[first : chunk.stop + 1]
        left, bottom, right, top = math.inf, math.inf, -math.inf, -math.inf
        for at in range(len(points)):
            left, right = min(left, points[at, 0]), max(right, points[at, 0])
            bottom, top = min(bottom, points[at, 1]), max(top, points[at, 1])
        chunk.left, chunk.bottom, chunk.right, chunk.top = left, bottom, right, top
        shape.left, shape.right = min(shape.left, left), max(shape.right, right)
        shape.bottom, shape.top = min(shape.bottom, bottom), max(shape.top, top)
        shape.stop += 1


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
def meets_square(x: float, y: float, half: float, ax: float, ay: float, bx: float, by: float) -> bool:
    """Whether the segment from a to b meets the square around (x, y), which is a point if `half` is 0."""
    spans_x = (min(ax, bx) <= x + half) & (max(ax, bx) >= x - half)
    spans_y = (min(ay, by) <= y + half) & (max(ay, by) >= y - half)
    return spans_x & spans_y & (abs(side(x, y, ax, ay, bx, by)) <= half * (abs(bx - ax) + abs(by - ay)))


@compiled
def contains(packed: Packed, index: int, x: float, y: float) -> bool:
    """Whether the point is in the interior of a polygon: not on an edge, and not in a hole."""
    shape, inside = packed.shapes[index], False
    for chunk in packed.chunks[shape.first : shape.stop]:
        if overlaps(chunk, x, y, x, math.inf):
            for first in range(chunk.first, chunk.stop):
                ax, ay, bx, by = edge(packed.points, first)
                if (x - ax) * (x - bx) <= 0:
                    if meets_square(x, y, 0.0, ax, ay, bx, by):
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
def distance_to_box(packed: Packed, index: int, box: Box, limit: float) -> float:
    """From a polygon, or `limit` if that is less."""
    return 0.0 if touches(packed, index, box) else distance_to_edges(packed, index, box, limit)


@inlined
def distance_to_edges(packed: Packed, index: int, box: Box, limit: float) -> float:
    """From a box to a polyline or a polygon's outline, or `limit` if that is less."""
    left, bottom, right, top = bounds(box)
    is_near = overlaps(packed.shapes[index], left - limit, bottom - limit, right + limit, top + limit)
    return _distance_to_edges(packed, index, box, limit) if is_near else limit


@compiled
def _distance_to_edges(packed: Packed, index: int, box: Box, limit: float) -> float:
    shape, (left, bottom, right, top) = packed.shapes[index], bounds(box)
    chunks, nearest = packed.chunks[shape.first : shape.stop], limit
    if limit == math.inf:  # Any vertex bounds the distance.
        for chunk in chunks:
            x, y = packed.points[chunk.first, 0], packed.points[chunk.first, 1]
            nearest = min(nearest, math.sqrt(squared_distance_to_box(box, x, y)))
    for chunk in chunks:
        if overlaps(chunk, left - nearest, bottom - nearest, right + nearest, top + nearest):
            for first in range(chunk.first, chunk.stop):
                ax, ay, bx, by = edge(packed.points, first)
                grown = Box(
                    box.x, box.y, box.cos, box.sin, box.half_length + nearest, box.half_width + nearest
                )
                if segment_touches(grown, ax, ay, bx, by):
                    nearest = min(nearest, distance_to_segment(box, ax, ay, bx, by))
                    if nearest == 0:
                        return 0.0
    return nearest
