"""Which moments of a clip a model sees, evenly spaced and cheap to decode, and how large."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...drives.grouping import CLIP_SECONDS

Clip = Mapping[Any, Any]
"""A row of a clips table."""
Pixels = NDArray[np.uint8]

_BLOCK_PX = 4
# Dashcams burn a running clock into the top or bottom edge.
_CLOCK_SHARE = 0.1
_NOISE_LEVELS_DARK, _NOISE_LEVELS_BRIGHT = 4, 12

_LARGEST_SHIFT_S = 0.5
_LARGEST_SNAP_S = 0.1
LONGEST_GAP_S = 1.0
_SHIFTS_TRIED = 12


@dataclass(frozen=True)
class Sampling:
    frames: int
    """Frames in a whole clip. A shorter clip gets fewer, at the same rate."""
    size: int
    """The longest side in pixels."""
    multiple: int = 1
    """Both sides are rounded to a multiple of this."""
    max_pixels: int | None = None

    @property
    def square_side(self) -> int:
        """The side of the largest square frame."""
        return max(self.scaled_size(self.size, self.size))

    def count(self, seconds: float) -> int:
        return min(max(1, round(self.frames * seconds / CLIP_SECONDS)), self.frames)

    def times(self, start_s: float, end_s: float) -> list[float]:
        """The middles of equal parts of the clip."""
        count = self.count(end_s - start_s)
        return [start_s + (index + 0.5) * (end_s - start_s) / count for index in range(count)]

    def scaled_size(self, width: float, height: float) -> tuple[int, int]:
        budget = (self.max_pixels or math.inf) / self.multiple**2
        longest = self.size // self.multiple
        scale = min(1 / self.multiple, longest / max(width, height), math.sqrt(budget / (width * height)))
        across, down = max(1, round(width * scale)), max(1, round(height * scale))
        while across * down > budget:
            if down == 1 or (across > 1 and across / width > down / height):
                across -= 1
            else:
                down -= 1
        return across * self.multiple, down * self.multiple


@dataclass(frozen=True)
class Frames:
    """The frames of one clip, as a captioner gets them."""

    pixels: Pixels
    """(frames, height, width, 3) RGB, in time order."""
    seconds: float
    """The length of the clip that they span."""

    @property
    def fps(self) -> float:
        return len(self.pixels) / self.seconds

    def subsample(self, count: int) -> "Frames":
        count = min(count, len(self.pixels))
        middles = ((np.arange(count) + 0.5) * len(self.pixels) / count).astype(int)
        return Frames(self.pixels[middles], self.seconds)

    def pad_to_even(self) -> Pixels:
        """Qwen takes frames in pairs, and a server would drop an odd one. So the last is repeated."""
        return np.concatenate([self.pixels, self.pixels[-1:]]) if len(self.pixels) % 2 else self.pixels

    def is_still(self) -> bool:
        """Whether no part of the picture changes by more than noise. One distant pedestrian is a change."""
        first = _block_means(self.pixels[0])
        noise = np.clip(first.std() / 4, _NOISE_LEVELS_DARK, _NOISE_LEVELS_BRIGHT)
        return all(np.abs(_block_means(later) - first).max() <= noise for later in self.pixels[:0:-1])


def _block_means(pixels: Pixels) -> NDArray[np.int16]:
    edge = int(len(pixels) * _CLOCK_SHARE)
    return np.asarray(Image.fromarray(pixels[edge : len(pixels) - edge]).reduce(_BLOCK_PX), np.int16)


class Choice(NamedTuple):
    """Positions among packets in decoding order."""

    shown: list[int]
    """In time order."""
    needed: list[int]
    """Those that the decoder must get for them: from a keyframe up to its group's last shown packet."""
    last_keyframe: int
    """Later clips need nothing before this."""


def choose_frames(
    times: NDArray[np.float64], is_key: NDArray[np.bool_], start_s: float, end_s: float, sampling: Sampling
) -> Choice | None:
    """All sample times shift together, to fall on as many keyframes as they can. None if there is a gap.

    `times` has the time at which each packet is shown, and the first packet is a keyframe.
    """
    inside = np.flatnonzero((times >= start_s) & (times < end_s))
    middles = np.array(sampling.times(start_s, end_s))
    if not len(inside) or np.abs(times[inside] - middles[:, None]).min(axis=1).max() > LONGEST_GAP_S:
        return None
    keyframe = np.maximum.accumulate(np.where(is_key, np.arange(len(times)), 0))
    # A frame shown before its own keyframe refers to the group before.
    keyframe = np.where(times < times[keyframe], keyframe[np.maximum(keyframe - 1, 0)], keyframe)
    step = (end_s - start_s) / len(middles)
    # A frame may be off by this much: either way to be a keyframe, and otherwise early, which is cheaper.
    snap = min(_LARGEST_SNAP_S, step / 5)
    apparent, bonus = times[inside] + ~is_key[inside] * snap, is_key[inside] * snap

    def choose_with_shift(shift: float) -> Choice:
        nearest = inside[(np.abs(apparent - (middles + shift)[:, None]) - bonus).argmin(axis=1)]
        needed = np.zeros(len(times), bool)
        for position in nearest:
            needed[keyframe[position] : position + 1] = True
        shown = list(dict.fromkeys(nearest.tolist()))
        return Choice(shown, np.flatnonzero(needed).tolist(), int(keyframe[nearest].max()))

    if len(middles) == 1:
        # A lone frame stands for the whole clip, so it is the one on screen at the middle.
        only = int(inside[np.lexsort((np.abs(times[inside] - middles), times[inside] > middles))[0]])
        return Choice([only], list(range(keyframe[only], only + 1)), int(keyframe[only]))
    # The first frame is an anchor too, for a video that has no more frames than are wanted.
    anchors = np.r_[times[inside][is_key[inside]], times[inside].min()]
    shifts = ((anchors - start_s + 1e-6) % step - step / 2).round(3)
    tried = list(dict.fromkeys([0.0, *shifts[np.abs(shifts) <= _LARGEST_SHIFT_S].tolist()]))[:_SHIFTS_TRIED]
    return min(map(choose_with_shift, tried), key=lambda choice: (-len(choice.shown), len(choice.needed)))
