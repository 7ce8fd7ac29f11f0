"""NAVSIM's scene filters: which logs to open, and which of their frames are scenes."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..common.documents import parse_yaml, shorten
from ..common.errors import InputError, pluralise, some_of
from .scene import Frame

logger = logging.getLogger(__name__)

TWO_STAGE_REFUSAL = (
    "Two-stage scoring, with its synthetic scenes and reactive traffic, is not supported. "
    "Use a one-stage split such as navtest, or the NAVSIM devkit."
)
_DEVKIT_SPLITS = "navsim/planning/script/config/common/train_test_split"
_NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SMALLEST = {"num_history_frames": 1, "num_future_frames": 0, "frame_interval": 1, "max_scenes": 1}
_IGNORED_KEYS = {
    "_target_",
    "_convert_",
    "include_synthetic_scenes",
    "synthetic_scene_tokens",
    "reactive_synthetic_initial_tokens",
    "non_reactive_synthetic_initial_tokens",
}


@dataclass(frozen=True)
class SceneFilter:
    """NAVSIM's keys and defaults, and the `data_split` of the split file that pointed to the filter."""

    num_history_frames: int = 4
    num_future_frames: int = 10
    frame_interval: int | None = None
    has_route: bool = True
    max_scenes: int | None = None
    log_names: frozenset[str] | None = None
    tokens: frozenset[str] | None = None
    data_split: str | None = None

    def select_logs(self, logs: Mapping[str, Path]) -> dict[str, Path]:
        if self.log_names is None:
            return dict(logs)
        missing = sorted(self.log_names - logs.keys())
        if len(missing) == len(self.log_names):
            raise InputError(
                f"The drives have none of the scene filter's logs ({some_of(missing) or 'it lists none'}). "
                "Check `data_split=`, and that the filter is for this dataset."
            )
        if missing:
            lacking = pluralise(len(missing), "log")
            logger.warning("The drives lack %s of the scene filter: %s.", lacking, some_of(missing))
        return {name: path for name, path in logs.items() if name in self.log_names}

    @property
    def required_tokens(self) -> frozenset[str]:
        """The tokens that should all be scenes. With `max_scenes`, none has to be."""
        return self.tokens if self.tokens and not self.max_scenes else frozenset()

    def select(self, frames: Sequence[Frame]) -> Iterator[int]:
        """The index of each scene's current frame. `max_scenes` spans logs, so it is left to the caller."""
        stride = self.frame_interval or self.num_history_frames + self.num_future_frames
        for index in range(self.num_history_frames - 1, len(frames) - self.num_future_frames, stride):
            is_listed = self.tokens is None or frames[index].token in self.tokens
            if is_listed and (frames[index].has_route or not self.has_route):
                yield index


def read_scene_filter(path: Path) -> SceneFilter:
    """Read a scene filter, or a split file that names one. A bare name is looked up in NAVSIM_DEVKIT_ROOT."""
    devkit = os.environ.get("NAVSIM_DEVKIT_ROOT")
    if not path.exists() and not path.suffix:
        if not devkit:
            raise InputError(
                f"There is no scene filter {shorten(path)}. Give the path of its YAML file, or set "
                "NAVSIM_DEVKIT_ROOT to name one of the devkit's splits."
            )
        path = Path(devkit, _DEVKIT_SPLITS, f"{path}.yaml")
    settings = _read_settings(path)
    for entry in settings.pop("defaults", []):
        if isinstance(entry, dict) and "scene_filter" in entry:
            settings |= _read_settings(path.parent / "scene_filter" / f"{entry['scene_filter']}.yaml")
    known = [field.name for field in fields(SceneFilter)]
    unknown = sorted(settings.keys() - {*known, *_IGNORED_KEYS})
    if unknown:
        raise InputError(f"Unknown key {some_of(unknown)} in {path}. A scene filter has {', '.join(known)}.")
    return SceneFilter(**{key: _parse_setting(key, settings[key], path) for key in known if key in settings})


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = parse_yaml(path.read_bytes(), as_text=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the scene filter {shorten(path)}: {shorten(error)}. Check the file."
        ) from error
    if not isinstance(settings, dict):
        raise InputError(
            f"{path} is not a scene filter. Give a YAML file with keys such as log_names, tokens."
        )
    synthetic = _BOOLEANS.get(str(settings.get("include_synthetic_scenes")).lower())
    if synthetic or "reactive_all_mapping" in settings:
        raise InputError(f"{path} is for two stages. {TWO_STAGE_REFUSAL}")
    return settings


def _parse_setting(key: str, value: Any, path: Path) -> Any:
    if value in _NULLS and getattr(SceneFilter, key) is None:
        return None
    if key in _SMALLEST:
        if re.fullmatch(r"\d{1,18}", str(value)) and int(value) >= _SMALLEST[key]:
            return int(value)
        expected = f"a whole number from {_SMALLEST[key]}"
    elif key == "has_route":
        if str(value).lower() in _BOOLEANS:
            return _BOOLEANS[value.lower()]
        expected = "true or false"
    elif key == "data_split":
        if isinstance(value, str):
            return value
        expected = "a name such as trainval"
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        return frozenset(value)
    else:
        expected = "a list, or null"
    raise InputError(f"{key} in {path} is {some_of([value])}. Make it {expected}.")
