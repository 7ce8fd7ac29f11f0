"""Writes nuPlan's `map.gpkg`: the layers that the scorer reads."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.raw
import pyproj
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry

from ..common.files import replacing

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


def map_path(root: Path, city: str) -> Path:
    return root / "maps" / city / _VERSION / "map.gpkg"


def write_map_index(root: Path, cities: Iterable[str]) -> None:
    with replacing(root / "maps" / "nuplan-maps-v1.0.json") as draft:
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
        with replacing(path) as draft:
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
