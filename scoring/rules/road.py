"""The sub-scores about where the ego drives: drivable area, driving direction, lights and lane keeping."""

import math
from typing import NamedTuple

from ...common.compiling import Record, compiled, inlined
from ...drives.vehicle import STEPS, STEPS_PER_FRAME
from ..geometry.boxes import Box, bounds, corner
from ..geometry.grid import Cells, flags_at, near_centreline, recall_flags
from ..geometry.paths import Path
from ..geometry.polygons import Packed, contains, overlaps, touches
from .footprints import box_at

DRIVABLE, ON_ROUTE, INTERSECTION = 1, 2, 4
DIRECTION_WINDOW_STEPS = 11
LANE_KEEPING_STEPS = 20
NEVER = -1


class Road(NamedTuple):
    """The map around the ego, in the ego frame."""

    areas: Packed
    """Flagged `DRIVABLE`, `ON_ROUTE` or `INTERSECTION`."""
    lanes: Packed
    centreline: Path


@inlined
def areas_at(road: Road, cells: Cells, x: float, y: float, kinds: int) -> int:
    """Those of the `kinds` of area that the point is in."""
    return flags_at(cells, road.areas, road.centreline.line, x, y, kinds)


@inlined
def _is_off_road(road: Road, cells: Cells, ego: Box) -> bool:
    for index in range(4):
        x, y = corner(ego, index)
        if not areas_at(road, cells, x, y, DRIVABLE):
            return True
    return False


@compiled
def is_out_of_lane(road: Road, cells: Cells, ego: Box) -> bool:
    """Off the road, or with corners in several lanes and no lane that holds all four."""
    if _is_off_road(road, cells, ego):
        return True
    lanes_entered, extent = 0, bounds(ego)
    for lane in range(len(road.lanes.shapes)):
        if overlaps(road.lanes.shapes[lane], *extent):
            corners = 0
            for index in range(4):
                x, y = corner(ego, index)
                corners += contains(road.lanes, lane, x, y)
            if corners == 4:
                return False
            lanes_entered += corners > 0
    return lanes_entered > 1


@compiled
def check_drivable_area(result: Record, egos: Record, slot: int, road: Road, cells: Cells) -> None:
    result.off_road_step = NEVER
    for step in range(STEPS):
        for index in range(4):
            found = recall_flags(cells, egos.corner_pixels[index, step, slot], DRIVABLE)
            if found != DRIVABLE:
                x, y = corner(box_at(egos, step, slot), index)
                if found == 0 or not areas_at(road, cells, x, y, DRIVABLE):
                    result.off_road_step = step
                    return


@compiled
def check_direction_and_lane(result: Record, egos: Record, slot: int, road: Road, cells: Cells) -> None:
    """Both rules follow the box centre, and both pause inside an intersection."""
    recent_metres, most_metres, worst_step, lane_steps = 0.0, 0.0, NEVER, 0
    for step in range(STEPS):
        flags = recall_flags(cells, egos.centre_pixel[step, slot], ON_ROUTE | INTERSECTION)
        if flags < 0:
            x, y = egos.x[step, slot], egos.y[step, slot]
            flags = areas_at(road, cells, x, y, ON_ROUTE | INTERSECTION)
        egos.off_route_metres[step] = 0.0
        if step >= DIRECTION_WINDOW_STEPS:
            recent_metres -= egos.off_route_metres[step - DIRECTION_WINDOW_STEPS]
        if step > 0 and flags == 0:
            dx, dy = egos.x[step, slot] - egos.x[step - 1, slot], egos.y[step, slot] - egos.y[step - 1, slot]
            egos.off_route_metres[step] = math.sqrt(dx * dx + dy * dy)
            recent_metres += egos.off_route_metres[step]
            if recent_metres > most_metres:
                most_metres, worst_step = recent_metres, step
        egos.lane_steps[lane_steps] = step
        lane_steps += flags & INTERSECTION == 0
    result.off_route_metres, result.off_route_step = most_metres, worst_step
    result.lane_step = _find_lane_departure(egos, slot, lane_steps, road, cells)


@inlined
def _find_lane_departure(egos: Record, slot: int, lane_steps: int, road: Road, cells: Cells) -> int:
    """The step that completes the first run of `LANE_KEEPING_STEPS` off the centreline, or `NEVER`.

    A run is tested from its end, as in Boyer-Moore search: one step on the centreline rules out all before.
    """
    last, untested = LANE_KEEPING_STEPS - 1, 0
    while last < lane_steps:
        for at in range(last, untested - 1, -1):
            x, y = egos.x[egos.lane_steps[at], slot], egos.y[egos.lane_steps[at], slot]
            if near_centreline(cells, road.areas, road.centreline.line, x, y):
                last, untested = at + LANE_KEEPING_STEPS, last + 1
                break
        else:
            return egos.lane_steps[last]
    return NEVER


@compiled
def check_lights(result: Record, egos: Record, slot: int, red_shapes: Packed) -> None:
    """Bit f of a shape's flags says that it is red in frame f."""
    result.red_step = result.red_shape = NEVER
    for step in range(STEPS):
        ego, frame = box_at(egos, step, slot), 1 << step // STEPS_PER_FRAME
        for shape in range(len(red_shapes.shapes)):
            if red_shapes.flags[shape] & frame and touches(red_shapes, shape, ego):
                result.red_step, result.red_shape = step, shape
                return
