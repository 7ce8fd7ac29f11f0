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


def use_system_allocator() -> None:
    """Call before Arrow is imported. Its own allocator costs `cluster` more kernel time, and more memory."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
