"""Tiny generated OpenScene roots: a straight two-way road, logs that drive along it, and front images.

Positions are in metres from `ORIGIN`. The road runs along x, in 60 m sections with a 20 m junction
between them: section 0 spans x = -30 to 30, junction 0 spans 30 to 50, and so on. The route's two lanes
are centred on y = 0 and y = -4. The oncoming lane, on y = 4, is off the route. Kerbs are at y = ±6.
"""

import hashlib
import pickle
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image

from drivemosaic.sandbox import map_file

ORIGIN = np.array([331_000.0, 4_690_000.0])
CITY = "us-ma-boston"
LOG_NAME = "2021.10.05.07.49.39_veh-52_00934_01406"
SECTIONS = 4
# Section i is roadblock 100 + i, with lanes 1000 + 10 i (y = 0) and 1001 + 10 i (y = -4).
# Junction i is roadblock connector 200 + i, with lane connectors 2000 + 10 i and 2001 + 10 i.
ROUTE = (100, 200, 101, 201, 102, 202, 103)


@dataclass
class Thing:
    """An object that is at (x, y) at the log's fourth frame, and moves at a constant velocity."""

    x: float
    y: float = 0.0
    vx: float = 0.0
    vy: float = 0.0
    heading: float = 0.0
    category: str = "vehicle"
    length: float = 4.0
    width: float = 2.0
    frames: range = range(10_000)


def token_of(frame, log_name=LOG_NAME):
    return hashlib.sha256(f"{log_name}/{frame}".encode()).hexdigest()[:16]


def log_frames(
    count=14, *, log_name=LOG_NAME, city=CITY, speed=10.0, x=0.0, y=0.0, things=(), red=(), route=ROUTE
):
    """An ego at a steady speed, whose rear axle passes (x, y) at frame 3, the first that can be scored."""
    frames = []
    for index in range(count):
        time = 0.5 * (index - 3)
        ego_x = x + speed * time
        seen = [(number, thing) for number, thing in enumerate(things) if index in thing.frames]
        boxes = [
            (t.x + t.vx * time - ego_x, t.y + t.vy * time - y, 0, t.length, t.width, 1.5, t.heading)
            for _, t in seen
        ]
        token = token_of(index, log_name)
        frames.append(
            {
                "token": token,
                "timestamp": 1_633_420_000_000_000 + 500_000 * index,
                "log_name": log_name,
                "map_location": city,
                "roadblock_ids": [str(block) for block in route],
                "ego2global_translation": np.array([*(ORIGIN + np.array([ego_x, y])), 0.0]),
                "ego2global_rotation": np.array([1.0, 0.0, 0.0, 0.0]),
                "ego_dynamic_state": [speed, 0.0, 0.0, 0.0],
                "driving_command": np.array([0, 1, 0, 0]),
                "traffic_lights": [(connector, True) for connector in red],
                "cams": {"CAM_F0": {"data_path": f"{log_name}/CAM_F0/{token}.jpg"}},
                "anns": {
                    "gt_boxes": np.array(boxes, float).reshape(-1, 7),
                    "gt_names": np.array([thing.category for _, thing in seen]),
                    "gt_velocity_3d": np.array([(t.vx, t.vy, 0) for _, t in seen], float).reshape(-1, 3),
                    "track_tokens": [f"thing-{number}" for number, _ in seen],
                },
            }
        )
    return frames


def write_log(root, frames, data_split="test", images=()):
    """Write a log, and a front image for each frame index in `images`. Returns the log's path."""
    path = root / "navsim_logs" / data_split / f"{frames[0]['log_name']}.pkl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(frames))
    for index in images:
        image = root / "sensor_blobs" / data_split / frames[index]["cams"]["CAM_F0"]["data_path"]
        image.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (96, 54), (90, 120, 10 * index % 256)).save(image)
    return path


class MapLayers(map_file.MapLayers):
    def __init__(self, origin=ORIGIN, crs="epsg:32619", stored_crs="epsg:4326"):
        super().__init__(origin, crs, stored_crs)

    def write(self, root, city=CITY):
        path = map_file.map_path(root, city)
        super().write(path)
        map_file.write_map_index(root, [folder.name for folder in root.glob("maps/*/")])
        return path


def straight_road():
    layers = MapLayers()

    def add_lane(fid, block, start, end, y, joins=None):
        baseline = shapely.linestrings(np.linspace(start, end, 21), y)
        layers.add_lane(fid, block, baseline, shapely.box(start, y - 2, end, y + 2), 10.0, joins)

    for i in range(SECTIONS):
        start, end = 80 * i - 30, 80 * i + 30
        layers.add("lane_groups_polygons", 100 + i, shapely.box(start, -6, end, 2))
        layers.add("lane_groups_polygons", 300 + i, shapely.box(start, 2, end, 6))
        add_lane(3000 + i, 300 + i, end, start, 4)
        for side, y in enumerate((0, -4)):
            lane = 1000 + 10 * i + side
            add_lane(lane, 100 + i, start, end, y)
            if i + 1 < SECTIONS:
                add_lane(lane + 1000, 200 + i, end, end + 20, y, joins=(lane, lane + 10))
        if i + 1 < SECTIONS:
            layers.add("lane_group_connectors", 200 + i, shapely.box(end, -6, end + 20, 2), 100 + i, 101 + i)
            layers.add("intersections", 400 + i, shapely.box(end - 0.01, -6, end + 20.01, 6))
    return layers


def write_root(root, count=14, images=(), data_split="test", **log):
    """A root with the road's map and one log. Returns `root`."""
    straight_road().write(root, log.get("city", CITY))
    write_log(root, log_frames(count, **log), data_split, images)
    return root


def straight_plan(speed=10.0, *, acceleration=0.0, shift=0.0, poses=8):
    """A plan along x, which also moves `shift` metres to the left over its first 2.5 s."""
    time = np.linspace(0, 4, poses + 1)[1:]
    moving = np.minimum(time, -speed / acceleration) if acceleration < 0 else time
    phase = np.pi * np.minimum(time / 2.5, 1)
    heading = np.arctan(shift * np.pi / 5 * np.sin(phase) / (speed or 1))
    x = speed * moving + acceleration * moving**2 / 2
    return np.column_stack([x, shift * (1 - np.cos(phase)) / 2, heading])
