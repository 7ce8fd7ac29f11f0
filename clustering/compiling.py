"""Numba for the text loops: free of the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit

from ..drives.numba_cache import QuickCache

Function = TypeVar("Function", bound=Callable[..., Any])


def entry_point(function: Function) -> Function:
    dispatcher: Any = njit(nogil=True)(function)
    # In a read-only container there is nowhere to cache, and compiling takes a few seconds.
    with suppress(RuntimeError):
        dispatcher._cache = QuickCache(function)
    return dispatcher
