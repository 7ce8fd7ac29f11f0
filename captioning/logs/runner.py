"""Captions clips from their logs, on every core where there are many."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

import pandas as pd
from joblib import Parallel, delayed

from ...common.cores import usable_cores
from ...common.errors import InputError
from ...drives.dataset import FORMATS, Dataset, is_log
from ..config import CaptionConfig
from ..pipeline import ClipResult, iter_clips
from ..video.frames import list_clip_images
from ..video.sampling import Clip
from .lanes import EgoPath
from .reader import ClipReader, LoggedClip
from .road import survey_road
from .traffic import survey_traffic
from .wording import write_caption

_FILES_PER_PROCESS = 100
"""Fewer would take less time than the process takes to start."""
_MOST_PROCESSES = 16
_CLIPS_PER_BATCH = 32
_IDLE_WORKER_S = 5


def describe_clip(clip: LoggedClip) -> str:
    """Raises `InputError` if a frame is damaged, or the car is off every lane."""
    path = EgoPath(clip.frames, clip.road_map)
    return write_caption(path.speeds, survey_road(path, clip.first), survey_traffic(path))


def has_images(clips: pd.DataFrame, datasets: Sequence[Dataset]) -> bool:
    """Whether a model would have anything to look at. `datasets` are those that were given as objects."""
    reader, names = ClipReader(datasets), set(clips.get("log_name", ()))
    for clip in iter_clips(clips):
        with suppress(InputError):  # A damaged log fails later, with its reason.
            if reader.dataset_given_for(clip) is None and (
                not is_log(clip["source"]) or list_clip_images(clip)
            ):
                return True
    logs = (log for dataset in datasets for log in dataset.logs(names, failed={}, metadata_only=True))
    return any(frame.image() for log in logs for frame in log.frames)


def caption_from_logs(
    clips: pd.DataFrame, _config: CaptionConfig, datasets: Sequence[Dataset]
) -> Generator[list[ClipResult]]:
    """A `Runner`. Each file goes to one process, so that its log and a scenario's map are read once."""
    reader = ClipReader(datasets)
    if not any(map(reader.has_log, iter_clips(clips))):
        raise InputError(
            "`backend='logs'` needs a map and boxes, and these clips have none. Give an OpenScene root, "
            "a folder of scenarios or a Dataset, or choose a back end with a model."
        )
    yield []  # The clock starts.
    processes = min(usable_cores(), _MOST_PROCESSES, clips["source"].nunique() // _FILES_PER_PROCESS)
    # Another format may not be picklable.
    if processes < 2 or any(type(dataset) not in FORMATS for dataset in datasets):
        yield from (_caption_batch(batch, reader) for batch in _split_into_batches(clips))
        return
    # Unlike multiprocessing's, joblib's workers do not run the calling script again.
    pool = Parallel(
        processes,
        backend="loky",
        return_as="generator_unordered",
        batch_size=1,  # pyright: ignore[reportArgumentType]
        initializer=_start_worker,
        initargs=(reader,),
        idle_worker_timeout=_IDLE_WORKER_S,
    )
    yield from pool(map(delayed(_caption_in_worker), _split_into_batches(clips)))  # pyright: ignore[reportReturnType]


def _split_into_batches(clips: pd.DataFrame) -> Iterator[list[Clip]]:
    """Whole files, in the order of `source`."""
    order = clips.reset_index(drop=True).sort_values("source", kind="stable").index.to_numpy()
    rows = ({**clip, "position": int(order[clip["position"]])} for clip in iter_clips(clips.iloc[order]))
    batch: list[Clip] = []
    for _, of_file in groupby(rows, lambda clip: clip["source"]):
        batch += of_file
        if len(batch) >= _CLIPS_PER_BATCH:
            yield batch
            batch = []
    if batch:
        yield batch


def _caption_batch(clips: list[Clip], reader: ClipReader) -> list[ClipResult]:
    results = []
    for clip in clips:
        try:
            results.append(ClipResult(clip, describe_clip(reader.read(clip))))
        except InputError as error:
            results.append(ClipResult(clip, failure=str(error).rstrip(".")))
    return results


_worker_reader: ClipReader


def _start_worker(reader: ClipReader) -> None:
    global _worker_reader
    _worker_reader = reader


def _caption_in_worker(clips: list[Clip]) -> list[ClipResult]:
    return _caption_batch(clips, _worker_reader)
