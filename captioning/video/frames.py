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

from ...drives.dataset import front_images, is_log
from ...drives.footage.recordings import FootageError, list_frames
from .decoder import decode_every_frame, decode_needed_frames
from .sampling import Clip, Frames, Pixels, Sampling

IMAGES_COLUMN = "_images"
"""The (seconds, image) of a clip's whole log, for a `Dataset` that cannot be opened from `source`."""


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
                images = list_clip_images(clips[done])
                frames = stack(_load_images(images, sampling.times(*spans[done]), sampling))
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
    return IMAGES_COLUMN in clip or is_log(clip["source"])


def list_clip_images(clip: Clip) -> list[tuple[float, Path]]:
    """(seconds, image) within a clip of a frame folder or of a dataset's log."""
    if (images := clip.get(IMAGES_COLUMN)) is None:
        source, fps = Path(clip["source"]), clip.get("fps", math.nan)
        # Images may arrive while a program runs, so a listing is trusted only for a moment.
        freshness = source.stat().st_mtime_ns, int(monotonic() / 5)
        images = _list_images(source, None if math.isnan(fps) else fps, *freshness)
    return images[bisect_left(images, (clip["start_s"],)) : bisect_left(images, (clip["end_s"],))]


@lru_cache(maxsize=32)
def _list_images(source: Path, fps: float | None, *_freshness: int) -> list[tuple[float, Path]]:
    return front_images(source) if is_log(source) else list_frames(source, fps)


def _load_images(images: list[tuple[float, Path]], times: list[float], sampling: Sampling) -> list[Pixels]:
    if not images:
        raise FootageError("has no front-camera image on disk")
    shown = np.array([time for time, _ in images])
    # At equal rates every sample time lies midway between two frames, and jitter would pick some twice.
    if len(images) > len(times):
        images = [images[at] for at in np.unique(np.abs(shown - np.array(times)[:, None]).argmin(axis=1))]
    pixels: list[Pixels] = []
    size = None
    for _, path in images:
        with Image.open(path) as stored:
            stored.draft("RGB", sampling.scaled_size(*stored.size))
            image = ImageOps.exif_transpose(stored)
        image = (image.point(lambda level: level / 257) if image.mode == "I;16" else image).convert("RGB")
        size = size or sampling.scaled_size(*image.size)
        pixels.append(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))
    return pixels
