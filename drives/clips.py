"""Cut drives into 10 s clips, each with an id that lasts."""

import logging
import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from . import footage
from .clip_length import CLIP_SECONDS
from .clip_root import DriveNames, choose_root
from .drive_facts import examined
from .errors import InputError, counted, some_of
from .files import StrPath
from .metadata import with_metadata
from .openscene_clips import is_openscene_root, list_openscene_clips
from .tables import TableSource, read_table

logger = logging.getLogger(__name__)

FOOTAGE_COLUMNS = ["clip_id", "drive_id", "source", "start_s", "end_s", "fps", "root", "fingerprint"]
FOOTAGE_COLUMNS += ["file_stamp", "drive_s"]
_SHORTEST_LAST_CLIP_S = 1.0
_LONGEST_DRIVE_S = 7 * 24 * 3600

Span = tuple[float, float, float]
"""Start and end in seconds, and the frame rate of a frame folder (NaN where the footage has a clock)."""


def clips(
    drives: StrPath | Sequence[StrPath],
    *,
    fps: float | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    metadata: TableSource | None = None,
    earlier: TableSource | None = None,
) -> pd.DataFrame:
    """List the clips of videos, frame folders or an OpenScene root, one a row.

    `earlier` is a clips or captions table of the same fleet: its clips keep their ids. Drives that cannot be
    read are left out, logged, and listed with their reasons in the result's `attrs["failed"]`.
    """
    given = [drives] if isinstance(drives, str | os.PathLike) else drives
    inputs = list(dict.fromkeys(Path(os.path.normpath(Path(path).absolute())) for path in given))
    for path in inputs:
        _check_input(path)
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"--fps must be above 0, not {fps}. Give the frames a second of the frame folders.")
    datasets = [path for path in inputs if is_openscene_root(path)]
    if not datasets and (data_split or scene_filter):
        raise InputError("--data-split and --scene-filter need an OpenScene root. Leave them out for videos.")

    failed: dict[str, str] = {}
    filter_path = Path(scene_filter) if scene_filter else None
    parts = [list_openscene_clips(root, data_split, filter_path) for root in datasets]
    for part in parts:
        failed |= part.attrs.pop("failed", {})
    if recordings := [path for path in inputs if path not in datasets]:
        known = pd.DataFrame() if earlier is None else read_table(earlier, "earlier clips", ["clip_id"])
        parts.append(_footage_clips(recordings, fps, known, failed))
    if all(part.empty for part in parts):
        reasons = "".join(f" {path}: {reason}." for path, reason in list(failed.items())[:3])
        raise InputError(
            f"No clips found in {some_of(inputs)}.{reasons} "
            f"Give videos ({', '.join(footage.VIDEO_EXTENSIONS)}), "
            f"folders of frames ({', '.join(footage.IMAGE_EXTENSIONS)}) or an OpenScene root."
        )
    table = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    if len(clashes := table["source"][table["clip_id"].duplicated(keep=False)].unique()):
        raise InputError(f"These drives would share clip ids: {some_of(clashes)}. Rename or leave out one.")
    for path, reason in failed.items():
        logger.warning(f"Cannot use {path}: {reason}.")
    table = with_metadata(table, metadata)
    table.attrs["failed"] = failed
    return table


def _check_input(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a video, a folder of drives or an OpenScene root.")
    if not path.is_dir() and not path.name.lower().endswith(footage.VIDEO_EXTENSIONS):
        raise InputError(
            f"{path} is not a video ({', '.join(footage.VIDEO_EXTENSIONS)}). For frames, give their folder."
        )


def _footage_clips(
    inputs: list[Path], fps: float | None, known: pd.DataFrame, failed: dict[str, str]
) -> pd.DataFrame:
    found = (footage.find_drives(path, failed) if path.is_dir() else [path] for path in inputs)
    drives = sorted({drive for some in found for drive in some}, key=str)
    known = known.reindex(columns=FOOTAGE_COLUMNS).dropna(subset="root")
    known = known.drop_duplicates("drive_id", keep="last")
    root = choose_root(inputs, drives, known)
    names = DriveNames(root, known)
    known_fps = known.dropna(subset="fps").set_index("drive_id")["fps"].to_dict()

    rows: list[tuple[object, ...]] = []
    unclocked: list[str] = []
    for drive, facts in examined(drives, known, failed).items():
        name = names.of(drive, facts.fingerprint)
        try:
            if facts.seconds is None:
                rate = fps or known_fps.get(name)
                if rate is None and footage.times_in_names(footage.frame_names(drive)) is None:
                    rate = footage.ASSUMED_FPS
                    unclocked.append(name)
                spans = _frame_spans(drive, rate)
            else:
                spans = _spans(facts.seconds, math.nan)
        except (footage.FootageError, OSError) as error:
            failed[str(drive)] = str(error)
        else:
            whole = (str(root), facts.fingerprint, facts.file_stamp, spans[-1][1])
            rows += [(f"{name}@{span[0]:04.0f}s", name, str(drive), *span, *whole) for span in spans]
    if unclocked:
        logger.warning(
            f"Took {counted(len(unclocked), 'frame folder')} ({some_of(unclocked)}) to hold "
            f"{footage.ASSUMED_FPS:g} frames a second. If that is wrong, give --fps."
        )
    table = pd.DataFrame(rows, columns=FOOTAGE_COLUMNS)
    if len(copies := table["drive_id"][table.duplicated(["fingerprint", "start_s"])].unique()):
        logger.warning(
            f"Found {counted(len(copies), 'drive')} with the same content as another: {some_of(copies)}. "
            "Remove copies, or one may be trained on while the other is held out."
        )
    return table


def _spans(seconds: float, fps: float) -> list[Span]:
    if seconds > _LONGEST_DRIVE_S:
        raise footage.FootageError(f"it would last {seconds / 86400:,.0f} days, and the limit is 7")
    count = max(1, math.floor((seconds - _SHORTEST_LAST_CLIP_S) / CLIP_SECONDS) + 1)
    starts = [index * CLIP_SECONDS for index in range(count)]
    ends = [*starts[1:], round(seconds, 6)]
    return [(start, end, fps) for start, end in zip(starts, ends, strict=True)]


def _frame_spans(folder: Path, fps: float | None) -> list[Span]:
    times = np.array([time for time, _ in footage.timed_frames(folder, fps)])
    gaps = np.diff(np.unique(times))
    last_frame_s = 1 / fps if fps else min(float(np.median(gaps)), CLIP_SECONDS) if len(gaps) else 1.0
    spans = _spans(times[-1] + last_frame_s, fps or math.nan)
    return [span for span in spans if np.searchsorted(times, span[0]) < np.searchsorted(times, span[1])]
