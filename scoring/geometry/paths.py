"""A polyline with headings, measured by arc length: the centreline and its sideways copies."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import Record, compiled, inlined
from ...drives.scene import Floats
from .boxes import nearest_on_segment
from .polygons import Outlines, edge, overlaps, pack_line


class Path(NamedTuple):
    line: Outlines
    headings: Floats
    """Unwrapped, one a vertex."""
    arc: Floats
    """Arc length at each vertex."""


def make_path(points: Floats, headings: Floats) -> Path:
    lengths = np.hypot(*np.diff(points, axis=0).T)
    return Path(pack_line(points), headings, np.concatenate([[0.0], np.cumsum(lengths)]))


def shifted_left(path: Path, metres: float) -> Path:
    left = np.column_stack([-np.sin(path.headings), np.cos(path.headings)])
    return make_path(path.line.points + metres * left, path.headings)


@inlined
def _squared_distance_to_bounds(run: Record, x: float, y: float) -> float:
    dx, dy = max(run.left - x, x - run.right, 0.0), max(run.bottom - y, y - run.top, 0.0)
    return dx * dx + dy * dy


@compiled
def project(path: Path, x: float, y: float) -> float:
    """The arc length of the path's nearest point; the earliest, on a tie."""
    points, runs, reach = path.line.points, path.line.runs, math.inf
    for index in range(0, len(runs), 4):  # Any vertex bounds the distance, so a sample will do.
        dx, dy = points[runs[index].first, 0] - x, points[runs[index].first, 1] - y
        reach = min(reach, dx * dx + dy * dy)
    nearest, arc, margin = math.inf, 0.0, math.sqrt(reach) + 1e-6
    for run in runs:
        if overlaps(run, x - margin, y - margin, x + margin, y + margin) and (
            _squared_distance_to_bounds(run, x, y) <= min(nearest, margin * margin)
        ):
            for first in range(run.first, run.stop):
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
