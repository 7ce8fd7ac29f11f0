"""The sub-scores about where the ego drives: drivable area, driving direction, lights and lane keeping."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import Record, Records, compiled, inlined, record_type
from ...drives.vehicle import HALF_LENGTH, HALF_WIDTH, STEPS, STEPS_PER_FRAME
from ..geometry.boxes import Box, bounds, corner
from ..geometry.grid import Cells, cell_at, flags_at, near_centreline
from ..geometry.polygons import Packed, Path, contains, overlaps, touches

DRIVABLE, ON_ROUTE, INTERSECTION = 1, 2, 4
DIRECTION_WINDOW_STEPS = 11
LANE_KEEPING_STEPS = 20
NEVER = -1

EGO_STATE = record_type(**dict.fromkeys(("x", "y", "cos", "sin", "speed", "off_route_metres"), np.float64))
"""One simulated step in the ego frame: the box centre (m), the heading, and the unsigned speed (m/s)."""


class Road(NamedTuple):
    """The map around the ego, in the ego frame."""

    areas: Packed
    """Flagged `DRIVABLE`, `ON_ROUTE` or `INTERSECTION`."""
    lanes: Packed
    centreline: Path


@inlined
def box_at(states: Records, step: int) -> Box:
    pose = states[step]
    return Box(pose.x, pose.y, pose.cos, pose.sin, HALF_LENGTH, HALF_WIDTH)


@inlined
def is_in(road: Road, cells: Cells, x: float, y: float, kind: int) -> bool:
    cell = cell_at(cells, road.areas, road.centreline.line, x, y)
    return flags_at(cells, road.areas, cell, x, y, kind) != 0


@inlined
def _is_off_road(road: Road, cells: Cells, ego: Box) -> bool:
    for index in range(4):
        x, y = corner(ego, index)
        if not is_in(road, cells, x, y, DRIVABLE):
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
def check_drivable_area(result: Record, states: Records, road: Road, cells: Cells) -> None:
    result.off_road_step = NEVER
    for step in range(STEPS):
        if _is_off_road(road, cells, box_at(states, step)):
            result.off_road_step = step
            return


@compiled
def check_direction_and_lane(result: Record, states: Records, road: Road, cells: Cells) -> None:
    """Both rules follow the box centre, and both pause inside an intersection."""
    result.off_route_metres, result.off_route_step, result.lane_step = 0.0, NEVER, NEVER
    recent_metres, steps_off_centre = 0.0, 0
    for step in range(STEPS):
        pose = states[step]
        cell = cell_at(cells, road.areas, road.centreline.line, pose.x, pose.y)
        flags = flags_at(cells, road.areas, cell, pose.x, pose.y, ON_ROUTE | INTERSECTION)
        pose.off_route_metres = 0.0
        if step >= DIRECTION_WINDOW_STEPS:
            recent_metres -= states[step - DIRECTION_WINDOW_STEPS].off_route_metres
        if step > 0 and flags == 0:
            dx, dy = pose.x - states[step - 1].x, pose.y - states[step - 1].y
            pose.off_route_metres = math.sqrt(dx * dx + dy * dy)
            recent_metres += pose.off_route_metres
            if recent_metres > result.off_route_metres:
                result.off_route_metres, result.off_route_step = recent_metres, step
        if result.lane_step == NEVER and not flags & INTERSECTION:
            in_lane = near_centreline(cells, road.centreline.line, cell, pose.x, pose.y)
            steps_off_centre = 0 if in_lane else steps_off_centre + 1
            if steps_off_centre == LANE_KEEPING_STEPS:
                result.lane_step = step


@compiled
def check_lights(result: Record, states: Records, red_shapes: Packed) -> None:
    """Bit f of a shape's flags says that it is red in frame f."""
    result.red_step = result.red_shape = NEVER
    for step in range(STEPS):
        ego, frame = box_at(states, step), 1 << step // STEPS_PER_FRAME
        for shape in range(len(red_shapes.shapes)):
            if red_shapes.flags[shape] & frame and touches(red_shapes, shape, ego):
                result.red_step, result.red_shape = step, shape
                return
