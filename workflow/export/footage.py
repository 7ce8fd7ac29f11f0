"""Export the footage of clips: find it, write the files that the folder lacks, and list them in a table."""

import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...captioning.video.frames import is_from_video, list_clip_images, with_log_images
from ...captioning.video.sampling import Clip
from ...common.cores import usable_cores
from ...common.errors import InputError, pluralise, some_of
from ...common.files import StrPath, file_stamp
from ...common.keys import digest
from ...common.store import lock_folder
from ...drives.clips import clips as list_clips
from ...drives.dataset import Dataset
from ...drives.footage.errors import FootageError
from ...drives.footage.finding import find_recordings
from ...drives.footage.ids import adopt_ids
from ...drives.held_out import HELD_OUT, split_of_drives
from ...drives.splits import read_splits
from ...tables.io import TableSource, write_table
from .config import ExportConfig
from .images import write_images
from .journal import DRAFTS, JOURNAL, Entry, Journal
from .listing import ExportedFile, list_files
from .locating import LOCATION, NOT_LOCATED, check_unchanged, locate_clips
from .names import name_files
from .videos import write_video

logger = logging.getLogger(__name__)

CLIPS_TABLE, HELD_OUT_FOLDER = "clips.csv", "held-out"


def export_footage(
    clips: pd.DataFrame,
    sources: Sequence[pd.DataFrame],
    splits: TableSource | None,
    drives: Dataset | StrPath | None,
    config: ExportConfig,
    progress: Callable[[int, int], None] | None,
) -> pd.DataFrame:
    """`sources` are the tables that the clips were chosen from, which may hold out their drives."""
    if drives is not None:
        listed = list_clips(
            drives, data_split=config.data_split, scene_filter=config.scene_filter, earlier=clips
        )
        clips, sources = locate_clips(clips, listed), [*sources, listed]
    elif missing := [name for name in LOCATION if name not in clips]:
        # An export's own table has no `source`, but its fingerprints identify the files already written.
        if missing != ["source"] or "fingerprint" not in clips or not (config.output / JOURNAL).exists():
            raise InputError(
                f"The clips have no {', '.join(missing)}. Say where their footage is with `drives=`."
            )
        clips = clips.assign(source=None)
    _check_holds_no_drive(config.output, clips, drives)
    if splits is not None:
        sources = [*sources, adopt_ids(clips, read_splits(splits, without=["tokens"]))]
    clips = _check_held_out(clips, split_of_drives(clips, sources), config.held_out)
    rows = (with_log_images(clips, drives) if isinstance(drives, Dataset) else clips).to_dict("records")

    folder = config.output
    with lock_folder(folder):
        journal = Journal(folder)
        journal.check_free(CLIPS_TABLE)
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        (folder / DRAFTS).mkdir()
        try:
            files, failed = _export_clips(rows, _name_clips(clips), journal, config, progress)
            if not files:
                clip_id, reason = next(iter(failed.items()))
                raise InputError(f"No clip can be exported. The first, {some_of([clip_id])}, {reason}.")
            table = list_files(clips, files, config.format)
            write_table(table, folder / DRAFTS / CLIPS_TABLE)
            journal.add(CLIPS_TABLE, folder / DRAFTS, {CLIPS_TABLE: 0})
            journal.keep_only([CLIPS_TABLE, *table["filepath"]])
        finally:
            shutil.rmtree(folder / DRAFTS, ignore_errors=True)
    for clip_id, reason in failed.items():
        logger.warning(f"The clip {clip_id} {reason}.")
    table.attrs["failed"] = failed
    return table


def _check_holds_no_drive(folder: Path, clips: pd.DataFrame, drives: Dataset | StrPath | None) -> None:
    """Listings pass over an export's folder, so drives in it would be hidden, or removed as stale files."""
    if not folder.is_dir():
        return
    given, resolved = clips.reindex(columns=["root", "source"]), folder.resolve()
    sources = [Path(source) for source in given["source"].dropna().unique()]
    if (folder / JOURNAL).exists():
        holds_drives = any(source.resolve().is_relative_to(resolved) for source in sources)
    else:
        roots = {*given["root"].dropna(), *(source.parent for source in sources)}
        roots |= {drives} if isinstance(drives, str | os.PathLike) else set()
        is_among_drives = any(resolved.is_relative_to(Path(root).resolve()) for root in roots)
        holds_drives = is_among_drives and find_recordings([folder], (), (), {})
    if holds_drives:
        raise InputError(
            f"{folder} holds drives, and exported clips could not be told from them. Choose a new folder."
        )


def _check_held_out(clips: pd.DataFrame, splits: pd.Series, action: str) -> pd.DataFrame:
    """Exported footage is usually labelled and then trained on, so held-out clips leave only when asked."""
    is_held_out = splits.isin(HELD_OUT)
    if not is_held_out.any():
        return clips
    held_out = f"{pluralise(is_held_out.sum(), 'clip')} of drives that are in validation or test"
    if action == "include":
        return clips.assign(split=splits.where(is_held_out, clips.get("split", splits)))
    if action == "refuse" or is_held_out.all():
        other_way = "" if is_held_out.all() else ", or leave them out with `held_out='skip'`"
        raise InputError(
            f"The export has {held_out}, which must not be trained on: "
            f"{some_of(clips['clip_id'][is_held_out])}. "
            f"Write them under {HELD_OUT_FOLDER}/ with `held_out='include'`{other_way}."
        )
    logger.info(f"Left out {held_out}.")
    return clips[~is_held_out].reset_index(drop=True)


def _name_clips(clips: pd.DataFrame) -> list[str]:
    """Each clip's path in the folder, without an extension."""
    given = clips.reindex(columns=["domain", "split"]).astype("str")
    domains = given["domain"].fillna("clips")
    folders = domains.map(name_files(domains.unique(), taken=[CLIPS_TABLE, HELD_OUT_FOLDER]))
    folders = folders.mask(given["split"].isin(HELD_OUT), f"{HELD_OUT_FOLDER}/" + folders)
    return (folders + "/" + clips["clip_id"].map(name_files(clips["clip_id"]))).tolist()


def _export_clips(
    clips: Sequence[Any],
    names: Sequence[str],
    journal: Journal,
    config: ExportConfig,
    progress: Callable[[int, int], None] | None,
) -> tuple[list[ExportedFile], dict[str, str]]:
    """The files, written on all cores, and by clip id the reason for each clip that has none."""
    files, failed = list[ExportedFile](), dict[str, str]()
    writers = ThreadPoolExecutor(usable_cores())
    try:
        results = writers.map(partial(_export_clip, journal=journal, config=config), clips, names)
        for row, result in enumerate(results):
            if isinstance(result, str):
                failed[clips[row]["clip_id"]] = result
            else:
                files += [ExportedFile(row, entry.path, entry.time_s) for entry in result]
            if progress:
                progress(row + 1, len(clips))
    finally:
        writers.shutdown(cancel_futures=True)
    return files, failed


def _export_clip(clip: Clip, name: str, journal: Journal, config: ExportConfig) -> list[Entry] | str:
    """The clip's files, or the reason that it has none. A full disk raises, as it would fail them all."""
    try:
        key = digest(clip["clip_id"], config.format, config.frame_rate, _identify_footage(clip))[:32]
        is_video = config.format == "videos"
        written = {
            f"{name}.mp4" if is_video else f"{name}/{Path(entry.path).name}": entry
            for entry in journal.find(key)
        }
        if written and all(path == entry.path for path, entry in written.items()):
            return list(written.values())
        with tempfile.TemporaryDirectory(dir=config.output / DRAFTS) as scratch:
            draft = Path(scratch)
            (draft / name).mkdir(parents=True)
            if written:  # The clip has another domain or split now, and its footage may be gone.
                for path, entry in written.items():
                    shutil.copyfile(config.output / entry.path, draft / path)
                return journal.add(key, draft, {path: entry.time_s for path, entry in written.items()})
            check_unchanged(clip)
            if is_video:
                write_video(clip, draft / f"{name}.mp4")
                return journal.add(key, draft, {f"{name}.mp4": clip["start_s"]})
            images = write_images(clip, draft / name, config.frame_rate)
            return journal.add(key, draft, {f"{name}/{image}": time for image, time in images.items()})
    except FootageError as error:
        return str(error).rstrip(".").removeprefix("it ")
    except Exception as error:  # A damaged file can make a decoder raise nearly anything.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return f"cannot be exported: {str(error).rstrip('.')}"


def _identify_footage(clip: Clip) -> list[object]:
    """Changes with the clip's pictures. A fingerprint lets a written clip stay while its disk is away."""
    if pd.isna(clip["start_s"]) or pd.isna(clip["end_s"]):
        raise FootageError(NOT_LOCATED)
    span = [float(clip["start_s"]), float(clip["end_s"])]
    if pd.notna(clip.get("fingerprint")):
        return [*span, str(clip["fingerprint"]), None if pd.isna(fps := clip.get("fps")) else float(fps)]
    check_unchanged(clip)
    files = [Path(clip["source"])] if is_from_video(clip) else [path for _, path in list_clip_images(clip)]
    return [*span, *(file_stamp(path.stat()) for path in files)]
