"""A simulated drive as the frames of an OpenScene log."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..drives.grouping import CLIP_SECONDS
from ..drives.scene import FRAME_SECONDS, Floats, into_frame, rotated
from .camera import CAMERA, CAMERA_POSITION, CAMERA_ROTATION, INTRINSICS
from .driver import RED, STEP_SECONDS, TIMES
from .map_file import connectors_under_light, route_of
from .roads import poses_at
from .traffic import SIZES, Traffic

FRAMES_PER_CLIP = round(CLIP_SECONDS / FRAME_SECONDS)
_ANNOTATED_METRES = 80
_COMMAND_AHEAD, _COMMAND_ASIDE = 20, 2
_CATEGORIES = {"car": "vehicle", "truck": "vehicle"}


def token(*names: object) -> str:
    return hashlib.sha256("/".join(map(str, names)).encode()).hexdigest()[:16]


def step_of(frame: int) -> int:
    """A frame's index into `TIMES`."""
    return round((frame * FRAME_SECONDS - TIMES[0]) / STEP_SECONDS)


def log_records(traffic: Traffic) -> list[dict[str, Any]]:
    drive, road, name = traffic.drive, traffic.road, traffic.drive.name
    count = drive.clips * FRAMES_PER_CLIP
    tokens = [token(name, frame) for frame in range(count)]
    route, annotations = [str(block) for block in route_of(road)], list(_annotate(traffic, tokens))
    speeds = np.gradient(traffic.path.metres_at(traffic.stations), STEP_SECONDS)
    accelerations, yaw_rates = (np.gradient(each, STEP_SECONDS) for each in (speeds, traffic.ego[:, 2]))
    commands = _commands(traffic)
    records = []
    for frame, frame_token in enumerate(tokens):
        step = step_of(frame)
        pose = traffic.ego[step] + np.array([*road.city.origin, 0])
        motion = (float(each[step]) for each in (speeds, accelerations, yaw_rates))
        records.append(
            {
                "token": frame_token,
                "timestamp": round((drive.start.timestamp() + frame * FRAME_SECONDS) * 1e6),
                "log_name": name,
                "log_token": token(name),
                "vehicle_name": drive.vehicle,
                "scene_token": token(name, "scene"),
                "scene_name": f"{name}-scene",
                "frame_idx": frame,
                "sample_prev": tokens[frame - 1] if frame else None,
                "sample_next": tokens[frame + 1] if frame + 1 < count else None,
                "map_location": road.city.name,
                "roadblock_ids": route,
                **_ego_fields(pose, *motion),
                "driving_command": np.eye(4, dtype=int)[commands[step]],
                "traffic_lights": _lights(traffic, step),
                "lidar_path": f"{name}/MergedPointCloud/{frame_token}.pcd",
                "cams": {
                    CAMERA: {
                        "data_path": f"{name}/{CAMERA}/{frame_token}.jpg",
                        "sensor2lidar_rotation": CAMERA_ROTATION,
                        "sensor2lidar_translation": CAMERA_POSITION,
                        "cam_intrinsic": INTRINSICS,
                        "distortion": np.zeros(5),
                    }
                },
                "anns": annotations[frame],
            }
        )
    return records


def _ego_fields(pose: Floats, speed: float, acceleration: float, yaw_rate: float) -> dict[str, Any]:
    position = np.array([pose[0], pose[1], 0.0])
    quaternion = np.array([np.cos(pose[2] / 2), 0, 0, np.sin(pose[2] / 2)])
    to_world = np.eye(4)
    to_world[:2, :2], to_world[:3, 3] = rotated(np.eye(2), pose[2]).T, position
    sideways = speed * yaw_rate
    return {
        "ego2global_translation": position,
        "ego2global_rotation": quaternion,
        "ego2global": to_world,
        "lidar2global": to_world,
        "lidar2ego": np.eye(4),
        "lidar2ego_translation": np.zeros(3),
        "lidar2ego_rotation": [1.0, 0.0, 0.0, 0.0],
        "ego_dynamic_state": [speed, 0.0, acceleration, sideways],
        "can_bus": np.array(
            [*position, *quaternion, acceleration, sideways, 0, speed, 0, 0, 0, 0, yaw_rate, 0, 0]
        ),
    }


def _commands(traffic: Traffic) -> list[int]:
    """Left, straight or right at each time, by where the lane is 20 m on."""
    lane = traffic.lane_centre
    here = poses_at(lane.poses, traffic.stations)
    ahead = poses_at(lane.poses, lane.stations_at(lane.metres_at(traffic.stations) + _COMMAND_AHEAD)) - here
    aside = ahead[:, 1] * np.cos(here[:, 2]) - ahead[:, 0] * np.sin(here[:, 2])
    return np.select([aside >= _COMMAND_ASIDE, aside <= -_COMMAND_ASIDE], [0, 2], 1).tolist()


def _lights(traffic: Traffic, step: int) -> list[tuple[int, bool]]:
    lights = []
    for link in traffic.road.junctions:
        if -60 < link.first - traffic.stations[step] < 120:
            stop = traffic.stops.get(link)
            is_red = stop is not None and bool(stop.lights()[step] == RED)
            lights += [(connector, is_red) for connector in connectors_under_light(traffic.road, link)]
    return lights


def _annotate(traffic: Traffic, tokens: list[str]) -> Iterator[dict[str, Any]]:
    """For each frame's token, the boxes near the ego, in its frame."""
    actors = traffic.actors
    in_city = np.array([actor.poses for actor in actors]).reshape(len(actors), len(TIMES), 3)
    city_velocities = np.gradient(in_city[..., :2], STEP_SECONDS, axis=1)
    sizes = np.array([SIZES[actor.kind] for actor in actors]).reshape(-1, 3)
    names = np.array([_CATEGORIES.get(actor.kind, actor.kind) for actor in actors], str)
    tracks = [token(traffic.drive.name, "track", number) for number in range(len(actors))]
    for frame, frame_token in enumerate(tokens):
        step = step_of(frame)
        x, y, heading = into_frame(traffic.ego[step], in_city[:, step]).T
        velocities = rotated(city_velocities[:, step], -traffic.ego[step, 2])
        seen = np.flatnonzero((np.hypot(x, y) < _ANNOTATED_METRES) & np.isfinite(velocities[:, 0]))
        yield {
            "gt_boxes": np.column_stack([x, y, sizes[:, 2] / 2, sizes, heading])[seen],
            "gt_names": names[seen],
            "gt_velocity_3d": np.column_stack([velocities[seen], np.zeros(len(seen))]),
            "instance_tokens": [frame_token[:8] + tracks[number][:8] for number in seen],
            "track_tokens": [tracks[number] for number in seen],
        }
