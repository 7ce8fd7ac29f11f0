"""Cuts videos and image sequences into clips."""

import logging
import math
import os
from collections.abc import Sequence
from itertools import compress, pairwise
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, field_validator

from ...common.config import Config
from ...common.errors import InputError, pluralise, some_of
from ..grouping import CLIP_SECONDS, recording_names
from ..held_out import HELD_OUT, standard_splits
from .errors import FootageError
from .finding import find_recordings
from .ids import RecordingNames, choose_root
from .outdated import is_superseded
from .recordings import SHORTEST_LAST_CLIP_S, FileInfo
from .sequences import LONGEST_RECORDING_S, find_sequence
from .timestamps import UNIX_TIME, read_clock
from .trips import assign_trips

logger = logging.getLogger(__name__)

FOOTAGE_COLUMNS = ["clip_id", "drive_id", "source", "start_s", "end_s", "fps", "root", "fingerprint"]
FOOTAGE_COLUMNS += ["file_stamp", "drive_s", "file_created", "read_as"]
ASSUMED_FPS = 10.0

_FPS_TOLERANCE = 0.05

Spans = list[tuple[float, float]]
"""The start and end of each clip, in seconds."""
_Patterns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or ())
]


class FootageConfig(Config):
    """The options of `clips` that apply to videos and frames."""

    fps: float | None = None
    include: _Patterns = ()
    ignore: _Patterns = ()

    @field_validator("fps")
    @classmethod
    def _check_fps(cls, fps: float | None) -> float | None:
        if fps is not None and not 0 < fps < math.inf:
            raise InputError(f"`fps=` must be above 0, not {fps:g}. Give the frames a second of the footage.")
        return fps


def list_footage(
    inputs: Sequence[Path],
    config: FootageConfig,
    earlier: pd.DataFrame,
    forget_trips: bool,
    failed: dict[str, str],
) -> pd.DataFrame:
    """A row for each clip. Recordings that cannot be read go to `failed`."""
    from .probing import probe_recordings  # It imports PyAV, which logs and tables do not need.

    sources = find_recordings(inputs, config.include, config.ignore, failed)
    known = _known_files(earlier, forget_trips)
    root = choose_root(inputs, sources, known)
    found = probe_recordings(sources, known, failed)
    names = RecordingNames(root, known, {source: info.fingerprint for source, info in found.items()})
    known_fps = known.dropna(subset="fps").set_index("name")["fps"].to_dict()
    # Version 0.1.0 wrote no `read_as`, and assumed a rate for all frames that had no Unix times.
    maybe_assumed = set(known["name"][known["read_as"].isna() & (known["fps"] == ASSUMED_FPS)])

    rows: list[tuple[object, ...]] = []
    assumed: dict[float | None, list[str]] = {}
    for source, info in found.items():
        try:
            name = names.of(source)
            given = config.fps or known_fps.get(name)
            if info.seconds is None:
                fps, spans = _cut_sequence(source, given, not config.fps and name in maybe_assumed)
            else:
                fps, spans = _cut_video(info, given)
        except (FootageError, OSError) as error:
            failed[str(source)] = str(error)
            continue
        if fps and not given and (info.seconds is None or info.is_fps_assumed):
            assumed.setdefault(fps, []).append(name)
        whole = (
            fps,
            str(root),
            info.fingerprint,
            info.file_stamp,
            spans[-1][1],
            info.file_created,
            info.read_as,
        )
        rows += [(f"{name}@{span[0]:04.0f}s", name, str(source), *span, *whole) for span in spans]
    for fps, untimed in assumed.items():
        logger.warning(
            f"Took {pluralise(len(untimed), 'recording')} with no clock ({some_of(untimed)}) to hold "
            f"{fps:g} frames a second. If that is wrong, give `fps=`."
        )
    table = pd.DataFrame(rows, columns=FOOTAGE_COLUMNS).astype({"fps": float, "file_created": "str"})
    if table.empty:
        return table
    grouped = assign_trips(table, known)
    if (is_outdated := is_superseded(known, table)).any():
        # Those rows still name the drives, but no clip is a second view of them.
        grouped["duplicate_of"] = assign_trips(table, known[~is_outdated])["duplicate_of"]
    return _add_data_splits(grouped)


def _known_files(earlier: pd.DataFrame, forget_trips: bool) -> pd.DataFrame:
    """A row for each file of an earlier table, with its `name`."""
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


def _cut_spans(seconds: float) -> Spans:
    if seconds > LONGEST_RECORDING_S:
        raise FootageError(f"it would last {seconds / 86400:,.0f} days, and the limit is 7")
    count = max(1, math.floor((seconds - SHORTEST_LAST_CLIP_S) / CLIP_SECONDS) + 1)
    starts = [index * CLIP_SECONDS for index in range(count)]
    return list(pairwise([*starts, round(seconds, 6)]))


def _cut_video(info: FileInfo, fps: float | None) -> tuple[float | None, Spans]:
    """The rate of a raw stream, or None for a video with timestamps, and the clips."""
    assert info.seconds is not None
    if not info.fps:
        return None, _cut_spans(info.seconds)
    fps = fps or info.fps
    return fps, _cut_spans(round(info.seconds * info.fps) / fps)


def _cut_sequence(source: Path, fps: float | None, maybe_assumed: bool) -> tuple[float | None, Spans]:
    """The rate, or None for frames with times of their own, and the clips that have a frame."""
    folder, _, names = find_sequence(source)
    times = read_clock(folder, names)
    step = float(np.median(np.diff(np.sort(times)))) if times is not None and len(times) > 1 else 1.0
    if times is None:
        fps = fps or ASSUMED_FPS
    elif maybe_assumed and not UNIX_TIME.search(names[0]) and abs(step * ASSUMED_FPS - 1) > _FPS_TOLERANCE:
        fps = None
    if fps or times is None:
        step = 1 / (fps or ASSUMED_FPS)
        times = np.arange(len(names)) / (fps or ASSUMED_FPS)
    times = np.sort(times)
    spans = _cut_spans(times[-1] + (step if fps else min(step, CLIP_SECONDS)))
    return fps, [span for span in spans if np.searchsorted(times, span[0]) < np.searchsorted(times, span[1])]
