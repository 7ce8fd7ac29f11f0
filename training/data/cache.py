"""A folder of arrays, each named by a digest of all that it was computed from, the code included.

So nothing is ever stale or rewritten, and files appear whole: processes share the folder without locks.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.files import StrPath, atomic_write, cache_folder
from ...common.keys import PLANNER_CODE, result_key
from ...common.store import read_manifest, write_manifest

FORMAT_VERSION = 1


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
        self.folder = Path(folder) if folder else cache_folder() / "training"
        manifest = self.folder / "cache.json"
        if manifest.exists():
            read_manifest(manifest, FORMAT_VERSION)
        else:
            write_manifest(manifest, FORMAT_VERSION, {})

    def get(self, kind: str, sources: object, compute: Callable[[], NDArray[Any]]) -> StoredArray:
        """The array that `compute` gives, which must follow from the JSON value `sources` alone."""
        name = result_key(PLANNER_CODE, sources)
        path = self.folder / kind / name[:1] / f"{name}.npy"
        if not path.exists():
            array = compute()
            with atomic_write(path) as draft:
                np.save(draft, array, allow_pickle=False)
        try:
            mapped = np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise InputError(f"{path} is damaged. Delete it, and it will be computed again.") from error
        return StoredArray(path, np.dtype((mapped.dtype, mapped.shape[1:])), mapped.offset)
