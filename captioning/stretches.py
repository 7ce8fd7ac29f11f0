"""Share out the waiting clips as stretches: consecutive clips of one drive, which are read in one pass."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from .sampling import Clip

# Five minutes. A longer one would keep one decoder at work after the others had finished.
MOST_CLIPS = 30
_ROWS_AT_ONCE = 1024
_READ_BY = ("clip_id", "source", "start_s", "end_s", "fps")


def rows_of(clips: pd.DataFrame) -> Iterator[Clip]:
    """What it takes to read each clip, and its `position`. A few at a time, so that memory stays flat."""
    slim = clips[[name for name in _READ_BY if name in clips]].assign(position=np.arange(len(clips)))
    for start in range(0, len(slim), _ROWS_AT_ONCE):
        yield from slim.iloc[start : start + _ROWS_AT_ONCE].to_dict("records")


def stretch_length(clips: int, readers: int) -> int:
    """Short enough that every reader gets some."""
    return min(MOST_CLIPS, math.ceil(clips / readers))


def in_stretches(clips: Iterable[Clip], longest: int = MOST_CLIPS) -> Iterator[list[Clip]]:
    stretch: list[Clip] = []
    for clip in clips:
        if stretch and (
            len(stretch) == longest
            or (clip["source"], clip["start_s"]) != (stretch[-1]["source"], stretch[-1]["end_s"])
        ):
            yield stretch
            stretch = []
        stretch.append(clip)
    if stretch:
        yield stretch
