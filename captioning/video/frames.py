"""The frames of clips, whether they lie in a video, a frame folder or a dataset's log."""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from time import monotonic

import numpy as np
import pandas as pd

from ...common.errors import pluralise, some_of
from ...drives.dataset import Dataset, front_images, is_log
from ...drives.footage.errors import FootageError
from ...drives.footage.sequences import is_image, list_frames
from ...drives.footage.videos import Video
from .decoder import Span, decode_every_frame, decode_needed_frames, decode_span
from .display import ScaledSize
from .images import covered_seconds, load_every_image, sample_images
from .sampling import Clip, Frames, Pixels, Sampling

logger = logging.getLogger(__name__)

IMAGES_COLUMN = "_images"
"""The (seconds, image) of a clip's whole log, for a `Dataset` that cannot be opened from `source`."""


def read_chunk(clips: Sequence[Clip], sampling: Sampling) -> Iterator[Frames | FootageError]:
    """The frames of each of a drive's consecutive clips, or the reason that it has none."""
    spans, is_video, done = list(map(_span_of, clips)), is_from_video(clips[0]), 0
    while done < len(clips):
        if is_video:
            # The clip that stops this decoder goes to the fallback decoder, which names the cause.
            with suppress(Exception), _open_video(clips[0]) as video:
                for pixels in decode_needed_frames(video, spans[done:], sampling):
                    yield Frames(np.stack(pixels), spans[done][1] - spans[done][0])
                    done += 1
            if done == len(clips):
                return
        try:
            with _as_footage_error():
                if is_video:
                    with _open_video(clips[0]) as video:
                        frames = decode_every_frame(video, spans[done], sampling)
                else:
                    frames = sample_images(list_clip_images(clips[done]), spans[done], sampling)
        except FootageError as error:
            frames = error
        yield frames
        done += 1


def sample_frames(clip: Clip, sampling: Sampling) -> Frames:
    """Raises FootageError where the clip cannot be read."""
    (frames,) = read_chunk([clip], sampling)
    if isinstance(frames, FootageError):
        raise frames
    return frames


def _keep_size(width: float, height: float) -> tuple[int, int]:
    return round(width), round(height)


def read_every_frame(clip: Clip, scaled_size: ScaledSize = _keep_size) -> Iterator[tuple[float, Pixels]]:
    """All intact frames in order: (seconds from the clip's start, upright (height, width, 3) RGB).

    All have one size. Raises FootageError, perhaps after some frames, where the clip cannot be read.
    """
    span, count = _span_of(clip), 0

    def read() -> Iterator[tuple[float, Pixels]]:
        if is_from_video(clip):
            with _open_video(clip) as video:
                yield from decode_span(video, span, scaled_size)
        else:
            yield from load_every_image(list_clip_images(clip), scaled_size)

    with _as_footage_error():
        for time, pixels in read():
            count += 1
            yield max(time - span[0], 0), np.ascontiguousarray(pixels)
    if not count:
        raise FootageError("it has no frame that can be decoded")


@contextmanager
def _as_footage_error() -> Iterator[None]:
    try:
        yield
    except FootageError:
        raise
    except Exception as error:  # A damaged file can make a decoder raise nearly anything.
        raise FootageError(f"it cannot be decoded ({error})") from error


def _span_of(clip: Clip) -> Span:
    return clip["start_s"], clip["end_s"]


def _fps_of(clip: Clip) -> float | None:
    return None if pd.isna(fps := clip.get("fps")) else fps


def _open_video(clip: Clip) -> Video:
    return Video(Path(clip["source"]), _fps_of(clip))


def is_from_log(clip: Clip) -> bool:
    return IMAGES_COLUMN in clip or is_log(clip["source"])


def is_from_video(clip: Clip) -> bool:
    return not (is_from_log(clip) or is_image(clip["source"]) or Path(clip["source"]).is_dir())


def with_log_images(clips: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """The clips with `IMAGES_COLUMN`."""
    images = {}
    for log in dataset.logs(set(clips["log_name"].dropna()), metadata_only=True):
        frames = zip(log.seconds, log.frames, strict=True)
        images[log.name] = [(time, path) for time, frame in frames if (path := frame.image())]
    return clips.assign(**{IMAGES_COLUMN: clips["log_name"].map(lambda name: images.get(name, []))})


def list_clip_images(clip: Clip) -> list[tuple[float, Path]]:
    """(seconds, image) within a clip of a frame folder or of a dataset's log."""
    if (images := clip.get(IMAGES_COLUMN)) is None:
        source = Path(clip["source"])
        # Images may arrive while a program runs, so a listing is trusted only for a moment.
        freshness = (source.parent if is_image(source) else source).stat().st_mtime_ns, int(monotonic() / 5)
        images = _list_images(source, _fps_of(clip), *freshness)
    return images[bisect_left(images, (clip["start_s"],)) : bisect_left(images, (clip["end_s"],))]


@lru_cache(maxsize=32)
def _list_images(source: Path, fps: float | None, *_freshness: int) -> list[tuple[float, Path]]:
    return front_images(source) if is_log(source) else list_frames(source, fps)


def report_gaps(clips: Iterable[Clip]) -> None:
    """One line on the clips whose images cover only a part of them."""
    partial = []
    for clip in clips:
        # A clip that cannot be read fails later, with its reason.
        with suppress(FootageError, OSError):
            if _fps_of(clip) is None and not is_from_video(clip):
                images, (start_s, end_s) = list_clip_images(clip), _span_of(clip)
                is_lone = len(images) == 1 and is_from_log(clip) and end_s - start_s > 1
                if is_lone or covered_seconds(images, (start_s, end_s)) < end_s - start_s:
                    partial.append(clip["clip_id"])
    if partial:
        logger.warning(
            f"Images are missing from {pluralise(len(partial), 'clip')} ({some_of(partial)}). "
            "The model sees those on disk, at their true rate, and nothing of the gaps."
        )
