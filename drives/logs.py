"""OpenScene logs: pickled lists of frames at 2 Hz, read without running any code that they name."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .errors import InputError
from .frames import Frame
from .openscene_root import sensor_folder, standard_city

FRAME_SECONDS = 0.5
_KEYS = {"token": str, "timestamp": int | np.integer, "map_location": str}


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
