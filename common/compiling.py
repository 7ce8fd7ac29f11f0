"""Compiling with Numba, and keeping the result in Numba's disk cache."""

import hashlib
import logging
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import overload

logger = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])
Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads its fields as attributes."""
Records: TypeAlias = Any
"""A structured array."""

_PACKAGE = Path(__file__).parents[1]
_LOWER_LAYERS = ("drives", "tables", "common")


def entry_point(function: Function) -> Function:
    """Compile and cache a function that Python calls. It releases the GIL."""
    # Numba watches only the function's own file, but the functions and constants that it uses are compiled
    # in too. Cache files are named after the function, so its name carries a digest of their sources.
    layer = Path(function.__code__.co_filename).relative_to(_PACKAGE).parts[0]
    function.__qualname__ += f"_{_source_digest(layer)}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package's folder nor the user's cache folder is writable.
        _log_once(logging.WARNING, "Code is compiled on every run: set NUMBA_CACHE_DIR to keep it.")
        return cast(Function, njit(**options)(function))


def compiled(function: Function, *, inline: bool = False) -> Function:
    """Let compiled code call a function. It cannot allocate arrays, so it need not count references.

    One that reads no `Record` still works from Python too.
    """

    def implementation(*types: Any) -> Function:
        # Numba asks for this only while it compiles, so never when the cache is current.
        _log_once(logging.INFO, "Compiling with Numba. This takes up to 20 s, and happens only once.")
        return function

    # `_nrt` is the switch that `register_jitable` documents. Counting references makes scoring 13× slower.
    options: Any = {"_nrt": False, "error_model": "numpy", "forceinline": inline}
    overload(function, jit_options=options, strict=False)(implementation)
    return function


def inlined(function: Function) -> Function:
    """`compiled`, for what is called in inner loops."""
    return compiled(function, inline=True)


def start_numba() -> None:
    """Do now what Numba does before its first call, without importing SciPy's linear algebra.

    Numba imports that only to see whether BLAS exists. Its `np.convolve` then does without BLAS for the
    rest of the process, so this is for commands, not for library calls.
    """
    blas = "scipy.linalg.cython_blas"
    sys.modules.setdefault(blas, cast(Any, None))  # None makes its import fail.
    try:
        _do_nothing()
    finally:
        if sys.modules[blas] is None:
            del sys.modules[blas]


def record_type(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


@cache
def _source_digest(layer: str) -> str:
    """Of every source file in a top-level folder, and in those that all others may import."""
    paths = (path for name in (layer, *_LOWER_LAYERS) for path in sorted((_PACKAGE / name).rglob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def _log_once(level: int, message: str) -> None:
    logger.log(level, message)


@entry_point
def _do_nothing() -> None:
    pass
