"""The map around a scene: its route as PDM-Closed repairs it, the centreline, the areas and the red lights.

Routes and lanes are indices into the scene's `RoadMap`. A `pose` is the rear axle's in the map's frame.
"""

import math
from collections.abc import Collection
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
import shapely

from ...common.errors import InputError, some_of
from ...drives.road_map import Lane, RoadMap, square_around
from ...drives.scene import Floats, Frame, Scene
from ..geometry.boxes import Box, corner, ego_box
from ..geometry.paths import Path, make_path
from ..geometry.polygons import Outlines, Packed, flatten, pack_polygons
from ..rules.road import DRIVABLE, INTERSECTION, ON_ROUTE, Road

_MAP_RADIUS = 100.0

_BLOCKS_BACKWARDS = 15
_BLOCKS_FORWARDS = 30
_CENTRELINE_BLOCKS = 30

_outlines = WeakKeyDictionary[RoadMap, Outlines]()
_mended_routes = WeakKeyDictionary[RoadMap, dict[tuple[int, ...], list[int]]]()


class LocalMap:
    """`road` is in the ego frame, for compiled code. The lists of areas index `road_map.polygons`."""

    def __init__(self, scene: Scene) -> None:
        road_map, pose = scene.road_map, scene.current.pose
        self.road_map, self.origin = road_map, pose
        region = square_around(ego_at(pose), _MAP_RADIUS)
        blocks = road_map.blocks_touching(region)
        if not blocks:
            raise InputError(
                f"The map has no road within {_MAP_RADIUS:.0f} m of the ego. "
                "Check that the maps are those that the logs were made with."
            )
        self.logged_route = logged_route(road_map, scene.current)
        self.route = repair(road_map, self.logged_route, pose)
        on_route = road_map.lanes_of(sorted(set(blocks).intersection(self.route)))
        if not on_route:
            raise InputError(
                f"The route is broken: it does not join the ego, and stays over {_MAP_RADIUS:.0f} m away. "
                "Leave this token out."
            )
        self.centreline_lanes = centreline_lanes(road_map, self.route, pose)

        if road_map not in _outlines:
            _outlines[road_map] = flatten(road_map.polygons)
        self._outlines = _outlines[road_map]
        self.drivable = road_map.find_drivable(region, blocks)
        self.intersections = road_map.find_intersections(region)
        self.route_lanes, self.lanes = on_route, road_map.lanes_of(blocks)
        flags = [DRIVABLE | INTERSECTION] * len(self.intersections)
        flags += [DRIVABLE] * len(self.drivable) + [ON_ROUTE] * len(on_route)
        self.road = Road(
            pack_polygons(self._outlines, self.intersections + self.drivable + on_route, pose, flags),
            pack_polygons(self._outlines, self.lanes, pose),
            join_baselines(road_map, self.centreline_lanes, pose),
        )

    @property
    def route_has_gap(self) -> bool:
        """Whether repair left neighbours on the route that the map does not join."""
        return self.road_map.follows_nuplan and any(
            after not in self.road_map.blocks[before].successors for before, after in pairwise(self.route)
        )

    def red_lights(self, frames: list[Frame], route: list[int]) -> tuple[list[Lane], Packed]:
        """The route's connectors that are ever red, and their shapes, with a flag bit for each frame."""
        red_in: dict[int, int] = {}
        lanes = self.road_map.lanes
        for number, frame in enumerate(frames):
            for id in frame.red_connectors:
                index = self.road_map.connector_index.get(id)
                if index is not None and lanes[index].block in route:
                    red_in[index] = red_in.get(index, 0) | 1 << number
        if not red_in:
            return [], Packed._make(part[:0] for part in self.road.lanes)
        shapes = pack_polygons(self._outlines, list(red_in), self.origin, list(red_in.values()))
        return [lanes[index] for index in red_in], shapes


def ego_at(pose: Floats) -> Box:
    x, y, heading = pose.tolist()
    return ego_box(x, y, math.cos(heading), math.sin(heading))


def footprint_at(pose: Floats) -> shapely.Geometry:
    ego = ego_at(pose)
    return shapely.polygons([corner(ego, index) for index in range(4)])


def logged_route(road_map: RoadMap, frame: Frame) -> list[int]:
    ids = list(dict.fromkeys(frame.route))
    if not ids:
        if not road_map.follows_nuplan:
            raise InputError("The ego is off every lane, so progress has no meaning.")
        raise InputError("The route is empty, so progress has no meaning. Leave this token out.")
    if unknown := [id for id in ids if id not in road_map.block_index]:
        raise InputError(
            f"The route is broken: the map has no block {some_of(unknown)}. "
            "Check that the maps are those that the logs were made with."
        )
    return [road_map.block_index[id] for id in ids]


def repair(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
    """Join the route to the ego, fill its gaps, and cut it where it first crosses itself."""
    if not road_map.follows_nuplan:
        return route
    # A log's scenes mostly share their route.
    joined, mended = tuple(_join_to_ego(road_map, route, pose)), _mended_routes.setdefault(road_map, {})
    if joined not in mended:
        mended[joined] = _mend(road_map, list(joined))
    return list(mended[joined])


def _mend(road_map: RoadMap, route: list[int]) -> list[int]:
    filled = route[:1]
    for block, following in pairwise(route):
        if block not in road_map.blocks[following].predecessors:
            filled += _search(road_map, block, {following}, _BLOCKS_FORWARDS, "successors")[1:-1]
        filled.append(following)
    return list(dict.fromkeys(_cut_at_first_loop(road_map, filled)))


def _lane_errors(lane: Lane, pose: Floats) -> tuple[float, float]:
    """Distance and absolute heading difference to the lane's nearest baseline vertex."""
    x, y, heading = pose.tolist()
    distances = np.hypot(lane.baseline[:, 0] - x, lane.baseline[:, 1] - y)
    nearest = distances.argmin()
    return distances[nearest], abs(math.remainder(lane.headings[nearest] - heading, math.tau))


def _join_to_ego(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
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
            distance, turn = _lane_errors(road_map.lanes[lane], pose)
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
        by_first_visit = [block for block in dict.fromkeys(children) if block in level]
        by_last_visit = list(level)
        visited.update(level)
        parents |= level
    return []


def _cut_at_first_loop(road_map: RoadMap, route: list[int]) -> list[int]:
    places = [place for place, block in enumerate(route) if road_map.blocks[block].is_connector]
    polygons = np.array([road_map.blocks[route[place]].polygon for place in places], object)
    for later, earlier in sorted(shapely.STRtree(polygons).query(polygons).T.tolist()):
        if earlier < later and shapely.intersection(*shapely.make_valid(polygons[[earlier, later]])).area > 1:
            return route[: places[later]]
    return route


def centreline_lanes(road_map: RoadMap, route: list[int], pose: Floats) -> list[int]:
    """Dijkstra's shortest path along the route from the ego's lane, without lane changes."""
    allowed = road_map.lanes_of(route)
    start = _start_lane(road_map, allowed, pose)
    goal = route[route.index(road_map.lanes[start].block) :][:_CENTRELINE_BLOCKS][-1]
    unvisited = set(allowed)
    # By lane: the cost of reaching it, and the path there. The order of arrival breaks ties.
    queue: dict[int, tuple[float, list[int]]] = {start: (0.0, [start])}
    explored = []
    while queue:
        lane = min(queue, key=lambda queued: queue[queued][0])
        cost, path = queue.pop(lane)
        if road_map.lanes[lane].block == goal:
            return path
        unvisited.remove(lane)
        explored.append(path)
        for following in road_map.lanes[lane].successors:
            if following in unvisited:
                total = cost + road_map.lanes[following].length
                if total < queue.get(following, (math.inf,))[0]:
                    queue[following] = total, [*path, following]
    return max(explored, key=len)


def _start_lane(road_map: RoadMap, lanes: list[int], pose: Floats) -> int:
    polygons = road_map.polygons[lanes]
    if under_axle := [lanes[at] for at in shapely.intersects_xy(polygons, *pose[:2]).nonzero()[0]]:
        if len(under_axle) == 1:
            return under_axle[0]
        return min(under_axle, key=lambda lane: _lane_errors(road_map.lanes[lane], pose)[1])
    under_centre = shapely.contains_xy(polygons, *ego_at(pose)[:2])
    if under_centre.any():
        return lanes[under_centre.argmax()]
    return lanes[shapely.distance(polygons, footprint_at(pose)).argmin()]


def join_baselines(road_map: RoadMap, lanes: list[int], origin: Floats) -> Path:
    """The lanes' baselines end to end, repeated joints included, in the frame of `origin`."""
    points = np.concatenate([road_map.lanes[lane].baseline for lane in lanes])
    headings = np.concatenate([road_map.lanes[lane].headings for lane in lanes])
    return make_path(points, headings, origin)
