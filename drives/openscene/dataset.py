"""An OpenScene root as a `Dataset`."""

import logging
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError, pluralise, some_of
from ...common.files import StrPath
from ...common.keys import file_digest
from ..base import Dataset, Failures, Log
from ..held_out import HELD_OUT, stated_splits
from ..road_map import RoadMap
from ..scene_filter import TWO_STAGE_REFUSAL, read_scene_filter
from .logs import read_log, read_metadata
from .maps import read_map
from .root import find_logs, find_map, is_log_path, is_openscene_root, recording_of

logger = logging.getLogger(__name__)

_SYNTHETIC_TOKEN = re.compile(r"[0-9a-f]{17}")


class OpenScene(Dataset):
    """The logs, images and nuPlan maps under an OpenScene root. Iterating gives every scene, log by log.

    `root` defaults to `OPENSCENE_DATA_ROOT`. `data_split` names one folder of logs, such as `trainval`.
    `scene_filter` is a NAVSIM scene filter or split file, or the name of one of the devkit's splits.

    Each map is read once, when first needed. Logs are large, so only the latest is kept.
    """

    LOG_SUFFIXES = (".pkl",)
    is_root = staticmethod(is_openscene_root)

    def __init__(
        self, root: StrPath | None = None, data_split: str | None = None, scene_filter: StrPath | None = None
    ) -> None:
        root = root or os.environ.get("OPENSCENE_DATA_ROOT")
        if not root:
            raise InputError("No drives were given. Name an OpenScene root, or set OPENSCENE_DATA_ROOT.")
        self.root, self.data_split, self._filter_path = Path(root), data_split, scene_filter
        if scene_filter:
            self.scene_filter = read_scene_filter(Path(scene_filter))
            paths = find_logs(self.root, data_split or self.scene_filter.data_split)
            self._paths = self.scene_filter.select_logs(paths)
        else:
            self._paths = find_logs(self.root, data_split)
        self._maps: dict[str, RoadMap | str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest_log": None}

    @staticmethod
    def front_images(source: Path) -> list[tuple[float, Path]]:
        if not is_log_path(source):
            return []
        log = read_metadata(source)
        timed = zip(log.seconds, log.frames, strict=True)
        return [(time, image) for time, frame in timed if (image := frame.image())]

    def log_names(self) -> Collection[str]:
        return self._paths.keys()

    def read_log(self, name: str) -> Log:
        return read_log(self._paths[name])

    def read_metadata(self, name: str) -> Log:
        return read_metadata(self._paths[name])

    def road_map(self, log: Log) -> RoadMap:
        return self.city_map(str(log.city))

    def city_map(self, city: str) -> RoadMap:
        """A map that cannot be read is not tried again."""
        if city not in self._maps:
            try:
                self._maps[city] = read_map(find_map(self.root, city))
            except InputError as error:
                self._maps[city] = str(error)
        found = self._maps[city]
        if isinstance(found, str):
            raise InputError(found)
        return found

    def content_key(self, log: Log) -> object:
        return file_digest(self._paths[log.name]), file_digest(find_map(self.root, str(log.city)))

    def drive_of(self, log_name: str) -> str:
        return recording_of(log_name)

    def held_out_drives(self) -> pd.DataFrame:
        """From every split of the root, because `mini` repeats logs of `test`."""
        logs = [(self.drive_of(path.stem), path.parent.name) for path in self.root.glob("*_*/*/[!.]*.pkl")]
        table = pd.DataFrame(logs, columns=["drive_id", "data_split"], dtype="str")
        return table[stated_splits(table).isin(HELD_OUT)]

    def unfiltered(self) -> Dataset:
        return OpenScene(self.root, self.data_split) if self.scene_filter else self

    @property
    def is_subset(self) -> bool:
        return bool(self.data_split or self.scene_filter)

    def why_not_found(self, token: str, failed: Failures) -> str:
        if _SYNTHETIC_TOKEN.fullmatch(token):
            return f"Unknown token: 17 digits name a synthetic scene. {TWO_STAGE_REFUSAL}"
        return super().why_not_found(token, failed)

    def clips(self, failed: Failures | None = None) -> pd.DataFrame:
        """A damaged log raises, unless `failed` collects it by path and other logs have clips."""
        damaged = Failures()
        table = super().clips(None if failed is None else damaged)
        if damaged and table.empty:
            raise InputError(next(iter(damaged.values())))
        if failed is not None and damaged:
            self.failed = {str(self._paths[name]): reason.rstrip(".") for name, reason in damaged.items()}
            failed |= self.failed
            logger.warning(f"Left out {pluralise(len(damaged), 'damaged log')}: {some_of(damaged)}.")
        if table.empty:
            raise InputError(
                f"The scene filter {self._filter_path} matches no frame in {self.root}. "
                "Check its tokens, and that it has frame_interval: 1."
            )
        return table
