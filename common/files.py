"""Reading text files, and writing files that appear whole or not at all."""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from platformdirs import user_cache_path

from .errors import InputError

StrPath = str | os.PathLike[str]


def is_gzipped(path: Path) -> bool:
    """The name is not enough: pandas gives it to Parquet that is compressed within."""
    if path.suffix.lower() != ".gz":
        return False
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_text(path: Path, errors: str = "strict", newline: str | None = None) -> TextIO:
    opener = gzip.open if is_gzipped(path) else open
    return opener(path, "rt", encoding="utf-8-sig", errors=errors, newline=newline)


def file_stamp(status: os.stat_result) -> str:
    """Changes whenever a file is written or replaced, even by a copy that keeps its modification time."""
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def cache_folder() -> Path:
    return Path(os.environ.get("DRIVEMOSAIC_CACHE") or user_cache_path("drivemosaic"))


def check_writable(path: Path) -> None:
    """Refuse an output that could not be created, before any work is spent on it."""
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write {path}: {nearest} is a file, not a folder. Choose another output.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write {path}: no permission to write in {nearest}. Choose another output.")


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it over `path` if the block succeeds."""
    check_writable(path)
    target = path.resolve()
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Choose another output.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".drivemosaic-") as scratch:
        draft = Path(scratch, path.name)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
