"""The PDM-Closed planner, whose progress is the reference for ego progress.

It rolls out the intelligent driver model (IDM) at five speeds along three paths, among objects forecast at
constant velocity, and keeps the proposal that scores best. Poses are rear-axle x, y and heading.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ...common.compiling import Record, Records, entry_point, inlined, record_type
from ...drives.scene import AGENTS, CATEGORIES, Floats, Frame, Objects, into_frame, out_of_frame
from ...drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH, STEP_SECONDS, STEPS
from ...tables.epdms import epdms
from ..geometry.boxes import distance_between, ego_box
from ..geometry.paths import Path, make_path, pose_at, project
from ..geometry.polygons import distance_to_box
from ..rules.evaluate import (
    Workspace,
    World,
    evaluate_plans,
    progress_share,
    raw_sub_scores,
    safe_progress,
)
from ..simulation.traffic import box_of, make_traffic
from .corridor import BORDER, OUTSIDE, Obstacles, Places, place_obstacles, settle_border
from .route import LocalMap, footprint_at

_FORECAST_RADIUS = 100.0
# The most that are kept of static objects, then of each kind of agent.
_MAX_OBJECTS = (50, 50, 25, 10)
_KIND_OF_CATEGORY = np.array([AGENTS.index(name) + 1 if name in AGENTS else 0 for name in CATEGORIES])

_SPEED_SHARES = np.array([0.2, 0.4, 0.6, 0.8, 1.0])
_CORRIDOR_SECONDS = 5.0
_ACCELERATION, _BRAKING, _HEADWAY_SECONDS, _MIN_GAP = 1.5, 3.0, 1.5, 1.0

_IDM_STATE = record_type(
    **dict.fromkeys(("target", "arc", "speed", "lead_arc", "lead_speed", "lead_length"), np.float64)
)

_DEFAULT_SPEED_LIMIT = 15.0
# An agent moves only on every second step.
_FORECAST_SECONDS = np.arange(STEPS) // 2 * 2 * STEP_SECONDS


def forecast(seen: Objects) -> tuple[Objects, Floats]:
    """The objects kept, static ones first and each kind nearest first, and their (M, 41, 3) poses."""
    distances = np.hypot(seen.poses[:, 0] - AXLE_TO_CENTRE, seen.poses[:, 1])
    order = distances.argsort(kind="stable")
    order = order[distances[order] <= _FORECAST_RADIUS]
    kinds = _KIND_OF_CATEGORY[seen.categories[order]]
    kept = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_MAX_OBJECTS)])
    start, sizes, velocities = (each.take(kept, axis=0) for each in (seen.poses, seen.sizes, seen.velocities))
    objects = Objects(
        [seen.tracks[at] for at in kept.tolist()], seen.categories[kept], start, sizes, velocities
    )

    # An agent moves along its box, forwards or backwards.
    cos, sin, (vx, vy) = np.cos(start[:, 2]), np.sin(start[:, 2]), velocities.T
    speeds = np.hypot(vx, vy) * np.where(cos * vx + sin * vy > 0, 1, -1)
    poses = start[:, None].repeat(STEPS, axis=1)
    poses[..., 0] += (cos * speeds)[:, None] * _FORECAST_SECONDS
    poses[..., 1] += (sin * speeds)[:, None] * _FORECAST_SECONDS
    return objects, poses


@entry_point
def _arc_of(path: Path, x: float, y: float) -> float:
    return project(path, x, y)


def propose(
    path: Path, obstacles: Obstacles, places: Places, start: float, speed: float, speed_limit: float
) -> tuple[Floats, NDArray[np.bool_], bool]:
    """(5, 41, 3) poses from the slowest proposal to the fastest, starting at the arc length `start`.

    Also returns the steps at which leaders tied, and whether any leader was on the corridor's border.
    """
    idms = np.zeros(len(_SPEED_SHARES), _IDM_STATE)
    idms["target"], idms["arc"], idms["speed"] = _SPEED_SHARES * speed_limit, start, speed
    poses, ties = np.empty((len(idms), STEPS, 3)), np.zeros(STEPS, bool)
    return poses, ties, _roll_out_idm(idms, path, obstacles, places, np.empty(places.shape[1]), poses, ties)


@entry_point
def _roll_out_idm(
    idms: Records,
    path: Path,
    obstacles: Obstacles,
    places: Places,
    arcs: Floats,
    poses: Floats,
    ties: NDArray[np.bool_],
) -> bool:
    """`arcs` is scratch for where each obstacle is on the path, or -inf outside the corridor."""
    (boxes, speeds, _, red_centroids, _), led_from_border = obstacles, False
    for step in range(STEPS):
        # Leaders are looked for on even steps only, so step 1 brakes for a leader of all zeros.
        if step > 0 and step % 2 == 0:
            for index in range(len(arcs)):
                if places[step, index] == OUTSIDE:
                    arcs[index] = -math.inf
                elif index < len(boxes) and (step == 2 or speeds[index] > 0):
                    arcs[index] = project(path, boxes[index, step, 0], boxes[index, step, 1])
                elif step == 2:
                    red = index - len(boxes)
                    arcs[index] = project(path, red_centroids[red, 0], red_centroids[red, 1])
            ties[step], on_border = _find_leaders(idms, poses, step, obstacles, places, arcs, path.arc[-1])
            led_from_border |= on_border
        for number in range(len(idms)):
            idm = idms[number]
            if step > 0:
                _step_idm(idm)
            poses[number, step, 0], poses[number, step, 1], poses[number, step, 2] = pose_at(path, idm.arc)
    return led_from_border


@inlined
def _find_leaders(
    idms: Records,
    poses: Floats,
    step: int,
    obstacles: Obstacles,
    places: Places,
    arcs: Floats,
    path_length: float,
) -> tuple[bool, bool]:
    """Returns whether ranks had to decide, and whether a leader is on the corridor's border."""
    objects, ranks, tied, on_border = len(obstacles.boxes), obstacles.ranks[step], False, False
    # NAVSIM reuses one record, so what a leader does not set is inherited from the slower proposal.
    lead_speed = lead_length = 0.0
    for number in range(len(idms)):
        idm, pose = idms[number], poses[number, step - 1]
        ego = ego_box(pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]))
        leader, gap, inherited, is_tie = -1, math.inf, lead_speed, False
        for index in range(len(arcs)):
            if arcs[index] > idm.arc:
                if index < objects:
                    box = box_of(obstacles.boxes, index, step)
                    distance = distance_between(ego, box)
                    speed = obstacles.speeds[index] * (box.cos * ego.cos + box.sin * ego.sin)
                else:
                    distance = distance_to_box(obstacles.red_shapes, index - objects, ego, gap + 1)
                    speed = inherited
                # A tie matters only at the least gap, and between different speeds.
                is_tie = distance >= gap and (is_tie or (distance == gap and speed != lead_speed))
                if distance < gap or (distance == gap and ranks[index] < ranks[leader]):
                    leader, gap, lead_speed = index, distance, speed
        if leader < 0:
            lead_length = HALF_LENGTH
        tied |= is_tie
        on_border |= leader >= 0 and places[step, leader] == BORDER
        idm.lead_arc = path_length if leader < 0 else idm.arc + gap
        idm.lead_speed, idm.lead_length = lead_speed, lead_length
    return tied, on_border


@inlined
def _step_idm(idm: Record) -> None:
    speed = idm.speed
    closing = speed * (speed - idm.lead_speed) / (2 * math.sqrt(_ACCELERATION * _BRAKING))
    wanted_gap = _MIN_GAP + _HEADWAY_SECONDS * speed + closing
    gap = max(idm.lead_arc - idm.arc - idm.lead_length, _MIN_GAP)
    acceleration = _ACCELERATION * (1 - (speed / idm.target) ** 10 - (wanted_gap / gap) ** 2)
    idm.arc += STEP_SECONDS * speed
    idm.speed += STEP_SECONDS * max(acceleration, -_BRAKING)


class Proposals(NamedTuple):
    poses: Floats
    """(15, 41, 3) in the ego frame: five speeds on the centreline, then 1 m to its right, then its left."""
    scores: Floats
    """(15,) EPDMS against the forecast."""

    @property
    def best(self) -> Floats:
        return self.poses[self.scores.argmax()]


def plan_reference(frame: Frame, local_map: LocalMap, workspace: Workspace) -> Proposals:
    """Plan from the current frame alone."""
    objects, object_poses = forecast(frame.objects)
    traffic = make_traffic(objects, object_poses)
    red_lanes, red_shapes = local_map.red_lights([frame], local_map.route)
    red_shapes.flags[:] = -1  # Red now is red in every frame.
    red_in_map = np.array([lane.polygon for lane in red_lanes], object)
    centroids = np.empty((0, 2))
    if red_lanes:
        centroids = into_frame(frame.pose, shapely.get_coordinates(shapely.centroid(red_in_map)))
        centroids[shapely.contains(red_in_map, footprint_at(frame.pose))] = np.nan

    ranks, ranked = np.zeros((STEPS, len(object_poses) + len(red_lanes)), np.int64), np.zeros(STEPS, bool)
    obstacles = Obstacles(traffic.boxes, np.hypot(*objects.velocities.T), red_shapes, centroids, ranks)
    speed_limit = local_map.road_map.lanes[local_map.centreline_lanes[0]].speed_limit or _DEFAULT_SPEED_LIMIT
    centreline, proposals = local_map.road.centreline, []
    beside = [make_path(centreline.line.points, centreline.headings, offset=metres) for metres in (-1.0, 1.0)]
    for path in (centreline, *beside):
        start = _arc_of(path, 0.0, 0.0)
        middle, places = place_obstacles(path, start, start + _CORRIDOR_SECONDS * speed_limit, obstacles)
        # Settling the border and ranking are slow, so each is done only once a roll-out has needed it.
        while True:
            poses, ties, on_border = propose(path, obstacles, places, start, frame.dynamics[0], speed_limit)
            if on_border:
                red_polygons = shapely.transform(red_in_map, lambda points: into_frame(frame.pose, points))
                settle_border(places, middle, obstacles, red_polygons)
            elif len(steps := (ties > ranked).nonzero()[0]):
                for step in steps:
                    poses_in_map = out_of_frame(frame.pose, object_poses[:, step])
                    ranks[step] = _index_ranks(objects, poses_in_map, red_in_map)
                ranked |= ties
            else:
                break
        proposals.append(poses)

    poses = np.concatenate(proposals)
    world = World(local_map.road, traffic, red_shapes, frame.dynamics, past=np.empty((0, 3)))
    scores = raw_sub_scores(evaluate_plans(world, poses, workspace))
    scores["ego_progress"] = progress_share(scores["ego_progress"], safe_progress(scores).max())
    return Proposals(poses, epdms(scores))


def _index_ranks(objects: Objects, poses: Floats, red_polygons: NDArray[Any]) -> NDArray[np.int64]:
    """The order in which NAVSIM's spatial index returns obstacles, from their bounds in the map's frame."""
    cos, sin = np.abs(np.cos(poses[:, 2:])), np.abs(np.sin(poses[:, 2:]))
    extent = (objects.sizes * cos + objects.sizes[:, ::-1] * sin) / 2
    bounds = shapely.box(*(poses[:, :2] - extent).T, *(poses[:, :2] + extent).T)
    tree = shapely.STRtree(np.concatenate([bounds, red_polygons]), node_capacity=10)
    return np.argsort(tree.query(shapely.box(-math.inf, -math.inf, math.inf, math.inf)))
