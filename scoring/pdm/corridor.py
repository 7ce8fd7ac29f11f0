"""Which obstacles lie in a path's driving corridor, and so may be followed.

NAVSIM's corridor is Shapely's buffer of the path ahead: the ego's width, with square ends. That polygon is
slow to build, and differs from the points within half a width of the path only at its ends, and by about 1 cm
at its sides. So obstacles are placed by distance, and the polygon is built only if one on its border leads.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.ops import substring

from ...common.compiling import entry_point, inlined
from ...drives.scene import Floats
from ...drives.vehicle import HALF_WIDTH, STEPS
from ..geometry.boxes import Box, boxes_touch, corner, segment_box
from ..geometry.paths import Path
from ..geometry.polygons import (
    Packed,
    distance_to_box,
    distance_to_edges,
    edge,
    index_line,
    touches,
    unindexed_line,
)
from ..simulation.traffic import box_of

OUTSIDE, BORDER, INSIDE = range(3)
Places = NDArray[np.int8]
"""(41, M + R) `OUTSIDE`, `BORDER` or `INSIDE` for each obstacle, on the even steps from 2."""

# Shapely cuts round joins by under 2 mm, and fills dents of up to 1% of the width that it adds.
_NEAR, _FAR = HALF_WIDTH - 0.004, HALF_WIDTH + 0.02


class Obstacles(NamedTuple):
    """What a proposal may have to follow: M forecast objects, then R red shapes. In the ego frame."""

    boxes: Floats
    """(M, 41, 6), as in `Traffic`."""
    speeds: Floats
    red_shapes: Packed
    red_centroids: Floats
    """(R, 2); NaN for a shape that holds the ego, which is never followed."""
    ranks: NDArray[np.int64]
    """(41, M + R). Of leaders that are equally near, the one of lowest rank is followed."""


def place_obstacles(path: Path, start: float, end: float, obstacles: Obstacles) -> tuple[Floats, Places]:
    """The (n, 2) middle line of the corridor between two arc lengths, and the obstacles' places in it."""
    vertices = path.line.points[path.arc.searchsorted(start) : path.arc.searchsorted(end, "right")]
    if len(vertices) < 2:
        # Past the path's end this is a single point.
        part = substring(shapely.LineString(path.line.points), start, end)
        vertices = shapely.get_coordinates(part).repeat(2, axis=0)
    places = np.zeros(obstacles.ranks.shape, np.int8)
    _place_obstacles(unindexed_line(vertices), obstacles, places)
    return vertices, places


def settle_border(places: Places, middle: Floats, obstacles: Obstacles, red_polygons: NDArray[Any]) -> None:
    """Replace every `BORDER`, by testing against NAVSIM's polygon."""
    corridor = shapely.buffer(shapely.linestrings(middle), HALF_WIDTH, quad_segs=16, cap_style="square")
    shapely.prepare(corridor)
    objects = len(obstacles.boxes)
    steps, indices = np.nonzero(places[:, :objects] == BORDER)
    boxes = Box(*obstacles.boxes[indices, steps].T)
    outlines = shapely.polygons(np.array([corner(boxes, index) for index in range(4)]).transpose(2, 0, 1))
    places[steps, indices] = INSIDE * shapely.intersects(corridor, outlines)
    is_followed = ~np.isnan(obstacles.red_centroids[:, 0])
    places[:, objects:] = INSIDE * (shapely.intersects(corridor, red_polygons) & is_followed)


@entry_point
def _place_obstacles(middle: Packed, obstacles: Obstacles, places: Places) -> None:
    index_line(middle)
    boxes, speeds, red_shapes, red_centroids, _ = obstacles
    caps = _bound_cap(middle, 0, 0), _bound_cap(middle, -1, len(middle.points) - 2)
    for index in range(places.shape[1]):
        place, red = OUTSIDE, index - len(boxes)
        if red >= 0 and not math.isnan(red_centroids[red, 0]):
            on_cap = touches(red_shapes, red, caps[0]) or touches(red_shapes, red, caps[1])
            place = _place(_distance_to_polygon(middle, red_shapes, red), on_cap)
        for step in range(2, STEPS, 2):
            if red < 0 and (step == 2 or speeds[index] > 0):
                box = box_of(boxes, index, step)
                on_cap = boxes_touch(box, caps[0]) or boxes_touch(box, caps[1])
                place = _place(distance_to_edges(middle, 0, box, _FAR), on_cap)
            places[step, index] = place


@inlined
def _place(distance: float, on_cap: bool) -> int:
    return INSIDE if distance < _NEAR else BORDER if distance < _FAR or on_cap else OUTSIDE


@inlined
def _bound_cap(middle: Packed, point: int, end_edge: int) -> Box:
    """A square that holds one end of the corridor. Shapely may drop a short edge, and so turn the end."""
    along = segment_box(*edge(middle.points, end_edge))
    half = HALF_WIDTH + 0.1 if along.half_length > 0.1 else math.sqrt(2) * _FAR
    return Box(middle.points[point, 0], middle.points[point, 1], along.cos, along.sin, half, half)


@inlined
def _distance_to_polygon(middle: Packed, shapes: Packed, index: int) -> float:
    """Exact between `_NEAR` and `_FAR`."""
    distance = _FAR
    for first in range(len(middle.points) - 1):
        if distance >= _NEAR:
            distance = distance_to_box(shapes, index, segment_box(*edge(middle.points, first)), distance)
    return distance
