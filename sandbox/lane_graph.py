"""Turns roads into nuPlan's roadblocks, lanes and connectors, and names them for routes and lights.

A road's stretches and links alternate, and are numbered as its pieces. Each piece owns a hundred ids: ten
for each of its blocks, of which the first is the block's own and the next are its lanes'.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import shapely
from shapely import Geometry

from ..drives.scene import Floats
from .map_file import MapLayers
from .roads import SIDE_STREET, Link, Road, backwards, beside

CAR_PARK_BAY = 6.0
_ONCOMING = 10
# Polygons that only met would leave a seam, on which a wheel counts as off the road.
_OVERLAP = 0.05


def route_of(road: Road) -> list[int]:
    return [_block(road, piece) for piece in range(2 * len(road.links) + 1)]


def connectors_under_light(road: Road, link: Link) -> list[int]:
    """The lane connectors that leave the road's own lanes at a junction, whichever way they go."""
    block = _block(road, 2 * road.links.index(link) + 1)
    return [block + branch + 1 + lane for branch in (0, 20, 60) for lane in range(road.lanes)]


def city_layers(roads: Sequence[Road]) -> MapLayers:
    layers = MapLayers(roads[0].city.origin, roads[0].city.crs)
    for road in roads:
        cuts = [0, *(end for link in road.links for end in (link.first, link.last)), len(road.spine) - 1]
        for piece, (first, last) in enumerate(pairwise(cuts)):
            block, spine = _block(road, piece), road.spine[first : last + 1]
            _add_both_ways(layers, road, block, spine, (block - 100, block + 100) if piece % 2 else None)
            if piece % 2:
                _add_intersection(layers, road, block, road.links[piece // 2])
        if road.kind == "car_park":
            reach = road.kerb + CAR_PARK_BAY
            layers.add("carpark_areas", _block(road, 0), shapely.buffer(_line(road.spine), reach))
    return layers


def _block(road: Road, piece: int) -> int:
    return 10_000 * (road.number + 1) + 100 * piece


def _add_intersection(layers: MapLayers, road: Road, block: int, link: Link) -> None:
    spines = [road.spine[link.first : link.last + 1]]
    if link.kind == "junction":
        spines.append(road.cross_street(link)[SIDE_STREET:-SIDE_STREET])
        other_turns = [turn for turn in (-1, 0, 1) if turn != link.turn]
        for connector, turn in zip((block + 20, block + 60), other_turns, strict=True):
            branch = road.branch(link, turn)
            spines.append(branch[:-SIDE_STREET])
            _add_both_ways(layers, road, connector, spines[-1], (block - 100, connector + 20))
            _add_both_ways(layers, road, connector + 20, branch[-SIDE_STREET - 1 :], None)
    area = shapely.union_all([_strip(spine, -road.kerb, road.kerb) for spine in spines])
    layers.add("intersections", block, area.buffer(_OVERLAP, join_style="mitre"))


def _add_both_ways(
    layers: MapLayers, road: Road, block: int, spine: Floats, joins: tuple[int, int] | None
) -> None:
    _add_block(layers, road, block, spine, joins)
    returns = (joins[1] + _ONCOMING, joins[0] + _ONCOMING) if joins else None
    _add_block(layers, road, block + _ONCOMING, backwards(spine), returns)


def _add_block(
    layers: MapLayers, road: Road, block: int, spine: Floats, joins: tuple[int, int] | None
) -> None:
    side = road.city.side
    outline = _strip(spine, side * (road.edge(0) - _OVERLAP), side * road.kerb)
    layers.add("lane_group_connectors" if joins else "lane_groups_polygons", block, outline, *joins or ())
    for lane in range(road.lanes):
        baseline = _line(road.lane_centre(spine, lane))
        polygon = _strip(spine, side * road.edge(lane), side * road.edge(lane + 1))
        ends = (joins[0] + 1 + lane, joins[1] + 1 + lane) if joins else None
        layers.add_lane(block + 1 + lane, block, baseline, polygon, road.speed_limit, ends)


def _line(poses: Floats) -> Geometry:
    """A vertex every 2 m: NAVSIM finds the ego's lane by its nearest vertex."""
    return shapely.LineString(np.concatenate([poses[:-1:2], poses[-1:]])[:, :2])


def _strip(spine: Floats, one_offset: float, other_offset: float) -> Geometry:
    outline = np.concatenate([beside(spine, one_offset), beside(spine, other_offset)[::-1]])
    return shapely.simplify(cast(Geometry, shapely.polygons(outline[:, :2])), 0.02, preserve_topology=False)
