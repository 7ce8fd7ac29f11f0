"""Builds a scenario's `RoadMap`, and keeps it on disk so that no later pass builds it again.

A stored map is named by a digest of its scenario and of this code, so it is never stale. It is plain data,
and appears whole: processes share the folder without locks.
"""

import json
import math
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy
import shapely

from ...common.errors import InputError
from ...common.files import atomic_write, cache_folder
from ...common.keys import result_key
from ..road_map import Block, Lane, RoadMap
from .lane_graph import group_into_blocks, infer_connectors, measure_alongside, split_into_segments
from .scenario import MapFeatures, arc_lengths, resample
from .surface import make_drivable_area, make_junctions, make_lane_polygons, polygons_of, to_lines

SCENARIO_CODE = ("drives/scenarios",)

Layers = dict[str, Any]
"""A built map as JSON: lists with an entry for each lane, and shapes as hexadecimal WKB."""


class ScenarioMap(RoadMap):
    """A lane's id is its index, here and in `features.usable_lanes`. So is a block's."""

    follows_nuplan = False
    # A map is cut off as little as 100 m from the recording car's path, so its edge tells how far that goes.
    horizon = 95.0

    def __init__(self, features: MapFeatures, layers: Layers) -> None:
        self.features = features
        """With the crosswalks, stop signs and lights, which scoring does not use."""
        self.has_light_states = features.has_light_states
        self.centrelines = _from_text(layers["baselines"])
        """Each lane's baseline as a shape."""
        baselines = [shapely.get_coordinates(line) for line in self.centrelines]
        polygons = _from_text(layers["lane_polygons"])
        lanes = [
            Lane(
                index,
                layers["is_connector"][index],
                layers["block"][index],
                polygons[index],
                baselines[index],
                feature.speed_limit,
                layers["successors"][index],
            )
            for index, feature in enumerate(features.usable_lanes)
        ]
        self.alongside = scipy.sparse.csr_array(tuple(layers["alongside"]), shape=(len(lanes), len(lanes)))
        """[i, j] is how many metres of lane i have lane j next to them, running in the same direction."""
        junctions, drivable = (_from_text(layers[name]) for name in ("junctions", "drivable_areas"))
        super().__init__(_make_blocks(lanes), lanes, junctions, np.empty(0, object), drivable)


def load_map(features: MapFeatures, content_digest: str) -> ScenarioMap:
    return ScenarioMap(features, cached("maps", content_digest, lambda: _build_layers(features)))


def cached(kind: str, sources: object, compute: Callable[[], Any]) -> Any:
    """The JSON value that `compute` gives, which must follow from the JSON value `sources` alone."""
    name = result_key(SCENARIO_CODE, sources)
    path = cache_folder() / "scenarios" / kind / name[:2] / f"{name}.json.zz"
    with suppress(OSError, zlib.error):  # It is absent, or fails zlib's checksum.
        return json.loads(zlib.decompress(path.read_bytes()))
    value = compute()
    _store(path, value)
    return value


def _store(path: Path, value: Any) -> None:
    # A cache that cannot be written costs only time.
    with suppress(OSError, InputError), atomic_write(path) as draft:
        draft.write_bytes(zlib.compress(json.dumps(value).encode(), 1))


def _build_layers(features: MapFeatures) -> Layers:
    lanes = features.usable_lanes
    index_of = {lane.id: index for index, lane in enumerate(lanes)}
    lengths = np.array([arc_lengths(lane.centreline)[-1] for lane in lanes])
    baselines = [
        resample(lane.centreline, 1 + math.ceil(length)) for lane, length in zip(lanes, lengths, strict=True)
    ]
    successors = _link_lanes(features, index_of)

    segments = split_into_segments(baselines)
    alongside = measure_alongside(segments)
    is_connector = np.array([bool(lane.is_connector) for lane in lanes])
    if lanes[0].is_connector is None:
        signalled = [index_of[id] for id in features.lights if id in index_of]
        is_connector = infer_connectors(segments, successors, signalled)

    drivable_area = make_drivable_area(features, baselines)
    return {
        "baselines": _to_text(to_lines(baselines)),
        "lane_polygons": _to_text(make_lane_polygons(features, baselines, is_connector, drivable_area)),
        "successors": successors,
        "is_connector": is_connector.tolist(),
        "block": group_into_blocks(alongside, lengths, is_connector).tolist(),
        "alongside": [part.tolist() for part in (alongside.data, alongside.indices, alongside.indptr)],
        "junctions": _to_text(make_junctions(to_lines(baselines)[is_connector], drivable_area)),
        "drivable_areas": _to_text(polygons_of(drivable_area)),
    }


def _to_text(shapes: Any) -> list[str]:
    return [blob.hex() for blob in shapely.to_wkb(np.array(shapes, object))]


def _from_text(texts: list[str]) -> Any:
    return shapely.from_wkb(np.array([bytes.fromhex(text) for text in texts], object))


def _link_lanes(features: MapFeatures, index_of: dict[str, int]) -> list[list[int]]:
    """Each usable lane's successors. A link leads through lanes that are a single point."""
    points = {lane.id: lane.successors for lane in features.lanes if lane.id not in index_of}
    linked = []
    for lane in features.usable_lanes:
        ids = list(lane.successors)
        for id in ids:
            ids += [beyond for beyond in points.get(id, ()) if beyond not in ids]
        linked.append(sorted({index_of[id] for id in ids if id in index_of}))
    return linked


def _make_blocks(lanes: list[Lane]) -> list[Block]:
    members: list[list[Lane]] = [[] for _ in range(1 + max(lane.block for lane in lanes))]
    for lane in lanes:
        members[lane.block].append(lane)
    blocks = [
        Block(
            index,
            own[0].is_connector,
            shapely.GeometryCollection([lane.polygon for lane in own]) if own[1:] else own[0].polygon,
            lanes=[lane.id for lane in own],
            successors=sorted({lanes[successor].block for lane in own for successor in lane.successors}),
        )
        for index, own in enumerate(members)
    ]
    for block in blocks:
        for successor in block.successors:
            blocks[successor].predecessors.append(block.id)
    return blocks
