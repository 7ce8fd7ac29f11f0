"""A folder of arrays, each named by a digest of all that it was computed from, the code included.

So nothing is ever stale or rewritten, and files appear whole: processes share the folder without locks.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.files import StrPath, atomic_write, cache_folder, file_stamp
from ...common.keys import PLANNER_CODE, result_key
from ...common.store import read_manifest, write_manifest

FORMAT_VERSION = 1
_HEADERS_KEPT = 50_000


class StoredArray(NamedTuple):
    """An array on disk, whose rows are read as they are needed."""

    path: Path
    dtype: np.dtype[Any]
    offset: int

    def read(self, first: int = 0, count: int = -1) -> NDArray[Any]:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset + first * self.dtype.itemsize)
            return np.frombuffer(file.read(max(count * self.dtype.itemsize, -1)), self.dtype)


class Cache:
    def __init__(self, folder: StrPath | None) -> None:
        self.folder = self.locate(folder)
        manifest = self.folder / "cache.json"
        if manifest.exists():
            read_manifest(manifest, FORMAT_VERSION)
        else:
            write_manifest(manifest, FORMAT_VERSION, {})

    @staticmethod
    def locate(folder: StrPath | None) -> Path:
        return Path(folder) if folder else cache_folder() / "training"

    def path_of(self, kind: str, sources: object) -> Path:
        """Of the array that follows from the JSON value `sources` alone."""
        name = result_key(PLANNER_CODE, sources)
        return Path(self.folder, kind, name[:1], f"{name}.npy")

    def get(self, kind: str, sources: object, compute: Callable[[], NDArray[Any]]) -> StoredArray:
        if not (path := self.path_of(kind, sources)).exists():
            save_array(path, compute())
        return open_array(path)


def save_array(path: Path, array: NDArray[Any]) -> None:
    with atomic_write(path) as draft:
        np.save(draft, array, allow_pickle=False)


def open_array(path: Path) -> StoredArray:
    return _read_header(path, file_stamp(path.stat()))


@lru_cache(_HEADERS_KEPT)
def _read_header(path: Path, _stamp: str) -> StoredArray:
    """Every trial asks again."""
    try:
        mapped = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"{path} is damaged. Delete it, and it will be computed again.") from error
    return StoredArray(path, np.dtype((mapped.dtype, mapped.shape[1:])), mapped.offset)
