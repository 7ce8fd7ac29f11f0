"""OpenScene logs: pickled lists of frames at 2 Hz, read without running any code that they name.

Unpickling a log is slow, and a run lists its clips dozens of times. So a process caches each log's metadata,
compressed, for as long as the file is unchanged.
"""

# `RecordedFrame` computes the fields that `Frame` stores.
# pyright: reportIncompatibleVariableOverride=false

import math
import pickle
import zlib
from collections.abc import Sized
from functools import cached_property, lru_cache
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import InputError, some_of
from ...common.files import file_stamp
from ..base import Log
from ..pickles import ArrayUnpickler
from ..scene import AGENTS, CATEGORIES, FRONT_CAMERAS, Floats, Frame, Objects
from .root import sensor_folder

Record = dict[str, Any]
"""A frame as the log stores it."""

_KEYS = {"token": str, "timestamp": int | np.integer, "map_location": str}
_CITY_ALIASES = {"las_vegas": "us-nv-las-vegas-strip"}
_CATEGORY_INDEX = {name: index for index, name in enumerate(CATEGORIES)}
_DAMAGE = (KeyError, TypeError, ValueError, OverflowError)
_LOGS_CACHED = 4096


def read_log(path: Path) -> Log:
    return make_log(path, read_records(path))


def make_log(path: Path, records: list[Record]) -> Log:
    folder, location = sensor_folder(path), records[0]["map_location"]
    frames = [RecordedFrame(record, folder) for record in records]
    return Log(path.stem, frames, _CITY_ALIASES.get(location, location), path, path.parent.name)


def read_records(path: Path) -> list[Record]:
    try:
        with path.open("rb") as file:
            records = ArrayUnpickler(file).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"Cannot read the log {path}: {error}. Download it again, or remove it.") from error
    if not (isinstance(records, list) and records and all(map(_is_frame, records))):
        raise InputError(
            f"{path} is not an OpenScene log, which is a list of frames with {', '.join(_KEYS)}. "
            "Download it again, or remove it."
        )
    return records


def _is_frame(record: object) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key), kind) for key, kind in _KEYS.items())


def read_metadata(path: Path) -> Log:
    """Its frames have their token, time, front images and whether there is a route, and nothing else."""
    try:
        stamp = file_stamp(path.stat())
    except OSError:
        return read_log(path)  # which names the cause
    return make_log(path, pickle.loads(zlib.decompress(_compress_metadata(path.absolute(), stamp))))


@lru_cache(_LOGS_CACHED)
def _compress_metadata(path: Path, _stamp: str) -> bytes:
    records = []
    for record in read_records(path):
        images, route = _image_names(record), [""] if _has_route(record) else []
        cameras = {name: {"data_path": images[name]} for name in FRONT_CAMERAS if name in images}
        records.append({**{key: record[key] for key in _KEYS}, "roadblock_ids": route, "cams": cameras})
    return zlib.compress(pickle.dumps(records), 1)


def _has_route(record: Record) -> bool:
    return isinstance(route := record.get("roadblock_ids"), Sized) and len(route) > 0


def _image_names(record: Record) -> dict[str, str]:
    cameras = record.get("cams")
    return {
        name: camera["data_path"]
        for name, camera in (cameras.items() if isinstance(cameras, dict) else ())
        if isinstance(camera, dict) and camera.get("data_path")
    }


class RecordedFrame(Frame):
    """Parses each field of its `record` on first use. A missing or damaged one raises `InputError`."""

    def __init__(self, record: Record, sensor_folder: Path) -> None:
        self.record = record
        self.token = str(record["token"])
        self.timestamp_us = int(record["timestamp"])
        self._sensor_folder = sensor_folder

    @cached_property
    def pose(self) -> Floats:
        position = self._numbers("ego2global_translation", 3)
        w, x, y, z = self._numbers("ego2global_rotation", 4)
        if not (w or x or y or z):
            raise self._damaged("ego2global_rotation")
        # NAVSIM's heading has a minus where the usual yaw has a plus. This form needs no unit quaternion.
        heading = math.atan2(2 * (w * z - x * y), w * w + x * x - y * y - z * z)
        return np.array([position[0], position[1], heading])

    @cached_property
    def dynamics(self) -> Floats:
        """Rounded to float32, as NAVSIM rounds them."""
        return np.array(self._numbers("ego_dynamic_state", 4, limit=1e3), np.float32).astype(np.float64)

    @property
    def driving_command(self) -> Floats:
        return np.array(self._numbers("driving_command", 4))

    @property
    def route(self) -> list[int]:
        try:
            return [int(block) for block in self.record["roadblock_ids"] if block != ""]
        except _DAMAGE as error:
            raise self._damaged("route (roadblock_ids)") from error

    @property
    def red_connectors(self) -> list[int]:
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
            categories = np.fromiter(map(_CATEGORY_INDEX.get, names, repeat(-1)), int).reshape(len(tracks))
        except _DAMAGE as error:
            raise self._damaged("object annotations (anns)") from error
        if np.count_nonzero(categories < 0):
            raise self._damaged(f"gt_names: unknown class {some_of(set(names).difference(CATEGORIES))}")
        velocities = velocities[:, :2].copy()
        velocities[categories >= len(AGENTS)] = 0.0
        numbers = boxes.take([0, 1, 6, 3, 4], axis=1)
        poses, sizes = numbers[:, :3], numbers[:, 3:]
        if not math.isfinite(numbers.sum() + velocities.sum()) or np.count_nonzero(sizes < 0):
            raise self._damaged("gt_boxes or gt_velocity_3d")
        return Objects(tracks, categories, poses, sizes, velocities)

    @property
    def has_route(self) -> bool:
        return _has_route(self.record)

    @property
    def image_paths(self) -> dict[str, Path]:
        return {camera: self._sensor_folder / name for camera, name in _image_names(self.record).items()}

    def image(self, camera: str = "CAM_F0") -> Path | None:
        # Listing a log's images asks this of every frame, so the other cameras' paths are not built.
        name = _image_names(self.record).get(camera)
        return path if name and (path := self._sensor_folder / name).is_file() else None

    def _numbers(self, key: str, count: int, limit: float = 1e9) -> list[float]:
        try:
            values = np.asarray(self.record[key], float).reshape(count).tolist()
        except _DAMAGE as error:
            raise self._damaged(key) from error
        if math.isnan(sum(values)) or max(map(abs, values)) >= limit:
            raise self._damaged(key)
        return values

    def _damaged(self, what: str) -> InputError:
        return InputError(f"Frame {self.token} has missing or damaged {what}. Mend the log, or leave it out.")
