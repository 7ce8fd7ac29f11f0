"""Where the ego drives on the map: its lane in each frame, and the lanes that it will take next.

Lanes are indices into `RoadMap.lanes`, and coordinates are in the map's frame.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import shapely
from numpy.typing import NDArray

from ...common.errors import InputError
from ...drives.road_map import RoadMap
from ...drives.scenarios.scenario import arc_lengths, move_forward, wrap
from ...drives.scene import Floats, Frame
from ...drives.vehicle import AXLE_TO_CENTRE

NO_LANE = -1
LOOK_AHEAD_METRES = 60.0

_MATCH_METRES, _MATCH_ANGLE = 5.0, np.radians(60)
# A match costs its distance in metres, plus these.
_COST_PER_RADIAN, _OFF_ROUTE_COST = 4.0, 1.5
_TANGENT_METRES = 0.5
_LEAST_STEP_METRES = 0.5

_CENTRELINES: WeakKeyDictionary[RoadMap, shapely.STRtree] = WeakKeyDictionary()


class Projection(NamedTuple):
    """Of N points, each onto a line."""

    along: Floats
    """(N,) metres from the line's start."""
    left: Floats
    """(N,) distance from the line, negative on its right."""
    headings: Floats
    """(N,) of the line there."""


def project(points: Floats, lines: Any) -> Projection:
    """(N, 2) points onto one line, or onto one each."""
    shapes = shapely.points(points)
    along = np.asarray(shapely.line_locate_point(lines, shapes))
    behind, ahead = (
        shapely.get_coordinates(shapely.line_interpolate_point(lines, np.maximum(along + shift, 0)))
        for shift in (-_TANGENT_METRES, _TANGENT_METRES)
    )
    (dx, dy), (x, y) = (ahead - behind).T, (points - behind).T
    return Projection(
        along, np.copysign(shapely.distance(lines, shapes), dx * y - dy * x), np.arctan2(dy, dx)
    )


def centrelines_of(road_map: RoadMap) -> shapely.STRtree:
    if road_map not in _CENTRELINES:
        lines = [shapely.LineString(lane.baseline) for lane in road_map.lanes]
        _CENTRELINES[road_map] = shapely.STRtree(lines)
    return _CENTRELINES[road_map]


class EgoPath:
    """The ego's way through the F frames of a clip. Raises `InputError` if it is never on a lane."""

    def __init__(self, frames: Sequence[Frame], road_map: RoadMap) -> None:
        self.frames, self.map, self.centrelines = frames, road_map, centrelines_of(road_map)
        self.poses = move_forward(np.array([frame.pose for frame in frames], float), AXLE_TO_CENTRE)
        """(F, 3) of the box centre, with unwrapped headings."""
        self.poses[:, 2] = np.unwrap(self.poses[:, 2])
        self.speeds: Floats = np.array([frame.dynamics[0] for frame in frames], float)
        """(F,) negative in reverse."""
        self.points: NDArray[Any] = np.asarray(shapely.points(self.poses[:, :2]))
        blocks = {id for frame in frames for id in frame.route}
        self._route = {road_map.block_index[id] for id in blocks if id in road_map.block_index}
        self.lanes, self.along, self.offsets = self._match()
        """(F,) each: the lane or `NO_LANE`, and the metres along it and to the left of its centre."""
        if (self.lanes == NO_LANE).all():
            raise InputError("The car is off every lane.")
        self.line, self.driven = self._trace()
        """The path, continued beyond its end, and (F,) each frame's metres along it."""

    def _match(self) -> tuple[NDArray[np.int64], Floats, Floats]:
        frames, lanes = self.centrelines.query(self.points, "dwithin", _MATCH_METRES)
        along, left, headings = project(self.poses[frames, :2], self.centrelines.geometries[lanes])
        angles = np.abs(wrap(headings - self.poses[frames, 2]))
        is_off_route = np.array([self.map.lanes[lane].block not in self._route for lane in lanes], bool)
        costs = np.abs(left) + _COST_PER_RADIAN * angles + _OFF_ROUTE_COST * is_off_route
        cheapest_first = np.argsort(costs, kind="stable")
        allowed = cheapest_first[angles[cheapest_first] < _MATCH_ANGLE]
        matched, first = np.unique(frames[allowed], return_index=True)
        found = np.full(len(self.points), NO_LANE), *np.full((2, len(self.points)), np.nan)
        for column, values in zip(found, (lanes, along, left), strict=True):
            column[matched] = values[allowed[first]]
        return found[0], found[1], found[2]

    def _trace(self) -> tuple[shapely.LineString, Floats]:
        # A standing car's position jitters, which would give the line any direction.
        kept, places = [self.poses[0, :2]], []
        for point in self.poses[:, :2]:
            if np.hypot(*(point - kept[-1])) > _LEAST_STEP_METRES:
                kept.append(point)
            places.append(len(kept) - 1)
        onward = move_forward(self.poses[-1:], 1.0)[:, :2]
        if ahead := self.lanes_ahead(len(self.lanes) - 1):
            line = shapely.LineString(np.vstack([self.map.lanes[lane].baseline for lane, _ in ahead]))
            stops = self.along[-1] + np.arange(4.0, LOOK_AHEAD_METRES, 2.0)
            beyond = shapely.line_interpolate_point(line, stops[stops < line.length])
            onward = np.vstack([onward, shapely.get_coordinates(beyond)])
        points = np.vstack([kept, onward])
        return shapely.LineString(points), arc_lengths(points)[places]

    def lanes_ahead(self, frame: int) -> list[tuple[int, float]]:
        """The frame's lane and those that follow it, each with the metres to its start.

        At a fork it is the lane that the ego goes on to drive, else the route's, else the straightest.
        """
        lane, metres = int(self.lanes[frame]), -float(self.along[frame])
        later, found = self.lanes[frame:].tolist(), dict[int, float]()
        while lane != NO_LANE and lane not in found and metres < LOOK_AHEAD_METRES:
            found[lane] = metres
            metres += self.map.lanes[lane].length
            lane = min(
                self.map.lanes[lane].successors,
                key=lambda each: (
                    -later.count(each),
                    self.map.lanes[each].block not in self._route,
                    abs(self.turn_of(each)),
                ),
                default=NO_LANE,
            )
        return list(found.items())

    def turn_of(self, lane: int) -> float:
        """Radians to the left, from its start to its end."""
        return float(wrap(np.diff(self.map.lanes[lane].headings)).sum())

    def lanes_near(self, shape: shapely.Geometry, metres: float) -> list[int]:
        return self.centrelines.query(shape, "dwithin", metres).tolist()

    def reachable_from(self, start: int, metres: float) -> Collection[int]:
        """The lanes that start within `metres` of this lane's start, without a lane change."""
        distances, queue = {start: 0.0}, [start]
        for lane in queue:
            if (end := distances[lane] + self.map.lanes[lane].length) < metres:
                found = [each for each in self.map.lanes[lane].successors if each not in distances]
                distances |= dict.fromkeys(found, end)
                queue += found
        return distances.keys()
