"""Reads a nuPlan `map.gpkg` into a `RoadMap`, reprojected to the frame of the ego poses."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio.errors
import pyogrio.raw
import pyproj
import shapely
from numpy.typing import NDArray
from pyproj.exceptions import ProjError
from shapely.errors import GEOSException

from ...common.errors import InputError, pluralise, some_of
from ..road_map import Block, Lane, RoadMap

logger = logging.getLogger(__name__)

_DAMAGE = (
    pyogrio.errors.DataSourceError,
    pyogrio.errors.DataLayerError,
    ProjError,
    GEOSException,
    ValueError,
)
_make_transformer = cache(pyproj.Transformer.from_crs)


def read_map(path: Path) -> RoadMap:
    try:
        layers = _Layers(path)
        blocks = _read_blocks(layers)
        lanes = _read_lanes(layers, blocks)
        return RoadMap(blocks, lanes, layers.read("intersections")[1], layers.read("carpark_areas")[1])
    except _DAMAGE as error:
        raise InputError(f"Cannot read the map {path}: {str(error).rstrip('.')}. Unpack it again.") from error


class _Layers:
    def __init__(self, path: Path) -> None:
        self.path = path
        *_, columns = self._read("meta", ("key", "value"), geometry=False)
        self._projected = dict(zip(*columns, strict=True)).get("projectedCoordSystem")
        if not self._projected:
            raise ValueError("its table 'meta' has no projectedCoordSystem")

    def _read(self, layer: str, names: tuple[str, ...], geometry: bool) -> tuple[Any, Any, Any, list[Any]]:
        # nuPlan's maps are in SQLite's WAL mode, which would otherwise need to write beside them.
        about, ids, blobs, columns = pyogrio.raw.read(
            self.path,
            layer=layer,
            columns=names,
            read_geometry=geometry,
            force_2d=True,
            return_fids=True,
            IMMUTABLE="YES",
        )
        found = dict(zip(about["fields"], columns, strict=True))
        if missing := [name for name in names if name not in found]:
            raise ValueError(f"its layer {layer!r} has no column {some_of(missing)}")
        return about["crs"], ids, blobs, [found[name] for name in names]

    def read(
        self, layer: str, *names: str, geometry: bool = True
    ) -> tuple[list[int], NDArray[Any], list[Any]]:
        """Ids in ascending order, shapes, and each row's named columns as floats with NaN for null.

        References arrive as integers, floats or text. As floats they all compare equal to the integer id.
        """
        crs, ids, blobs, columns = self._read(layer, names, geometry)
        order = np.argsort(ids)
        numbers = np.array([np.where(column == "", None, column) for column in columns], float)
        rows = numbers.reshape(len(names), len(ids)).T[order].tolist()
        shapes = self._reproject(_parse_shapes(blobs[order]), crs) if geometry else np.empty(0, object)
        return ids[order].tolist(), shapes, rows

    def _reproject(self, shapes: NDArray[Any], crs: str) -> NDArray[Any]:
        transformer = _make_transformer(crs, self._projected, always_xy=True)
        points = transformer.transform(*shapely.get_coordinates(shapes).T, errcheck=True)
        return shapely.set_coordinates(shapes, np.column_stack(points))


def _parse_shapes(blobs: NDArray[Any]) -> NDArray[Any]:
    """Some writers store every polygon as a multipolygon, which each scene would have to take apart."""
    shapes = shapely.from_wkb(blobs)
    is_multi = shapely.get_type_id(shapes) == shapely.GeometryType.MULTIPOLYGON
    wrapped = is_multi & (shapely.get_num_geometries(shapes) == 1)
    shapes[wrapped] = shapely.get_geometry(shapes[wrapped], 0)
    return shapes


def _read_blocks(layers: _Layers) -> list[Block]:
    ids, polygons, _ = layers.read("lane_groups_polygons")
    blocks = [Block(id, False, polygon) for id, polygon in zip(ids, polygons, strict=True)]
    roadblocks = {id: index for index, id in enumerate(ids)}
    connectors = layers.read("lane_group_connectors", "from_lane_group_fid", "to_lane_group_fid")
    for index, (id, polygon, (source, target)) in enumerate(zip(*connectors, strict=True), start=len(blocks)):
        blocks.append(Block(id, True, polygon))
        for before, after in ((roadblocks.get(source), index), (index, roadblocks.get(target))):
            if before is not None and after is not None:
                blocks[before].successors.append(after)
                blocks[after].predecessors.append(before)
    return blocks


def _read_lanes(layers: _Layers, blocks: list[Block]) -> list[Lane]:
    block_index = {(block.is_connector, block.id): index for index, block in enumerate(blocks)}
    baselines = _read_baselines(layers)
    lanes: list[Lane] = []
    incomplete: list[int] = []

    def add(id: int, is_connector: bool, block_id: int, polygon: Any, limit: float) -> int | None:
        block, baseline = block_index.get((is_connector, block_id)), baselines.get((is_connector, id), ())
        if block is None or polygon is None or len(baseline) < 2:
            incomplete.append(id)
            return None
        blocks[block].lanes.append(len(lanes))
        lanes.append(
            Lane(id, is_connector, block, polygon, np.asarray(baseline), limit if limit > 0 else None)
        )
        return len(lanes) - 1

    plain = zip(*layers.read("lanes_polygons", "lane_group_fid", "speed_limit_mps"), strict=True)
    lane_index = {id: add(id, False, block_id, polygon, limit) for id, polygon, (block_id, limit) in plain}

    _, shapes, owners = layers.read("gen_lane_connectors_scaled_width_polygons", "lane_connector_fid")
    polygons = {owner: shape for shape, (owner,) in zip(shapes[::-1], owners[::-1], strict=True)}
    columns = ("exit_lane_fid", "entry_lane_fid", "lane_group_connector_fid", "speed_limit_mps")
    ids, _, rows = layers.read("lane_connectors", *columns, geometry=False)
    for id, (source, target, block_id, limit) in zip(ids, rows, strict=True):
        index = add(id, True, block_id, polygons.get(id), limit)
        for before, after in ((lane_index.get(source), index), (index, lane_index.get(target))):
            if before is not None and after is not None:
                lanes[before].successors.append(after)
    if incomplete:
        left_out = f"{pluralise(len(incomplete), 'lane')} ({some_of(incomplete)})"
        logger.warning("Left out %s of %s for lack of a block, polygon or baseline.", left_out, layers.path)
    return lanes


def _read_baselines(layers: _Layers) -> dict[tuple[bool, int], NDArray[np.float64]]:
    """Vertices by (whether the lane is a connector, its id)."""
    _, lines, owners = layers.read("baseline_paths", "lane_fid", "lane_connector_fid")
    vertices = np.split(shapely.get_coordinates(lines), np.cumsum(shapely.get_num_coordinates(lines)))[:-1]
    return {
        key: points
        for points, (lane, connector) in zip(vertices[::-1], owners[::-1], strict=True)
        for key in ((False, lane), (True, connector))
    }
