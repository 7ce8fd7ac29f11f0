"""OpenScene logs: pickled lists of frames at 2 Hz, read without running any code that they name.

Unpickling a log is slow, and a run lists its clips dozens of times. So a process keeps each log's outline,
compressed, for as long as the file is unchanged.
"""

import pickle
import zlib
from collections.abc import Sized
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...common.files import file_stamp
from ..scene import Frame
from .root import sensor_folder, standard_city

FRAME_SECONDS = 0.5
_KEYS = {"token": str, "timestamp": int | np.integer, "map_location": str}

FRONT_CAMERAS = ("CAM_L0", "CAM_F0", "CAM_R0")
_LOGS_KEPT = 4096


def _latin1_bytes(text: str, _encoding: str) -> bytes:
    return text.encode("latin1")


# Taken from NumPy's own pickles, because their module paths differ between its versions.
_CONSTRUCTORS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
    ("numpy.core.multiarray", "scalar"): np.float64(0).__reduce__()[0],
    ("numpy.core.numeric", "_frombuffer"): np.empty(0).__reduce_ex__(5)[0],
    # How protocol 2 spells an array's bytes.
    ("_codecs", "encode"): _latin1_bytes,
    ("__builtin__", "bytes"): lambda: b"",
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module_name: str, global_name: str, /) -> Any:
        key = (module_name.replace("numpy._core", "numpy.core"), global_name)
        if key not in _CONSTRUCTORS:
            raise pickle.UnpicklingError(
                f"it asks for {module_name}.{global_name}, and only plain data and NumPy arrays are loaded"
            )
        return _CONSTRUCTORS[key]


@dataclass(frozen=True, eq=False)
class Log:
    """One log file. `records` are its frames as stored, in time order."""

    path: Path
    records: list[dict[str, Any]]

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def city(self) -> str:
        return standard_city(self.records[0]["map_location"])

    @cached_property
    def frames(self) -> list[Frame]:
        folder = sensor_folder(self.path)
        return [Frame(record, folder) for record in self.records]

    @cached_property
    def index_of(self) -> dict[str, int]:
        """Each token's position in the log."""
        return {frame.token: index for index, frame in enumerate(self.frames)}

    @property
    def seconds(self) -> list[float]:
        """Each frame's time since the first."""
        return [(frame.timestamp_us - self.frames[0].timestamp_us) / 1e6 for frame in self.frames]


def read_log(path: Path) -> Log:
    try:
        with path.open("rb") as file:
            records = _ArrayUnpickler(file).load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"Cannot read the log {path}: {error}. Download it again, or remove it.") from error
    if not (isinstance(records, list) and records and all(map(_is_frame, records))):
        raise InputError(
            f"{path} is not an OpenScene log, which is a list of frames with {', '.join(_KEYS)}. "
            "Download it again, or remove it."
        )
    return Log(path, records)


def _is_frame(record: object) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key), kind) for key, kind in _KEYS.items())


def read_outline(path: Path) -> Log:
    """Its frames have their token, time, front images and whether there is a route, and nothing else."""
    try:
        stamp = file_stamp(path.stat())
    except OSError:
        return read_log(path)  # which names the cause
    return Log(path, pickle.loads(zlib.decompress(_packed_outline(path.absolute(), stamp))))


@lru_cache(_LOGS_KEPT)
def _packed_outline(path: Path, _stamp: str) -> bytes:
    return zlib.compress(pickle.dumps([_outlined(record) for record in read_log(path).records]), 1)


def _outlined(record: dict[str, Any]) -> dict[str, Any]:
    route, cameras = record.get("roadblock_ids"), record.get("cams")
    return {
        **{key: record[key] for key in ("token", "timestamp", "map_location")},
        "roadblock_ids": [""] if isinstance(route, Sized) and len(route) else [],
        "cams": {
            name: {"data_path": camera.get("data_path")}
            for name in FRONT_CAMERAS
            if isinstance(cameras, dict) and isinstance(camera := cameras.get(name), dict)
        },
    }
