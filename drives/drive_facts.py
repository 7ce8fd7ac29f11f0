"""Each drive's fingerprint and length, without opening the videos that an earlier table knows."""

import stat
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .cores import usable_cores
from .files import file_stamp
from .footage import FootageError, fingerprint, video_times

_STORED = ["fingerprint", "file_stamp", "drive_s", "file_created"]


class Facts(NamedTuple):
    fingerprint: str
    file_stamp: str | None = None
    seconds: float | None = None
    """None for a frame folder, whose length depends on --fps."""
    file_created: str | None = None


def examined(drives: Sequence[Path], known: pd.DataFrame, failed: dict[str, str]) -> dict[Path, Facts]:
    """The readable drives, in order. The others go to `failed`."""
    earlier = known[["source", *_STORED]].dropna(subset="file_stamp").to_numpy().tolist()
    remembered = {
        source: Facts(str(mark), stamp, float(seconds), created if isinstance(created, str) else None)
        for source, mark, stamp, seconds, created in earlier
    }
    found: dict[Path, Facts] = {}
    for drive in drives:
        with suppress(KeyError, OSError):
            facts = remembered[str(drive)]
            if facts.file_stamp == file_stamp(drive.stat()):
                found[drive] = facts
    new = [drive for drive in drives if drive not in found]
    with ThreadPoolExecutor(usable_cores()) as readers:
        for drive, facts in zip(new, readers.map(_facts_or_fault, new), strict=True):
            if isinstance(facts, Facts):
                found[drive] = facts
            else:
                failed[str(drive).encode(errors="backslashreplace").decode()] = facts
    return {drive: found[drive] for drive in drives if drive in found}


def _facts_or_fault(drive: Path) -> Facts | str:
    try:
        str(drive).encode()
        status = drive.stat()
        if stat.S_ISDIR(status.st_mode):
            return Facts(fingerprint(drive))
        if not status.st_size:
            return "it is empty"
        return Facts(fingerprint(drive), file_stamp(status), *video_times(drive))
    except (FootageError, OSError) as error:
        return str(error)
    except UnicodeEncodeError:
        return "its name is not UTF-8"
