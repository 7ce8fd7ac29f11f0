"""Export the footage of clips: find it, write the files that the folder lacks, and list them in a table."""

import errno
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from ...captioning.video.frames import IMAGES_COLUMN, is_from_video, list_clip_images, with_log_images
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
from ...drives.footage.recordings import fingerprint
from ...drives.held_out import HELD_OUT, split_of_drives
from ...drives.splits import read_splits
from ...tables.io import TableSource, write_table
from .config import ExportConfig
from .images import write_images
from .journal import DRAFTS, JOURNAL, Entry, Journal
from .listing import list_files
from .names import name_files
from .videos import write_video

logger = logging.getLogger(__name__)

CLIPS_TABLE, HELD_OUT_FOLDER = "clips.csv", "held-out"
_SPAN = ["source", "start_s", "end_s"]
_NOT_LOCATED = "has no source, start_s or end_s, and is not among any `drives=`"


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
        clips, sources = _locate(clips, listed), [*sources, listed]
    elif missing := [name for name in _SPAN if name not in clips]:
        # An export's own table has no `source`, but its fingerprints identify the files already written.
        if missing != ["source"] or "fingerprint" not in clips or not (config.output / JOURNAL).exists():
            raise InputError(
                f"The clips have no {', '.join(missing)}. Say where their footage is with `drives=`."
            )
        clips = clips.assign(source=None)
    _check_hides_no_drive(config.output, clips, drives)
    if splits is not None:
        sources = [*sources, adopt_ids(clips, read_splits(splits, without=["tokens"]))]
    clips = _check_held_out(clips, split_of_drives(clips, sources), config.held_out)
    rows = (with_log_images(clips, drives) if isinstance(drives, Dataset) else clips).to_dict("records")

    folder, failed = config.output, dict[str, str]()
    with lock_folder(folder):
        journal = Journal(folder)
        journal.check_free(CLIPS_TABLE)
        shutil.rmtree(folder / DRAFTS, ignore_errors=True)
        (folder / DRAFTS).mkdir()
        writers = ThreadPoolExecutor(usable_cores())
        try:
            names = _name_clips(clips)
            jobs = [
                writers.submit(_export_clip, *each, journal, config) for each in zip(rows, names, strict=True)
            ]
            files: list[tuple[int, str, float]] = []
            for number, (clip, job) in enumerate(zip(rows, jobs, strict=True)):
                if isinstance(entries := job.result(), str):
                    failed[clip["clip_id"]] = entries
                else:
                    files += [(number, entry.path, entry.time_s) for entry in entries]
                if progress:
                    progress(number + 1, len(rows))
            if not files:
                clip_id, reason = next(iter(failed.items()))
                raise InputError(f"No clip can be exported. The first, {some_of([clip_id])}, {reason}.")
            table = list_files(clips, files, config.format)
            write_table(table, folder / DRAFTS / CLIPS_TABLE)
            journal.add(CLIPS_TABLE, folder / DRAFTS, {CLIPS_TABLE: 0})
            journal.keep_only([CLIPS_TABLE, *table["filepath"]])
        finally:
            writers.shutdown(cancel_futures=True)
            shutil.rmtree(folder / DRAFTS, ignore_errors=True)
    for clip_id, reason in failed.items():
        logger.warning(f"The clip {clip_id} {reason}.")
    table.attrs["failed"] = failed
    return table


def _locate(clips: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
    """The clips, where the drives now have them: by their footage's fingerprint, or else by their id."""
    same_id = listed.set_index("clip_id").reindex(clips["clip_id"]).reset_index(drop=True)
    own = clips.reindex(columns=clips.columns.union(same_id.columns, sort=False))
    found = same_id["source"]
    if "fingerprint" in listed and "start_s" in clips:
        copies = listed.dropna(subset="fingerprint").drop_duplicates("fingerprint").set_index("fingerprint")
        moved = own["fingerprint"].map(copies["source"]).where(own["fingerprint"] != same_id["fingerprint"])
        found = moved.fillna(found)
    filled = {name: own[name] if name in clips else same_id[name] for name in same_id.columns}
    filled |= {name: own[name].fillna(same_id[name]) for name in _SPAN if name in clips}
    return own.assign(**filled | {"source": found.fillna(filled["source"])})


def _check_hides_no_drive(folder: Path, clips: pd.DataFrame, drives: Dataset | StrPath | None) -> None:
    """Listings pass over a folder with a journal, or list its files as drives if they start from it."""
    if (folder / JOURNAL).exists() or not folder.is_dir():
        return
    given = clips.reindex(columns=["root", "source"])
    roots = {*given["root"].dropna(), *(Path(source).parent for source in given["source"].dropna().unique())}
    roots |= {drives} if isinstance(drives, str | os.PathLike) else set()
    is_among_drives = any(folder.resolve().is_relative_to(Path(root).resolve()) for root in roots)
    if is_among_drives and find_recordings([folder], (), (), {}):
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


def _export_clip(clip: Clip, name: str, journal: Journal, config: ExportConfig) -> list[Entry] | str:
    """The clip's files, or the reason that it has none. A full disk raises, as it would fail them all."""
    try:
        key = digest(name, config.format, config.frame_rate, _identify_footage(clip))[:32]
        if entries := journal.find(key):
            return entries
        _check_unchanged(clip)
        with tempfile.TemporaryDirectory(dir=config.output / DRAFTS) as scratch:
            draft = Path(scratch)
            (draft / name).parent.mkdir(parents=True)
            if config.format == "videos":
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
        raise FootageError(_NOT_LOCATED)
    span = [float(clip["start_s"]), float(clip["end_s"])]
    if pd.notna(clip.get("fingerprint")):
        return [*span, str(clip["fingerprint"]), None if pd.isna(fps := clip.get("fps")) else float(fps)]
    _check_unchanged(clip)
    files = [Path(clip["source"])] if is_from_video(clip) else [path for _, path in list_clip_images(clip)]
    return [*span, *(file_stamp(path.stat()) for path in files)]


def _check_unchanged(clip: Clip) -> None:
    if IMAGES_COLUMN in clip:
        return
    if pd.isna(clip["source"]):
        raise FootageError(_NOT_LOCATED)
    source, listed = Path(clip["source"]), clip.get("fingerprint")
    if not source.exists():
        raise FootageError(f"is of {source}, which does not exist. If it has moved, give `drives=`")
    if pd.notna(listed) and fingerprint(source) != listed:
        raise FootageError(
            f"is of {source}, which has changed since it was listed. "
            "Give the old footage with `drives=`, or list the clips again"
        )
