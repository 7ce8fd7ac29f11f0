"""Logs without their boxes and poses: enough to list clips, filter scenes and find images.

Unpickling a log is slow, and a run lists its clips dozens of times. So a process keeps each log's outline,
compressed, for as long as the file is unchanged.
"""

import pickle
import zlib
from collections.abc import Sized
from functools import lru_cache
from pathlib import Path
from typing import Any

from .files import file_stamp
from .logs import Log, read_log

FRONT_CAMERAS = ("CAM_L0", "CAM_F0", "CAM_R0")
_LOGS_KEPT = 4096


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
