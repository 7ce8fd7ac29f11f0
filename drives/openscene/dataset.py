"""Scenes: a frame with the past and future that scoring needs, on its city's map."""

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.errors import InputError, counted
from ...common.files import StrPath
from ..road_map import RoadMap
from ..scene import Floats, Frame, into_frame
from .logs import Log
from .maps import read_map
from .root import TWO_STAGE_REFUSAL, find_map
from .scene_filter import LogChoice

PAST_FRAMES = 3
FUTURE_FRAMES = 8
_SYNTHETIC_TOKEN_LENGTH = 17


@dataclass(frozen=True, eq=False)
class Scene:
    log_name: str
    past: list[Frame]
    current: Frame
    future: list[Frame]
    road_map: RoadMap

    @property
    def token(self) -> str:
        return self.current.token

    @property
    def human_plan(self) -> Floats:
        """(8, 3) logged poses at 0.5, 1.0, ..., 4.0 s in the current ego frame, with unwrapped headings."""
        poses = into_frame(
            self.current.pose, np.array([frame.pose for frame in (self.current, *self.future)])
        )
        poses[:, 2] = np.unwrap(poses[:, 2])
        return poses[1:]


class OpenScene:
    """The scenes under an OpenScene root, which defaults to `OPENSCENE_DATA_ROOT`.

    Each map is read once, when first needed. Logs are large, so only the latest is kept.
    """

    def __init__(
        self, root: StrPath | None = None, data_split: str | None = None, scene_filter: StrPath | None = None
    ) -> None:
        root = root or os.environ.get("OPENSCENE_DATA_ROOT")
        if not root:
            raise InputError("No drives were given. Name an OpenScene root, or set OPENSCENE_DATA_ROOT.")
        self.root = Path(root)
        self.logs = LogChoice(self.root, data_split, Path(scene_filter) if scene_filter else None)
        self._maps: dict[str, RoadMap | str] = {}
        self._latest_log: Log | None = None

    def __iter__(self) -> Iterator[Scene]:
        """Every scene that the filter keeps and that has enough frames around it, log by log."""
        for log, frames in self.logs.read():
            yield from (self.scene_at(log, index) for index in frames if index in _scorable(log))

    def read_logs(
        self, only: Collection[str] | None, on_damage: Callable[[InputError], None]
    ) -> Iterator[tuple[Log, list[int]]]:
        """`LogChoice.read`, and `scene` then finds the tokens of the log at hand without reading it again."""
        for log, frames in self.logs.read(only, on_damage):
            self._latest_log = log
            yield log, frames

    def scene(self, token: str, log_names: str | Collection[str] | None = None) -> Scene:
        """The scene whose current frame is `token`. Logs are searched in turn, so name its log if you can."""
        log, damaged = self._latest_log, []
        if log is None or token not in log.index_of:
            logs = self.read_logs([log_names] if isinstance(log_names, str) else log_names, damaged.append)
            log = next((log for log, _ in logs if token in log.index_of), None)
            if log is None:
                raise InputError(why_not_found(token, damaged))
        return self.scene_at(log, log.index_of[token])

    def scene_at(self, log: Log, index: int) -> Scene:
        if index not in _scorable(log):
            raise InputError(
                f"The log is too short here: a scene needs {PAST_FRAMES} frames before it "
                f"and {FUTURE_FRAMES} after. Leave this token out."
            )
        past, future = log.frames[index - PAST_FRAMES : index], log.frames[index + 1 :][:FUTURE_FRAMES]
        return Scene(log.name, past, log.frames[index], future, self.road_map(log.city))

    def road_map(self, city: str) -> RoadMap:
        if city not in self._maps:
            try:
                self._maps[city] = read_map(find_map(self.root, city))
            except InputError as error:
                self._maps[city] = str(error)
        found = self._maps[city]
        if isinstance(found, str):
            raise InputError(found)
        return found


def _scorable(log: Log) -> range:
    return range(PAST_FRAMES, len(log.records) - FUTURE_FRAMES)


def why_not_found(token: str, unreadable: list[InputError]) -> str:
    if len(token) == _SYNTHETIC_TOKEN_LENGTH and set(token) <= set("0123456789abcdef"):
        return f"Unknown token: 17 digits name a synthetic scene. {TWO_STAGE_REFUSAL}"
    if unreadable:
        return f"Unknown token, unless it is in {counted(len(unreadable), 'damaged log')}. {unreadable[0]}"
    return "Unknown token: no log of these drives has it. Check the token, its log_name and `data_split=`."
