"""A dry run: what the waiting clips would cost, and which of them cannot be read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from ..common.cores import usable_cores
from ..drives.footage.recordings import FootageError
from .backends.base import picture_tokens
from .config import Settings
from .pipeline import rows_of
from .results import note_failure
from .video.frames import read_stretch
from .video.sampling import Clip

_LAST_S = 1.0
_CHARACTERS_A_TOKEN = 4
_TEMPLATE_TOKENS = 20
_SMOLVLM_TOKEN_PX, _SMOLVLM_TILE_PX = 64, 512


def preview(
    waiting: pd.DataFrame, settings: Settings, failed: dict[str, str], on_progress: Callable[[int, int], None]
) -> pd.DataFrame:
    """The clips with the most `frames_sent` and `input_tokens` that they would take.

    One frame of each drive's first and last clip is decoded, which finds wrong codecs and files cut short.
    """
    sampling, as_video = settings.sampling, settings.as_video
    ends = waiting[~(waiting.duplicated("source") & waiting.duplicated("source", keep="last"))]
    videos = ends.reindex(columns=["source", "drive_s", "file_stamp"]).dropna()
    video_seconds = dict(zip(videos["source"], videos["drive_s"], strict=True))

    def size_or_fault(clip: Clip) -> tuple[int, int] | FootageError:
        if clip["end_s"] == video_seconds.get(clip["source"]):
            clip = {**clip, "start_s": max(clip["start_s"], clip["end_s"] - _LAST_S)}
        (frames,) = read_stretch([clip], replace(sampling, frames=1))
        return frames if isinstance(frames, FootageError) else frames.pixels.shape[2:0:-1]

    sizes: dict[str, tuple[int, int]] = {}
    with ThreadPoolExecutor(usable_cores()) as decoders:
        for clip, size in zip(rows_of(ends), decoders.map(size_or_fault, rows_of(ends)), strict=True):
            if isinstance(size, FootageError):
                note_failure(failed, clip["clip_id"], str(size))
            else:
                sizes[clip["source"]] = size
            on_progress(clip["position"] + 1, len(ends))

    def tokens(frames: int, width: int, height: int) -> int:
        text = _TEMPLATE_TOKENS + len(settings.prompt) // _CHARACTERS_A_TOKEN
        if settings.backend == "transformers" and "smolvlm" in settings.model.lower():
            return text + frames * (min(sampling.square_side, _SMOLVLM_TILE_PX) // _SMOLVLM_TOKEN_PX) ** 2
        return text + picture_tokens(frames, width, height, as_video)

    readable = waiting[
        np.array([c["source"] in sizes and c["clip_id"] not in failed for c in rows_of(waiting)], bool)
    ]
    frames = [sampling.count(seconds) for seconds in readable["end_s"] - readable["start_s"]]
    costs = [tokens(count, *sizes[source]) for count, source in zip(frames, readable["source"], strict=True)]
    return readable.assign(frames_sent=frames, input_tokens=costs).reset_index(drop=True)
