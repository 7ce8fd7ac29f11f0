"""The two sizes of the model, and the recipes that train them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from ..common.errors import InputError

INPUTS = ("cameras", "image", "boxes", "lanes")
_NAVTRAIN_BASE_CLIPS = 460


@dataclass(frozen=True)
class Architecture:
    """The network's sizes. `planner.json` stores these fields by name."""

    inputs: tuple[str, ...]
    """Of `INPUTS`: three stitched cameras through VoVNet, a small front image, boxes, the lane ahead."""
    image_size: tuple[int, int]
    """Width and height in pixels."""
    width: int
    attention_heads: int
    layers: int
    hidden_width: int
    """Of the feed-forward layers and the trajectory embedding."""
    head_width: int
    compact: bool
    """Candidates do not attend to each other, see the ego's status before the scene, and are standardised."""


@dataclass(frozen=True)
class Recipe:
    """How to optimise, with AdamW."""

    batch_size: int
    """Scenes in an optimiser step, over all processes."""
    learning_rate: float
    imitation_only: bool
    epochs: tuple[tuple[float, int], ...]
    """Pairs of the most clips, and the epochs for that many."""
    min_steps: tuple[int, int] = (1, 1)
    """However few the scenes are: of a training from scratch, and of a fine-tuning."""
    anneals: bool = False
    """The rate warms up, then falls to zero."""
    weight_decay: float = 0.0
    samples_candidates: bool = False
    """Sampled softmax: each scene trains on a few candidates only. That needs a compact architecture."""


@dataclass(frozen=True)
class Preset:
    architecture: Architecture
    vocabulary_size: int
    recipe: str
    scenes_at_once: int
    """The most that one process holds in memory. Larger batches accumulate gradients."""
    loader_workers: int


RECIPES = {
    "small": Recipe(
        32,
        4e-3,
        imitation_only=False,
        epochs=((math.inf, 10),),
        min_steps=(900, 300),
        anneals=True,
        weight_decay=0.3,
        samples_candidates=True,
    ),
    "openscene": Recipe(16 * 20, 2e-4, imitation_only=True, epochs=((math.inf, 40),)),
    "navtrain": Recipe(
        8 * 20,
        1e-4,
        imitation_only=False,
        epochs=((_NAVTRAIN_BASE_CLIPS + 800, 60), (_NAVTRAIN_BASE_CLIPS + 1600, 50), (math.inf, 45)),
    ),
}
PRESETS = {
    "small": Preset(
        Architecture(("boxes", "lanes"), (64, 32), 48, 2, 1, 96, 16, compact=True),
        vocabulary_size=512,
        recipe="small",
        scenes_at_once=32,
        loader_workers=0,
    ),
    "paper": Preset(
        Architecture(("cameras",), (2048, 512), 256, 8, 3, 1024, 1024, compact=False),
        vocabulary_size=16_384,
        recipe="navtrain",
        scenes_at_once=20,
        loader_workers=4,
    ),
}

Named = TypeVar("Named")


def look_up(choices: Mapping[str, Named], name: str, what: str) -> Named:
    if name not in choices:
        raise InputError(f"There is no {what} {name!r}. Choose from {', '.join(choices)}.")
    return choices[name]
