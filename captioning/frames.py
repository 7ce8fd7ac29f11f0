"""Pick a clip's frames by time, and scale them for a model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from time import monotonic
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.error import FFmpegError
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..drives.clip_length import CLIP_SECONDS
from ..drives.footage import FootageError, timed_frames
from ..drives.openscene_clips import front_images

Clip = Mapping[Any, Any]
"""A row of a clips table."""
Pixels = NDArray[np.uint8]

_MISSING_END_TOLERANCE_S = 1.0


@dataclass(frozen=True)
class Sampling:
    frames: int
    """Frames in a whole clip. A shorter clip gets fewer, at the same rate."""
    size: int
    """The longest side in pixels."""
    multiple: int = 1
    """Both sides are rounded to a multiple of this."""

    def times(self, start_s: float, end_s: float) -> list[float]:
        """The middles of equal parts of the clip."""
        count = min(max(1, round(self.frames * (end_s - start_s) / CLIP_SECONDS)), self.frames)
        return [start_s + (index + 0.5) * (end_s - start_s) / count for index in range(count)]

    def scaled(self, width: float, height: float) -> tuple[int, int]:
        steps = min(1, self.size / max(width, height)) / self.multiple
        return max(1, round(width * steps)) * self.multiple, max(1, round(height * steps)) * self.multiple


@dataclass(frozen=True)
class Frames:
    pixels: Pixels
    """(frames, height, width, 3) RGB, in time order."""
    seconds: float
    """The length of the clip that they span."""


def sample_frames(clip: Clip, sampling: Sampling) -> Frames:
    """Raises FootageError where the clip cannot be read."""
    source, start_s, end_s = Path(clip["source"]), clip["start_s"], clip["end_s"]
    times = sampling.times(start_s, end_s)
    try:
        if is_log(clip) or source.is_dir():
            pixels = _from_images(images_of(clip), times, sampling)
        else:
            with av.open(str(source), metadata_errors="ignore") as container:
                pixels = _from_video(container, times, sampling)
    except (FFmpegError, OSError, ValueError, Image.DecompressionBombError) as error:
        raise FootageError(f"cannot be decoded ({error})") from error
    return Frames(np.stack(pixels), end_s - start_s)


def is_log(clip: Clip) -> bool:
    return clip["source"].endswith(".pkl")


def images_of(clip: Clip) -> list[tuple[float, Path]]:
    """(seconds, image) within a clip of a frame folder or of an OpenScene log."""
    source, fps = Path(clip["source"]), clip.get("fps", math.nan)
    # Images may arrive while a program runs, so a listing is trusted only for a moment.
    images = _images_in(
        source, None if math.isnan(fps) else fps, source.stat().st_mtime_ns, int(monotonic() / 5)
    )
    return [(time, path) for time, path in images if clip["start_s"] <= time < clip["end_s"]]


@lru_cache(maxsize=8)
def _images_in(source: Path, fps: float | None, *_freshness: int) -> list[tuple[float, Path]]:
    return timed_frames(source, fps) if source.is_dir() else front_images(source)


def _from_images(
    images: Sequence[tuple[float, Path]], times: list[float], sampling: Sampling
) -> list[Pixels]:
    if not images:
        raise FootageError("has no front-camera image on disk")
    shown = np.array([time for time, _ in images])
    nearest = np.unique(np.abs(shown - np.array(times)[:, None]).argmin(axis=1))
    pixels: list[Pixels] = []
    size = None
    for index in nearest:
        with Image.open(images[index][1]) as stored:
            stored.draft("RGB", sampling.scaled(*stored.size))
            image = ImageOps.exif_transpose(stored)
        image = (image.point(lambda level: level / 257) if image.mode == "I;16" else image).convert("RGB")
        size = size or sampling.scaled(*image.size)
        pixels.append(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))
    return pixels


def _from_video(container: InputContainer, times: list[float], sampling: Sampling) -> list[Pixels]:
    pixels: list[Pixels] = []
    size = None
    for frame in _frames_on_screen(container, times):
        size = size or sampling.scaled(frame.width, frame.height)
        scaled = frame.to_ndarray(width=size[0], height=size[1], format="rgb24", interpolation="AREA")
        pixels.append(np.rot90(scaled.astype(np.uint8, copy=False), round(frame.rotation / 90)))
    return pixels


def _frames_on_screen(container: InputContainer, times: list[float]) -> Iterator[av.VideoFrame]:
    """The frame that a player would show at each time, each frame at most once."""
    wanted = list(times)
    decoded = _decode_from(container, wanted[0])
    shown_at, shown = next(decoded, (0.0, None))
    if shown is None:
        raise FootageError("has no frame that can be decoded")
    for time, frame in decoded:
        if wanted[0] < time:
            yield shown
            wanted = [later for later in wanted if later >= time]
            if not wanted:
                return
        shown_at, shown = time, frame
    if (
        wanted[-1]
        > shown_at + float((shown.duration or 0) * (shown.time_base or 0)) + _MISSING_END_TOLERANCE_S
    ):
        raise FootageError(f"is cut short: its video ends at {shown_at:.1f} s")
    yield shown


def _decode_from(container: InputContainer, seconds: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """(seconds, frame) from a keyframe at or before `seconds`."""
    stream = container.streams.video[0]
    tick, origin = float(stream.time_base or 1), stream.start_time or 0
    margin = 0.0
    while True:
        # Formats without an index, such as MPEG-TS, may land after the time asked for.
        container.seek(origin + int((seconds - margin) / tick), stream=stream)
        frames = (((f.pts - origin) * tick, f) for f in container.decode(stream) if f.pts is not None)
        first = next(frames, None)
        if (first and first[0] <= seconds) or margin > seconds:
            break
        margin = 2 * margin + 2
    if first:
        yield first
        yield from frames
