"""The frames of clips, whether they lie in a video, a frame folder or a dataset's log."""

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

from ...drives.dataset import Dataset, front_images, is_log
from ...drives.footage.recordings import FootageError, timed_frames
from .decoder import decode_needed_frames
from .fallback_decoder import decode_every_frame
from .sampling import Clip, Frames, Pixels, Sampling

DATASET_COLUMN = "_dataset"
"""Holds the clips' `Dataset`, where it is not of a format that their `source` can open."""


def read_chunk(clips: Sequence[Clip], sampling: Sampling) -> Iterator[Frames | FootageError]:
    """The frames of each of a drive's consecutive clips, or the reason that it has none."""
    source, spans = Path(clips[0]["source"]), [(clip["start_s"], clip["end_s"]) for clip in clips]
    is_video = not is_from_log(clips[0]) and not source.is_dir()
    done = 0

    def stack(pixels: list[Pixels]) -> Frames:
        return Frames(np.stack(pixels), spans[done][1] - spans[done][0])

    while done < len(clips):
        if is_video:
            # The clip that stops this decoder goes to the fallback decoder, which names the cause.
            with suppress(Exception), _open_video(source) as container:
                for pixels in decode_needed_frames(container, spans[done:], sampling):
                    yield stack(pixels)
                    done += 1
            if done == len(clips):
                return
        try:
            if is_video:
                with _open_video(source) as container:
                    frames = stack(decode_every_frame(container, spans[done], sampling))
            else:
                frames = stack(_load_images(images_of(clips[done]), sampling.times(*spans[done]), sampling))
        except FootageError as error:
            frames = error
        except Exception as error:  # A damaged file can make a decoder raise nearly anything.
            frames = FootageError(f"cannot be decoded ({error})")
        yield frames
        done += 1


def sample_frames(clip: Clip, sampling: Sampling) -> Frames:
    """Raises FootageError where the clip cannot be read."""
    (frames,) = read_chunk([clip], sampling)
    if isinstance(frames, FootageError):
        raise frames
    return frames


def _open_video(video: Path) -> InputContainer:
    container = av.open(str(video))
    if not container.streams.video or container.streams.video[0].codec_context is None:
        container.close()
        raise FootageError("has no video stream in a codec that FFmpeg knows")
    return container


def is_from_log(clip: Clip) -> bool:
    return DATASET_COLUMN in clip or is_log(clip["source"])


def images_of(clip: Clip) -> list[tuple[float, Path]]:
    """(seconds, image) within a clip of a frame folder or of a dataset's log."""
    # Images may arrive while a program runs, so a listing is trusted only for a moment.
    moment = int(monotonic() / 5)
    if DATASET_COLUMN in clip:
        images = _list_log_images(clip[DATASET_COLUMN], clip["log_name"], moment)
    else:
        source, fps = Path(clip["source"]), clip.get("fps", math.nan)
        images = _list_images(source, None if math.isnan(fps) else fps, source.stat().st_mtime_ns, moment)
    return images[bisect_left(images, (clip["start_s"],)) : bisect_left(images, (clip["end_s"],))]


@lru_cache(maxsize=32)
def _list_images(source: Path, fps: float | None, *_freshness: int) -> list[tuple[float, Path]]:
    return front_images(source) if is_log(source) else timed_frames(source, fps)


@lru_cache(maxsize=32)
def _list_log_images(dataset: Dataset, name: str, *_freshness: int) -> list[tuple[float, Path]]:
    log = dataset.read_metadata(name)
    return [
        (time, image) for time, frame in zip(log.seconds, log.frames, strict=True) if (image := frame.image())
    ]


def _load_images(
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
            stored.draft("RGB", sampling.scaled_size(*stored.size))
            image = ImageOps.exif_transpose(stored)
        image = (image.point(lambda level: level / 257) if image.mode == "I;16" else image).convert("RGB")
        size = size or sampling.scaled_size(*image.size)
        pixels.append(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))
    return pixels
