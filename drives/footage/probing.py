"""Opens recordings to learn their lengths and how they must be read, or why they cannot be."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
from av.error import FFmpegError

from ...common.cores import usable_cores
from ...common.errors import pluralise, some_of
from ...common.files import file_stamp
from .containers import is_concatenated, is_mp4
from .errors import JOINED, FootageError
from .levels import needs_levels
from .recordings import PLAIN, FileInfo, fingerprint
from .sequences import find_sequence, has_order, is_image
from .videos import Video

logger = logging.getLogger(__name__)

_STORED = ["fingerprint", "read_as", "file_stamp", "drive_s", "fps", "file_created"]
_LARGEST_SHORTFALL_S = 2
_NO_INDEX = "its index is missing or damaged, as when power fails while recording"


def probe_recordings(
    sources: Sequence[Path], known: pd.DataFrame, failed: dict[str, str]
) -> dict[Path, FileInfo]:
    """The readable recordings, in order. The others go to `failed`. Unchanged known videos are not opened."""
    earlier = known.dropna(subset=["file_stamp", "read_as", "drive_s"]).astype(
        {"drive_s": float, "fps": float}
    )
    earlier = earlier[["source", *_STORED]].astype(object)
    cached = {source: FileInfo(*row) for source, *row in earlier.where(earlier.notna(), None).to_numpy()}
    found: dict[Path, FileInfo] = {}
    for source in sources:
        with suppress(KeyError, OSError):
            info = cached[str(source)]
            if info.file_stamp == file_stamp(source.stat()):
                found[source] = info
    new = [source for source in sources if source not in found]
    with ThreadPoolExecutor(usable_cores()) as readers:
        for source, info in zip(new, readers.map(_probe, new), strict=True):
            if isinstance(info, FileInfo):
                found[source] = info
            else:
                failed[_escape_undecodable(str(source))] = info
    if short := [str(source) for source, info in found.items() if info.is_cut_short]:
        logger.warning(
            f"The end is missing from {pluralise(len(short), 'video')} ({some_of(short)}). The rest is used."
        )
    return {source: found[source] for source in sources if source in found}


def _probe(source: Path) -> FileInfo | str:
    """Text says why the recording cannot be read."""
    try:
        str(source).encode()
        return _probe_sequence(source) if source.is_dir() or is_image(source) else _probe_video(source)
    except (FootageError, OSError) as error:
        return str(error)
    except UnicodeEncodeError:
        return "its name is not UTF-8"


def _probe_sequence(source: Path) -> FileInfo:
    folder, _, names = find_sequence(source)
    if not has_order(names):
        raise FootageError(
            f"its frames are named by hashes or random numbers, such as {names[0]}, which give no order. "
            "Number them, or give the root of the dataset whose logs list them"
        )
    return FileInfo(
        fingerprint(source), "levelled" if needs_levels(folder / names[len(names) // 2]) else PLAIN
    )


def _probe_video(path: Path) -> FileInfo:
    status = path.stat()
    if not status.st_size:
        raise FootageError("it is empty")
    if is_concatenated(path):
        raise FootageError(JOINED)
    try:
        with Video(path) as video:
            if (seconds := round(video.measure(), 6)) <= 0:
                raise FootageError("it has no timed frames")
            created = (video.stream.metadata | video.container.metadata).get("creation_time")
            return FileInfo(
                fingerprint(path),
                ", ".join(video.list_corrections()) or PLAIN,
                file_stamp(status),
                seconds,
                video.fps,
                created and _escape_undecodable(created),
                video.is_fps_assumed,
                is_cut_short=video.read_recorded_seconds() > seconds + _LARGEST_SHORTFALL_S,
            )
    except FFmpegError as error:
        cause = _NO_INDEX if is_mp4(path) else error.strerror
        raise FootageError(f"it is not a readable video ({cause})") from error


def _escape_undecodable(text: str) -> str:
    """Bytes that are not UTF-8 arrive from paths and tags as lone surrogates, which no table can hold."""
    return text.encode(errors="backslashreplace").decode()
