"""A logged route, repaired as PDM-Closed does, and the centreline along it."""

import math
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import shapely

from ...common.errors import InputError, some_of
from ...drives.road_map import Lane, RoadMap, square_around
from ...drives.scene import Floats, Frame, into_frame
from ..geometry.boxes import corner, ego_box, wrap
from ..geometry.paths import Path, make_path

_BLOCKS_BACKWARDS = 15
_BLOCKS_FORWARDS = 30

_BLOCKS_AHEAD = 30


def logged_route(road_map: RoadMap, frame: Frame) -> list[int]:
    ids = list(dict.fromkeys(frame.route))
    if not ids:
        raise InputError("The route is empty, so progress has no meaning. Leave this token out.")
    if unknown := [id for id in ids if id not in road_map.block_index]:
        raise InputError(
            f"The route is broken: the map has no block {some_of(unknown)}. "
            "Check that the maps are those that the logs were made with."
        )
    return [road_map.block_index[id] for id in ids]


def repair(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
    """Join the route to the ego, fill its gaps, and cut it where it first crosses itself."""
    route = _joined_to_ego(road_map, route, pose)
    filled = route[:1]
    for block, following in pairwise(route):
        if block not in road_map.blocks[following].predecessors:
            filled += _search(road_map, block, {following}, _BLOCKS_FORWARDS, "successors")[1:-1]
        filled.append(following)
    return list(dict.fromkeys(_before_first_loop(road_map, filled)))


def misfit(lane: Lane, pose: Floats) -> tuple[float, float]:
    """Distance and absolute heading difference to the lane's nearest baseline vertex."""
    distances = np.hypot(*(lane.baseline - pose[:2]).T)
    nearest = distances.argmin()
    return distances[nearest], abs(wrap(lane.headings[nearest] - pose[2]))


def _joined_to_ego(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
    distances = _blocks_under_ego(road_map, route, pose)
    own = min(distances, key=distances.__getitem__)
    if own in route:
        return route
    if behind := _search(road_map, route[0], distances, _BLOCKS_BACKWARDS, "predecessors"):
        return behind[:0:-1] + route
    if ahead := _search(road_map, own, route[:3], _BLOCKS_FORWARDS, "successors"):
        return ahead + route[route.index(ahead[-1]) + 1 :]
    return route


def _blocks_under_ego(road_map: RoadMap, route: list[int], pose: Floats) -> dict[int, float]:
    """The blocks that the ego may be in, each with the distance to its nearest suitable lane."""
    candidates = road_map.blocks_touching(square_around(pose, 1.0)) or road_map.nearest_blocks(pose)
    fitting: dict[int, float] = {}
    nearest = dict.fromkeys(candidates, math.inf)
    for block in candidates:
        for lane in road_map.blocks[block].lanes:
            distance, turn = misfit(road_map.lanes[lane], pose)
            nearest[block] = min(nearest[block], distance)
            if distance < 3 and turn < math.pi / 4:
                fitting[block] = min(fitting.get(block, math.inf), distance)
    return {block: distance for block, distance in fitting.items() if block in route} or fitting or nearest


def _search(road_map: RoadMap, start: int, goals: Collection[int], most: int, links: str) -> list[int]:
    """A shortest chain of at most `most` blocks from `start` to a goal, or an empty list.

    NAVSIM's search keeps no visited set, and takes exponential time when it fails. This finds the same
    chain: the goal is the one that it would reach first, and a block's parent the one it would visit last.
    """
    visited, by_first_visit, by_last_visit = {start}, [start], [start]
    parents: dict[int, int] = {}
    for _ in range(most):
        if reached := [block for block in by_first_visit if block in goals]:
            chain = reached[:1]
            while chain[-1] != start:
                chain.append(parents[chain[-1]])
            return chain[::-1]
        level: dict[int, int] = {}
        for parent in by_last_visit:
            for block in getattr(road_map.blocks[parent], links):
                if block not in visited:
                    level.pop(block, None)
                    level[block] = parent
        children = (block for parent in by_first_visit for block in getattr(road_map.blocks[parent], links))
        by_first_visit, by_last_visit = (
            [block for block in dict.fromkeys(children) if block in level],
            list(level),
        )
        visited.update(level)
        parents |= level
    return []


def _before_first_loop(road_map: RoadMap, route: list[int]) -> list[int]:
    places = [place for place, block in enumerate(route) if road_map.blocks[block].is_connector]
    polygons = np.array([road_map.blocks[route[place]].polygon for place in places], object)
    for later, earlier in sorted(shapely.STRtree(polygons).query(polygons).T.tolist()):
        if earlier < later and shapely.intersection(*shapely.make_valid(polygons[[earlier, later]])).area > 1:
            return route[: places[later]]
    return route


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
