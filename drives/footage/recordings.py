"""Recordings on disk, as videos and image sequences: their fingerprints, lengths and clocks."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...common.cores import usable_cores
from ...common.files import file_stamp
from .containers import is_concatenated
from .errors import JOINED, FootageError
from .sequences import find_sequence, has_order, is_image

PLAIN = "plain"
"""The `read_as` of footage that needs no correction."""

_FINGERPRINT_BYTES = 1 << 16
_STORED = ["fingerprint", "read_as", "file_stamp", "drive_s", "fps", "file_created"]


class FileInfo(NamedTuple):
    fingerprint: str
    read_as: str
    """The corrections that it is shown with, such as `tone-mapped`. A caption made without them is redone."""
    file_stamp: str | None = None
    seconds: float | None = None
    """None for an image sequence, whose length depends on `fps`."""
    fps: float | None = None
    """The rate at which a raw stream lasts `seconds`."""
    file_created: str | None = None
    is_fps_assumed: bool = False


def fingerprint(source: Path) -> str:
    """Tell one recording from another, wherever it lies, by sampling its bytes.

    Name and size are not enough: dashcams reuse names and write files of one fixed size.
    """
    digest = hashlib.blake2b(digest_size=8)
    files = [source]
    if source.is_dir() or is_image(source):
        folder, _, names = find_sequence(source)
        sizes = (os.stat(f"{folder}/{name}").st_size for name in names)  # noqa: PTH116  Path is 4× slower.
        digest.update(os.fsencode("/".join([*names, *map(str, sizes)])))
        files = [folder / name for name in (names[0], names[len(names) // 2], names[-1])]
    for file in files:
        size = file.stat().st_size
        digest.update(str(size).encode())
        with file.open("rb") as content:
            for offset in (0, size // 2, max(size - _FINGERPRINT_BYTES, 0)):
                content.seek(offset)
                digest.update(content.read(_FINGERPRINT_BYTES))
    return digest.hexdigest()


def probe_recordings(
    sources: Sequence[Path], known: pd.DataFrame, failed: dict[str, str]
) -> dict[Path, FileInfo]:
    """The readable recordings, in order. The others go to `failed`. Unchanged known videos are not opened."""
    earlier = known.dropna(subset=["file_stamp", "read_as"]).astype({"drive_s": float, "fps": float})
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
    from .levels import needs_levels

    folder, _, names = find_sequence(source)
    if not has_order(names):
        raise FootageError(
            f"its frames are named by hashes, such as {names[0]}, which give no order. "
            "Number them, or give the root of the dataset whose logs list them"
        )
    return FileInfo(
        fingerprint(source), "levelled" if needs_levels(folder / names[len(names) // 2]) else PLAIN
    )


def _probe_video(path: Path) -> FileInfo:
    from av.error import FFmpegError

    from .videos import Video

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
            )
    except FFmpegError as error:
        raise FootageError(f"it is not a readable video ({error.strerror})") from error


def _escape_undecodable(text: str) -> str:
    """Bytes that are not UTF-8 arrive from paths and tags as lone surrogates, which no table can hold."""
    return text.encode(errors="backslashreplace").decode()
