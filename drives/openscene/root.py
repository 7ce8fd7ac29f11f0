"""Where NAVSIM's folder layout and environment variables put logs, sensor files and maps."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ...common.documents import parse_json
from ...common.errors import InputError, some_of
from ..scene_filter import TWO_STAGE_REFUSAL

# NAVSIM's name for the folder of logs, that of its download scripts (test_navsim_logs), and OpenScene's own.
_LOG_FOLDER = re.compile(r"(?:\w+_)?navsim_logs|meta_datas")
# A log is named for its recording and two offsets into it: 2021.10.05.07.49.39_veh-52_00934_01406.
_OFFSETS = re.compile(r"(?<=.)_\d{5,}_\d{5,}$")


def is_log_folder(name: str) -> bool:
    return bool(_LOG_FOLDER.fullmatch(name))


def _find_log_folders(root: Path) -> list[Path]:
    folders = [*sorted(root.glob("*_navsim_logs")), root / "navsim_logs", root / "meta_datas"]
    return [folder for folder in folders if is_log_folder(folder.name) and folder.is_dir()]


def is_openscene_root(path: Path) -> bool:
    return bool(_find_log_folders(path))


def is_log_path(path: Path) -> bool:
    return path.suffix == ".pkl" and is_log_folder(path.parent.parent.name)


def recording_of(log_name: str) -> str:
    return _OFFSETS.sub("", log_name)


def find_logs(root: Path, data_split: str | None = None) -> dict[str, Path]:
    """Absolute log paths by log name, in name order.

    `mini` repeats logs of other splits. Such a log is listed once, from a split that has its sensor files.
    """
    if "two_stage" in (data_split or "") or ("two_stage" in root.name and not is_openscene_root(root)):
        raise InputError(TWO_STAGE_REFUSAL)
    if not is_openscene_root(root):
        above = next((parent for parent in root.absolute().parents if is_openscene_root(parent)), None)
        fix = (
            f"Give {above}, and narrow it with `data_split=`"
            if above
            else "Give the folder that holds them, or a folder of scenarios"
        )
        raise InputError(f"{root} is not an OpenScene root: it has no navsim_logs/<split>/*.pkl. {fix}.")
    root = root.resolve()
    paths = [path for folder in _find_log_folders(root) for path in folder.glob("*/[!.]*.pkl")]
    if not paths:
        raise InputError(f"{root} has no logs. Put them in navsim_logs/<split>/, such as navsim_logs/test/.")
    splits = sorted({path.parent.name for path in paths})
    if data_split is not None and data_split not in splits:
        raise InputError(
            f"{root} has no data split {some_of([data_split])}. Choose from {some_of(splits, 10)}."
        )
    paths = [path for path in paths if data_split in (None, path.parent.name)]
    paths.sort(key=lambda path: (path.stem, (sensor_folder(path) / path.stem).is_dir(), path.parent.name))
    return {path.stem: path for path in paths}


def sensor_folder(log_path: Path) -> Path:
    """The folder that a log's image and lidar paths are relative to, wherever a download left it."""
    root, split = log_path.parents[2], log_path.parent.name
    download = log_path.parents[1].name.removesuffix("_navsim_logs")
    tops = dict.fromkeys(["sensor_blobs", f"{split}_sensor_blobs", f"{download}_sensor_blobs"])
    folders = (root / top / within for top in tops for within in (split, "", f"{split}/{split}"))
    return next(
        (folder for folder in folders if (folder / log_path.stem).is_dir()), root / "sensor_blobs" / split
    )


def find_map(root: Path, city: str) -> Path:
    """The city's GeoPackage, from `NUPLAN_MAPS_ROOT`, or from the root's own `maps/` if that lacks the city.

    A root with its own maps ignores the variable if `OPENSCENE_DATA_ROOT` names another dataset.
    """
    own = root / "maps"
    named = Path(os.environ.get("NUPLAN_MAPS_ROOT") or own)
    is_for_another = Path(os.environ.get("OPENSCENE_DATA_ROOT") or root).resolve() != root.resolve()
    if own.is_dir() and is_for_another:
        return _find_map_in(own, city)
    try:
        return _find_map_in(named, city)
    except InputError:
        with suppress(InputError):
            return _find_map_in(own, city)
        raise


def _find_map_in(folder: Path, city: str) -> Path:
    index = folder / f"{os.environ.get('NUPLAN_MAP_VERSION') or 'nuplan-maps-v1.0'}.json"
    fix = "Unpack the nuPlan maps there, or set NUPLAN_MAPS_ROOT to their folder."
    try:
        path = folder / city / parse_json(index.read_bytes())[city]["version"] / "map.gpkg"
    except OSError as error:
        raise InputError(f"The map of {city} is missing: cannot open {index}. {fix}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The map of {city} is missing: {index} gives no version for it. {fix}") from error
    if not path.is_file():
        raise InputError(f"The map of {city} is missing: there is no {path}. {fix}")
    return path
