"""NAVSIM's scene filters: which logs to open, and which of their frames are scenes."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from ...common.documents import parse_yaml, shortened
from ...common.errors import InputError, counted, some_of
from .logs import Log, read_log, read_outline
from .root import TWO_STAGE_REFUSAL, find_logs

logger = logging.getLogger(__name__)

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

    def chosen_logs(self, logs: Mapping[str, Path]) -> dict[str, Path]:
        if self.log_names is None:
            return dict(logs)
        missing = sorted(self.log_names - logs.keys())
        if len(missing) == len(self.log_names):
            raise InputError(
                f"The drives have none of the scene filter's logs ({some_of(missing) or 'it lists none'}). "
                "Check `data_split=`, and that the filter is for this dataset."
            )
        if missing:
            lacking = counted(len(missing), "log")
            logger.warning("The drives lack %s of the scene filter: %s.", lacking, some_of(missing))
        return {name: path for name, path in logs.items() if name in self.log_names}

    def current_frames(self, log: Log) -> Iterator[int]:
        """The index of each scene's current frame. `max_scenes` spans logs, so it is left to the caller."""
        stride = self.frame_interval or self.num_history_frames + self.num_future_frames
        for index in range(self.num_history_frames - 1, len(log.records) - self.num_future_frames, stride):
            record = log.records[index]
            route = record.get("roadblock_ids")
            routed = not self.has_route or (route is not None and len(route) > 0)
            if routed and (self.tokens is None or record["token"] in self.tokens):
                yield index


def read_scene_filter(path: Path) -> SceneFilter:
    """Read a scene filter, or a split file that names one. A bare name is looked up in NAVSIM_DEVKIT_ROOT."""
    devkit = os.environ.get("NAVSIM_DEVKIT_ROOT")
    if devkit and not path.exists() and not path.suffix:
        path = Path(devkit, _DEVKIT_SPLITS, f"{path}.yaml")
    settings = _read_settings(path)
    for entry in settings.pop("defaults", []):
        if isinstance(entry, dict) and "scene_filter" in entry:
            settings |= _read_settings(path.parent / "scene_filter" / f"{entry['scene_filter']}.yaml")
    known = [field.name for field in fields(SceneFilter)]
    unknown = sorted(settings.keys() - {*known, *_IGNORED_KEYS})
    if unknown:
        raise InputError(f"Unknown key {some_of(unknown)} in {path}. A scene filter has {', '.join(known)}.")
    return SceneFilter(**{key: _parsed(key, settings[key], path) for key in known if key in settings})


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = parse_yaml(path.read_bytes(), as_text=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read the scene filter {shortened(path)}: {shortened(error)}. Check the file."
        ) from error
    if not isinstance(settings, dict):
        raise InputError(
            f"{path} is not a scene filter. Give a YAML file with keys such as log_names, tokens."
        )
    synthetic = _BOOLEANS.get(str(settings.get("include_synthetic_scenes")).lower())
    if synthetic or "reactive_all_mapping" in settings:
        raise InputError(f"{path} is for two stages. {TWO_STAGE_REFUSAL}")
    return settings


def _parsed(key: str, value: Any, path: Path) -> Any:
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


class LogChoice:
    def __init__(self, root: Path, data_split: str | None, scene_filter: Path | None) -> None:
        self.filter = read_scene_filter(scene_filter) if scene_filter else None
        paths = find_logs(root, data_split or (self.filter.data_split if self.filter else None))
        self.paths = self.filter.chosen_logs(paths) if self.filter else paths

    def read(
        self,
        only: Collection[str] | None = None,
        on_damage: Callable[[InputError], None] | None = None,
        outlines: bool = False,
    ) -> Iterator[tuple[Log, list[int]]]:
        """Each log in name order, with the indices of the frames that the filter keeps (all, without one).

        `only` names the logs worth opening. A damaged log raises, unless `on_damage` takes the error.
        `outlines` are quicker, and serve where no scene is made.
        """
        scenes_left = self.filter.max_scenes if self.filter else None
        for name, path in self.paths.items():
            if scenes_left == 0:
                return
            # Skipping a log would change which scenes come within `max_scenes`.
            if scenes_left is None and only is not None and name not in only:
                continue
            try:
                log = read_outline(path) if outlines else read_log(path)
            except InputError as error:
                if on_damage is None:
                    raise
                on_damage(error)
                continue
            chosen = self.filter.current_frames(log) if self.filter else range(len(log.records))
            frames = list(islice(chosen, scenes_left))
            if scenes_left is not None:
                scenes_left -= len(frames)
            yield log, frames
