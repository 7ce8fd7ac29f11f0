"""What every format of driving logs provides: clips, scenes, images, maps and a content key."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any, ClassVar

import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from .grouping import CLIP_SECONDS
from .held_out import HELD_OUT, split_of_drives, stated_splits
from .road_map import RoadMap
from .scene import FRAME_SECONDS, FUTURE_FRAMES, PAST_FRAMES, Frame, Scene
from .scene_filter import SceneFilter

logger = logging.getLogger(__name__)

Failures = dict[str, str]
"""Collects, by name, the reason why each log or file could not be read."""

_FRAMES_PER_CLIP = round(CLIP_SECONDS / FRAME_SECONDS)


@dataclass(frozen=True, eq=False)
class Log:
    """The frames of one ego vehicle, in time order."""

    name: str
    frames: Sequence[Frame]
    city: str | None = None
    path: Path | None = None
    """The file that it was read from."""
    data_split: str | None = None
    """The dataset's own split, such as `trainval` or `test`."""
    excluded: frozenset[int] = frozenset()
    """Indices of the frames that a scene filter does not select."""

    @cached_property
    def index_of(self) -> dict[str, int]:
        """Each token's position in the log."""
        return {frame.token: index for index, frame in enumerate(self.frames)}

    @property
    def seconds(self) -> list[float]:
        """Each frame's time since the first."""
        return [(frame.timestamp_us - self.frames[0].timestamp_us) / 1e6 for frame in self.frames]

    @property
    def scorable(self) -> range:
        """Indices of the frames that have enough frames around them to be a scene."""
        return range(PAST_FRAMES, len(self.frames) - FUTURE_FRAMES)

    @property
    def scene_indices(self) -> list[int]:
        return [index for index in self.scorable if index not in self.excluded]


class Dataset(ABC):
    """Driving logs with their maps. Iterating gives every scene, log by log.

    A format implements the four abstract methods, and inherits the rest. Only the latest log is kept in
    memory. An instance must be picklable to be used in worker processes.
    """

    scene_filter: SceneFilter | None = None
    failed: Mapping[str, str] = MappingProxyType({})
    """By path, why each file is left out of the listed clips."""
    _latest_log: Log | None = None

    @abstractmethod
    def log_names(self) -> Collection[str]:
        """The logs that are listed as clips, in name order. It is called often, so keep it cheap."""

    @abstractmethod
    def read_log(self, name: str) -> Log:
        """Raises `InputError` if the log is damaged."""

    @abstractmethod
    def road_map(self, log: Log) -> RoadMap:
        """Called for every scene, so cache it. Raises `InputError` if the map is missing or damaged."""

    @abstractmethod
    def content_key(self, log: Log) -> object:
        """A JSON value that changes whenever the log or its map does. Cached training data is keyed by it."""

    # A format may override these.

    def read_metadata(self, name: str) -> Log:
        """A cheaper `read_log`, whose frames need only `token`, `timestamp_us`, `has_route` and images."""
        return self.read_log(name)

    def has_log(self, name: str) -> bool:
        """Whether `read_log` takes this name. It may take more than `log_names` lists."""
        return name in self.log_names()

    def logs_holding(self, tokens: Collection[str]) -> Collection[str] | None:
        """The names of these tokens' logs, if the tokens tell. Otherwise every log is searched."""
        return None

    def drive_of(self, log_name: str) -> str:
        """The `drive_id` of a log's clips. A drive is never divided between splits."""
        return log_name

    def source_of(self, log_name: str) -> object:
        """Equal for logs that are read from one file, so that one process takes them all."""
        return log_name

    def held_out_drives(self) -> pd.DataFrame:
        """`drive_id` and `data_split` of the dataset's own test and validation drives."""
        return pd.DataFrame(columns=["drive_id", "data_split"], dtype="str")

    def unfiltered(self) -> "Dataset":
        """The dataset that lists every clip that a table may name."""
        return self

    @property
    def is_subset(self) -> bool:
        """Whether options leave logs out, so that a table may rightly name one that is absent."""
        return self.scene_filter is not None

    def why_not_found(self, token: str, failed: Failures) -> str:
        if failed:
            first = next(iter(failed.values()))
            return f"Unknown token, unless it is in {pluralise(len(failed), 'damaged log')}. {first}"
        return (
            "Unknown token: no log of these drives has it. Check the token, its log_name and `data_split=`."
        )

    def clips_of(self, log: Log) -> Iterator[dict[str, Any]]:
        """A row for each 10 s of a log. It is cut before it is filtered, so ids hold under every filter."""
        seconds = log.seconds
        for segment in _split_at_gaps(seconds):
            for first in segment[::_FRAMES_PER_CLIP]:
                stop = min(first + _FRAMES_PER_CLIP, segment.stop)
                if selected := [index for index in range(first, stop) if index not in log.excluded]:
                    yield {
                        "clip_id": f"{log.name}-{first:04d}",
                        "drive_id": self.drive_of(log.name),
                        "source": str(log.path or log.name),
                        "start_s": seconds[first],
                        "end_s": seconds[stop] if stop in segment else seconds[stop - 1] + FRAME_SECONDS,
                        "city": log.city,
                        "log_name": log.name,
                        "data_split": log.data_split,
                        "tokens": [log.frames[index].token for index in selected],
                    }

    # A format that `open_dataset` opens from a path also sets these.

    LOG_SUFFIXES: ClassVar[tuple[str, ...]] = ()
    """How its clips' `source` ends."""

    @staticmethod
    def is_root(path: Path) -> bool:
        """Whether this folder holds the format."""
        return False

    @staticmethod
    def front_images(source: Path) -> list[tuple[float, Path]]:
        """(seconds since the first frame, file) of a log's front images on disk. Empty if not its log."""
        return []

    # What every format inherits.

    def clips(self, failed: Failures | None = None) -> pd.DataFrame:
        """A row for each clip. A damaged log raises, unless `failed` collects it."""
        rows = [row for log in self.logs(failed=failed, metadata_only=True) for row in self.clips_of(log)]
        table = pd.DataFrame(rows).dropna(axis="columns", how="all")
        if table.empty:
            return table
        if self.scene_filter and (
            lost := sorted(self.scene_filter.required_tokens.difference(*table["tokens"]))
        ):
            logger.warning(f"No scene for {pluralise(len(lost), 'token')} of the filter: {some_of(lost)}.")
        # One drive's logs may lie in several of the dataset's splits, and the held-out one decides.
        splits = split_of_drives(table, [self.held_out_drives()])
        is_unstated = splits.isin(HELD_OUT) & ~stated_splits(table).isin(HELD_OUT)
        return table.assign(split=splits.where(is_unstated)) if is_unstated.any() else table

    def logs(
        self,
        names: Collection[str] | None = None,
        failed: Failures | None = None,
        metadata_only: bool = False,
    ) -> Iterator[Log]:
        """The named logs, or all, in name order. A damaged log raises, unless `failed` collects it."""
        scenes_left = self.scene_filter.max_scenes if self.scene_filter else None
        # Skipping a log would change which scenes come within `max_scenes`.
        for name in self.log_names() if names is None or scenes_left else sorted(filter(self.has_log, names)):
            if scenes_left == 0:
                return
            try:
                log = self.read_metadata(name) if metadata_only else self.read_log(name)
            except InputError as error:
                if failed is None:
                    raise
                failed[name] = str(error)
                continue
            if self.scene_filter:
                selected = list(islice(self.scene_filter.select(log.frames), scenes_left))
                log = replace(log, excluded=frozenset(range(len(log.frames))).difference(selected))
                scenes_left = scenes_left and scenes_left - len(selected)
            if not metadata_only:
                self._latest_log = log
            yield log

    def __iter__(self) -> Iterator[Scene]:
        for log in self.logs():
            yield from (self.scene_at(log, index) for index in log.scene_indices)

    def scene(self, token: str, log_names: str | Collection[str] | None = None) -> Scene:
        """The scene whose current frame is `token`. Logs are searched in turn, so name its log if you can."""
        log, failed = self._latest_log, Failures()
        if log is None or token not in log.index_of:
            names = {log_names} if isinstance(log_names, str) else log_names
            logs = self.logs(self.logs_holding([token]) if names is None else set(names), failed)
            log = next((log for log in logs if token in log.index_of), None)
            if log is None:
                raise InputError(self.why_not_found(token, failed))
        return self.scene_at(log, log.index_of[token])

    def scene_at(self, log: Log, index: int) -> Scene:
        if index not in log.scorable:
            raise InputError(
                f"The log is too short here: a scene needs {PAST_FRAMES} frames before it "
                f"and {FUTURE_FRAMES} after. Leave this token out."
            )
        frames = log.frames
        past, future = frames[index - PAST_FRAMES : index], frames[index + 1 : index + 1 + FUTURE_FRAMES]
        return Scene(log.name, past, frames[index], future, self.road_map(log))


def _split_at_gaps(seconds: list[float]) -> list[range]:
    """Split frame indices wherever a frame is missing, or time does not advance."""
    breaks = [
        index
        for index, (before, after) in enumerate(pairwise(seconds), start=1)
        if not 0 < after - before < 1.5 * FRAME_SECONDS
    ]
    return [range(start, stop) for start, stop in pairwise([0, *breaks, len(seconds)])]
