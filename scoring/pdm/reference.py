"""The PDM-Closed planner, whose progress is what other plans' progress is measured against."""

import math
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from ...drives.scene import Floats, Frame, Objects, into_frame, out_of_frame
from ...tables.epdms import epdms
from ..geometry.boxes import corner, ego_box
from ..geometry.paths import shifted_left
from ..rules.evaluate import Workspace, World, judge, progress_share, rule_scores, safe_progress
from ..simulation.traffic import make_traffic
from ..vehicle import STEPS
from .proposals import Obstacles, forecast, propose
from .surroundings import Surroundings

_SPEED_WITHOUT_LIMIT = 15.0
_EGO = shapely.Polygon([corner(ego_box(0.0, 0.0, 1.0, 0.0), index) for index in range(4)])


class Proposals(NamedTuple):
    poses: Floats
    """(15, 41, 3) in the ego frame: five speeds on the centreline, then 1 m to its right, then its left."""
    scores: Floats
    """Against the forecast."""

    @property
    def best(self) -> Floats:
        return self.poses[self.scores.argmax()]


def plan_reference(frame: Frame, around: Surroundings, workspace: Workspace) -> Proposals:
    """Plan from the current frame alone."""
    objects, object_poses = forecast(frame.objects)
    traffic = make_traffic(objects, object_poses)
    red_lanes, red_shapes = around.red_lights([frame], around.route)
    red_shapes.flags[:] = -1  # Red now is red in every frame.
    red_in_map = np.array([lane.polygon for lane in red_lanes], object)
    red_polygons = shapely.transform(red_in_map, lambda points: into_frame(frame.pose, points))
    red_polygons[shapely.contains(red_polygons, _EGO)] = None

    ranks = np.zeros((STEPS, len(object_poses) + len(red_lanes)), np.int64)
    obstacles = Obstacles(traffic.boxes, np.hypot(*objects.velocities.T), red_shapes, ranks)
    speed_limit = around.road_map.lanes[around.centreline_lanes[0]].speed_limit or _SPEED_WITHOUT_LIMIT
    centreline, ranked, proposals = around.road.centreline, np.zeros(STEPS, bool), []
    for path in (centreline, shifted_left(centreline, -1.0), shifted_left(centreline, 1.0)):
        # Ties are rare and ranking is slow, so a step is ranked only once a tie has been met there.
        while True:
            poses, ties = propose(path, obstacles, red_polygons, frame.dynamics[0], speed_limit)
            if not (ties & ~ranked).any():
                break
            for step in np.flatnonzero(ties & ~ranked):
                ranks[step] = _index_ranks(
                    objects, out_of_frame(frame.pose, object_poses[:, step]), red_in_map
                )
            ranked |= ties
        proposals.append(poses)

    poses = np.concatenate(proposals)
    world = World(around.road, traffic, red_shapes, frame.dynamics, past=np.empty((0, 3)))
    scores = rule_scores(judge(world, poses, workspace))
    scores["ego_progress"] = progress_share(scores["ego_progress"], safe_progress(scores).max())
    return Proposals(poses, epdms(scores))


def _index_ranks(objects: Objects, poses: Floats, red_polygons: NDArray[Any]) -> NDArray[np.int64]:
    """The order in which NAVSIM's spatial index returns obstacles, from their bounds in the map's frame."""
    cos, sin = np.abs(np.cos(poses[:, 2:])), np.abs(np.sin(poses[:, 2:]))
    reach = (objects.sizes * cos + objects.sizes[:, ::-1] * sin) / 2
    bounds = shapely.box(*(poses[:, :2] - reach).T, *(poses[:, :2] + reach).T)
    tree = shapely.STRtree(np.concatenate([bounds, red_polygons]), node_capacity=10)
    return np.argsort(tree.query(shapely.box(-math.inf, -math.inf, math.inf, math.inf)))
