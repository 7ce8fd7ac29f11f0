"""The store for our outputs: one job changes a folder at a time, and its files change all together or not.

A change is drafted inside the folder and committed by one rename. If the job is then killed, whoever opens
the folder next completes it.
"""

import ctypes
import json
import os
import shutil
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .documents import parse_json, shorten
from .errors import InputError
from .files import atomic_write, check_writable

_LOCK, _DRAFT, _COMMITTED = ".drivemosaic-lock", ".drivemosaic-draft", ".drivemosaic-committed"
_NEW_FILES, _STALE_LIST = "new", "stale.json"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_held: set[tuple[int, int, Path]] = set()


class BusyError(InputError):
    """Another job holds the lock."""


@contextmanager
def lock_file(output: Path) -> Iterator[None]:
    check_writable(output)
    target = output.resolve()
    with _hold_lock(target.with_name(f".{target.name}.lock"), output):
        yield


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Hold it from reading a folder to changing it, or another job's change could be lost."""
    check_writable(folder / _LOCK)
    with _hold_lock(folder.resolve() / _LOCK, folder):
        _complete_change(folder)
        yield


@contextmanager
def _hold_lock(lock_path: Path, output: Path) -> Iterator[None]:
    """A thread may take its own lock again. The lock ends with the process, however that ends."""
    from filelock import FileLock, Timeout

    holder = os.getpid(), threading.get_ident(), lock_path
    if holder in _held:
        yield
        return
    new_folders = [folder for folder in lock_path.parents if not folder.exists()]
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path, blocking=False)
    try:
        lock.acquire()
        if not lock_path.exists():  # The job before removed it as we took it.
            lock.release()
            lock.acquire()
    except Timeout as error:
        raise BusyError(f"Another job is writing {output}. Wait for it, or use another output.") from error
    _held.add(holder)
    try:
        yield
    finally:
        _held.remove(holder)
        with suppress(OSError):
            lock_path.unlink()
            for folder in new_folders:
                folder.rmdir()  # only if the job left nothing in it
        lock.release()


@contextmanager
def atomic_update(folder: Path, stale: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty draft. If the block succeeds, its files go into `folder` and the `stale` ones leave."""
    stale_names = [path.relative_to(folder).as_posix() for path in stale]
    with lock_folder(folder):
        draft = folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        (draft / _NEW_FILES).mkdir(parents=True)
        try:
            yield draft / _NEW_FILES
            (draft / _STALE_LIST).write_text(json.dumps(stale_names))
            _prepare(draft, folder)
            if not _swap(draft / _NEW_FILES, folder.resolve(), stale_names):
                draft.rename(folder / _COMMITTED)
                _complete_change(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _files_in(folder: Path) -> list[Path]:
    return sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())


def _prepare(draft: Path, folder: Path) -> None:
    """Whatever can fail must do so before the commit."""
    for name in _files_in(draft / _NEW_FILES):
        check_writable(folder / name)
        if (folder / name).is_dir():
            raise InputError(f"Cannot write {folder / name}: it is a folder. Choose another output.")
        if (folder / name).exists():
            shutil.copymode(folder / name, draft / _NEW_FILES / name)
    for name in _files_in(draft):
        with (draft / name).open("rb") as written:
            os.fsync(written.fileno())


def _swap(new: Path, folder: Path, stale: list[str]) -> bool:
    """Exchange the whole folder in one step, so that other programs never see it half changed either.

    That takes Linux, and a folder of which nothing is to stay.
    """
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    names = (name for name in names if name.parts[0] not in (_LOCK, _DRAFT))
    if any(name.as_posix() not in stale and not (new / name).exists() for name in names):
        return False
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if not exchange or Path.cwd().is_relative_to(folder):
        return False
    beside = folder.with_name(f"{_DRAFT}-{folder.name}")
    try:
        shutil.copytree(new, beside, copy_function=os.link)
        shutil.copystat(folder, beside)
        (beside / _LOCK).hardlink_to(folder / _LOCK)
        return exchange(_AT_FDCWD, bytes(beside), _AT_FDCWD, bytes(folder), _RENAME_EXCHANGE) == 0
    except OSError:
        return False
    finally:
        shutil.rmtree(beside, ignore_errors=True)


def _complete_change(folder: Path) -> None:
    """Old files go before new ones come, so the two are never side by side. Safe to repeat."""
    change = folder / _COMMITTED
    if (change / _STALE_LIST).exists():
        new = _files_in(change / _NEW_FILES)
        # A manifest stays until it is replaced, as it is what leads readers here.
        outdated = [name for name in new if name.suffix != ".json"]
        for name in [*parse_json((change / _STALE_LIST).read_text()), *outdated]:
            if (folder / name).parent.resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
        for name in sorted(new, key=lambda name: name.suffix == ".json"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(change / _NEW_FILES / name, folder / name)
        (change / _STALE_LIST).unlink()
    shutil.rmtree(change, ignore_errors=True)


def write_manifest(path: Path, version: int, fields: Mapping[str, Any]) -> None:
    with atomic_write(path) as draft:
        text = json.dumps({"format_version": version, **fields}, indent=2, ensure_ascii=False)
        draft.write_text(text + "\n", encoding="utf-8")


def read_manifest(path: Path, version: int) -> dict[str, Any]:
    """Open a folder by its manifest, refusing a format that this release does not know."""
    while (path.parent / _COMMITTED / _STALE_LIST).exists():
        with suppress(BusyError), lock_folder(path.parent):
            break
        time.sleep(0.01)
    try:
        fields = parse_json(path.read_text(encoding="utf-8-sig"))
        found = fields["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or make the folder again.") from error
    if found != version:
        raise InputError(
            f"{path.parent} has format version {shorten(found)}, and this drivemosaic reads version "
            f"{version}. Upgrade drivemosaic."
        )
    return fields
