"""The options of one training, checked once, and what they mean given the preset or the base planner."""

import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from ..common.config import Config, Counts, Seed, as_python
from ..common.errors import InputError, some_of
from .planner import Planner
from .presets import INPUTS, PRESETS, RECIPES, Architecture, Preset, Recipe, look_up
from .vocabulary import Vocabulary, read_vocabulary

_MIN_IMAGE_SIDE = 32
_RECIPE_OPTIONS = {"batch_size", "learning_rate", "imitation_only"}


class TrainingConfig(Config):
    """The fields are `train`'s options as given. The properties fill in those that are None."""

    preset: str | None = None
    base: Path | None = None
    inputs: tuple[str, ...] | None = None
    image_size: Counts | None = None
    vocabulary: int | Path | None = None
    backbone_weights: Path | None = None
    recipe: str | None = None
    seed: Seed = 0
    steps: int | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    imitation_only: bool | None = None
    mixed_precision: Literal["no", "bf16", "fp16"] | None = None
    scenes_at_once: int | None = None
    loader_workers: Annotated[int, Field(ge=0), BeforeValidator(as_python)] | None = None
    checkpoint_seconds: float = 60.0

    @cached_property
    def base_planner(self) -> Planner | None:
        return Planner.read(self.base) if self.base else None

    @property
    def preset_name(self) -> str:
        return self.preset or (self.base_planner.preset if self.base_planner else "small")

    @property
    def defaults(self) -> Preset:
        return look_up(PRESETS, self.preset_name, "preset")

    @cached_property
    def architecture(self) -> Architecture:
        changes = self.model_dump(include={"inputs", "image_size"}, exclude_none=True)
        return replace((self.base_planner or self.defaults).architecture, **changes)

    @cached_property
    def candidates(self) -> int | Vocabulary:
        """The vocabulary, or the size of the one to make. A base planner brings its own."""
        if isinstance(self.vocabulary, Path):
            return read_vocabulary(self.vocabulary)
        return self.vocabulary or self.defaults.vocabulary_size

    @property
    def recipe_name(self) -> str:
        return self.recipe or (self.base_planner or self.defaults).recipe

    @cached_property
    def resolved_recipe(self) -> Recipe:
        """The recipe, with the options that override it. A base planner's count unless its recipe changes."""
        changes, base = self.model_dump(include=_RECIPE_OPTIONS, exclude_none=True), self.base_planner
        if base and self.recipe is None:
            changes.setdefault("imitation_only", base.imitation_only)
        if base and self.recipe_name == base.recipe:
            changes = {name: base.details[name] for name in _RECIPE_OPTIONS & base.details.keys()} | changes
        return replace(look_up(RECIPES, self.recipe_name, "recipe"), **changes)

    @property
    def precision(self) -> str:
        launched_with = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
        return self.mixed_precision or (self.base_planner.precision if self.base_planner else launched_with)

    @property
    def micro_batch_size(self) -> int:
        return self.scenes_at_once or (self.base_planner or self.defaults).scenes_at_once

    @property
    def workers(self) -> int:
        return self.defaults.loader_workers if self.loader_workers is None else self.loader_workers

    def count_steps(self, clips: int, scenes: int) -> int:
        """The length of a training on so many clips, which have so many scenes in all."""
        if self.steps:
            return self.steps
        recipe = self.resolved_recipe
        epochs = self.epochs or next(epochs for most, epochs in recipe.epochs if clips <= most)
        steps = math.ceil(epochs * scenes / recipe.batch_size)
        return steps if self.epochs else max(steps, recipe.min_steps[1 if self.base else 0])

    def micro_batches_per_step(self, processes: int) -> int:
        """As few as fit in memory, with the same number for each process."""
        return processes * math.ceil(self.resolved_recipe.batch_size / (processes * self.micro_batch_size))

    @field_validator(
        "steps", "epochs", "batch_size", "learning_rate", "scenes_at_once", "vocabulary", mode="before"
    )
    @classmethod
    def _check_positive(cls, value: Any, info: ValidationInfo) -> Any:
        name, value = info.field_name, value.item() if isinstance(value, np.generic) else value
        if name == "vocabulary" and isinstance(value, str | os.PathLike):
            return Path(value)
        kinds, example = (int | float, "0.001") if name == "learning_rate" else (int, "8")
        if value is not None and not (isinstance(value, kinds) and 0 < value < math.inf):
            raise InputError(f"`{name}=` is {value!r}. Give a number above 0, such as {example}.")
        return value

    @field_validator("base", mode="before")
    @classmethod
    def _check_folder(cls, base: Any) -> Any:
        if not isinstance(base, str | os.PathLike | None):
            raise InputError(f"`base=` is a {type(base).__name__}. Give the folder of a planner.")
        return base or None

    @field_validator("inputs", mode="before")
    @classmethod
    def _check_inputs(cls, inputs: Any) -> Any:
        if not isinstance(inputs, Iterable):
            return inputs
        names = set(inputs.replace(",", " ").split() if isinstance(inputs, str) else inputs) - {"none"}
        if unknown := sorted(names.difference(INPUTS)):
            raise InputError(
                f"There is no input {some_of(unknown)}. Choose from {', '.join(INPUTS)} and none."
            )
        if {"cameras", "image"} <= names:
            raise InputError("The input 'cameras' already holds the front image. Leave out 'image'.")
        return tuple(name for name in INPUTS if name in names)

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = self.image_size
        if size is not None and (len(size) != 2 or min(size) < _MIN_IMAGE_SIDE):
            raise InputError(f"Give `image_size=` as a width and a height of {_MIN_IMAGE_SIDE} or more.")
        if self.steps and self.epochs:
            raise InputError("Both `steps=` and `epochs=` set the length of a training. Give one.")
        candidates, weights = self.candidates, self.backbone_weights
        if planner := self.base_planner:
            keeps_network = (self.preset_name, self.architecture) == (planner.preset, planner.architecture)
            if not keeps_network or (self.vocabulary and not planner.has_vocabulary(candidates)):
                raise InputError(
                    f"Fine-tuning keeps the preset, inputs, image size and vocabulary of {self.base}. "
                    "Leave those options out, or train without `base=`."
                )
        elif weights and "cameras" not in self.architecture.inputs:
            raise InputError("Only the input 'cameras' has a backbone to load. Use `preset='paper'`.")
        elif weights and not weights.is_file():
            raise InputError(f"The backbone weights {weights} do not exist. Check the path.")
        if self.resolved_recipe.samples_candidates and not self.architecture.compact:
            raise InputError("This recipe is for `preset='small'`. Use navtrain or openscene.")
        return self


def count_fine_tuning_steps(base: Planner, clips: int, scenes: int, options: Mapping[str, Any]) -> int:
    """The length of a fine-tuning of `base` on so many clips and scenes, base set included.

    `options` are `train`'s, and their `steps` decide if given. For runs that are compared, count the largest
    one's clips, and give the result to all as `steps`.
    """
    return TrainingConfig.from_arguments({**options, "base": base.folder}).count_steps(clips, scenes)


def fine_tuning_defaults(base: Planner, recipe: str | None) -> dict[str, object]:
    """What each option means in a fine-tuning of `base`, if it is left out. `steps` follow the data."""
    config = TrainingConfig(base=base.folder, recipe=recipe)
    resolved = config.resolved_recipe
    is_as_recipe = RECIPES[config.recipe_name].imitation_only == base.imitation_only
    return {
        "recipe": base.recipe if is_as_recipe else None,
        "batch_size": resolved.batch_size,
        "learning_rate": resolved.learning_rate,
        "imitation_only": resolved.imitation_only,
        "mixed_precision": config.precision,
        "scenes_at_once": config.micro_batch_size,
    }
