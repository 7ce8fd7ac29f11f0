"""Ten-second clips cut from OpenScene logs, and their front-camera images."""

import logging
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError, counted, some_of
from ..held_out import HELD_OUT, split_of_drives, stated_splits
from ..links import CLIP_SECONDS
from .logs import FRAME_SECONDS, Log, read_outline
from .root import is_openscene_root
from .scene_filter import LogChoice

__all__ = ["front_images", "held_out_logs", "is_openscene_root", "list_openscene_clips", "recording_of"]

logger = logging.getLogger(__name__)

_FRAMES_PER_CLIP = round(CLIP_SECONDS / FRAME_SECONDS)
# A log is named for its recording and two offsets into it: 2021.10.05.07.49.39_veh-52_00934_01406.
_OFFSETS = re.compile(r"(?<=.)_\d{5,}_\d{5,}$")


def list_openscene_clips(
    root: Path, data_split: str | None = None, scene_filter: Path | None = None
) -> pd.DataFrame:
    """A row for each clip. All logs of one recording share a `drive_id`.

    Logs are cut before they are filtered, so a clip has the same id and times under every filter.
    A filter narrows `tokens` to its scenes, and drops the clips that have none.
    """
    choice = LogChoice(root, data_split, scene_filter)
    clips = [clip for log, frames in choice.read(outlines=True) for clip in _clips_of(log, set(frames))]
    if not clips:
        raise InputError(
            f"The scene filter {scene_filter} matches no frame in {root}. "
            "Check its tokens, and that it has frame_interval: 1."
        )
    if choice.filter and choice.filter.tokens and not choice.filter.max_scenes:
        lost = sorted(choice.filter.tokens.difference(*(clip["tokens"] for clip in clips)))
        if lost:
            logger.warning("No scene for %s of the filter: %s.", counted(len(lost), "token"), some_of(lost))
    table = pd.DataFrame(clips)
    # `mini` repeats logs of `test`, and a recording's logs may lie in both.
    held_out = split_of_drives(table, [held_out_logs(root)])
    is_hidden = held_out.isin(HELD_OUT) & ~stated_splits(table).isin(HELD_OUT)
    return table.assign(split=held_out.where(is_hidden)) if is_hidden.any() else table


def held_out_logs(root: Path) -> pd.DataFrame:
    """`drive_id` and `data_split` of the logs in the root's own test and validation folders."""
    logs = [(recording_of(path.stem), path.parent.name) for path in root.glob("*_*/*/[!.]*.pkl")]
    table = pd.DataFrame(logs, columns=["drive_id", "data_split"], dtype="str")
    return table[stated_splits(table).isin(HELD_OUT)]


def recording_of(log_name: str) -> str:
    return _OFFSETS.sub("", log_name)


def _clips_of(log: Log, kept: set[int]) -> Iterator[dict[str, Any]]:
    seconds = log.seconds
    for stretch in _unbroken_stretches(seconds):
        for first in stretch[::_FRAMES_PER_CLIP]:
            frames = range(first, min(first + _FRAMES_PER_CLIP, stretch.stop))
            if kept.isdisjoint(frames):
                continue
            yield {
                "clip_id": f"{log.name}-{first:04d}",
                "drive_id": recording_of(log.name),
                "source": str(log.path),
                "start_s": seconds[first],
                "end_s": seconds[frames.stop]
                if frames.stop in stretch
                else seconds[frames[-1]] + FRAME_SECONDS,
                "city": log.city,
                "log_name": log.name,
                "data_split": log.path.parent.name,
                "tokens": [log.frames[index].token for index in frames if index in kept],
            }


def _unbroken_stretches(seconds: list[float]) -> list[range]:
    """Split frame indices wherever a frame is missing, or time does not advance."""
    breaks = [
        index
        for index, (before, after) in enumerate(pairwise(seconds), start=1)
        if not 0 < after - before < 1.5 * FRAME_SECONDS
    ]
    return [range(start, stop) for start, stop in pairwise([0, *breaks, len(seconds)])]


def front_images(log_path: Path) -> list[tuple[float, Path]]:
    """The log's front-camera images that are on disk, each with its seconds since the log's first frame."""
    log = read_outline(log_path)
    return [
        (time, image) for time, frame in zip(log.seconds, log.frames, strict=True) if (image := frame.image())
    ]
