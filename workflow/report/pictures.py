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
from ...drives.dataset import Dataset
from ...drives.footage.errors import FootageError
from ...tables.rows import is_in
from .birds_eye import draw_from_above

logger = logging.getLogger(__name__)

_LOCATION = ["source", "start_s", "end_s"]
_JPEG_QUALITY, _DECODERS = 70, 8


def make_thumbnails(clips: pd.DataFrame, sizes: Mapping[str, int], dataset: Dataset | None) -> dict[str, str]:
    """Base64 JPEGs by clip id, for the clips in `sizes`, which gives each one's longer side in pixels.

    `dataset` holds the clips whose `source` is not a file in a known format.
    """
    if not set(_LOCATION) <= set(clips):
        return {}
    wanted = clips[is_in(clips["clip_id"], pd.Series(list(sizes)))].dropna(subset=_LOCATION)
    located: Sequence[Any] = wanted.sort_values("source").to_dict("records")
    reader = ClipReader([dataset] if dataset else [])
    for clip in filter(reader.dataset_given_for, located):
        with suppress(InputError):
            frames = reader.read(clip).frames
            image = frames[len(frames) // 2].image()
            clip[IMAGES_COLUMN] = [((clip["start_s"] + clip["end_s"]) / 2, image)] if image else []

    def decode(clip: Any) -> Image.Image | None:
        with suppress(FootageError, InputError):
            return Image.fromarray(
                sample_frames(clip, Sampling(frames=1, size=sizes[clip["clip_id"]])).pixels[0]
            )

    def draw(clip: Any) -> Image.Image | None:
        with suppress(InputError):
            logged = reader.read(clip)
            return draw_from_above(logged.frames, logged.road_map, sizes[clip["clip_id"]])

    with ThreadPoolExecutor(_DECODERS) as decoders:
        images = zip(located, decoders.map(decode, located), strict=True)
        pictures = {clip["clip_id"]: image or draw(clip) for clip, image in images}
    if missing := sum(picture is None for picture in pictures.values()):
        logger.info(f"No thumbnail for {pluralise(missing, 'clip')}, whose footage cannot be read from here.")
    return {clip: _encode(picture) for clip, picture in pictures.items() if picture}


def _encode(picture: Image.Image) -> str:
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return base64.b64encode(jpeg.getvalue()).decode()
