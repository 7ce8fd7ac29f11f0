"""From a preset or a base planner, and the user's changes to it, to the checked settings of one training."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..common.errors import InputError, some_of
from ..common.files import StrPath
from .planner import Planner
from .presets import INPUTS, PRESETS, RECIPES, Architecture, Preset, Recipe, look_up
from .vocabulary import Vocabulary, read_vocabulary

_SMALLEST_IMAGE_SIDE = 32


@dataclass(frozen=True)
class Start:
    """The model before its first step."""

    preset: str
    architecture: Architecture
    base: Planner | None = None
    vocabulary: int | Vocabulary = 0
    """The entries, or how many to make. A base planner brings its own."""
    backbone_weights: Path | None = None


@dataclass(frozen=True)
class Settings:
    start: Start
    recipe_name: str
    recipe: Recipe
    seed: int
    steps: int | None
    epochs: int | None
    scenes_at_once: int | None = None

    @property
    def preset(self) -> Preset:
        usual = PRESETS[self.start.preset]
        return replace(usual, scenes_at_once=self.scenes_at_once or usual.scenes_at_once)

    def pieces_per_step(self, processes: int) -> int:
        """Into how many pieces a batch is cut, so that each process has equally many and each fits."""
        return processes * math.ceil(self.recipe.batch_size / (processes * self.preset.scenes_at_once))

    def count_steps(self, clips: int, scenes: int) -> int:
        if self.epochs:
            return self.recipe.steps_in(self.epochs, scenes)
        base_steps = self.start.base.steps if self.start.base else None
        return self.steps or self.recipe.count_steps(clips, scenes, base_steps)


def choose_start(
    preset: str | None,
    base: StrPath | None,
    inputs: str | Sequence[str] | None,
    image_size: Sequence[int] | None,
    vocabulary: int | StrPath | None,
    backbone_weights: StrPath | None,
) -> Start:
    """With a base planner, the other choices shaped that planner: they may be repeated but not changed."""
    planner = Planner.read(base) if base else None
    name = preset or (planner.preset if planner else "small")
    usual = look_up(PRESETS, name, "preset")
    shape = planner.architecture if planner else usual.architecture
    if inputs is not None:
        shape = replace(shape, inputs=_checked_inputs(inputs))
    if image_size is not None:
        if len(image_size) != 2 or min(image_size) < _SMALLEST_IMAGE_SIDE:
            raise InputError(f"Give `image_size=` as a width and a height of {_SMALLEST_IMAGE_SIDE} or more.")
        shape = replace(shape, image_size=tuple(image_size))
    if isinstance(vocabulary, str | os.PathLike):
        entries = read_vocabulary(Path(vocabulary))
    else:
        entries = usual.vocabulary_size if vocabulary is None else vocabulary
        _require_positive(vocabulary=entries)

    if planner:
        if (name, shape) != (planner.preset, planner.architecture) or (
            vocabulary is not None and not planner.has_vocabulary(entries)
        ):
            raise InputError(
                f"Fine-tuning keeps the preset, inputs, image size and vocabulary of {base}. "
                "Leave those options out, or train without `base=`."
            )
        return Start(name, shape, planner)
    weights = Path(backbone_weights) if backbone_weights else None
    if weights and "cameras" not in shape.inputs:
        raise InputError("Only the input 'cameras' has a backbone to load. Use `preset='paper'`.")
    if weights and not weights.is_file():
        raise InputError(f"The backbone weights {weights} do not exist. Check the path.")
    return Start(name, shape, None, entries, weights)


def choose_settings(
    start: Start,
    recipe: str | None,
    *,
    seed: int,
    steps: int | None,
    epochs: int | None,
    batch_size: int | None,
    learning_rate: float | None,
    imitation_only: bool | None,
    scenes_at_once: int | None,
) -> Settings:
    _require_positive(steps=steps, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate)
    _require_positive(scenes_at_once=scenes_at_once)
    if steps and epochs:
        raise InputError("Both `steps=` and `epochs=` set the length of a training. Give one.")
    if seed < 0:
        raise InputError(f"The seed is {seed}. Give 0 or more.")
    if imitation_only is None and recipe is None and start.base:
        imitation_only = start.base.imitation_only
    name = recipe or (start.base.recipe if start.base else PRESETS[start.preset].recipe)
    changes = {"batch_size": batch_size, "learning_rate": learning_rate, "imitation_only": imitation_only}
    given = {field: value for field, value in changes.items() if value is not None}
    chosen = replace(look_up(RECIPES, name, "recipe"), **given)
    if chosen.draws_entries and not start.architecture.compact:
        raise InputError(
            f"The recipe {name!r} is for `preset='small'`. Use the recipe navtrain or openscene."
        )
    if (chosen.steps or start.base) and steps == chosen.count_steps(0, 0, start.base and start.base.steps):
        steps = None  # A default that is written out is the same training.
    return Settings(start, name, chosen, seed, steps, epochs, scenes_at_once)


def fine_tuning_defaults(base: Planner, recipe: str | None) -> dict[str, object]:
    """What each option means in a fine-tuning of `base`, if it is left out."""
    chosen = look_up(RECIPES, recipe or base.recipe, "recipe")
    return {
        "recipe": base.recipe if chosen.imitation_only == base.imitation_only else None,
        "steps": chosen.count_steps(0, 0, base.steps),
        "batch_size": chosen.batch_size,
        "learning_rate": chosen.learning_rate,
        "imitation_only": chosen.imitation_only if recipe else base.imitation_only,
        "mixed_precision": "no",
        "scenes_at_once": PRESETS[base.preset].scenes_at_once,
    }


def _checked_inputs(inputs: str | Sequence[str]) -> tuple[str, ...]:
    names = set(inputs.replace(",", " ").split() if isinstance(inputs, str) else inputs) - {"none"}
    if unknown := sorted(names.difference(INPUTS)):
        raise InputError(f"There is no input {some_of(unknown)}. Choose from {', '.join(INPUTS)} and none.")
    if {"cameras", "image"} <= names:
        raise InputError("The input 'cameras' already holds the front image. Leave out 'image'.")
    return tuple(name for name in INPUTS if name in names)


def _require_positive(**values: float | None) -> None:
    """Values may come from a configuration file, in which YAML reads 1e-4 as text."""
    for name, value in values.items():
        kinds, example = (int | float, "0.001") if name == "learning_rate" else (int, "8")
        if value is not None and not (isinstance(value, kinds) and 0 < value < math.inf):
            raise InputError(f"`{name}=` is {value!r}. Give a number above 0, such as {example}.")
