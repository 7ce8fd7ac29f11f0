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
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""
Records: TypeAlias = Any
"""A structured array."""

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_SOURCE_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:12]


class _Cache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy included: half a second on every run."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls."""
    # Numba watches only the function's own file, and would keep stale code after an edit to one that it
    # calls into. Cache files are named after the function, so the name carries the whole folder's digest.
    function.__qualname__ += f"_{_SOURCE_DIGEST}"
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # Neither this folder nor the user's cache folder is writable.
        _warn_of_no_cache()
    return dispatcher


def compiled(function: Function) -> Function:
    """Let compiled code call a function. Called from Python, it is still plain Python."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """`compiled`, for what is called in inner loops."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def record_type(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


@cache
def _warn_of_no_cache() -> None:
    logger.warning(
        "The scorer is compiled on every run. Set NUMBA_CACHE_DIR to a writable folder to keep it."
    )
