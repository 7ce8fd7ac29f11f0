"""The settings of a run: a TOML or YAML file with a section for each stage, checked before any work."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from ...captioning.backends.base import Captioner
from ...captioning.config import OPTIONS
from ...captioning.job import caption
from ...clustering.cluster import cluster
from ...common.config import Count, as_python
from ...common.documents import parse_toml, parse_yaml, shorten
from ...common.errors import InputError, some_of
from ...common.files import StrPath, open_text
from ...drives.splits import split
from ...selection.methods.method import Method
from ...selection.select import SelectConfig, select
from ...training.train import train
from ..pilot import pilot
from ..trainers.config import TrainerConfig

Section = dict[str, Any]

_TRAINING = (
    "steps batch_size learning_rate recipe imitation_only mixed_precision scenes_at_once loader_workers "
    "checkpoint_seconds"
)
_SECTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "drives": (caption, "fps include ignore data_split scene_filter egos metadata group_by"),
    "caption": (caption, " ".join(OPTIONS)),
    "cluster": (cluster, "k features recipe by seed model stop_words"),
    "split": (split, "base validation test seed"),
    "train": (train, f"preset inputs image_size vocabulary backbone_weights seed epochs {_TRAINING}"),
    "finetune": (train, _TRAINING),
    "pilot": (pilot, "sizes seeds"),
    "select": (select, "method ranking weights floors caps seed"),
}
"""For each section, the function whose annotations give its settings' types, and the settings' names."""
_FILES = ("scene_filter", "metadata", "vocabulary", "backbone_weights")
"""The settings that may name a file."""


class RunConfig(TrainerConfig):
    """The options of `run`. Each section has keyword arguments for its stage's function."""

    budget: Count
    method: Method
    splits: Any
    drives: Section
    caption: Section
    cluster: Section
    split: Section
    train: Section
    finetune: Section
    pilot: Section
    select: Section

    def model_post_init(self, _context: Any, /) -> None:
        if self.splits is not None and self.split:
            raise InputError("Both `splits=` and the config's [split] are given. Keep one.")
        # `select` comes after the pilots, so its own checks are run now, with stand-ins for its tables.
        unset = dict.fromkeys(SelectConfig.model_fields.keys() - {"id_column"})
        given = {"budget": self.budget, "method": self.method, "pilots": "pilots", "seed": 0}
        SelectConfig.from_arguments(unset | given | self.scoring | self.select)


def read_config(source: Mapping[str, Mapping[str, Any]] | StrPath | None) -> dict[str, Section]:
    """Every section, with its function's keyword arguments. Files are relative to the config's folder."""
    where, folder, given = "the config", Path(), source or {}
    if not isinstance(given, Mapping):
        where, folder, given = str(given), Path(given).parent, _parse(Path(given))
    if unknown := [name for name in given if name not in _SECTIONS or not isinstance(given[name], Mapping)]:
        raise InputError(
            f"{where} has {some_of(unknown)} at its top. Use the sections {', '.join(_SECTIONS)}."
        )
    config = {section: as_python(given.get(section, {})) for section in _SECTIONS}
    for section, settings in config.items():
        function, names = _SECTIONS[section]
        for name, value in settings.items():
            if name not in names.split():
                raise InputError(
                    f"[{section}] of {where} has no setting {some_of([name])}. "
                    f"It has {names.replace(' ', ', ')}."
                )
            if not _has_type(value, inspect.signature(function).parameters[name].annotation):
                raise InputError(
                    f"{name} = {shorten(repr(value), 80)} in [{section}] of {where} is of the wrong type. "
                    "See docs/run.md."
                )
            if name in _FILES and isinstance(value, str):
                settings[name] = (folder / value).absolute()
                if not settings[name].exists():
                    raise InputError(
                        f"The {name} of {where}, {shorten(settings[name])}, does not exist. Check the path."
                    )
    config["pilot"] = {
        name: [value] if isinstance(value, int) else value for name, value in config["pilot"].items()
    }
    if len(set(config["pilot"].get("sizes", ()))) == 1:
        raise InputError(f"[pilot] of {where} has one size, and a curve needs two. Add another.")
    return config


def _parse(path: Path) -> Mapping[str, Any]:
    if not path.exists():
        raise InputError(f"The config {path} does not exist. Check the path.")
    if not path.is_file() or path.suffix not in (".toml", ".yaml", ".yml", ".json"):
        raise InputError(f"The config {path} is not a .toml, .yaml or .json file. Check the path.")
    try:
        with open_text(path) as file:
            parsed = (parse_toml if path.suffix == ".toml" else parse_yaml)(file.read()) or {}
    except ValueError as error:
        raise InputError(f"Cannot read {path}: {error}. Mend it.") from error
    if not isinstance(parsed, dict):
        raise InputError(f"{path} has no sections. Use {', '.join(_SECTIONS)}.")
    return parsed


def _has_type(value: object, annotation: Any) -> bool:
    """Strictly: `true` is no number, and a list may not be empty."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_has_type(value, part) for part in parts)
    if kind is Any:
        return True
    if kind is Literal:
        return value in parts
    if isinstance(value, list | tuple):
        return kind is Sequence and bool(value) and all(_has_type(item, parts[0]) for item in value)
    if isinstance(value, Mapping):
        return kind in (Mapping, dict) and all(_has_type(item, parts[1]) for item in value.values())
    if kind in (PathLike, Captioner):
        return isinstance(value, kind)
    return type(value) is kind or (type(value) is int and kind is float)
