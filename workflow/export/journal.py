"""The journal of an export folder: which files are ours, and what each was made from.

An entry is appended before its files move into place, so after a kill no file of ours is unaccounted for.
"""

import hashlib
import json
import os
import shutil
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ...common.documents import parse_json
from ...common.errors import InputError
from ...common.files import atomic_write
from ...drives.footage.finding import EXPORT_JOURNAL

JOURNAL, DRAFTS = EXPORT_JOURNAL, ".drivemosaic-export-drafts"


class Entry(NamedTuple):
    key: str
    """A digest of what the file was made from. The images of one clip share it."""
    siblings: int
    """How many files have this key, with this one."""
    path: str
    """Relative to the folder."""
    time_s: float
    size: int
    modified_ns: int
    sha256: str


class Journal:
    """Open it while holding the folder's lock. `add` may be called from several threads."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        entries: list[Entry] = []
        with suppress(FileNotFoundError):
            for line in (folder / JOURNAL).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A kill can cut a line short.
                    entries.append(Entry(*parse_json(line)))
        self._by_path = {entry.path: entry for entry in entries if self._is_unchanged(entry)}
        self._by_key: dict[str, list[Entry]] = {}
        for entry in self._by_path.values():
            self._by_key.setdefault(entry.key, []).append(entry)

    def _is_unchanged(self, entry: Entry) -> bool:
        """A file that was edited is the user's. One that was only copied or touched is still ours."""
        try:
            if Path(entry.path).is_absolute() or ".." in Path(entry.path).parts:
                return False
            path = self._folder / entry.path
            status = path.lstat()
            if status.st_size != entry.size:
                return False
            return status.st_mtime_ns == entry.modified_ns or _hash_file(path) == entry.sha256
        except (OSError, TypeError, ValueError):
            return False

    def find(self, key: str) -> list[Entry]:
        """The files made for this key, in time order, if all of them are still there."""
        entries = sorted(self._by_key.get(key, []), key=lambda entry: entry.path)
        # An export that was stopped while it moved a clip has the clip's files in two folders.
        copies = (list(files) for _, files in groupby(entries, lambda entry: Path(entry.path).parent))
        return next((files for files in copies if len(files) == files[0].siblings), [])

    def check_free(self, name: str) -> None:
        path = self._folder / name
        if name not in self._by_path and os.path.lexists(path):
            raise InputError(
                f"{path} is not from `export`, or was edited, and would be lost. "
                "Move it, or choose another folder."
            )

    def add(self, key: str, draft: Path, times: Mapping[str, float]) -> list[Entry]:
        """Move a draft folder's files into place. `times` has each one's path in both, and its seconds."""
        entries = []
        for name, time_s in times.items():
            if not _is_start_of(self._folder / name, draft / name):
                self.check_free(name)
            status = (draft / name).stat()
            stamp = status.st_size, status.st_mtime_ns, _hash_file(draft / name)
            entries.append(Entry(key, len(times), name, time_s, *stamp))
        with self._lock:
            with (self._folder / JOURNAL).open("a", encoding="utf-8") as journal:
                journal.write(_dump(entries))
            for entry in entries:
                (self._folder / entry.path).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(draft / entry.path, self._folder / entry.path)
                self._by_path[entry.path] = entry
        return entries

    def keep_only(self, names: Collection[str]) -> None:
        """Remove our other files, and the folders that this leaves empty."""
        kept = {name.casefold(): self._folder / name for name in names}
        for name in self._by_path.keys() - set(names):
            path, other_case = self._folder / name, kept.get(name.casefold())
            # On a disk that ignores case, `rain/a.mp4` is the `Rain/a.mp4` that is kept.
            with suppress(FileNotFoundError):
                if not (other_case and path.samefile(other_case)):
                    path.unlink()
            del self._by_path[name]
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self._folder / parent).rmdir()
        with atomic_write(self._folder / JOURNAL) as draft:
            draft.write_text(_dump(self._by_path.values()), "utf-8")


def _dump(entries: Iterable[Entry]) -> str:
    """The newline comes first, to end a line that was cut short."""
    return "".join(f"\n{json.dumps(entry)}" for entry in entries)


def _is_start_of(old: Path, new: Path) -> bool:
    """Then replacing `old` loses nothing. A power cut or a broken transfer leaves such files."""
    if not old.is_file() or old.is_symlink() or old.stat().st_size > new.stat().st_size:
        return False
    return new.read_bytes().startswith(old.read_bytes())


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
