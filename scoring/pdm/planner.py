"""The PDM-Closed planner, whose progress is the reference for ego progress.

It rolls out the intelligent driver model (IDM) at five speeds along three paths, among objects forecast at
constant velocity, and keeps the proposal that scores best. Poses are rear-axle x, y and heading.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.ops import substring

from ...common.compiling import Record, Records, entry_point, inlined, record_type
from ...drives.scene import AGENTS, Floats, Frame, Objects, into_frame, out_of_frame
from ...drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH, HALF_WIDTH, STEP_SECONDS, STEPS
from ...tables.epdms import epdms
from ..geometry.boxes import corner, distance_between, ego_box
from ..geometry.polygons import (
    Packed,
    Path,
    distance_to_box,
    offset_path,
    pack_polygons,
    pose_at,
    project,
    touches,
)
from ..rules.evaluate import (
    Workspace,
    World,
    evaluate_plans,
    progress_share,
    raw_sub_scores,
    safe_progress,
)
from ..simulation.traffic import box_of, make_traffic
from .route import LocalMap

_FORECAST_RADIUS = 100.0
# The most that are kept of static objects, then of each kind of agent.
_MAX_OBJECTS = (50, 50, 25, 10)

_SPEED_SHARES = np.array([0.2, 0.4, 0.6, 0.8, 1.0])
_CORRIDOR_SECONDS = 5.0
_ACCELERATION, _BRAKING, _HEADWAY_SECONDS, _MIN_GAP = 1.5, 3.0, 1.5, 1.0

_IDM_STATE = record_type(
    **dict.fromkeys(("target", "arc", "speed", "lead_arc", "lead_speed", "lead_length"), np.float64)
)

_DEFAULT_SPEED_LIMIT = 15.0
_EGO = shapely.Polygon([corner(ego_box(0.0, 0.0, 1.0, 0.0), index) for index in range(4)])


def forecast(seen: Objects) -> tuple[Objects, Floats]:
    """The objects kept, static ones first and each kind nearest first, and their (M, 41, 3) poses."""
    distances = np.hypot(seen.poses[:, 0] - AXLE_TO_CENTRE, seen.poses[:, 1])
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] <= _FORECAST_RADIUS]
    kinds = np.where(seen.categories < len(AGENTS), seen.categories + 1, 0)[order]
    kept = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_MAX_OBJECTS)])
    tracks, categories = [seen.tracks[index] for index in kept], seen.categories[kept]
    objects = Objects(tracks, categories, seen.poses[kept], seen.sizes[kept], seen.velocities[kept])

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
    red_shapes: Packed
    ranks: NDArray[np.int64]
    """(41, M + R). Of leaders that are equally near, the one of lowest rank is followed."""


def propose(
    path: Path, obstacles: Obstacles, red_polygons: NDArray[Any], speed: float, speed_limit: float
) -> tuple[Floats, NDArray[np.bool_]]:
    """(5, 41, 3) poses from the slowest proposal to the fastest, and the steps at which leaders tied.

    `red_polygons` are the red shapes in the ego frame, with None for one that is never a leader.
    """
    start = _arc_of(path, 0.0, 0.0)
    idms = np.zeros(len(_SPEED_SHARES), _IDM_STATE)
    idms["target"], idms["arc"], idms["speed"] = _SPEED_SHARES * speed_limit, start, speed
    corridor = _corridor(path, start, start + _CORRIDOR_SECONDS * speed_limit)
    poses, ties = np.empty((len(idms), STEPS, 3)), np.zeros(STEPS, bool)
    arcs = np.full(obstacles.ranks.shape[1], -np.inf)
    for shape in np.flatnonzero(shapely.intersects(corridor, red_polygons)):
        arcs[len(obstacles.boxes) + shape] = _arc_of(path, *red_polygons[shape].centroid.coords[0])
    _roll_out_idm(idms, path, pack_polygons([corridor], np.zeros(3)), obstacles, arcs, poses, ties)
    return poses, ties


@entry_point
def _arc_of(path: Path, x: float, y: float) -> float:
    return project(path, x, y)


def _corridor(path: Path, start: float, end: float) -> shapely.Polygon:
    vertices = path.line.points[(start <= path.arc) & (path.arc <= end)]
    if len(vertices) > 1:
        line = shapely.LineString(vertices)
    else:
        line = substring(shapely.LineString(path.line.points), start, end)
    return line.buffer(HALF_WIDTH, cap_style="square")


@entry_point
def _roll_out_idm(
    idms: Records,
    path: Path,
    corridor: Packed,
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
            ties[step] = _find_leaders(idms, poses, step, obstacles, arcs, path.arc[-1])
        for number, idm in enumerate(idms):
            if step > 0:
                _step_idm(idm)
            poses[number, step, 0], poses[number, step, 1], poses[number, step, 2] = pose_at(path, idm.arc)


@inlined
def _find_leaders(
    idms: Records, poses: Floats, step: int, obstacles: Obstacles, arcs: Floats, path_length: float
) -> bool:
    """Returns whether ranks had to decide."""
    objects, ranks, tied = len(obstacles.boxes), obstacles.ranks[step], False
    # NAVSIM reuses one record, so what a leader does not set is inherited from the slower proposal.
    lead_speed = lead_length = 0.0
    for number, idm in enumerate(idms):
        pose = poses[number, step - 1]
        ego = ego_box(pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]))
        leader, gap = -1, math.inf
        for index in range(len(arcs)):
            if arcs[index] > idm.arc:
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
        idm.lead_arc = path_length if leader < 0 else idm.arc + gap
        idm.lead_speed, idm.lead_length = lead_speed, lead_length
    return tied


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
    red_polygons = shapely.transform(red_in_map, lambda points: into_frame(frame.pose, points))
    red_polygons[shapely.contains(red_polygons, _EGO)] = None

    ranks = np.zeros((STEPS, len(object_poses) + len(red_lanes)), np.int64)
    obstacles = Obstacles(traffic.boxes, np.hypot(*objects.velocities.T), red_shapes, ranks)
    speed_limit = local_map.road_map.lanes[local_map.centreline_lanes[0]].speed_limit or _DEFAULT_SPEED_LIMIT
    centreline, ranked, proposals = local_map.road.centreline, np.zeros(STEPS, bool), []
    for path in (centreline, offset_path(centreline, -1.0), offset_path(centreline, 1.0)):
        # Ties are rare and ranking is slow, so a step is ranked only once a tie has been met there.
        while True:
            poses, ties = propose(path, obstacles, red_polygons, frame.dynamics[0], speed_limit)
            if not (ties & ~ranked).any():
                break
            for step in np.flatnonzero(ties & ~ranked):
                poses_in_map = out_of_frame(frame.pose, object_poses[:, step])
                ranks[step] = _index_ranks(objects, poses_in_map, red_in_map)
            ranked |= ties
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
