"""Reads the pickles that ScenarioNet makes of Waymo Open Motion, nuScenes, nuPlan and Argoverse 2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..openscene.root import recording_of
from ..pickles import ArrayUnpickler
from ..scene import CATEGORIES, Floats
from ..vehicle import AXLE_TO_CENTRE
from .scenario import (
    ARGOVERSE_MARGIN,
    STEP_SECONDS,
    LaneFeature,
    MapFeatures,
    Scenario,
    Tracks,
    as_points,
    mask_unobserved,
    move_forward,
    trim,
)

Record = dict[Any, Any]

_CATEGORIES = {
    "VEHICLE": "vehicle",
    "PEDESTRIAN": "pedestrian",
    "CYCLIST": "bicycle",
    "TRAFFIC_CONE": "traffic_cone",
    "TRAFFIC_BARRIER": "barrier",
}
_LIGHTS = {
    "LANE_STATE_STOP": "red",
    "LANE_STATE_ARROW_STOP": "red_arrow",
    "LANE_STATE_FLASHING_STOP": "flashing_red",
    "LANE_STATE_CAUTION": "yellow",
    "LANE_STATE_ARROW_CAUTION": "yellow",
    "LANE_STATE_FLASHING_CAUTION": "yellow",
    "LANE_STATE_GO": "green",
    "LANE_STATE_ARROW_GO": "green",
    "TRAFFIC_LIGHT_RED": "red",
    "TRAFFIC_LIGHT_YELLOW": "yellow",
    "TRAFFIC_LIGHT_GREEN": "green",
}
_CONNECTOR = "LANE_SURFACE_UNSTRUCTURE"
# These two give the recording car's rear axle for its centre, made-up speed limits and no light states.
_NUSCENES, _ARGOVERSE = "nuscenes", "av2"
_NUSCENES_CAR = (4.08, 1.73)  # The converter swaps them.
_NUSCENES_FITTED_STEPS = 21  # It takes key frames to be 0.5 s apart, which they are only to within 0.1 s.


class _ScenarioUnpickler(ArrayUnpickler):
    """A scenario's summary of itself counts things in sets and a `defaultdict(int)`, read here as a dict."""

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        if (module_name, global_name) == ("collections", "defaultdict"):
            return lambda *_: {}
        if module_name in ("builtins", "__builtin__") and global_name in ("int", "long", "set"):
            return set if global_name == "set" else None
        return super().find_class(module_name, global_name)


def load_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return _ScenarioUnpickler(file).load()


def read_scenarionet(path: Path) -> Scenario:
    record = load_pickle(path)
    if not (isinstance(record, dict) and {"tracks", "metadata"} <= record.keys()):
        raise ValueError("it is not a ScenarioNet scenario, which is a dict with tracks and metadata")
    metadata = record["metadata"]
    source, id = metadata.get("dataset"), str(record.get("id") or metadata["scenario_id"])
    tracks = _read_tracks(record["tracks"])
    if (car_id := str(metadata["sdc_id"])) not in tracks.ids:
        raise ValueError("it has no track of the recording car")
    car = tracks.ids.index(car_id)
    if source in (_NUSCENES, _ARGOVERSE):
        tracks.poses[car] = move_forward(tracks.poses[car], AXLE_TO_CENTRE)
    recording = recording_of(str(metadata["log_name"])) if "log_name" in metadata else id
    city = str(metadata["map"]) if metadata.get("map") else None
    scenario = Scenario(id, recording, city, tracks, car, _read_map(record, source))
    if source == _NUSCENES:
        tracks.sizes[car] = _NUSCENES_CAR
        # Its prediction challenge cuts many scenarios from each scene.
        scenario = replace(scenario, recording=id.partition("_")[0], fitted_steps=_NUSCENES_FITTED_STEPS)
    return trim(scenario, ARGOVERSE_MARGIN if source == _ARGOVERSE else 0, _stride(metadata))


def _stride(metadata: Record) -> int:
    """How many of the file's steps make 0.1 s."""
    times = np.asarray(metadata.get("ts", ()), float)
    seconds = float(np.median(np.diff(times))) if len(times) > 1 else STEP_SECONDS
    stride = round(STEP_SECONDS / seconds) if seconds > 0 else 0
    if abs(stride * seconds - STEP_SECONDS) > 0.005:
        raise ValueError(f"its steps are {seconds:.3g} s apart, and only 10 Hz and its multiples are read")
    return stride


def _read_tracks(records: Record) -> Tracks:
    """Logged velocities are left out, because most are differences to the next step."""
    states = [track["state"] for track in records.values()]

    def gather(name: str) -> Floats:
        return np.array([state[name] for state in states], float).reshape(len(states), -1)

    positions = np.array([np.asarray(state["position"])[:, :2] for state in states], float)
    sizes = np.stack([gather("length"), gather("width")], axis=1)
    observed = (gather("valid") > 0.5) & np.isfinite(sizes).all(axis=1)
    poses = mask_unobserved(np.dstack([positions, gather("heading")]), observed)
    # Sizes jitter from step to step, so each track gets its median.
    ordered = np.sort(np.where(observed[:, None], sizes, np.inf), axis=2)
    medians = ordered[np.arange(len(states)), :, observed.sum(axis=1) // 2]
    names = [_CATEGORIES.get(track["type"], "generic_object") for track in records.values()]
    categories = np.array([CATEGORIES.index(name) for name in names])
    return Tracks([str(id) for id in records], categories, medians.clip(0.1, 50), poses)


def _read_map(record: Record, source: str | None) -> MapFeatures:
    features = {str(id): feature for id, feature in (record.get("map_features") or {}).items()}

    def of_type(*prefixes: str) -> list[tuple[str, Record]]:
        return [(id, each) for id, each in features.items() if str(each.get("type")).startswith(prefixes)]

    lanes = of_type("LANE_SURFACE", "LANE_FREEWAY", "LANE_UNKNOWN")
    marks_connectors = any(lane["type"] == _CONNECTOR for _, lane in lanes)
    return MapFeatures(
        lanes=[
            LaneFeature(
                id,
                as_points(lane["polyline"]),
                successors=[str(successor) for successor in lane.get("exit_lanes", ())],
                outline=as_points(lane["polygon"]) if "polygon" in lane else None,
                speed_limit=None if source in (_NUSCENES, _ARGOVERSE) else _speed_limit(lane),
                is_connector=lane["type"] == _CONNECTOR if marks_connectors else None,
                is_freeway=lane["type"] == "LANE_FREEWAY",
            )
            for id, lane in lanes
        ],
        road_edges=[
            as_points(edge["polyline"]) for _, edge in of_type("ROAD_EDGE_BOUNDARY", "ROAD_EDGE_MEDIAN")
        ],
        drivable_areas=_fill_boundaries(
            [as_points(line["polyline"]) for id, line in features.items() if id.startswith("boundary_")]
        ),
        crosswalks=[as_points(crosswalk["polygon"]) for _, crosswalk in of_type("CROSSWALK")],
        stop_signs=[
            (as_points(sign["position"])[0], [str(lane) for lane in sign.get("lane", ())])
            for _, sign in of_type("STOP_SIGN")
        ],
        lights={
            str(light.get("lane", id)): [
                _LIGHTS.get(state, "unknown") for state in light["state"]["object_state"]
            ]
            for id, light in (record.get("dynamic_map_states") or {}).items()
        },
        has_light_states=source not in (_NUSCENES, _ARGOVERSE),
    )


def _speed_limit(lane: Record) -> float | None:
    limit = float(lane.get("speed_limit_mps") or (lane.get("speed_limit_kmh") or 0) / 3.6)
    return limit if 0 < limit < 100 else None


def _fill_boundaries(pieces: list[Floats]) -> list[shapely.Geometry]:
    """The area within the outlines and outside their holes. Argoverse's come cut into consecutive pieces."""
    rings: list[shapely.Geometry] = []
    unclosed = np.empty((0, 2))
    for piece in pieces:
        unclosed = np.concatenate([unclosed, piece])
        if len(unclosed) > 3 and (unclosed[0] == unclosed[-1]).all():
            rings.append(shapely.LineString(unclosed))
            unclosed = np.empty((0, 2))
    return list(shapely.get_parts(shapely.build_area(shapely.GeometryCollection(rings))))
