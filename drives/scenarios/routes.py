"""An ego's route and driving command, from map matching of its logged path.

A route tells which way the ego takes, and must not tell how far it gets. So it is continued along the
straightest lanes beyond the end of the path, and each frame gets the same length of it.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import shapely
from numpy.typing import NDArray

from ..scene import Floats, into_frame
from .maps import ScenarioMap
from .scenario import arc_lengths, wrap

MATCH_METRES = 5.0
MATCH_ANGLE = np.radians(60)

# Costs of the Viterbi search, beside the squared misfit of each frame in these units.
_TYPICAL_METRES, _TYPICAL_ANGLE = 1.5, 0.3
_LANE_CHANGE_COST, _JUMP_COST, _COST_PER_RADIAN_TURNED = 4.0, 20.0, 0.5
_METRES_BETWEEN_FRAMES = 25.0

_ROUTE_METRES = 200.0
_SHORTEST_LOOP_METRES = 20.0
_MOST_LANES_ABREAST = 4
_CARRIAGEWAY_SHARE, _CARRIAGEWAY_METRES = 0.7, 8.0
_COMMAND_METRES_AHEAD, _COMMAND_METRES_ASIDE = 20.0, 2.0
_LEFT, _STRAIGHT, _RIGHT, _UNKNOWN = np.eye(4)


class Router:
    """Finds routes on one map. Lanes are indices into its `lanes`."""

    def __init__(self, road_map: ScenarioMap) -> None:
        self.map, self.lanes = road_map, road_map.lanes
        self._centrelines = shapely.STRtree(road_map.centrelines)
        self._lengths = shapely.length(self._centrelines.geometries)
        self._is_connector = np.array([lane.is_connector for lane in self.lanes])
        joints = [(lane.id, following) for lane in self.lanes for following in lane.successors]
        self._joints = np.array(joints, int).reshape(-1, 2)
        self._ways: dict[int, dict[int, list[int]]] = {}

    def find_routes(self, centres: Floats, poses: Floats) -> list[tuple[list[int], Floats]]:
        """Each frame's block ids and command, from (F, 3) poses of the box centre and of the rear axle.

        The route is empty where the ego is off every lane.
        """
        path, places = self._join(self._match(centres))
        self._continue(path)
        # A lane that the ego changes into runs beside the one before, and so adds no length.
        ends = np.cumsum([0.0, *(self._leads(*pair) * self._lengths[pair[1]] for pair in pairwise(path))])
        by_place: dict[int, tuple[list[int], Floats]] = {}
        for place in set(places.values()):
            ahead = self._cut_loop(path[place : 1 + np.searchsorted(ends, ends[place] + _ROUTE_METRES)])
            # The rear axle may still be in the lane before.
            behind = [lane for lane in path[max(place - 1, 0) : place] if self._leads(lane, ahead[0])]
            lanes = self._widen(behind + ahead)
            blocks = list(dict.fromkeys(self.lanes[lane].block for lane in lanes))
            by_place[place] = blocks, self._follow(ahead, set(lanes))
        routes = []
        for frame, pose in enumerate(poses):
            blocks, line = by_place[places[frame]] if frame in places else ([], None)
            routes.append((blocks, _UNKNOWN if line is None else _command(line, pose)))
        return routes

    def turn_of(self, lane: int) -> float:
        """Radians to the left, from its start to its end."""
        return float(wrap(np.diff(self.lanes[lane].headings)).sum())

    def _leads(self, lane: int, following: int) -> bool:
        return following in self.lanes[lane].successors

    def _beside(self, lane: int) -> list[int]:
        alongside = self.map.alongside
        return alongside.indices[alongside.indptr[lane] : alongside.indptr[lane + 1]].tolist()

    def _links(self, is_chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Whether each lane is chosen, and has both a predecessor and a successor that are."""
        before, after = self._joints[is_chosen[self._joints].all(axis=1)].T
        return (
            np.bincount(before, minlength=len(is_chosen)) * np.bincount(after, minlength=len(is_chosen))
        ) > 0

    def _misfits(self, centres: Floats) -> dict[int, dict[int, float]]:
        """By frame, the cost of each lane that the ego may be in."""
        points = np.asarray(shapely.points(centres[:, :2]))
        frames, lanes = self._centrelines.query(points, "dwithin", MATCH_METRES)
        lines = self._centrelines.geometries[lanes]
        distances = shapely.distance(points[frames], lines)
        shares = shapely.line_locate_point(lines, points[frames], normalized=True)
        misfits: dict[int, dict[int, float]] = {}
        for frame, lane, distance, share in sorted(
            zip(frames.tolist(), lanes.tolist(), distances, shares, strict=True)
        ):
            headings = self.lanes[lane].headings
            angle = abs(wrap(headings[int(share * (len(headings) - 1))] - centres[frame, 2]))
            if angle < MATCH_ANGLE:
                cost = (distance / _TYPICAL_METRES) ** 2 + (angle / _TYPICAL_ANGLE) ** 2
                misfits.setdefault(frame, {})[lane] = float(cost)
        return misfits

    def _match(self, centres: Floats) -> dict[int, int]:
        """The lane of each frame that has one."""
        best: dict[int, tuple[float, list[int]]] = {}
        misfits = self._misfits(centres)
        for costs in misfits.values():
            reached = {}
            for lane, misfit in costs.items():
                options = [(cost + self._step_cost(way[-1], lane), way) for cost, way in best.values()]
                cost, way = min(options, default=(0.0, []))
                reached[lane] = cost + misfit, [*way, lane]
            best = reached
        if not best:
            return {}
        # A path that ends where lanes fork shows no turn yet, so the straightest is taken.
        last = min(best, key=lambda lane: best[lane][0] + _COST_PER_RADIAN_TURNED * abs(self.turn_of(lane)))
        return dict(zip(misfits, best[last][1], strict=True))

    def _step_cost(self, lane: int, following: int) -> float:
        ways = self._ways_from(lane)
        if following in ways:
            return 0.0
        return _JUMP_COST if ways.keys().isdisjoint(self._beside(following)) else _LANE_CHANGE_COST

    def _ways_from(self, start: int) -> dict[int, list[int]]:
        """The lanes that can be reached by the next frame without a lane change, each with the way there."""
        if start not in self._ways:
            ways: dict[int, list[int]] = {start: []}
            queue = [start]
            for lane in queue:
                if self._lengths[ways[lane]].sum() < _METRES_BETWEEN_FRAMES:
                    found = [following for following in self.lanes[lane].successors if following not in ways]
                    ways |= {following: [*ways[lane], following] for following in found}
                    queue += found
            self._ways[start] = ways
        return self._ways[start]

    def _join(self, matched: dict[int, int]) -> tuple[list[int], dict[int, int]]:
        """The lanes driven, with those passed between frames, and each frame's place among them."""
        path: list[int] = []
        places = {}
        for frame, lane in matched.items():
            path += self._ways_from(path[-1]).get(lane, [lane]) if path else [lane]
            places[frame] = len(path) - 1
        return path, places

    def _continue(self, path: list[int]) -> None:
        added = 0.0
        while path and added < _ROUTE_METRES:
            options = [lane for lane in self.lanes[path[-1]].successors if lane not in path]
            if not options:
                return
            path.append(min(options, key=self._bendiness))
            added += self._lengths[path[-1]]

    def _cut_loop(self, path: list[int]) -> list[int]:
        """Progress is measured at the nearest point of the route, which must not come back to itself."""
        lines, ends = self._centrelines.geometries[path], np.cumsum(self._lengths[path])
        driven_between = (ends - self._lengths[path])[:, None] - ends
        later, earlier = np.nonzero(driven_between > _SHORTEST_LOOP_METRES)
        changes = np.cumsum([0, *(not self._leads(*pair) for pair in pairwise(path))])
        meets = shapely.dwithin(lines[later], lines[earlier], 1.0) & (changes[later] == changes[earlier])
        return path[: later[meets].min(initial=len(path))]

    def _bendiness(self, lane: int) -> float:
        """Unlike the net turn, this also counts the swerve into a turning lane."""
        return float(np.abs(wrap(np.diff(self.lanes[lane].headings))).sum())

    def _widen(self, path: list[int]) -> list[int]:
        """The path with the other lanes of its carriageway, each before the path's lane beside it."""
        places = np.full(len(self.lanes), -1)
        places[path] = np.arange(len(path))
        alongside = self.map.alongside
        needed = _CARRIAGEWAY_SHARE * self._lengths
        needed = np.where(self._is_connector, needed, np.minimum(needed, _CARRIAGEWAY_METRES))
        for _ in range(_MOST_LANES_ABREAST):
            is_wanted = (alongside @ (places >= 0) >= needed) | (places >= 0)
            # A connector must also lead from the route to the route: others may be red while it is green.
            optional = self._is_connector & (places < 0)
            while (stray := optional & is_wanted & ~self._links(is_wanted)).any():
                is_wanted &= ~stray
            joining = np.flatnonzero(is_wanted & (places < 0))
            places[joining] = [places[self._beside(lane)].max() for lane in joining.tolist()]
        lanes = np.flatnonzero(places >= 0).tolist()
        return sorted(lanes, key=lambda lane: (places[lane], lane in path))

    def _follow(self, path: Sequence[int], route: set[int]) -> Floats:
        """(n, 2) centreline from the path's first lane along the route, without the path's lane changes."""
        next_on_path = {lane: following for lane, following in pairwise(path) if self._leads(lane, following)}
        chain = [path[0]]
        while self._lengths[chain[1:]].sum() < 2 * _COMMAND_METRES_AHEAD:
            options = [lane for lane in self.lanes[chain[-1]].successors if lane in route]
            if not options:
                break
            chain.append(next_on_path.get(chain[-1], min(options, key=self._bendiness)))
        return np.concatenate([self.lanes[lane].baseline for lane in chain])


def _command(line: Floats, pose: Floats) -> Floats:
    """Left or right if the route is 2 m to that side 20 m ahead."""
    arcs = arc_lengths(line)
    here = arcs[np.hypot(*(line - pose[:2]).T).argmin()]
    ahead = line[min(int(np.searchsorted(arcs, here + _COMMAND_METRES_AHEAD)), len(line) - 1)]
    aside = into_frame(pose, ahead)[1]
    return _STRAIGHT if abs(aside) < _COMMAND_METRES_ASIDE else _LEFT if aside > 0 else _RIGHT
