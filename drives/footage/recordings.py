"""Recordings on disk, as video files and folders of frames: finding, timing and fingerprinting them."""

import hashlib
import logging
import os
import re
import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.cores import usable_cores
from ...common.errors import pluralise, some_of
from ...common.files import file_stamp

logger = logging.getLogger(__name__)

VIDEO_EXTENSIONS = (".mp4", ".mov", ".mkv", ".avi", ".ts", ".mts", ".m2ts", ".m4v", ".webm", ".mpg", ".mpeg")
# Raw streams have no clock. They are listed so that they are reported, and not passed over.
VIDEO_EXTENSIONS += (".flv", ".wmv", ".asf", ".3gp", ".h264", ".h265", ".hevc")
IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
ASSUMED_FPS = 10.0

_SYSTEM_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information")
# Seconds since 1970, or their thousandths and below, as nuScenes, Argoverse and ROS name their frames.
_UNIX_TIME = re.compile(r"(?<!\d)(1[2-9]\d{8})(?:\.(\d{1,9})|((?:\d{3}){0,3}))(?!\d)")
_FINGERPRINT_BYTES = 1 << 16

_STORED = ["fingerprint", "file_stamp", "drive_s", "file_created"]


class FootageError(Exception):
    """One drive or clip cannot be read. The others go on."""


def _is_visible(name: str, extensions: tuple[str, ...]) -> bool:
    return not name.startswith(".") and name.lower().endswith(extensions)


def find_drives(folder: Path, unreadable: dict[str, str]) -> list[Path]:
    """Every video and frame folder at or below `folder`. Folders that cannot be listed go to `unreadable`."""
    drives: list[Path] = []
    with_thumbnails: list[str] = []
    visited: set[str] = set()

    def note(error: OSError) -> None:
        unreadable[str(error.filename)] = str(error.strerror)

    for parent, folders, files in os.walk(folder, followlinks=True, onerror=note):
        real = os.path.realpath(parent)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _SYSTEM_FOLDERS)
        videos = [Path(parent, name) for name in sorted(files) if _is_visible(name, VIDEO_EXTENSIONS)]
        drives += videos
        if any(_is_visible(name, IMAGE_EXTENSIONS) for name in files):
            if videos:
                with_thumbnails.append(parent)
            else:
                drives.append(Path(parent))
    if with_thumbnails:
        logger.info(
            f"Passed over the images beside the videos of {pluralise(len(with_thumbnails), 'folder')} "
            f"({some_of(with_thumbnails)}). Frames need a folder of their own."
        )
    return drives


def frame_names(folder: Path) -> list[str]:
    """The folder's images, with `2.jpg` before `10.jpg`."""

    def natural(name: str) -> list[str | int]:
        return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]

    return sorted(
        (entry.name for entry in os.scandir(folder) if _is_visible(entry.name, IMAGE_EXTENSIONS)), key=natural
    )


def times_in_names(names: Sequence[str]) -> NDArray[np.float64] | None:
    """Seconds from the earliest frame, if every name holds a Unix time of its own."""
    stamps = [_UNIX_TIME.search(name) for name in names]
    if not all(stamps):
        return None
    nanoseconds = np.array(
        [int(stamp[1] + (stamp[2] or stamp[3]).ljust(9, "0")) for stamp in stamps if stamp]
    )
    # A time that frames share is the drive's start, or too coarse to be their clock.
    return (nanoseconds - nanoseconds.min()) / 1e9 if len(set(nanoseconds)) == len(names) else None


def list_frames(folder: Path, fps: float | None) -> list[tuple[float, Path]]:
    """(seconds, image) in time order. Without `fps`, the times are those in the names."""
    names = frame_names(folder)
    times = np.arange(len(names)) / fps if fps else times_in_names(names)
    if times is None:
        raise FootageError("its frames' names no longer hold their times")
    return sorted(zip(times.tolist(), (folder / name for name in names), strict=True))


def probe_video(path: Path) -> tuple[float, str | None]:
    """The seconds of the picture, which a sound track may outlast, and the container's creation time."""
    import av
    from av.error import FFmpegError

    try:
        with av.open(str(path)) as container:
            if not container.streams.video:
                raise FootageError("it has no video stream")
            stream = container.streams.video[0]
            ticks = stream.duration
            if not ticks:
                if container.duration:
                    container.seek(container.duration)
                ends = [p.pts + (p.duration or 0) for p in container.demux(stream) if p.pts is not None]
                ticks = max(ends, default=0) - (stream.start_time or 0)
            if ticks <= 0 or not stream.time_base:
                raise FootageError("it has no timed frames")
            created = (stream.metadata | container.metadata).get("creation_time")
            return round(float(ticks * stream.time_base), 6), created and _escape_undecodable(created)
    except FFmpegError as error:
        raise FootageError(f"it is not a readable video ({error.strerror})") from error


def _escape_undecodable(text: str) -> str:
    """Bytes that are not UTF-8 arrive from paths and tags as lone surrogates, which no table can hold."""
    return text.encode(errors="backslashreplace").decode()


def fingerprint(drive: Path) -> str:
    """Tell one recording from another, wherever it lies, by sampling its bytes.

    Name and size are not enough: dashcams reuse names and write files of one fixed size.
    """
    digest = hashlib.blake2b(digest_size=8)
    files = [drive]
    if drive.is_dir():
        names = frame_names(drive)
        sizes = (os.stat(f"{drive}/{name}").st_size for name in names)  # noqa: PTH116  Path is 4× slower.
        digest.update(os.fsencode("/".join([*names, *map(str, sizes)])))
        files = [drive / name for name in names[:1] + names[len(names) // 2 :][:1] + names[-1:]]
    for file in files:
        size = file.stat().st_size
        digest.update(str(size).encode())
        with file.open("rb") as content:
            for offset in (0, size // 2, max(size - _FINGERPRINT_BYTES, 0)):
                content.seek(offset)
                digest.update(content.read(_FINGERPRINT_BYTES))
    return digest.hexdigest()


class FileInfo(NamedTuple):
    fingerprint: str
    file_stamp: str | None = None
    seconds: float | None = None
    """None for a frame folder, whose length depends on `fps`."""
    file_created: str | None = None


def probe_drives(drives: Sequence[Path], known: pd.DataFrame, failed: dict[str, str]) -> dict[Path, FileInfo]:
    """The readable drives, in order. The others go to `failed`. Unchanged known files are not opened."""
    earlier = known[["source", *_STORED]].dropna(subset="file_stamp").to_numpy().tolist()
    cached = {
        source: FileInfo(str(digest), stamp, float(seconds), created if isinstance(created, str) else None)
        for source, digest, stamp, seconds, created in earlier
    }
    found: dict[Path, FileInfo] = {}
    for drive in drives:
        with suppress(KeyError, OSError):
            info = cached[str(drive)]
            if info.file_stamp == file_stamp(drive.stat()):
                found[drive] = info
    new = [drive for drive in drives if drive not in found]
    with ThreadPoolExecutor(usable_cores()) as readers:
        for drive, info in zip(new, readers.map(_probe, new), strict=True):
            if isinstance(info, FileInfo):
                found[drive] = info
            else:
                failed[_escape_undecodable(str(drive))] = info
    return {drive: found[drive] for drive in drives if drive in found}


def _probe(drive: Path) -> FileInfo | str:
    """Text says why the drive cannot be read."""
    try:
        str(drive).encode()
        status = drive.stat()
        if stat.S_ISDIR(status.st_mode):
            return FileInfo(fingerprint(drive))
        if not status.st_size:
            return "it is empty"
        return FileInfo(fingerprint(drive), file_stamp(status), *probe_video(drive))
    except (FootageError, OSError) as error:
        return str(error)
    except UnicodeEncodeError:
        return "its name is not UTF-8"
