"""The logs of an OpenScene root, narrowed by a data split and a scene filter."""

from itertools import islice
from pathlib import Path

from .logs import Log
from .openscene_root import find_logs
from .scene_filter import read_scene_filter


class LogChoice:
    """One pass over the chosen logs, in name order. It counts scenes against the filter's `max_scenes`."""

    def __init__(self, root: Path, data_split: str | None, scene_filter: Path | None) -> None:
        self.filter = read_scene_filter(scene_filter) if scene_filter else None
        paths = find_logs(root, data_split or (self.filter.data_split if self.filter else None))
        self.paths = self.filter.chosen_logs(paths) if self.filter else paths
        self._scenes_left = self.filter.max_scenes if self.filter else None

    @property
    def is_full(self) -> bool:
        return self._scenes_left == 0

    def take_frames(self, log: Log) -> list[int]:
        """The indices of the log's frames that the filter keeps; all of them without a filter."""
        if self.filter is None:
            return list(range(len(log.records)))
        frames = list(islice(self.filter.current_frames(log), self._scenes_left))
        if self._scenes_left is not None:
            self._scenes_left -= len(frames)
        return frames
