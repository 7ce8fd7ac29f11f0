"""Thumbnails: a clip's middle image, or else its view from above."""

import base64
import io
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import pandas as pd
from PIL import Image

from ...captioning.logs.reader import ClipReader
from ...captioning.video.frames import IMAGES_COLUMN, sample_frames
from ...captioning.video.sampling import Sampling
from ...common.errors import InputError, pluralise
from ...common.files import StrPath
from ...drives.clips import clips as list_clips
from ...drives.dataset import Dataset, is_dataset, open_dataset
from ...drives.footage.errors import FootageError
from ...tables.rows import is_in
from ..export.locating import LOCATION, check_unchanged, locate_clips
from .birds_eye import draw_from_above

logger = logging.getLogger(__name__)

_JPEG_QUALITY, _DECODERS = 70, 8


def make_thumbnails(
    clips: pd.DataFrame, sizes: Mapping[str, int], drives: Dataset | StrPath | None
) -> dict[str, str]:
    """Base64 JPEGs by clip id, for the clips in `sizes`, which gives each one's longer side in pixels.

    `drives` has the clips that have moved, or whose `source` is not a file in a known format.
    """
    wanted = clips[is_in(clips["clip_id"], pd.Series(list(sizes)))]
    # A dataset finds a log by its name, where listing its clips would read every log.
    datasets = [open_dataset(drives)] if drives is not None and is_dataset(drives) else []
    if drives is not None and not (datasets and {*LOCATION, "log_name"} <= set(clips)):
        wanted = locate_clips(wanted, list_clips(drives, earlier=clips))
    if not set(LOCATION) <= set(wanted):
        return {}
    located: Sequence[Any] = wanted.dropna(subset=LOCATION).sort_values("source").to_dict("records")
    reader = ClipReader(datasets)
    for clip in filter(reader.dataset_given_for, located):
        with suppress(InputError):
            frames = reader.read(clip).frames
            image = frames[len(frames) // 2].image()
            clip[IMAGES_COLUMN] = [((clip["start_s"] + clip["end_s"]) / 2, image)] if image else []

    def decode(clip: Any) -> Image.Image | None:
        with suppress(FootageError, InputError, OSError):
            check_unchanged(clip)
            frames = sample_frames(clip, Sampling(frames=1, size=sizes[clip["clip_id"]]))
            return Image.fromarray(frames.pixels[0])

    def draw(clip: Any) -> Image.Image | None:
        with suppress(InputError):
            logged = reader.read(clip)
            return draw_from_above(logged.frames, logged.road_map, sizes[clip["clip_id"]])

    with ThreadPoolExecutor(_DECODERS) as decoders:
        images = zip(located, decoders.map(decode, located), strict=True)
        pictures = {clip["clip_id"]: image or draw(clip) for clip, image in images}
    if missing := sum(picture is None for picture in pictures.values()):
        fix = " If it has moved, give `drives=`." if drives is None else ""
        clips_missing = pluralise(missing, "clip")
        logger.info(f"No thumbnail for {clips_missing}, whose footage has changed or cannot be read.{fix}")
    return {clip: _encode(picture) for clip, picture in pictures.items() if picture}


def _encode(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return base64.b64encode(jpeg.getvalue()).decode()
