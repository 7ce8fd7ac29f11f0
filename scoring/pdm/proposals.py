"""PDM-Closed's proposals: the intelligent driver model (IDM) on one path, among objects at constant velocity."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.ops import substring

from ...common.compiling import Record, Records, entry_point, inlined, record_type
from ...drives.scene import AGENTS, Floats, Objects
from ..geometry.boxes import distance_between, ego_box
from ..geometry.paths import Path, pose_at, project
from ..geometry.polygons import Outlines, distance_to_box, pack_polygons, touches
from ..simulation.traffic import box_of
from ..vehicle import AXLE_TO_CENTRE, HALF_LENGTH, HALF_WIDTH, STEP_SECONDS, STEPS

_REACH = 100.0
# The most that are kept of static objects, then of each kind of agent.
_MOST = (50, 50, 25, 10)

_SPEED_SHARES = np.array([0.2, 0.4, 0.6, 0.8, 1.0])
_CORRIDOR_SECONDS = 5.0
_ACCELERATION, _BRAKING, _HEADWAY_SECONDS, _LEAST_GAP = 1.5, 3.0, 1.5, 1.0

_DRIVER = record_type(
    **dict.fromkeys(("target", "arc", "speed", "lead_arc", "lead_speed", "lead_length"), np.float64)
)


def forecast(seen: Objects) -> tuple[Objects, Floats]:
    """The objects kept, static ones first and each kind nearest first, and their (M, 41, 3) poses."""
    distances = np.hypot(seen.poses[:, 0] - AXLE_TO_CENTRE, seen.poses[:, 1])
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] <= _REACH]
    kinds = np.where(seen.categories < len(AGENTS), seen.categories + 1, 0)[order]
    kept = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_MOST)])
    objects = Objects(
        [seen.tracks[index] for index in kept],
        seen.categories[kept],
        seen.poses[kept],
        seen.sizes[kept],
        seen.velocities[kept],
    )

    # An agent moves along its box, forwards or backwards, and only on every second step.
    facing = np.column_stack([np.cos(objects.poses[:, 2]), np.sin(objects.poses[:, 2])])
    forwards = (facing * objects.velocities).sum(axis=1) > 0
    velocities = facing * (np.hypot(*objects.velocities.T) * np.where(forwards, 1, -1))[:, None]
    times = np.arange(STEPS) // 2 * 2 * STEP_SECONDS
    poses = np.repeat(objects.poses[:, None], STEPS, axis=1)
    poses[..., :2] += times[:, None] * velocities[:, None]
    return objects, poses


class Obstacles(NamedTuple):
    """What a proposal may have to follow: M forecast objects, then R red shapes."""

    boxes: Floats
    """(M, 41, 6), as in `Traffic`."""
    speeds: Floats
    red_shapes: Outlines
    ranks: NDArray[np.int64]
    """(41, M + R). Of leaders that are equally near, the one of lowest rank is followed."""


def propose(
    path: Path, obstacles: Obstacles, red_polygons: NDArray[Any], speed: float, speed_limit: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """(5, 41, 3) poses from the slowest proposal to the fastest, and the steps at which leaders tied.

    `red_polygons` are the red shapes in the ego frame, with None for one that is never a leader.
    """
    start = _arc_of(path, 0.0, 0.0)
    drivers = np.zeros(len(_SPEED_SHARES), _DRIVER)
    drivers["target"], drivers["arc"], drivers["speed"] = _SPEED_SHARES * speed_limit, start, speed
    corridor = _corridor(path, start, start + _CORRIDOR_SECONDS * speed_limit)
    poses, ties = np.empty((len(drivers), STEPS, 3)), np.zeros(STEPS, bool)
    arcs = np.full(obstacles.ranks.shape[1], -np.inf)
    for shape in np.flatnonzero(shapely.intersects(corridor, red_polygons)):
        arcs[len(obstacles.boxes) + shape] = _arc_of(path, *red_polygons[shape].centroid.coords[0])
    _unroll(drivers, path, pack_polygons([corridor], np.zeros(3)), obstacles, arcs, poses, ties)
    return poses, ties


@entry_point
def _arc_of(path: Path, x: float, y: float) -> float:
    return project(path, x, y)


def _corridor(path: Path, start: float, end: float) -> shapely.Polygon:
    vertices = path.line.points[(start <= path.arc) & (path.arc <= end)]
    line = (
        shapely.LineString(vertices)
        if len(vertices) > 1
        else substring(shapely.LineString(path.line.points), start, end)
    )
    return line.buffer(HALF_WIDTH, cap_style="square")


@entry_point
def _unroll(
    drivers: Records,
    path: Path,
    corridor: Outlines,
    obstacles: Obstacles,
    arcs: Floats,
    poses: Floats,
    ties: NDArray[np.bool_],
) -> None:
    """`arcs` is where each obstacle is on the path, or -inf outside the corridor. Red shapes' are given."""
    objects = len(obstacles.boxes)
    for step in range(STEPS):
        # Leaders are looked for on even steps only, so step 1 brakes for a leader of all zeros.
        if step > 0 and step % 2 == 0:
            for index in range(objects):
                box = box_of(obstacles.boxes, index, step)
                arcs[index] = project(path, box.x, box.y) if touches(corridor, 0, box) else -math.inf
            ties[step] = _find_leaders(drivers, poses, step, obstacles, arcs, path.arc[-1])
        for number, driver in enumerate(drivers):
            if step > 0:
                _advance(driver)
            poses[number, step, 0], poses[number, step, 1], poses[number, step, 2] = pose_at(path, driver.arc)


@inlined
def _find_leaders(
    drivers: Records, poses: Floats, step: int, obstacles: Obstacles, arcs: Floats, path_length: float
) -> bool:
    """Returns whether ranks had to decide."""
    objects, ranks, tied = len(obstacles.boxes), obstacles.ranks[step], False
    # NAVSIM reuses one record, so what a leader does not set is inherited from the slower proposal.
    lead_speed = lead_length = 0.0
    for number, driver in enumerate(drivers):
        pose = poses[number, step - 1]
        ego = ego_box(pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]))
        leader, gap = -1, math.inf
        for index in range(len(arcs)):
            if arcs[index] > driver.arc:
                if index < objects:
                    distance = distance_between(ego, box_of(obstacles.boxes, index, step))
                else:
                    distance = distance_to_box(obstacles.red_shapes, index - objects, ego)
                tied |= distance == gap and leader < objects
                if distance < gap or (distance == gap and ranks[index] < ranks[leader]):
                    leader, gap = index, distance
        if leader < 0:
            lead_length = HALF_LENGTH
        elif leader < objects:
            lead = box_of(obstacles.boxes, leader, step)
            lead_speed = obstacles.speeds[leader] * (lead.cos * ego.cos + lead.sin * ego.sin)
        driver.lead_arc = path_length if leader < 0 else driver.arc + gap
        driver.lead_speed, driver.lead_length = lead_speed, lead_length
    return tied


@inlined
def _advance(driver: Record) -> None:
    speed = driver.speed
    closing = speed * (speed - driver.lead_speed) / (2 * math.sqrt(_ACCELERATION * _BRAKING))
    wanted_gap = _LEAST_GAP + _HEADWAY_SECONDS * speed + closing
    gap = max(driver.lead_arc - driver.arc - driver.lead_length, _LEAST_GAP)
    acceleration = _ACCELERATION * (1 - (speed / driver.target) ** 10 - (wanted_gap / gap) ** 2)
    driver.arc += STEP_SECONDS * speed
    driver.speed += STEP_SECONDS * max(acceleration, -_BRAKING)
