"""A frame of a drive, and the planar poses that place it.

`origin` is the frame's (x, y, heading) in its parent. Arrays are (..., 2) points or (..., 3) poses.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError, some_of

Floats = NDArray[np.float64]

AGENTS = ("vehicle", "pedestrian", "bicycle")
CATEGORIES = (*AGENTS, "traffic_cone", "barrier", "czone_sign", "generic_object")
_CATEGORY_INDEX = {name: index for index, name in enumerate(CATEGORIES)}
_DAMAGE = (KeyError, TypeError, ValueError, OverflowError)


def rotated(vectors: Floats, angle: float) -> Floats:
    """A copy turned counter-clockwise about (0, 0). Headings turn too, and are not wrapped."""
    cos, sin = np.cos(angle), np.sin(angle)
    turned = np.empty(vectors.shape)
    turned[..., 0] = cos * vectors[..., 0] - sin * vectors[..., 1]
    turned[..., 1] = sin * vectors[..., 0] + cos * vectors[..., 1]
    turned[..., 2:] = vectors[..., 2:] + angle
    return turned


def into_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses - _shift(origin, poses), -origin[2])


def out_of_frame(origin: Floats, poses: Floats) -> Floats:
    return rotated(poses, origin[2]) + _shift(origin, poses)


def _shift(origin: Floats, poses: Floats) -> Floats:
    return np.array([origin[0], origin[1], 0.0])[: poses.shape[-1]]


@dataclass(frozen=True, eq=False)
class Objects:
    """The M annotated boxes of a frame, in that frame's ego frame."""

    tracks: list[str]
    categories: NDArray[np.int64]
    """(M,) indices into `CATEGORIES`."""
    poses: Floats
    """(M, 3) centre and heading."""
    sizes: Floats
    """(M, 2) length and width."""
    velocities: Floats
    """(M, 2) over the ground, in m/s; zero for what is not an agent."""


class Frame:
    """A missing or damaged field raises `InputError`. `record` is the frame as the log stores it."""

    def __init__(self, record: dict[str, Any], sensor_folder: Path) -> None:
        self.record = record
        self.token = str(record["token"])
        self.timestamp_us = int(record["timestamp"])
        self._sensor_folder = sensor_folder

    @cached_property
    def pose(self) -> Floats:
        """(x, y, heading) of the rear axle in the map's frame."""
        position = self._numbers("ego2global_translation", 3)
        w, x, y, z = self._numbers("ego2global_rotation", 4).tolist()
        if not (w or x or y or z):
            raise self._damaged("ego2global_rotation")
        # NAVSIM's heading has a minus where the usual yaw has a plus. This form needs no unit quaternion.
        heading = math.atan2(2 * (w * z - x * y), w * w + x * x - y * y - z * z)
        return np.array([position[0], position[1], heading])

    @cached_property
    def dynamics(self) -> Floats:
        """v_x, v_y, a_x, a_y in the ego frame, rounded to float32 as NAVSIM rounds them."""
        return self._numbers("ego_dynamic_state", 4, limit=1e3).astype(np.float32).astype(np.float64)

    @property
    def driving_command(self) -> Floats:
        """One-hot: left, straight, right, unknown."""
        return self._numbers("driving_command", 4)

    @property
    def route(self) -> list[int]:
        """Ids of the route's blocks, as logged."""
        try:
            return [int(block) for block in self.record["roadblock_ids"] if block != ""]
        except _DAMAGE as error:
            raise self._damaged("route (roadblock_ids)") from error

    @property
    def red_connectors(self) -> list[int]:
        """Ids of the lane connectors whose light is red."""
        try:
            return [int(connector) for connector, is_red in self.record["traffic_lights"] if is_red]
        except _DAMAGE as error:
            raise self._damaged("traffic_lights") from error

    @cached_property
    def objects(self) -> Objects:
        try:
            annotations = self.record["anns"]
            tracks, names = list(annotations["track_tokens"]), np.asarray(annotations["gt_names"]).tolist()
            boxes = np.asarray(annotations["gt_boxes"], float).reshape(len(tracks), 7)
            velocities = np.asarray(annotations["gt_velocity_3d"], float).reshape(len(tracks), 3)
            categories = np.array([_CATEGORY_INDEX.get(name, -1) for name in names], int).reshape(len(tracks))
        except _DAMAGE as error:
            raise self._damaged("object annotations (anns)") from error
        if (categories < 0).any():
            raise self._damaged(f"gt_names: unknown class {some_of(set(names).difference(CATEGORIES))}")
        velocities = np.where(categories[:, None] < len(AGENTS), velocities[:, :2], 0.0)
        poses, sizes = boxes[:, [0, 1, 6]], boxes[:, 3:5]
        if not np.isfinite(poses.sum() + sizes.sum() + velocities.sum()) or (sizes < 0).any():
            raise self._damaged("gt_boxes or gt_velocity_3d")
        return Objects(tracks, categories, poses, sizes, velocities)

    def image(self, camera: str = "CAM_F0") -> Path | None:
        """The camera's image, if it is on disk: navtrain ships only some."""
        name = ((self.record.get("cams") or {}).get(camera) or {}).get("data_path")
        return path if name and (path := self._sensor_folder / name).is_file() else None

    def _numbers(self, key: str, count: int, limit: float = 1e9) -> Floats:
        try:
            values = np.asarray(self.record[key], float).reshape(count)
        except _DAMAGE as error:
            raise self._damaged(key) from error
        if not (np.abs(values) < limit).all():
            raise self._damaged(key)
        return values

    def _damaged(self, what: str) -> InputError:
        return InputError(f"Frame {self.token} has missing or damaged {what}. Mend the log, or leave it out.")
