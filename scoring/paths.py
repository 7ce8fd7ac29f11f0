"""A polyline with headings, measured by arc length: the centreline and its sideways copies."""

import math
from typing import NamedTuple

import numpy as np

from ..drives.poses import Floats
from .compiling import Record, compiled, inlined
from .geometry import nearest_on_segment
from .outlines import Outlines, edge, pack_line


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
    points, reach = path.line.points, math.inf
    for run in path.line.runs:
        dx, dy = points[run.first, 0] - x, points[run.first, 1] - y
        reach = min(reach, dx * dx + dy * dy)
    nearest, arc = math.inf, 0.0
    for run in path.line.runs:
        if _squared_distance_to_bounds(run, x, y) <= reach:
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
