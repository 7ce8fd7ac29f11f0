"""Writes roads as nuPlan's `map.gpkg`: the roadblocks, lanes and connectors that the scorer reads.

A road's stretches and links alternate, and are numbered as its sections. Each section owns a hundred ids: ten
for each of its blocks, of which the first is the block's own and the next are its lanes'.
"""

import json
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry

from ..common.files import atomic_write
from ..drives.scene import Floats
from .roads import SIDE_STREET, Link, Road, reverse, shift_left

_VERSION = "1.0"
_COLUMNS = {
    "lane_groups_polygons": [],
    "lane_group_connectors": ["from_lane_group_fid", "to_lane_group_fid"],
    "lanes_polygons": ["lane_group_fid", "speed_limit_mps", "lane_fid"],
    "lane_connectors": ["exit_lane_fid", "entry_lane_fid", "lane_group_connector_fid", "speed_limit_mps"],
    "gen_lane_connectors_scaled_width_polygons": ["lane_connector_fid"],
    "baseline_paths": ["lane_fid", "lane_connector_fid"],
    "intersections": [],
    "carpark_areas": [],
}

_ONCOMING = 10
# Polygons that only met would leave a seam, on which a wheel counts as off the road.
_OVERLAP = 0.05


def map_path(root: Path, city: str) -> Path:
    return root / "maps" / city / _VERSION / "map.gpkg"


def write_map_index(root: Path, cities: Iterable[str]) -> None:
    with atomic_write(root / "maps" / "nuplan-maps-v1.0.json") as draft:
        draft.write_text(json.dumps({city: {"version": _VERSION} for city in cities}, indent=2))


class MapLayers:
    """Collects shapes in metres from `origin`, a point in `crs`, and stores them in `stored_crs`."""

    def __init__(self, origin: ArrayLike, crs: str, stored_crs: str = "epsg:4326") -> None:
        self.origin, self.crs, self.stored_crs = np.asarray(origin), crs, stored_crs
        self.rows: dict[str, list[tuple[Any, ...]]] = {layer: [] for layer in _COLUMNS}

    def add(self, layer: str, fid: int, geometry: Geometry, *values: float | None) -> None:
        self.rows[layer].append((int(fid), geometry, *values))

    def add_lane(
        self,
        fid: int,
        block: int,
        baseline: Geometry,
        polygon: Geometry,
        speed_limit: float | None = None,
        joins: tuple[int, int] | None = None,
    ) -> None:
        """`joins` makes it a connector, from one lane to another."""
        if joins:
            self.add("lane_connectors", fid, baseline, *joins, block, speed_limit)
            self.add("gen_lane_connectors_scaled_width_polygons", fid, polygon, fid)
        else:
            self.add("lanes_polygons", fid, polygon, block, speed_limit, fid)
        self.add("baseline_paths", fid, baseline, *((None, fid) if joins else (fid, None)))

    def write(self, path: Path) -> None:
        to_stored = pyproj.Transformer.from_crs(self.crs, self.stored_crs, always_xy=True).transform
        with atomic_write(path) as draft:
            for layer, columns in _COLUMNS.items():
                rows = self.rows[layer]
                shapes = shapely.transform(
                    np.array([row[1] for row in rows], object),
                    lambda points: np.column_stack(to_stored(*(points + self.origin).T)),
                )
                values = [np.array([row[2 + i] for row in rows], float) for i in range(len(columns))]
                fields = [
                    np.nan_to_num(column).astype(int) if name.endswith("_fid") else column
                    for name, column in zip(columns, values, strict=True)
                ]
                pyogrio.raw.write(
                    str(draft),
                    shapely.to_wkb(shapes),
                    [np.array([row[0] for row in rows], int), *fields],
                    ["fid", *columns],
                    field_mask=[None, *map(np.isnan, values)],
                    layer=layer,
                    geometry_type="Unknown",
                    crs=self.stored_crs.upper(),
                )
            meta = [np.array(["projectedCoordSystem"], object), np.array([self.crs], object)]
            pyogrio.raw.write(str(draft), None, meta, ["key", "value"], layer="meta")


def route_of(road: Road) -> list[int]:
    return [_block(road, section) for section in range(2 * len(road.links) + 1)]


def connectors_under_light(road: Road, link: Link) -> list[int]:
    """The lane connectors that leave the road's own lanes at a junction, whichever way they go."""
    block = _block(road, 2 * road.links.index(link) + 1)
    return [block + branch + 1 + lane for branch in (0, 20, 60) for lane in range(road.lanes)]


def city_layers(roads: Sequence[Road]) -> MapLayers:
    layers = MapLayers(roads[0].city.origin, roads[0].city.crs)
    for road in roads:
        cuts = [0, *(end for link in road.links for end in (link.first, link.last)), len(road.ref_line) - 1]
        for section, (first, last) in enumerate(pairwise(cuts)):
            block, ref_line = _block(road, section), road.ref_line[first : last + 1]
            _add_both_ways(layers, road, block, ref_line, (block - 100, block + 100) if section % 2 else None)
            if section % 2:
                _add_intersection(layers, road, block, road.links[section // 2])
        if road.kind == "car_park":
            layers.add("carpark_areas", _block(road, 0), shapely.buffer(_line(road.ref_line), road.verge))
    return layers


def _block(road: Road, section: int) -> int:
    return 10_000 * (road.number + 1) + 100 * section


def _add_intersection(layers: MapLayers, road: Road, block: int, link: Link) -> None:
    ref_lines = [road.ref_line[link.first : link.last + 1]]
    if link.kind == "junction":
        ref_lines.append(road.cross_street(link)[SIDE_STREET:-SIDE_STREET])
        other_turns = [turn for turn in (-1, 0, 1) if turn != link.turn]
        for connector, turn in zip((block + 20, block + 60), other_turns, strict=True):
            branch = road.branch(link, turn)
            ref_lines.append(branch[:-SIDE_STREET])
            _add_both_ways(layers, road, connector, ref_lines[-1], (block - 100, connector + 20))
            _add_both_ways(layers, road, connector + 20, branch[-SIDE_STREET - 1 :], None)
    area = shapely.union_all([_strip(ref_line, -road.kerb, road.kerb) for ref_line in ref_lines])
    layers.add("intersections", block, area.buffer(_OVERLAP, join_style="mitre"))


def _add_both_ways(
    layers: MapLayers, road: Road, block: int, ref_line: Floats, joins: tuple[int, int] | None
) -> None:
    _add_block(layers, road, block, ref_line, joins)
    returns = (joins[1] + _ONCOMING, joins[0] + _ONCOMING) if joins else None
    _add_block(layers, road, block + _ONCOMING, reverse(ref_line), returns)


def _add_block(
    layers: MapLayers, road: Road, block: int, ref_line: Floats, joins: tuple[int, int] | None
) -> None:
    side = road.city.side
    outline = _strip(ref_line, side * (road.edge(0) - _OVERLAP), side * road.kerb)
    layers.add("lane_group_connectors" if joins else "lane_groups_polygons", block, outline, *joins or ())
    for lane in range(road.lanes):
        baseline = _line(road.lane_centre(ref_line, lane))
        polygon = _strip(ref_line, side * road.edge(lane), side * road.edge(lane + 1))
        ends = (joins[0] + 1 + lane, joins[1] + 1 + lane) if joins else None
        layers.add_lane(block + 1 + lane, block, baseline, polygon, road.speed_limit, ends)


def _line(poses: Floats) -> Geometry:
    """A vertex every 2 m: NAVSIM finds the ego's lane by its nearest vertex."""
    return shapely.LineString(np.concatenate([poses[:-1:2], poses[-1:]])[:, :2])


def _strip(ref_line: Floats, one_offset: float, other_offset: float) -> Geometry:
    outline = np.concatenate([shift_left(ref_line, one_offset), shift_left(ref_line, other_offset)[::-1]])
    return shapely.simplify(cast(Geometry, shapely.polygons(outline[:, :2])), 0.02, preserve_topology=False)
