"""Which moments of a clip a model sees, and how large."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..drives.clip_length import CLIP_SECONDS

Clip = Mapping[Any, Any]
"""A row of a clips table."""
Pixels = NDArray[np.uint8]

_BLOCK_PX = 4
# Dashcams burn a running clock into the top or bottom edge.
_CLOCK_SHARE = 0.1
_NOISE_LEVELS_DARK, _NOISE_LEVELS_BRIGHT = 4, 12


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
        return max(self.scaled(self.size, self.size))

    def count(self, seconds: float) -> int:
        return min(max(1, round(self.frames * seconds / CLIP_SECONDS)), self.frames)

    def times(self, start_s: float, end_s: float) -> list[float]:
        """The middles of equal parts of the clip."""
        count = self.count(end_s - start_s)
        return [start_s + (index + 0.5) * (end_s - start_s) / count for index in range(count)]

    def scaled(self, width: float, height: float) -> tuple[int, int]:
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
    pixels: Pixels
    """(frames, height, width, 3) RGB, in time order."""
    seconds: float
    """The length of the clip that they span."""

    @property
    def fps(self) -> float:
        return len(self.pixels) / self.seconds

    def thinned(self, count: int) -> "Frames":
        count = min(count, len(self.pixels))
        middles = ((np.arange(count) + 0.5) * len(self.pixels) / count).astype(int)
        return Frames(self.pixels[middles], self.seconds)

    def paired(self) -> Pixels:
        """Qwen takes frames in pairs, and a server would drop an odd one. So the last is repeated."""
        return np.concatenate([self.pixels, self.pixels[-1:]]) if len(self.pixels) % 2 else self.pixels

    def is_still(self) -> bool:
        """Whether no part of the picture changes by more than noise. One distant pedestrian is a change."""
        first = _blocks(self.pixels[0])
        noise = np.clip(first.std() / 4, _NOISE_LEVELS_DARK, _NOISE_LEVELS_BRIGHT)
        return all(np.abs(_blocks(later) - first).max() <= noise for later in self.pixels[:0:-1])


def _blocks(pixels: Pixels) -> NDArray[np.int16]:
    edge = int(len(pixels) * _CLOCK_SHARE)
    return np.asarray(Image.fromarray(pixels[edge : len(pixels) - edge]).reduce(_BLOCK_PX), np.int16)
