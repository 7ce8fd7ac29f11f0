"""The frames of clips, whether they lie in a video, a frame folder or an OpenScene log."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from time import monotonic

import av
import numpy as np
from av.container import InputContainer
from PIL import Image, ImageOps

from ...drives.footage.recordings import FootageError, timed_frames
from ...drives.openscene.clips import front_images
from .decoder import read_quickly
from .fallback_decoder import read_carefully
from .sampling import Clip, Frames, Pixels, Sampling


def read_stretch(clips: Sequence[Clip], sampling: Sampling) -> Iterator[Frames | FootageError]:
    """The frames of each of a drive's consecutive clips, or the reason that it has none."""
    source, spans = Path(clips[0]["source"]), [(clip["start_s"], clip["end_s"]) for clip in clips]
    is_video = not is_log(clips[0]) and not source.is_dir()
    done = 0

    def stacked(pixels: list[Pixels]) -> Frames:
        return Frames(np.stack(pixels), spans[done][1] - spans[done][0])

    while done < len(clips):
        if is_video:
            # Whichever clip stops the quick reader gets a second try below, which names its fault.
            with suppress(Exception), _opened(source) as container:
                for pixels in read_quickly(container, spans[done:], sampling):
                    yield stacked(pixels)
                    done += 1
            if done == len(clips):
                return
        try:
            if is_video:
                with _opened(source) as container:
                    frames = stacked(read_carefully(container, spans[done], sampling))
            else:
                frames = stacked(_from_images(images_of(clips[done]), sampling.times(*spans[done]), sampling))
        except FootageError as error:
            frames = error
        except Exception as error:  # A damaged file can make a decoder raise nearly anything.
            frames = FootageError(f"cannot be decoded ({error})")
        yield frames
        done += 1


def sample_frames(clip: Clip, sampling: Sampling) -> Frames:
    """Raises FootageError where the clip cannot be read."""
    (frames,) = read_stretch([clip], sampling)
    if isinstance(frames, FootageError):
        raise frames
    return frames


def _opened(video: Path) -> InputContainer:
    container = av.open(str(video))
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise FootageError("has no video stream in a codec that FFmpeg knows")
    return container


def is_log(clip: Clip) -> bool:
    return clip["source"].endswith(".pkl")


def images_of(clip: Clip) -> list[tuple[float, Path]]:
    """(seconds, image) within a clip of a frame folder or of an OpenScene log."""
    source, fps = Path(clip["source"]), clip.get("fps", math.nan)
    # Images may arrive while a program runs, so a listing is trusted only for a moment.
    images = _images_in(
        source, None if math.isnan(fps) else fps, source.stat().st_mtime_ns, int(monotonic() / 5)
    )
    return images[bisect_left(images, (clip["start_s"],)) : bisect_left(images, (clip["end_s"],))]


@lru_cache(maxsize=32)
def _images_in(source: Path, fps: float | None, *_freshness: int) -> list[tuple[float, Path]]:
    return timed_frames(source, fps) if source.is_dir() else sorted(front_images(source))


def _from_images(
    images: Sequence[tuple[float, Path]], times: list[float], sampling: Sampling
) -> list[Pixels]:
    if not images:
        raise FootageError("has no front-camera image on disk")
    shown = np.array([time for time, _ in images])
    # At equal rates every sample time lies midway between two frames, and jitter would pick some twice.
    few = len(images) <= len(times)
    nearest = (
        range(len(images)) if few else np.unique(np.abs(shown - np.array(times)[:, None]).argmin(axis=1))
    )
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
