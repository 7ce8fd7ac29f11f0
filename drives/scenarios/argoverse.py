"""Reads Argoverse 2 motion forecasting: `scenario_ID.parquet` beside `log_map_archive_ID.json`."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import shapely

from ...common.documents import parse_json
from ..scene import CATEGORIES, Floats
from ..vehicle import AXLE_TO_CENTRE
from .scenario import (
    ARGOVERSE_MARGIN,
    LaneFeature,
    MapFeatures,
    Scenario,
    Tracks,
    arc_lengths,
    as_points,
    mask_unobserved,
    move_forward,
    resample,
    trim,
)

_RECORDING_CAR = "AV"
_COLUMNS = ("track_id", "object_type", "timestep", "position_x", "position_y", "heading", "scenario_id")
_MOST_STEPS = 10_000
# The data has no box sizes. Those of vehicles and cyclists are what its own viewer draws.
_OBJECTS = {
    "vehicle": ("vehicle", 4.0, 2.0),
    "bus": ("vehicle", 12.0, 2.5),
    "pedestrian": ("pedestrian", 0.5, 0.5),
    "cyclist": ("bicycle", 2.0, 0.7),
    "motorcyclist": ("vehicle", 2.0, 0.7),
    "riderless_bicycle": ("generic_object", 1.7, 0.5),
    "construction": ("traffic_cone", 0.4, 0.4),
}
_OTHER_OBJECT = ("generic_object", 0.5, 0.5)


def map_path(scenario_path: Path) -> Path:
    return scenario_path.with_name(f"log_map_archive_{scenario_path.stem.removeprefix('scenario_')}.json")


def read_argoverse(path: Path) -> Scenario:
    with pq.ParquetFile(path) as file:
        if missing := [name for name in _COLUMNS if name not in file.schema_arrow.names]:
            raise ValueError(f"it has no column {missing[0]}")
        table = file.read([*_COLUMNS, "city"], use_threads=False)
    tracks = _read_tracks({name: table[name].to_numpy() for name in _COLUMNS})
    if _RECORDING_CAR not in tracks.ids:
        raise ValueError("it has no track of the recording car")
    car = tracks.ids.index(_RECORDING_CAR)
    # Its position is that of the vehicle frame, whose origin is the rear axle.
    tracks.poses[car] = move_forward(tracks.poses[car], AXLE_TO_CENTRE)
    id = str(table["scenario_id"][0])
    city = table["city"][0].as_py() if "city" in table.column_names else None
    return trim(Scenario(id, id, city, tracks, car, _read_map(map_path(path))), ARGOVERSE_MARGIN)


def _read_tracks(columns: dict[str, Any]) -> Tracks:
    """From a row for each track and step. The test split has rows for the first 5 s only."""
    ids, first_rows, track_of_row = np.unique(
        columns["track_id"].astype(str), return_index=True, return_inverse=True
    )
    steps = columns["timestep"].astype(int)
    if not len(steps) or steps.min() < 0 or steps.max() > _MOST_STEPS:
        raise ValueError("it has no rows, or an impossible timestep")
    poses = np.full((len(ids), steps.max() + 1, 3), np.nan)
    poses[track_of_row, steps] = np.column_stack(
        [columns["position_x"], columns["position_y"], columns["heading"]]
    )
    kinds = [_OBJECTS.get(name, _OTHER_OBJECT) for name in columns["object_type"][first_rows]]
    categories = np.array([CATEGORIES.index(kind[0]) for kind in kinds])
    return Tracks(ids.tolist(), categories, np.array([kind[1:] for kind in kinds]), mask_unobserved(poses))


def _read_map(path: Path) -> MapFeatures:
    if not path.is_file():
        raise ValueError(f"its map {path.name} is missing")
    try:
        layers = parse_json(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"its map {path.name} is damaged: {error}") from error
    return MapFeatures(
        lanes=[_read_lane(lane) for lane in layers["lane_segments"].values() if lane["lane_type"] != "BIKE"],
        drivable_areas=[
            shapely.Polygon(_points(area["area_boundary"])) for area in layers["drivable_areas"].values()
        ],
        crosswalks=[
            _points(crossing["edge1"] + crossing["edge2"][::-1])
            for crossing in (layers.get("pedestrian_crossings") or {}).values()
        ],
        has_light_states=False,
    )


def _read_lane(lane: dict[str, Any]) -> LaneFeature:
    """The centreline is halfway between the boundaries, as in the devkit: not every map stores one."""
    left, right = _points(lane["left_lane_boundary"]), _points(lane["right_lane_boundary"])
    count = 2 + int(arc_lengths(left)[-1])
    return LaneFeature(
        str(lane["id"]),
        (resample(left, count) + resample(right, count)) / 2,
        successors=[str(successor) for successor in lane["successors"]],
        outline=np.concatenate([left, right[::-1]]),
        is_connector=bool(lane["is_intersection"]),
    )


def _points(points: list[dict[str, float]]) -> Floats:
    return as_points([(point["x"], point["y"]) for point in points])
