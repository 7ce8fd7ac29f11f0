"""The batch job: caption every clip that has no caption yet."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..common.store import lock_file
from ..drives.clips import clips as list_clips
from ..drives.dataset import FORMATS, Dataset
from ..drives.grouping import drive_ids
from ..tables.io import HasTable, TableSource, describe, read_table, table_format
from ..tables.rows import deduplicate, is_in, require_filled
from .backends.base import Captioner
from .backends.logs_captioner import uses_logs, without_model_options
from .backends.registry import captioner_for, require_extra, resolve_backend
from .collector import ResultCollector, Runner
from .config import OPTIONS, CaptionConfig
from .dry_run import estimate_cost
from .failures import FailureLog
from .logs.runner import caption_from_logs, has_images
from .pipeline import MISSING_COLUMN, iter_clips, run_locally
from .questions import ASKED, CAPTION, answer_columns, check_names, check_questions
from .store import (
    RESULT_COLUMNS,
    SETTING_COLUMNS,
    CaptionStore,
    check_settings,
    check_stored_captions,
    resume_options,
    reusable_captions,
)
from .video.frames import IMAGES_COLUMN, is_from_log, list_clip_images, report_gaps, with_log_images

logger = logging.getLogger(__name__)

_LISTING_OPTIONS = ("fps", "include", "ignore", "data_split", "scene_filter", "egos", "metadata", "group_by")
# Later stages would read these as their own.
_LATER_COLUMNS = ("domain", "split", "data_split", "city", "novelty", "score", "rank", "token", "features")


def caption(
    drives: Dataset | StrPath | Sequence[Dataset | StrPath] | pd.DataFrame | HasTable,
    output: StrPath | None = None,
    *,
    backend: str | Captioner | None = None,
    model: str | None = None,
    url: str | None = None,
    prompt: str | None = None,
    ask: Mapping[str, str] | Sequence[str] | str | None = None,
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
    include: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    egos: str | None = None,
    metadata: TableSource | None = None,
    group_by: str | int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Cut drives into clips and caption them with a VLM. The result has the clips' columns and `caption`.

    `drives` may also be a table of clips with their `source`, such as a `Selection`. `backend` is "server",
    "vllm", "transformers" or a `Captioner`, which has the defaults of the options left as None. Or it is
    "logs", which describes a clip from its map, boxes and motion, and is the default if there are no images.

    `ask` puts questions to the same frames, and each gives a column: `{"wet": "Is the road wet?"}` gives
    True or False, and `{"light": "What time is it? [day|dusk|night]"}` one of the choices.

    With `output`, captions are saved as they arrive, clips captioned there before are not captioned again,
    and the result is that whole table. Drives and clips that fail are left out, logged, and listed with
    their reasons in the result's `attrs["failed"]`.

    A dry run writes nothing and needs no model. It returns the clips still to caption, with their tokens.
    """
    arguments = dict(locals())
    config = CaptionConfig(**{name: arguments[name] for name in OPTIONS})
    check_names(config.ask, [*RESULT_COLUMNS, *SETTING_COLUMNS, *_LATER_COLUMNS])
    listing = {name: arguments[name] for name in _LISTING_OPTIONS if arguments[name] is not None}
    given = drives if isinstance(drives, list | tuple) else [drives]
    datasets = [each for each in given if isinstance(each, Dataset)]
    on_progress = on_progress or (lambda done, total: None)
    store = None if output is None else CaptionStore(Path(output))
    with lock_file(store.path) if store and not dry_run else nullcontext():
        earlier = store.load() if store else None
        list_once = cache(partial(_list_clips, drives, listing, earlier))
        runner: Runner = run_locally
        if uses_logs(config, earlier, lambda: has_images(list_once()[0], datasets)):
            config, runner = without_model_options(config), partial(caption_from_logs, datasets=datasets)
        elif config.ray and not dry_run:
            require_extra("ray", "`ray=True`")
            from .ray_runner import run_on_ray as runner
        config = resume_options(resolve_backend(config), earlier)
        captioner = captioner_for(config)
        check_settings(earlier, config, output)
        if earlier is not None:
            check_questions(config.ask, earlier, output)
        elif not dry_run:
            # A first listing can take minutes, and a wrong URL should not wait for it.
            config = captioner.connect(config)
        clips, failed = list_once()
        kept, waiting = _find_work(drives, clips, listing, earlier, config)
        if dry_run:
            result = estimate_cost(waiting, config, FailureLog(failed), on_progress)
            result = result.drop(columns=[IMAGES_COLUMN, MISSING_COLUMN], errors="ignore")
            result = result.reset_index(drop=True)
        else:
            if earlier is not None and len(waiting):
                config = captioner.connect(config)
                check_settings(earlier, config, output)
            collector = ResultCollector(kept, waiting, config, store, FailureLog(failed))
            result = collector.collect(runner, on_progress)
    result.attrs = {"failed": failed}
    return result


def _list_clips(
    drives: Any, listing: dict[str, Any], earlier: pd.DataFrame | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The clips, and the reasons why others cannot be read."""
    if (table := _as_table(drives)) is not None:
        return _read_clips(table, listing)
    clips = list_clips(drives, earlier=earlier, **listing)
    return clips, clips.attrs.pop("failed")


def _find_work(
    drives: Any,
    clips: pd.DataFrame,
    listing: dict[str, Any],
    earlier: pd.DataFrame | None,
    config: CaptionConfig,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The earlier rows that stay, and the clips that lack a caption or an answer."""
    check_names(config.ask, clips.columns)
    clips = clips.drop(columns=answer_columns(config.ask), errors="ignore")
    table, kept = _as_table(drives), clips.iloc[:0].assign(caption="")
    if earlier is not None:
        kept = reusable_captions(earlier, clips, whole_files=table is None, regroup="group_by" not in listing)
    kept, rejected = check_stored_captions(kept, config.prompt)
    if len(rejected):
        logger.warning(
            f"A refusal, an error or thinking was stored for {pluralise(len(rejected), 'clip')}: "
            f"{some_of(rejected)}. Each row stays until its clip has been captioned again."
        )
    missing = _list_missing(clips, kept, rejected, config)
    waiting = clips.assign(**{MISSING_COLUMN: missing})[missing != ""].assign(drive_id=drive_ids)
    done = len(clips) - len(waiting)
    if captioner_for(config).needs_frames:
        if isinstance(drives, Dataset) and not isinstance(drives, FORMATS):
            waiting = with_log_images(waiting, drives)
        waiting = _drop_clips_without_images(waiting, allow_none=bool(done) or clips.empty)
        report_gaps(iter_clips(waiting))
    work = "caption or ask about" if config.ask else "caption"
    logger.info(f"{pluralise(len(waiting), 'clip')} to {work}, {done:,} done before.")
    names = {question.name for question in config.ask}
    left_out = [name for name in kept.columns if ASKED + name in kept and name not in {*names, *clips}]
    if left_out and not is_in(waiting["clip_id"], kept["clip_id"]).all():
        logger.warning(f"New clips get no answer to {some_of(left_out)}, unless you repeat that `ask=`.")
    return kept, waiting


def _list_missing(
    clips: pd.DataFrame, kept: pd.DataFrame, rejected: pd.Series, config: CaptionConfig
) -> pd.Series:
    """Each clip's `MISSING_COLUMN`."""
    missing = pd.Series("", index=clips.index, dtype="str")
    for name in (question.name for question in config.questions):
        answered = kept["clip_id"][kept[name].notna()] if name in kept else kept["clip_id"][:0]
        if name == CAPTION:
            answered = answered[~is_in(answered, rejected)]
        missing = missing.where(is_in(clips["clip_id"], answered), missing + f" {name}")
    return missing


def _as_table(drives: Any) -> Any:
    """The table of clips that was given in place of drives, if one was."""
    if isinstance(drives, list | tuple) and len(drives) == 1:
        drives = drives[0]
    if isinstance(drives, str | os.PathLike):
        return drives if table_format(Path(drives)) and Path(drives).is_file() else None
    is_result = isinstance(getattr(drives, "table", None), pd.DataFrame) and not isinstance(drives, Dataset)
    return drives if is_result or isinstance(drives, pd.DataFrame) else None


def _read_clips(table: TableSource, listing: dict[str, Any]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The clips without any captions of theirs, and the reasons why others cannot be read."""
    where = describe(table, "clips")
    clips = read_table(table, "clips", without=[*RESULT_COLUMNS, *SETTING_COLUMNS])
    for name in listing:
        raise InputError(f"`{name}=` is for listing drives, and a table lists its own clips. Leave it out.")
    for name in ("clip_id", "source", "start_s", "end_s"):
        if name not in clips:
            raise InputError(f"No column {name!r} in {where}. Give the drives, or rows that `clips` listed.")
        require_filled(clips, name, where)
    clips = deduplicate(clips, "clip_id", ["source", "start_s"], where).astype({"source": "str"})
    clips = clips.sort_values(["source", "start_s"])
    is_found, failures = clips["source"].map(os.path.exists), FailureLog({})
    for clip_id, source in clips.loc[~is_found, ["clip_id", "source"]].to_numpy():
        failures.add(clip_id, f"{source} does not exist")
    failures.log_repeats()
    return clips[is_found], failures.reasons


def _drop_clips_without_images(clips: pd.DataFrame, allow_none: bool) -> pd.DataFrame:
    """OpenScene downloads such as navtrain hold only some images, so a clip without any is no failure."""
    has_images = [not is_from_log(clip) or bool(list_clip_images(clip)) for clip in iter_clips(clips)]
    if not any(has_images) and not allow_none:
        raise InputError(
            "None of the clips has a front-camera image on disk. Put the images under sensor_blobs/, "
            "or caption them from their maps and boxes with `backend='logs'`."
        )
    if skipped := has_images.count(False):
        logger.warning(f"Passed over {pluralise(skipped, 'clip')} with no front image on disk.")
    return clips.loc[has_images]
