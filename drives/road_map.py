"""A city's road network: lanes, the blocks that group them, intersections and car parks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from ..common.errors import InputError


@dataclass(eq=False)
class Lane:
    """A lane or a lane connector. `block` indexes `RoadMap.blocks`; `successors` index `RoadMap.lanes`."""

    id: int
    is_connector: bool
    block: int
    polygon: Geometry
    baseline: NDArray[np.float64]
    """(n, 2) centre line in driving direction."""
    speed_limit: float | None
    successors: list[int] = field(default_factory=list)

    @cached_property
    def length(self) -> float:
        return float(np.hypot(*(self.baseline[1:] - self.baseline[:-1]).T).sum())

    @cached_property
    def headings(self) -> NDArray[np.float64]:
        """(n,) direction in which the baseline leaves each vertex; the last repeats the one before."""
        steps = self.baseline[1:] - self.baseline[:-1]
        leaving = np.arctan2(steps[:, 1], steps[:, 0])
        return np.concatenate([leaving, leaving[-1:]])


@dataclass(eq=False)
class Block:
    """A roadblock (parallel lanes of one direction) or a roadblock connector. Lists hold indices."""

    id: int
    is_connector: bool
    polygon: Geometry
    lanes: list[int] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)
    predecessors: list[int] = field(default_factory=list)


class RoadMap:
    """Geometry is in metres, in the projected frame of the logs' ego poses.

    Roadblocks come before roadblock connectors, lanes before lane connectors, and each kind in id order.
    """

    follows_nuplan = True
    """Whether scenes on it get the devkit's remedies for nuPlan's logs: routes are repaired, and an object
    that is seen only once is parked. Otherwise a route is any set of blocks that holds the ego's way."""
    has_light_states = True
    """False where the dataset never records what the traffic lights show."""
    horizon = math.inf
    """How many metres of the route a planner may see."""

    def __init__(
        self,
        blocks: Sequence[Block],
        lanes: Sequence[Lane],
        intersections: NDArray[Any],
        car_parks: NDArray[Any],
        drivable_areas: NDArray[Any] | None = None,
    ) -> None:
        _check_lanes_and_blocks(blocks, lanes)
        self.blocks, self.lanes = blocks, lanes
        # Reversed, so that a roadblock wins an id that a connector shares.
        self.block_index = {block.id: index for index, block in reversed(list(enumerate(blocks)))}
        self.connector_index = {lane.id: index for index, lane in enumerate(lanes) if lane.is_connector}
        layers = [[each.polygon for each in items] for items in (lanes, blocks)]
        layers += [intersections, car_parks, () if drivable_areas is None else drivable_areas]
        self.polygons: NDArray[Any] = np.concatenate([np.array(layer, object) for layer in layers])
        """The lanes', in their order, then the blocks', intersections, car parks and drivable areas."""
        self._first_block, self._first_intersection, self._first_car_park, self._first_area, _ = accumulate(
            map(len, layers)
        )
        self._blocks, self._intersections, self._car_parks, self._drivable_areas = (
            shapely.STRtree(np.array(layer, object)) for layer in layers[1:]
        )

    @cached_property
    def _blocks_by_kind(self) -> list[shapely.STRtree]:
        return [
            shapely.STRtree(
                np.array([each.polygon if each.is_connector == kind else None for each in self.blocks])
            )
            for kind in (False, True)
        ]

    def blocks_touching(self, region: Geometry) -> list[int]:
        return sorted(self._blocks.query(region, "intersects").tolist())

    def nearest_blocks(self, point: NDArray[np.float64]) -> list[int]:
        """The nearest roadblock and the nearest roadblock connector."""
        found = (tree.query_nearest(shapely.Point(point[:2])) for tree in self._blocks_by_kind)
        return [int(nearest.min()) for nearest in found if len(nearest)]

    def find_intersections(self, region: Geometry) -> list[int]:
        """Indices into `polygons`."""
        return (self._intersections.query(region, "intersects") + self._first_intersection).tolist()

    def find_drivable(self, region: Geometry, blocks: Sequence[int]) -> list[int]:
        """Indices into `polygons`: the drivable areas, or else `blocks`' roadblocks and the car parks."""
        if len(self._drivable_areas):
            return (self._drivable_areas.query(region) + self._first_area).tolist()
        # Connectors are drivable only where an intersection or another of these covers them.
        roadblocks = [self._first_block + block for block in blocks if not self.blocks[block].is_connector]
        return roadblocks + (self._car_parks.query(region, "intersects") + self._first_car_park).tolist()

    def intersections_touching(self, region: Geometry) -> list[Geometry]:
        return list(self.polygons[self.find_intersections(region)])

    def drivable_touching(self, region: Geometry, blocks: Sequence[int]) -> list[Geometry]:
        return list(self.polygons[self.find_drivable(region, blocks)])

    def in_car_park(self, points: NDArray[Any]) -> NDArray[np.intp]:
        """The indices of those shapely points that lie in a car park."""
        return np.unique(self._car_parks.query(points, "intersects")[0])

    def lanes_of(self, blocks: Sequence[int]) -> list[int]:
        return [lane for block in blocks for lane in self.blocks[block].lanes]


def square_around(centre: NDArray[np.float64] | Sequence[float], half_side: float) -> Geometry:
    x, y = centre[:2]
    return shapely.box(x - half_side, y - half_side, x + half_side, y + half_side)


def _check_lanes_and_blocks(blocks: Sequence[Block], lanes: Sequence[Lane]) -> None:
    """A data set from outside may give headings in a baseline, or ids where indices belong."""

    def check(owner: Lane | Block, name: str, indices: Sequence[int], count: int) -> None:
        if wrong := [index for index in indices if not 0 <= index < count]:
            raise InputError(
                f"{type(owner).__name__} {owner.id} has {wrong[0]} in `{name}`. Give a position in the map's "
                f"list, from 0 to {count - 1}, and not an id."
            )

    for lane in lanes:
        if (shape := np.shape(lane.baseline))[1:] != (2,):
            raise InputError(f"Lane {lane.id} has a baseline of shape {shape}. Give (n, 2): x and y.")
        check(lane, "block", [lane.block], len(blocks))
        check(lane, "successors", lane.successors, len(lanes))
    for block in blocks:
        check(block, "lanes", block.lanes, len(lanes))
        check(block, "successors", block.successors, len(blocks))
        check(block, "predecessors", block.predecessors, len(blocks))
