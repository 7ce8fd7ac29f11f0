"""Outputs that appear whole or not at all, and the manifests that version stored folders."""

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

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
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it over `path` if the block succeeds."""
    with replacing_all([path]) as (draft,):
        yield draft


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """`replacing` for files that belong together: none is moved until all are on disk."""
    with ExitStack() as scratch_folders:
        targets, drafts = [path.resolve() for path in paths], []
        for path, target in zip(paths, targets, strict=True):
            check_writable(path)
            if target.is_dir():
                raise InputError(f"Cannot write {path}: it is a folder. Choose another output.")
            target.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.TemporaryDirectory(dir=target.parent, prefix=".drivemosaic-")
            drafts.append(Path(scratch_folders.enter_context(scratch), path.name))
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
        for draft, target in zip(drafts, targets, strict=True):
            draft.replace(target)


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Keep a second job off an output file. The lock ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    check_writable(output)
    target = output.resolve()
    is_new_folder = not target.parent.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock_file = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
        if not lock_file.exists():  # The job before removed it as we took it.
            lock.release()
            lock.acquire()
    except Timeout as error:
        raise InputError(f"Another job is writing {output}. Wait for it, or use another output.") from error
    try:
        yield
    finally:
        with suppress(OSError):
            lock_file.unlink()
            if is_new_folder:
                target.parent.rmdir()  # only if the job left nothing in it
        lock.release()


def write_manifest(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8")


def read_manifest(path: Path, version: int) -> dict[str, Any]:
    """Read a folder's manifest, refusing a format that this release does not know."""
    try:
        fields = json.loads(path.read_text(encoding="utf-8-sig"))
        found = fields["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or make the folder again.") from error
    if found != version:
        raise InputError(
            f"{path.parent} has format version {found}, and this drivemosaic reads version {version}. "
            "Upgrade drivemosaic."
        )
    return fields
