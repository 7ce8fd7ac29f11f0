"""Share out the waiting clips as stretches: consecutive clips of one drive, which are read in one pass."""

import math
from collections.abc import Iterator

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


def stretches_of(clips: pd.DataFrame, readers: int) -> Iterator[list[Clip]]:
    longest = min(MOST_CLIPS, math.ceil(len(clips) / readers))
    stretch: list[Clip] = []
    for clip in rows_of(clips):
        if stretch and (
            len(stretch) == longest
            or (clip["source"], clip["start_s"]) != (stretch[-1]["source"], stretch[-1]["end_s"])
        ):
            yield stretch
            stretch = []
        stretch.append(clip)
    if stretch:
        yield stretch
