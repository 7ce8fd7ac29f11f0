"""A dry run: what the waiting clips would cost, and which of them cannot be read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd

from ..common.cores import usable_cores
from ..drives.footage.errors import FootageError
from .backends.registry import captioner_for
from .config import CaptionConfig
from .failures import FailureLog
from .pipeline import MISSING_COLUMN, iter_clips
from .video.frames import read_chunk
from .video.sampling import Clip

_LAST_S = 1.0
_CHARACTERS_A_TOKEN = 4
_TEMPLATE_TOKENS = 20


def estimate_cost(
    waiting: pd.DataFrame,
    config: CaptionConfig,
    failures: FailureLog,
    on_progress: Callable[[int, int], None],
) -> pd.DataFrame:
    """The clips with the most `frames_sent` and `input_tokens` that they would take.

    One frame of each drive's first and last clip is decoded, which finds wrong codecs and files cut short.
    """
    captioner, sampling = captioner_for(config), config.sampling
    if not captioner.needs_frames:
        return waiting.assign(frames_sent=0, input_tokens=0)
    ends = waiting[~(waiting.duplicated("source") & waiting.duplicated("source", keep="last"))]
    videos = ends.reindex(columns=["source", "drive_s", "file_stamp"]).dropna()
    video_seconds = dict(zip(videos["source"], videos["drive_s"], strict=True))

    def read_size(clip: Clip) -> tuple[int, int] | FootageError:
        if clip["end_s"] == video_seconds.get(clip["source"]):
            clip = {**clip, "start_s": max(clip["start_s"], clip["end_s"] - _LAST_S)}
        (frames,) = read_chunk([clip], replace(sampling, frames=1))
        return frames if isinstance(frames, FootageError) else frames.pixels.shape[2:0:-1]

    sizes: dict[str, tuple[int, int]] = {}
    with ThreadPoolExecutor(usable_cores()) as decoders:
        for clip, size in zip(iter_clips(ends), decoders.map(read_size, iter_clips(ends)), strict=True):
            if isinstance(size, FootageError):
                failures.add(clip["clip_id"], str(size))
            else:
                sizes[clip["source"]] = size
            on_progress(clip["position"] + 1, len(ends))

    failures.log_repeats()
    readable = waiting[waiting["source"].isin(sizes) & ~waiting["clip_id"].isin(failures.reasons)]
    frames = [sampling.count(seconds) for seconds in readable["end_s"] - readable["start_s"]]
    text_tokens = {
        question.name: _TEMPLATE_TOKENS + len(question.prompt) // _CHARACTERS_A_TOKEN
        for question in config.questions
    }
    tokens = [
        sum(
            text_tokens[name] + captioner.image_tokens(config, count, *sizes[source])
            for name in missing.split()
        )
        for count, source, missing in zip(frames, readable["source"], readable[MISSING_COLUMN], strict=True)
    ]
    return readable.assign(frames_sent=frames, input_tokens=tokens)
