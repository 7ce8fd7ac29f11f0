"""The batch job: caption every clip that has no caption yet."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd

from ..drives.clips import clips as list_clips
from ..drives.cores import usable_cores
from ..drives.errors import InputError, counted
from ..drives.files import StrPath, locked
from ..drives.footage import FootageError
from ..drives.rows import among
from ..drives.tables import TableSource
from .backends import Settings, choose_settings, start_captioner
from .frames import Frames, images_of, is_log, sample_frames
from .reuse import recorded, refuse_other_settings, still_true
from .store import CaptionStore, Row

logger = logging.getLogger(__name__)


def caption(
    drives: StrPath | Sequence[StrPath],
    output: StrPath | None = None,
    *,
    backend: str | None = None,
    model: str | None = None,
    prompt: str | None = None,
    frames: int | None = None,
    frame_size: int | None = None,
    batch_size: int | None = None,
    fps: float | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    metadata: TableSource | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Cut drives into clips and caption them with a VLM. The result has the clips' columns and `caption`.

    With `output`, captions are saved as they arrive, clips captioned there before are not captioned again,
    and the result is that whole table. Drives and clips that fail are left out, logged, and listed with
    their reasons in the result's `attrs["failed"]`.
    """
    settings = choose_settings(backend, model, prompt, frames, frame_size, batch_size)
    store = None if output is None else CaptionStore(Path(output))
    with locked(store.path) if store else nullcontext():
        earlier = store.load() if store else None
        if earlier is not None:
            refuse_other_settings(earlier, settings, str(output))
        clips = list_clips(
            drives,
            fps=fps,
            data_split=data_split,
            scene_filter=scene_filter,
            metadata=metadata,
            earlier=earlier,
        )
        failed: dict[str, str] = clips.attrs.pop("failed")
        kept = clips.iloc[:0] if earlier is None else still_true(earlier, clips)
        is_done = among(clips["clip_id"], kept["clip_id"])
        waiting = _with_pictures(clips[~is_done].to_dict("records"), may_be_none=bool(is_done.any()))
        logger.info(f"{counted(len(waiting), 'clip')} to caption, {is_done.sum():,} done before.")

        new: list[Row] = []
        for done, rows in _captioned(waiting, settings, failed):
            new += rows
            if store:
                store.append(rows)
            if on_progress:
                on_progress(done, len(waiting))
        parts = [part for part in (kept, pd.DataFrame(new)) if not part.empty]
        captions = pd.concat(parts or [clips.iloc[:0].assign(caption="")], ignore_index=True)
        captions = captions.sort_values(["drive_id", "source", "start_s"], ignore_index=True)
        if store and parts:
            store.save(captions)
    captions.attrs["failed"] = failed
    return captions


def _with_pictures(clips: list[Row], may_be_none: bool) -> list[Row]:
    """OpenScene downloads such as navtrain hold only some images, so a clip without any is no failure."""
    pictured = [clip for clip in clips if not is_log(clip) or images_of(clip)]
    if not pictured and not may_be_none:
        raise InputError(
            "None of the clips has a front-camera image on disk. Put the images under sensor_blobs/, "
            "or list the clips with `clips` and partition them with `cluster --by city`."
        )
    if len(pictured) < len(clips):
        logger.warning(
            f"Passed over {counted(len(clips) - len(pictured), 'clip')} with no front image on disk."
        )
    return pictured


def _captioned(
    clips: list[Row], settings: Settings, failed: dict[str, str]
) -> Iterator[tuple[int, list[Row]]]:
    """For each batch, the number of clips dealt with so far and the rows of those that got a caption."""
    if not clips:
        return
    captioner = start_captioner(settings)

    def read(clip: Row) -> Frames | Exception:
        try:
            return sample_frames(clip, settings.sampling)
        except FootageError as error:
            return error

    batches = [
        clips[start : start + settings.batch_size] for start in range(0, len(clips), settings.batch_size)
    ]
    done = 0
    with ThreadPoolExecutor(usable_cores()) as decoders:
        upcoming = decoders.map(read, batches[0])
        for batch, next_batch in zip(batches, [*batches[1:], []], strict=True):
            footage, upcoming = list(upcoming), decoders.map(read, next_batch)
            readable = [frames for frames in footage if isinstance(frames, Frames)]
            answers = iter(captioner.describe(readable) if readable else [])
            stamp = recorded(settings) | {"captioned_at": datetime.now(UTC).isoformat(timespec="seconds")}
            rows: list[Row] = []
            for clip, frames in zip(batch, footage, strict=True):
                answer = next(answers) if isinstance(frames, Frames) else frames
                if isinstance(answer, str) and (text := _whole_sentences(answer)):
                    rows.append(clip | {"caption": text} | stamp)
                else:
                    failed[clip["clip_id"]] = str(answer).strip() or "the model gave an empty answer"
                    logger.warning(f"No caption for {clip['clip_id']}: {failed[clip['clip_id']]}.")
            done += len(batch)
            yield done, rows


def _whole_sentences(answer: str) -> str:
    """One line, without the few words of a sentence that the token limit cut off."""
    text = " ".join(answer.split())
    whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
    return whole if 2 * len(whole) > len(text) else text
