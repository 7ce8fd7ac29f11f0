"""How this folder's functions are compiled, and how the result is cached on disk.

Compiled code never allocates or counts references (`_nrt=False`) and releases the GIL. Python hands it
every array, so it is safe in threads and in forked workers.
"""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from ..common.compiling import QuickCache

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""
Records: TypeAlias = Any
"""A structured array."""

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
# Compiled code freezes the constants that it reads, and those may come from the layer below.
_FOLDERS = (Path(__file__).parent, *(Path(__file__).parents[1] / name for name in ("drives", "tables")))
_SOURCES = b"".join(path.read_bytes() for folder in _FOLDERS for path in sorted(folder.rglob("*.py")))
_SOURCE_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


class _Cache(QuickCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        if found is None:
            _say_once(logging.INFO, "Compiling the scorer. This takes about 20 s, and happens only once.")
        return found


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls."""
    # Numba watches only the function's own file, and would keep stale code after an edit to one that it
    # calls into. Cache files are named after the function, so the name carries the digest of all sources.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # Neither this folder nor the user's cache folder is writable.
        _say_once(logging.WARNING, "The scorer is compiled on every run: set NUMBA_CACHE_DIR to keep it.")
    return dispatcher


def compiled(function: Function) -> Function:
    """Let compiled code call a function. One that reads no record still works from Python too."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """`compiled`, for what is called in inner loops."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def record_type(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


@cache
def _say_once(level: int, message: str) -> None:
    logger.log(level, message)
