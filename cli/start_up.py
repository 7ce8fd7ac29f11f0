"""Quicker imports, for commands whose start-up is much of their time."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lean_imports() -> Iterator[None]:
    """Skips idle BLAS threads, and garbage passes over the modules, now and at exit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
