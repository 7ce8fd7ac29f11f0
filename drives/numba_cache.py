"""Numba's cache of compiled functions, without its slow start."""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys


class QuickCache(FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that compiling needs, SciPy included: half a second on every run."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)
