"""Finds the frames and the map of a clip, in a given `Dataset` or in the file that is its `source`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...common.errors import InputError
from ...drives.base import Log
from ...drives.dataset import Dataset, is_log
from ...drives.openscene.dataset import OpenScene
from ...drives.openscene.root import is_log_path
from ...drives.road_map import RoadMap
from ...drives.scenarios.dataset import Scenarios
from ...drives.scene import Frame
from ..video.sampling import Clip

_ROUNDING_S = 1e-3


class LoggedClip(NamedTuple):
    frames: Sequence[Frame]
    first: int
    """The first frame's index in its log."""
    road_map: RoadMap


class ClipReader:
    """Keeps only the latest log and folder open, so read clips in the order of their `source`."""

    def __init__(self, datasets: Sequence[Dataset] = ()) -> None:
        self.datasets = datasets
        self._folder: tuple[Path, Dataset] | None = None
        self._log: tuple[Dataset, Log] | None = None

    def dataset_given_for(self, clip: Clip) -> Dataset | None:
        name = clip.get("log_name")
        return next((each for each in self.datasets if isinstance(name, str) and each.has_log(name)), None)

    def has_log(self, clip: Clip) -> bool:
        return is_log(clip["source"]) or self.dataset_given_for(clip) is not None

    def read(self, clip: Clip) -> LoggedClip:
        """Raises `InputError` if the log or its map is missing or damaged."""
        source = Path(clip["source"])
        dataset = self.dataset_given_for(clip) or self._open_folder_of(source)
        # A table may lack `log_name`. A scenario's log is named as its clip is, and OpenScene's as its file.
        names = (str(clip.get("log_name")), str(clip["clip_id"]), source.stem)
        if (name := next(filter(dataset.has_log, names), None)) is None:
            damage = dataset.failed.get(str(source.resolve()))
            raise InputError(f"Cannot use {source}: {damage or 'it does not hold this clip'}.")
        if self._log is None or self._log[0] is not dataset or self._log[1].name != name:
            self._log = dataset, dataset.read_log(name)
        log, start, end = self._log[1], float(clip["start_s"]), float(clip["end_s"])
        within = [index for index, time in enumerate(log.seconds) if start <= time + _ROUNDING_S < end]
        if not within:
            raise InputError(f"{source} has no frame from {start:g} s to {end:g} s.")
        return LoggedClip([log.frames[index] for index in within], within[0], dataset.road_map(log))

    def _open_folder_of(self, source: Path) -> Dataset:
        if not is_log(source):
            raise InputError(f"{source} is not a log, so it has no map and no boxes.")
        if not source.is_file():
            raise InputError(f"{source} does not exist.")
        folder = source.parent
        if self._folder is None or self._folder[0] != folder:
            dataset = OpenScene(source.parents[2], folder.name) if is_log_path(source) else Scenarios(folder)
            self._folder = folder, dataset
        return self._folder[1]
