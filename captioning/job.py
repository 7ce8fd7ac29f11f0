"""The batch job: caption every clip that has no caption yet."""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.cores import usable_cores
from ..common.errors import InputError, counted
from ..common.files import StrPath
from ..common.store import locked_file
from ..drives.clips import clips as list_clips
from ..tables.io import TableSource
from ..tables.rows import among
from .backends.base import require_extra, start_captioner
from .config import Settings, choose_settings
from .pipeline import Outcome, Pipeline, in_stretches, rows_of, stretch_length
from .preview import preview
from .results import Runner, Tally
from .store import CaptionStore, as_before, refuse_other_settings, still_true
from .video.frames import images_of, is_log

logger = logging.getLogger(__name__)


def caption(
    drives: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    backend: str | None = None,
    model: str | None = None,
    url: str | None = None,
    prompt: str | None = None,
    media: str | None = None,
    frames: int | None = None,
    frame_size: int | None = None,
    max_pixels: int | None = None,
    all_frames: bool = False,
    max_tokens: int | None = None,
    batch_size: int | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    tensor_parallel_size: int | None = None,
    engine: dict[str, Any] | None = None,
    ray: bool = False,
    workers: int | None = None,
    dry_run: bool = False,
    fps: float | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    metadata: TableSource | None = None,
    group_by: str | int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Cut drives into clips and caption them with a VLM. The result has the clips' columns and `caption`.

    With `output`, captions are saved as they arrive, clips captioned there before are not captioned again,
    and the result is that whole table. Drives and clips that fail are left out, logged, and listed with
    their reasons in the result's `attrs["failed"]`.

    A dry run writes nothing and needs no model. It returns the clips still to caption, with their tokens.
    """
    asked = choose_settings(
        backend,
        model,
        url=url,
        prompt=prompt,
        media=media,
        frames=frames,
        frame_size=frame_size,
        max_pixels=max_pixels,
        all_frames=all_frames,
        max_tokens=max_tokens,
        batch_size=batch_size,
        retries=retries,
        timeout=timeout,
        tensor_parallel_size=tensor_parallel_size,
        engine=engine,
        ray=ray,
        workers=workers,
    )
    runner = _on_ray(workers) if ray and not dry_run else _here
    on_progress = on_progress or (lambda done, total: None)
    store = None if output is None else CaptionStore(Path(output))
    with locked_file(store.path) if store and not dry_run else nullcontext():
        earlier = store.load() if store else None
        settings = as_before(asked, earlier)
        refuse_other_settings(earlier, settings, output)
        if earlier is None and not dry_run:
            # A first listing can take minutes, and a wrong URL should not wait for it.
            settings = _as_served(settings, asked)
        clips = list_clips(
            drives,
            fps=fps,
            data_split=data_split,
            scene_filter=scene_filter,
            metadata=metadata,
            group_by=group_by,
            earlier=earlier,
        )
        failed: dict[str, str] = clips.attrs.pop("failed")
        kept = clips.iloc[:0] if earlier is None else still_true(earlier, clips, regroup=group_by is None)
        is_done = among(clips["clip_id"], kept["clip_id"])
        waiting = _with_pictures(clips[~is_done], may_be_none=bool(is_done.any()))
        logger.info(f"{counted(len(waiting), 'clip')} to caption, {is_done.sum():,} done before.")
        if dry_run:
            result = preview(waiting, settings, failed, on_progress)
        else:
            if earlier is not None and len(waiting):
                settings = _as_served(settings, asked)
                refuse_other_settings(earlier, settings, output)
            result = Tally(kept, waiting, settings, store, failed).completed_by(runner, on_progress)
    result.attrs["failed"] = failed
    return result


def _as_served(settings: Settings, asked: Settings) -> Settings:
    if settings.backend != "server":
        return settings
    from .backends.server import with_served_model

    return with_served_model(replace(settings, model=asked.model), usual_model=settings.model)


def _with_pictures(clips: pd.DataFrame, may_be_none: bool) -> pd.DataFrame:
    """OpenScene downloads such as navtrain hold only some images, so a clip without any is no failure."""
    pictured = clips[np.array([not is_log(clip) or bool(images_of(clip)) for clip in rows_of(clips)], bool)]
    if pictured.empty and not may_be_none:
        raise InputError(
            "None of the clips has a front-camera image on disk. Put the images under sensor_blobs/, "
            "or list the clips with `clips` and partition them with `cluster` with `by='city'`."
        )
    if len(pictured) < len(clips):
        logger.warning(
            f"Passed over {counted(len(clips) - len(pictured), 'clip')} with no front image on disk."
        )
    return pictured


def _here(clips: pd.DataFrame, settings: Settings) -> Generator[list[Outcome]]:
    with closing(Pipeline(start_captioner, settings, usable_cores())) as pipeline:
        yield []  # The model has loaded, so the clock starts.
        stretches = in_stretches(rows_of(clips), stretch_length(len(clips), usable_cores()))
        yield from pipeline.outcomes(stretches, len(clips))


def _on_ray(workers: int | None) -> Runner:
    require_extra("ray", "`ray=True`")
    from .ray_job import outcomes_on_ray

    return partial(outcomes_on_ray, workers=workers)
