"""Polylines with headings, measured by arc length. Metres and radians, in the ego frame."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import Record, compiled, entry_point, inlined
from ...drives.scene import Floats
from .boxes import Box, cos_sin, nearest_on_segment, to_box_frame
from .polygons import Packed, edge, index_line, unindexed_line

_NO_MOVE = np.zeros(3)


class Path(NamedTuple):
    """The centreline, or a copy to one side of it."""

    line: Packed
    headings: Floats
    """Unwrapped, one a vertex."""
    arc: Floats
    """Arc length at each vertex."""
    clearance: Floats
    """For each chunk of `line`, a distance from (0, 0) that it and all later chunks keep."""


def make_path(points: Floats, headings: Floats, origin: Floats = _NO_MOVE, offset: float = 0.0) -> Path:
    """(n, 2) points and (n,) headings, moved `offset` to their left and into the frame of `origin`."""
    line = unindexed_line(np.empty((len(points), 2)))
    path = Path(line, np.empty(len(points)), np.empty(len(points)), np.empty(len(line.chunks)))
    _fill_path(path, np.ascontiguousarray(points), headings, offset, *origin.tolist())
    return path


@entry_point
def _fill_path(
    path: Path, points: Floats, headings: Floats, offset: float, x: float, y: float, heading: float
) -> None:
    line, frame = path.line, Box(x, y, math.cos(heading), math.sin(heading), 0.0, 0.0)
    for at in range(len(points)):
        cos, sin = cos_sin(headings[at])
        moved_x, moved_y = points[at, 0] - offset * sin, points[at, 1] + offset * cos
        line.points[at, 0], line.points[at, 1] = to_box_frame(frame, moved_x, moved_y)
    arc = turns = 0.0
    path.arc[0], path.headings[0] = arc, headings[0] - heading
    for at in range(len(points) - 1):
        ax, ay, bx, by = edge(line.points, at)
        arc += math.sqrt((bx - ax) * (bx - ax) + (by - ay) * (by - ay))
        turns += np.rint((headings[at + 1] - headings[at]) * (1 / math.tau))
        path.arc[at + 1], path.headings[at + 1] = arc, headings[at + 1] - turns * math.tau - heading
    index_line(line)
    least = math.inf
    for index in range(len(line.chunks) - 1, -1, -1):
        least = min(least, _squared_distance_to_bounds(line.chunks[index], 0.0, 0.0))
        path.clearance[index] = math.sqrt(least)


@inlined
def _squared_distance_to_bounds(chunk: Record, x: float, y: float) -> float:
    dx, dy = max(max(chunk.left - x, x - chunk.right), 0.0), max(max(chunk.bottom - y, y - chunk.top), 0.0)
    return dx * dx + dy * dy


@compiled
def project(path: Path, x: float, y: float) -> float:
    """The arc length of the path's nearest point; the earliest, on a tie."""
    points, chunks = path.line.points, path.line.chunks
    # Any vertex bounds the distance. The search ends where the path has left that range for good.
    radius, bound, stop = math.sqrt(x * x + y * y) + 1e-6, math.inf, 0
    while stop < len(chunks) and max(path.clearance[stop] - radius, 0.0) ** 2 <= bound:
        middle = (chunks[stop].first + chunks[stop].stop) >> 1
        dx, dy = points[middle, 0] - x, points[middle, 1] - y
        bound, stop = min(bound, dx * dx + dy * dy), stop + 1
    nearest, best, best_share = bound * (1 + 1e-9) + 1e-12, 0, 0.0
    for chunk in chunks[:stop]:
        if _squared_distance_to_bounds(chunk, x, y) <= nearest:
            for first in range(chunk.first, chunk.stop):
                squared, share = nearest_on_segment(x, y, *edge(points, first))
                if squared < nearest:
                    nearest, best, best_share = squared, first, share
    return path.arc[best] + best_share * (path.arc[best + 1] - path.arc[best])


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
