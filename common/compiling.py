"""Compiling with Numba, and caching the result on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class QuickCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy included: half a second on every run."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def entry_point(function: Function) -> Function:
    dispatcher: Any = njit(nogil=True)(function)
    # In a read-only container there is nowhere to cache, and compiling takes a few seconds.
    with suppress(RuntimeError):
        dispatcher._cache = QuickCache(function)
    return dispatcher
