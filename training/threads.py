"""How many CPU threads a model gets."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .presets import Architecture


@contextmanager
def threads_for(shape: Architecture) -> Iterator[None]:
    """One for a compact model: more gain little, stall when cores are busy, and change the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if shape.compact else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
