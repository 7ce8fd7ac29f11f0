"""Cut drives into 10 s clips, each with an id that lasts."""

import logging
import math
import os
from collections.abc import Iterable
from itertools import compress, pairwise
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..tables.io import TableSource, read_table
from .base import Failures
from .dataset import Dataset, is_dataset, open_dataset
from .footage.ids import RecordingNames, choose_root
from .footage.recordings import (
    ASSUMED_FPS,
    IMAGE_EXTENSIONS,
    VIDEO_EXTENSIONS,
    FootageError,
    find_drives,
    frame_names,
    list_frames,
    probe_drives,
    times_in_names,
)
from .footage.trips import AUTO, assign_trips, regroup, report_grouping
from .grouping import CLIP_SECONDS, recording_names
from .held_out import HELD_OUT, standard_splits
from .metadata import join_metadata

logger = logging.getLogger(__name__)

FOOTAGE_COLUMNS = ["clip_id", "drive_id", "source", "start_s", "end_s", "fps", "root", "fingerprint"]
FOOTAGE_COLUMNS += ["file_stamp", "drive_s", "file_created"]
_SHORTEST_LAST_CLIP_S = 1.0
_LONGEST_DRIVE_S = 7 * 24 * 3600


def clips(
    drives: Dataset | StrPath | Iterable[Dataset | StrPath],
    *,
    fps: float | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    egos: str | None = None,
    metadata: TableSource | None = None,
    group_by: str | int | None = None,
    earlier: TableSource | None = None,
) -> pd.DataFrame:
    """List the clips of videos, frame folders or datasets such as an OpenScene root, one a row.

    A drive is a trip: its cameras, its consecutive files and their copies share a `drive_id`. A `drive_id` in
    `metadata` overrides that, and so does `group_by`: "file", "folder", a folder level, a regular expression
    for the files' paths, or a column.

    `egos` is for folders of scenarios: "recorded", the default, lists the car that recorded each one, and
    "all" also the other cars that qualify.

    `earlier` is a clips or captions table of the same fleet: its clips keep their ids. Drives that cannot be
    read are left out, logged, and listed with their reasons in the result's `attrs["failed"]`.
    """
    is_one = isinstance(drives, str | Dataset | pd.DataFrame) or not isinstance(drives, Iterable)
    checked = [_check_input(each) for each in ([drives] if is_one else cast(Iterable[object], drives))]
    paths = list(dict.fromkeys(each for each in checked if isinstance(each, Path)))
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"`fps=` must be above 0, not {fps}. Give the frames a second of the frame folders.")
    datasets = [*(each for each in checked if isinstance(each, Dataset)), *filter(is_dataset, paths)]
    if not datasets and (data_split or scene_filter):
        raise InputError(
            "`data_split=` and `scene_filter=` need an OpenScene root. Leave them out for videos."
        )

    if not datasets and egos:
        raise InputError("`egos=` needs a folder of scenarios. Leave it out for videos.")

    failed = Failures()
    parts = [open_dataset(each, data_split, scene_filter, egos).clips(failed) for each in datasets]
    if folders := [path for path in paths if not is_dataset(path)]:
        known = pd.DataFrame() if earlier is None else read_table(earlier, "earlier clips", ["clip_id"])
        parts.append(_list_footage(folders, fps, known, group_by == AUTO, failed))
    if all(part.empty for part in parts):
        reasons = "".join(f" {path}: {reason.rstrip('.')}." for path, reason in list(failed.items())[:3])
        raise InputError(
            f"No clips found in {some_of(checked)}.{reasons} "
            f"Give videos ({', '.join(VIDEO_EXTENSIONS)}), "
            f"folders of frames ({', '.join(IMAGE_EXTENSIONS)}), an OpenScene root or a folder of scenarios."
        )
    table = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    if len(clashes := table["source"][table["clip_id"].duplicated(keep=False)].unique()):
        raise InputError(f"These drives would share clip ids: {some_of(clashes)}. Rename or leave out one.")
    for path, reason in failed.items():
        logger.warning(f"Cannot use {path}: {reason.rstrip('.')}.")
    table = join_metadata(table, metadata)
    if group_by is not None:
        table = regroup(table, str(group_by))
    if "root" in table:
        report_grouping(table.dropna(subset="root"))
    table.attrs["failed"] = failed
    return table


def _check_input(drive: object) -> Dataset | Path:
    if isinstance(drive, Dataset):
        return drive
    if not isinstance(drive, str | os.PathLike):
        raise InputError(
            f"The drives are given as {type(drive).__name__}. Give paths of videos or folders, or a Dataset. "
            "A result such as Selection already lists its clips, in its .table."
        )
    path = Path(os.path.normpath(Path(drive).absolute()))
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a video, a folder of drives or an OpenScene root.")
    if not path.is_dir() and not path.name.lower().endswith(VIDEO_EXTENSIONS):
        raise InputError(
            f"{path} is not a video ({', '.join(VIDEO_EXTENSIONS)}). "
            "For frames or scenarios, give their folder."
        )
    return path


def _list_footage(
    inputs: list[Path], fps: float | None, known: pd.DataFrame, forget_trips: bool, failed: Failures
) -> pd.DataFrame:
    found = (find_drives(path, failed) if path.is_dir() else [path] for path in inputs)
    drives = sorted({drive for some in found for drive in some}, key=str)
    known = _known_files(known, forget_trips)
    root = choose_root(inputs, drives, known)
    names = RecordingNames(root, known)
    known_fps = known.dropna(subset="fps").set_index("name")["fps"].to_dict()

    rows: list[tuple[object, ...]] = []
    assumed_fps: list[str] = []
    for drive, info in probe_drives(drives, known, failed).items():
        name, rate = names.of(drive, info.fingerprint), None
        try:
            if info.seconds is None:
                rate = fps or known_fps.get(name)
                if rate is None and times_in_names(frame_names(drive)) is None:
                    rate = ASSUMED_FPS
                    assumed_fps.append(name)
                spans = _cut_frame_folder(drive, rate)
            else:
                spans = _cut_spans(info.seconds)
        except (FootageError, OSError) as error:
            failed[str(drive)] = str(error)
        else:
            whole = (rate, str(root), info.fingerprint, info.file_stamp, spans[-1][1], info.file_created)
            rows += [(f"{name}@{span[0]:04.0f}s", name, str(drive), *span, *whole) for span in spans]
    if assumed_fps:
        logger.warning(
            f"Took {pluralise(len(assumed_fps), 'frame folder')} ({some_of(assumed_fps)}) to hold "
            f"{ASSUMED_FPS:g} frames a second. If that is wrong, give `fps=`."
        )
    table = pd.DataFrame(rows, columns=FOOTAGE_COLUMNS).astype({"fps": float, "file_created": "str"})
    return table if table.empty else _add_data_splits(assign_trips(table, known))


def _known_files(earlier: pd.DataFrame, forget_trips: bool) -> pd.DataFrame:
    """A row for each file of an earlier table, with its `name`."""
    if "file_created" not in earlier:
        earlier = earlier.assign(file_stamp=None)  # so that each video is opened for its time
    known = earlier.reindex(columns=FOOTAGE_COLUMNS).dropna(subset="root").astype({"clip_id": "str"})
    known = known.assign(name=recording_names(known)).drop_duplicates("name", keep="last")
    return known.assign(drive_id=known["name"]) if forget_trips else known


def _add_data_splits(clips: pd.DataFrame) -> pd.DataFrame:
    """A `test` or `val` folder beside a `train` folder is a data set's own split."""
    parents = {Path(source).parent for source in clips["source"].unique()}
    folders = sorted({folder for parent in parents for folder in (parent, *parent.parents)})
    splits = standard_splits(pd.Series([folder.name for folder in folders], dtype="str"))
    found = pd.Series(None, clips.index, "str")
    for folder in compress(folders, splits.isin(HELD_OUT)):
        beside = pd.Series([path.name for path in folder.parent.glob("*/")], dtype="str")
        if (standard_splits(beside) == "pool").any():
            found[clips["source"].str.startswith(f"{folder}{os.sep}")] = folder.name
    return clips.assign(data_split=found) if found.notna().any() else clips


def _cut_spans(seconds: float) -> list[tuple[float, float]]:
    """The start and end of each clip, in seconds."""
    if seconds > _LONGEST_DRIVE_S:
        raise FootageError(f"it would last {seconds / 86400:,.0f} days, and the limit is 7")
    count = max(1, math.floor((seconds - _SHORTEST_LAST_CLIP_S) / CLIP_SECONDS) + 1)
    starts = [index * CLIP_SECONDS for index in range(count)]
    return list(pairwise([*starts, round(seconds, 6)]))


def _cut_frame_folder(folder: Path, fps: float | None) -> list[tuple[float, float]]:
    times = np.array([time for time, _ in list_frames(folder, fps)])
    gaps = np.diff(np.unique(times))
    last_frame_s = 1 / fps if fps else min(float(np.median(gaps)), CLIP_SECONDS) if len(gaps) else 1.0
    spans = _cut_spans(times[-1] + last_frame_s)
    return [span for span in spans if np.searchsorted(times, span[0]) < np.searchsorted(times, span[1])]
