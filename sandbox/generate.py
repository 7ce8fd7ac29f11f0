"""Writes a sandbox: simulated drives in an OpenScene root, with the true conditions of each clip."""

import pickle
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import pandas as pd

from ..common.errors import InputError, pluralise
from ..common.files import StrPath, atomic_write
from ..common.store import lock_folder, read_manifest, write_manifest
from ..drives.openscene.logs import read_log
from ..drives.openscene.root import sensor_folder
from ..tables.io import write_table
from .camera import CAMERA, Camera
from .fleet import CITIES, ROAD_KINDS, ROADS_PER_KIND, Drive, plan_drives
from .log_records import FRAMES_PER_CLIP, log_records, step_of
from .map_file import city_layers, map_path, write_map_index
from .roads import build_road
from .traffic import Traffic

MANIFEST = "sandbox.json"
CONDITIONS = "conditions.csv"
_FORMAT_VERSION = 1
_LOGS = Path("navsim_logs", "trainval")


def write_sandbox(
    output: StrPath, clips: int = 240, seed: int = 0, on_progress: Callable[[int, int], None] | None = None
) -> pd.DataFrame:
    """Write `clips` clips of simulated drives, keeping those that the folder has already.

    Returns `conditions.csv`: `clip_id`, `drive_id`, `city`, `road`, `light`, `weather`, `event` and
    `duplicate_group`. `on_progress` is told the clips done and the total.
    """
    if clips < 1 or seed < 0:
        raise InputError(
            f"Cannot make {clips} clips with seed {seed}. Give 1 clip or more, and a seed of 0 or more."
        )
    root = Path(output)
    with lock_folder(root):
        _claim(root, seed)
        drives = plan_drives(clips, seed)
        written = {path.stem: len(read_log(path).frames) for path in (root / _LOGS).glob("*.pkl")}
        wanted = {drive.name: drive.clips * FRAMES_PER_CLIP for drive in drives}
        if any(frames > wanted.get(name, 0) for name, frames in written.items()):
            raise InputError(
                f"{root} holds drives beyond the first {pluralise(clips, 'clip')}, and a sandbox only grows. "
                "Ask for more clips, or choose another output."
            )
        _write_maps(root, seed)
        for drive, done in zip(drives, accumulate(drive.clips for drive in drives), strict=True):
            if written.get(drive.name, 0) < wanted[drive.name]:
                _write_drive(root, drive, written.get(drive.name, 0))
            if on_progress:
                on_progress(done, clips)
        table = _conditions(drives)
        write_table(table, root / CONDITIONS)
        return table


def _claim(root: Path, seed: int) -> None:
    manifest = root / MANIFEST
    if manifest.exists():
        if (found := read_manifest(manifest, _FORMAT_VERSION).get("seed")) != seed:
            raise InputError(
                f"{root} is the sandbox of seed {found}. Give that seed, or choose another output."
            )
    elif any(not path.name.startswith(".drivemosaic-") for path in root.glob("*")):
        raise InputError(f"{root} is not empty, and is not a sandbox. Choose a new or empty folder.")
    else:
        write_manifest(manifest, _FORMAT_VERSION, {"simulated": True, "seed": seed})


def _write_maps(root: Path, seed: int) -> None:
    for city in CITIES:
        if not (path := map_path(root, city.name)).exists():
            roads = [build_road(seed, city, number) for number in range(len(ROAD_KINDS) * ROADS_PER_KIND)]
            city_layers(roads).write(path)
            write_map_index(root, [city.name for city in CITIES])


def _write_drive(root: Path, drive: Drive, frames_written: int) -> None:
    """The log comes last, so a drive that has one is complete."""
    traffic = Traffic(drive, build_road(drive.seed, drive.city, drive.road_number))
    records, camera = log_records(traffic), Camera(traffic)
    log_path = root / _LOGS / f"{drive.name}.pkl"
    for frame in range(frames_written, len(records)):
        path = sensor_folder(log_path) / records[frame]["cams"][CAMERA]["data_path"]
        path.parent.mkdir(parents=True, exist_ok=True)
        # `atomic_write` would wait for the disk, which takes longer than drawing the picture.
        draft = path.with_suffix(".part")
        camera.render(step_of(frame)).save(draft, "JPEG", quality=85)
        draft.replace(path)
    with atomic_write(log_path) as draft:
        draft.write_bytes(pickle.dumps(records, protocol=4))


def _conditions(drives: list[Drive]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "clip_id": f"{drive.name}-{clip * FRAMES_PER_CLIP:04d}",
            "drive_id": drive.name,
            "city": drive.city.name,
            "road": drive.road_kind,
            "light": "night" if drive.night else "day",
            "weather": "rain" if drive.rain else "dry",
            "event": drive.event,
            "duplicate_group": f"trip{drive.trip}-{clip}",
        }
        for drive in drives
        for clip in range(drive.clips)
    )
