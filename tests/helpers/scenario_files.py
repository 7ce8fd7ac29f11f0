"""Made-up scenarios at one crossroads, written as ScenarioNet pickles or as Argoverse 2 folders.

Each of the four arms has two lanes in and two out. Arm 0 comes from the west, and the others follow
counter-clockwise. Lane 0 is the inner lane, from which cars turn left; from lane 1 they turn right.
"""

import json
import pickle
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from drivemosaic.drives.scene import rotated

CENTRE = np.array([4000.0, -2500.0])
LANE_WIDTH, JUNCTION, ARM = 3.6, 16.0, 220.0
_KERB = 2 * LANE_WIDTH + 1.0
_TURNS = {"straight": (0, 1), "left": (0,), "right": (1,)}
_NAMES = [(part, arm, lane) for part in ("in", "out", *_TURNS) for arm in range(4) for lane in (0, 1)]
LANE_IDS = {
    name: 100 + number for number, name in enumerate(_NAMES) if name[2] in _TURNS.get(name[0], (0, 1))
}
"""By (in, out, straight, left or right; the arm that the lane starts or lies on; lane)."""


@dataclass
class Mover:
    """It starts `before` metres before the junction. From `until` seconds on it brakes, and stays stopped."""

    before: float = 45.0
    speed: float = 7.0
    turn: str = "straight"
    arm: int = 0
    lane: int = 1
    until: float = np.inf
    left: float = 0.0
    """Metres beside the lane's centre."""
    kind: str = "VEHICLE"
    length: float = 4.6
    seen: slice | None = None
    """The steps in which it is observed, if not all."""

    def poses(self, steps, seconds=0.1):
        times = np.arange(steps) * seconds
        braking = (times - self.until).clip(0, self.speed / 2)
        driven = self.speed * (np.minimum(times, self.until) + braking) - braking**2
        name = (self.turn, self.arm, self.lane)
        line = np.vstack([_line("in", *name[1:])[:-1], _line(*name)[:-1], _line(*_successors(*name)[0])])
        arcs = np.append(0, np.hypot(*np.diff(line, axis=0).T).cumsum())
        headings = np.unwrap(np.arctan2(*np.gradient(line, axis=0).T[::-1]))
        x, y, heading = (
            np.interp(ARM - self.before + driven, arcs, values) for values in (*line.T, headings)
        )
        return np.column_stack([x - self.left * np.sin(heading), y + self.left * np.cos(heading), heading])

    def observed(self, steps):
        return np.isin(np.arange(steps), np.arange(steps)[self.seen or slice(None)])


def _place(points, arm):
    return CENTRE + rotated(np.array(points, float), arm * np.pi / 2)


def _line(part, arm, lane, left=0.0):
    y, share = -(lane + 0.5) * LANE_WIDTH + left, np.linspace(0, 1, 441 if part in ("in", "out") else 65)
    if part in ("left", "right"):
        side, angle = (1 if part == "left" else -1), share * np.pi / 2
        radius = JUNCTION - side * y
        points = [radius * np.sin(angle) - JUNCTION, side * (JUNCTION - radius * np.cos(angle))]
    elif part == "out":
        points = [-JUNCTION - ARM * share, 0 * share - y]
    else:
        start, length = (-JUNCTION - ARM, ARM) if part == "in" else (-JUNCTION, 2 * JUNCTION)
        points = [start + length * share, 0 * share + y]
    return _place(np.column_stack(points), arm)


def _successors(part, arm, lane):
    if part == "in":
        return [(turn, arm, lane) for turn, lanes in _TURNS.items() if lane in lanes]
    return [] if part == "out" else [("out", (arm + {"right": 1, "straight": 2, "left": 3}[part]) % 4, lane)]


def _kerbs():
    """One for each corner, with the road on its left."""
    angle, radius = np.linspace(0, np.pi / 2, 25), JUNCTION - _KERB
    bend = np.column_stack([radius * np.sin(angle) - JUNCTION, radius * np.cos(angle) - JUNCTION])
    return [_place([[-JUNCTION - ARM, -_KERB], *bend, [-_KERB, -JUNCTION - ARM]], arm) for arm in range(4)]


def _crosswalk():
    return _place([[-15, -_KERB], [-12, -_KERB], [-12, _KERB], [-15, _KERB]], 0)


def _boundaries(name):
    return _line(*name, left=LANE_WIDTH / 2), _line(*name, left=-LANE_WIDTH / 2)


def _axle(poses):
    return poses - 1.461 * np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2]), 0 * poses[:, 2]])


def _with_height(points):
    return np.column_stack([points, np.zeros(len(points))])


def scenarionet_record(id, movers=None, source="waymo", steps=91, seconds=0.1, lights=None):
    """As that converter writes it. The first mover records. `lights` has states by a key of `LANE_IDS`."""
    tracks = {}
    for number, mover in enumerate(movers or [Mover()]):
        poses, valid = mover.poses(steps, seconds), mover.observed(steps)
        if number == 0 and source in ("nuscenes", "av2"):
            poses = _axle(poses)
        size = np.ones(steps if source in ("waymo", "av2") else (steps, 1))
        state = {
            "position": _with_height(poses[:, :2]) * valid[:, None],
            "heading": poses[:, 2] * valid,
            "velocity": np.diff(poses[:, :2], axis=0, append=poses[-1:, :2]) / seconds,
            "valid": valid if source in ("waymo", "av2") else valid.astype(float),
            "length": mover.length * size,
            "width": min(1.9, mover.length) * size,
        }
        tracks[str(number)] = {"type": mover.kind, "state": state, "metadata": {"track_length": steps}}
    metadata = {"dataset": source, "scenario_id": id, "sdc_id": "0", "ts": np.arange(steps) * seconds}
    metadata["number_summary"] = {"object_types": {"VEHICLE"}, "each_type": defaultdict(int, VEHICLE=1)}
    if source in ("nuscenes", "nuplan"):
        metadata["map"] = "crossville"
    return {
        "id": id,
        "length": steps,
        "tracks": tracks,
        "dynamic_map_states": {
            str(LANE_IDS[name]): {"lane": LANE_IDS[name], "state": {"object_state": states}}
            for name, states in (lights or {}).items()
        },
        "map_features": _map_features(source),
        "metadata": metadata,
    }


def _map_features(source):
    features = {"1": {"type": "CROSSWALK", "polygon": _with_height(_crosswalk())}}
    for name, id in LANE_IDS.items():
        lane = {"type": "LANE_SURFACE_STREET", "polyline": _with_height(_line(*name))}
        lane["exit_lanes"] = [
            (int if source == "waymo" else str)(LANE_IDS[each]) for each in _successors(*name)
        ]
        lane |= {"speed_limit_mps": 8.0} if source == "nuplan" else {"speed_limit_kmh": 28.8}
        if source in ("nuscenes", "nuplan"):
            left, right = _boundaries(name)
            if name[0] in _TURNS:
                lane["type"] = "LANE_SURFACE_UNSTRUCTURE"
            if name[0] not in _TURNS or source == "nuplan":
                lane["polygon"] = np.vstack([left, right[::-1], left[:1]])
        features[str(id)] = lane
    if source == "waymo":
        features["2"] = {
            "type": "STOP_SIGN",
            "position": np.append(CENTRE, 0),
            "lane": [LANE_IDS["left", 1, 0]],
        }
        edges = {f"1{number}": _with_height(kerb) for number, kerb in enumerate(_kerbs())}
        return features | {id: {"type": "ROAD_EDGE_BOUNDARY", "polyline": edge} for id, edge in edges.items()}
    ring = shapely.get_coordinates(shapely.Polygon(np.vstack(_kerbs())))
    size = 20 if source == "av2" else len(ring)
    pieces = {f"boundary_0{first}": ring[first : first + size] for first in range(0, len(ring), size)}
    kind = "ROAD_LINE_SOLID_SINGLE_WHITE"
    return features | {id: {"type": kind, "polyline": piece} for id, piece in pieces.items()}


def write_pickle(path, value, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(value, protocol))
    return path


def write_scenarionet(folder, id, movers=None, **options):
    return write_pickle(folder / f"sd_{id}.pkl", scenarionet_record(id, movers, **options))


def write_argoverse(folder, id, movers=None, steps=110):
    """`folder/ID/scenario_ID.parquet` and its map. The first mover records."""
    kinds = {
        "VEHICLE": "vehicle",
        "PEDESTRIAN": "pedestrian",
        "CYCLIST": "cyclist",
        "TRAFFIC_CONE": "construction",
    }
    tracks = []
    for number, mover in enumerate(movers or [Mover()]):
        poses = mover.poses(steps) if number else _axle(mover.poses(steps))
        track = pd.DataFrame(poses, columns=["position_x", "position_y", "heading"])
        track[["velocity_x", "velocity_y"]] = np.gradient(poses[:, :2], 0.1, axis=0)
        track = track.assign(
            track_id=str(number or "AV"), object_type=kinds[mover.kind], timestep=range(steps)
        )
        tracks.append(track[mover.observed(steps)])
    path = folder / id / f"scenario_{id}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(tracks).assign(scenario_id=id, num_timestamps=110, city="crossville").to_parquet(path)

    def points(line):
        return [{"x": x, "y": y, "z": 0.0} for x, y in line.tolist()]

    lanes = {
        id: {
            "id": id,
            "is_intersection": name[0] in _TURNS,
            "lane_type": "VEHICLE",
            "left_lane_boundary": points(_boundaries(name)[0][::4]),
            "right_lane_boundary": points(_boundaries(name)[1][::8]),
            "successors": [LANE_IDS[each] for each in _successors(*name)] or [999],
        }
        for name, id in LANE_IDS.items()
    }
    layers = {
        "lane_segments": lanes,
        "drivable_areas": {1: {"id": 1, "area_boundary": points(np.vstack(_kerbs()))}},
        "pedestrian_crossings": {
            2: {"edge1": points(_crosswalk()[:2]), "edge2": points(_crosswalk()[:1:-1])}
        },
    }
    path.with_name(f"log_map_archive_{id}.json").write_text(json.dumps(layers))
    return path


def write_scenarios(folder, count, write=write_scenarionet):
    """Varied scenarios `s0`, `s1`, ..., each with a second car that qualifies as an ego."""
    for number in range(count):
        turn, lane = [("straight", 1), ("left", 0), ("right", 1)][number % 3]
        speed = 4.0 + 0.37 * number % 2
        movers = [
            Mover(22 + number % 7, speed, turn, number % 4, lane),
            Mover(150, speed + 3, arm=number % 4),
        ]
        write(folder, f"s{number}", movers)
    return folder
