"""The one chain of lanes that progress and lane keeping are measured against."""

import math

import numpy as np
import shapely

from ..drives.maps import RoadMap
from ..drives.poses import Floats, into_frame
from .geometry import corner, ego_box
from .paths import Path, make_path
from .route import misfit

_BLOCKS_AHEAD = 30


def centreline_lanes(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
    """The shortest way along the route from the ego's lane, without lane changes."""
    allowed = road_map.lanes_of(route)
    start = _start_lane(road_map, allowed, pose)
    goal = route[route.index(road_map.lanes[start].block) :][:_BLOCKS_AHEAD][-1]
    unsettled = set(allowed)
    # By lane: the cost of reaching it, and the way there. Dicts keep the order of arrival, which breaks ties.
    queue: dict[int, tuple[float, list[int]]] = {start: (0.0, [start])}
    settled = []
    while queue:
        lane = min(queue, key=lambda queued: queue[queued][0])
        cost, way = queue.pop(lane)
        if road_map.lanes[lane].block == goal:
            return way
        unsettled.remove(lane)
        settled.append(way)
        for following in road_map.lanes[lane].successors:
            if following in unsettled:
                total = cost + road_map.lanes[following].length
                if total < queue.get(following, (math.inf,))[0]:
                    queue[following] = total, [*way, following]
    return max(settled, key=len)


def _start_lane(road_map: RoadMap, lanes: list[int], pose: Floats) -> int:
    polygons = np.array([road_map.lanes[lane].polygon for lane in lanes], object)
    if under_axle := np.compress(shapely.intersects(polygons, shapely.Point(pose[:2])), lanes).tolist():
        return min(under_axle, key=lambda lane: misfit(road_map.lanes[lane], pose)[1])
    ego = ego_box(pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]))
    under_centre = shapely.contains(polygons, shapely.Point(ego.x, ego.y))
    if under_centre.any():
        return lanes[under_centre.argmax()]
    return lanes[
        shapely.distance(polygons, shapely.Polygon([corner(ego, index) for index in range(4)])).argmin()
    ]


def join_baselines(road_map: RoadMap, lanes: list[int], origin: Floats) -> Path:
    """The lanes' baselines end to end, repeated joints included, in the frame of `origin`."""
    points = np.concatenate([road_map.lanes[lane].baseline for lane in lanes])
    headings = np.concatenate([road_map.lanes[lane].headings for lane in lanes])
    return make_path(into_frame(origin, points), np.unwrap(headings) - origin[2])
