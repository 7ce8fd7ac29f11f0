"""A folder of scenarios as a `Dataset`. A log, which is also a clip, is one ego in one scenario."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy
from shapely.errors import GEOSException

from ...common.errors import InputError, pluralise, some_of
from ...common.files import StrPath
from ..base import Dataset, Failures, Log
from ..held_out import HELD_OUT, standard_splits
from ..scene import FRAME_SECONDS, Frame, Objects
from .egos import FRAME_MICROSECONDS, make_frames
from .folder import Entry, index_folder, is_scenario_folder, read_scenario
from .maps import ScenarioMap, load_map
from .routes import Router
from .scenario import Scenario

logger = logging.getLogger(__name__)

Egos = Literal["recorded", "all"]

_RECORDED = "recorded"
_NO_OBJECTS = Objects([], np.empty(0, np.int64), np.empty((0, 3)), np.empty((0, 2)), np.empty((0, 2)))


class _Opened(NamedTuple):
    entry: Entry
    scenario: Scenario
    router: Router


class Scenarios(Dataset):
    """The ScenarioNet files and Argoverse 2 forecasting scenarios under `root`, read in place.

    `egos` says which cars are listed: `"recorded"`, the car that recorded each scenario, or `"all"`, also the
    other cars that qualify. Any ego's log can be read by its name, whichever are listed. `data_split`
    keeps only the scenarios in `train`, `val` or `test` folders.

    A log is named `SCENARIO-recorded` or `SCENARIO-TRACK`, and a token adds the frame's number. `failed` has
    the reason for each file that cannot be used. Only the latest scenario and its map are kept in memory.
    """

    LOG_SUFFIXES = (".pkl", ".parquet")

    def __init__(self, root: StrPath, egos: Egos = _RECORDED, data_split: str | None = None) -> None:
        if egos not in (_RECORDED, "all"):
            raise InputError(f"`egos=` must be 'recorded' or 'all', not {egos!r}.")
        self.root, self.egos, self.failed = Path(root).resolve(), egos, Failures()
        if not self.root.is_dir():
            raise InputError(f"{root} is not a folder. Give the folder that holds the scenarios.")
        self.data_split = data_split
        self._entries = index_folder(self.root, self.failed)
        chosen = _in_split(self._entries, data_split) if data_split else self._entries
        scenarios: dict[str, Entry] = {}
        for entry in chosen:
            scenarios.setdefault(entry.id, entry)
        self._repeats = len(chosen) - len(scenarios)
        self._egos = {
            f"{id}-{track}": (entry, track)
            for id, entry in scenarios.items()
            for track in (_RECORDED, *entry.other_egos)
        }
        self._listed = sorted(name for name, (_, track) in self._egos.items() if egos in ("all", track))
        self._opened: _Opened | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None, "_latest_log": None}

    @staticmethod
    def is_root(path: Path) -> bool:
        return is_scenario_folder(path)

    def log_names(self) -> Collection[str]:
        return self._listed

    def has_log(self, name: str) -> bool:
        return name in self._egos

    def logs_holding(self, tokens: Collection[str]) -> Collection[str]:
        return {token.rpartition("-")[0] for token in tokens}

    def drive_of(self, log_name: str) -> str:
        return self._egos[log_name][0].recording if log_name in self._egos else log_name

    def held_out_drives(self) -> pd.DataFrame:
        """From every file, because a scenario may be repeated in another split."""
        held_out = [
            (each.recording, each.data_split) for each in self._entries if each.data_split in HELD_OUT
        ]
        return pd.DataFrame(held_out, columns=["drive_id", "data_split"], dtype="str")

    def unfiltered(self) -> Dataset:
        return self if self.egos == "all" else Scenarios(self.root, "all", self.data_split)

    @property
    def is_subset(self) -> bool:
        return bool(self.data_split)

    def content_key(self, log: Log) -> object:
        return self._egos[log.name][0].digest

    def read_log(self, name: str) -> Log:
        entry, track = self._egos[name]
        _, scenario, router = self._open(entry)
        ego = scenario.recording_car if track == _RECORDED else scenario.tracks.ids.index(track)
        frames = make_frames(scenario, router, ego, _make_tokens(name, entry))
        return Log(name, frames, entry.city, entry.path, entry.data_split)

    def read_metadata(self, name: str) -> Log:
        entry, blank = self._egos[name][0], np.zeros(4)
        frames = [
            Frame(token, index * FRAME_MICROSECONDS, blank[:3], blank, blank, [], [], _NO_OBJECTS)
            for index, token in enumerate(_make_tokens(name, entry))
        ]
        return Log(name, frames, entry.city, entry.path, entry.data_split)

    def source_of(self, log_name: str) -> object:
        return self._egos[log_name][0].path

    def road_map(self, log: Log) -> ScenarioMap:
        return self._open(self._egos[log.name][0]).router.map

    def why_not_found(self, token: str, failed: Failures) -> str:
        unusable = {path: f"Cannot use {path}: {reason}." for path, reason in self.failed.items()}
        if failed or unusable:
            return super().why_not_found(token, failed | unusable)
        return "Unknown token: no scenario of these drives has it. Check the token and its log_name."

    def clips_of(self, log: Log) -> Iterator[dict[str, Any]]:
        """The whole log. Its `tokens` are those of its scenes, so there are none if it is under 5.5 s."""
        yield {
            "clip_id": log.name,
            "drive_id": self.drive_of(log.name),
            "source": str(log.path),
            "start_s": 0.0,
            "end_s": len(log.frames) * FRAME_SECONDS,
            "city": log.city,
            "log_name": log.name,
            "data_split": log.data_split,
            "tokens": [log.frames[index].token for index in log.scorable],
        }

    def clips(self, failed: Failures | None = None) -> pd.DataFrame:
        """A row for each listed ego. Files that cannot be used are left out, and added to `failed`."""
        if failed is not None:
            failed |= self.failed
        if self._repeats:
            logger.info(f"Left out {pluralise(self._repeats, 'file')} whose scenario another file holds too.")
        return super().clips()

    def _open(self, entry: Entry) -> _Opened:
        if self._opened is None or self._opened.entry != entry:
            try:
                scenario = read_scenario(entry.path)
                road_map = load_map(scenario.map, entry.digest)
            except (InputError, OSError, GEOSException, scipy.spatial.QhullError) as error:
                raise InputError(f"Cannot use {entry.path}: {str(error).splitlines()[0]}.") from error
            self._opened = _Opened(entry, scenario, Router(road_map))
        return self._opened


def _in_split(entries: list[Entry], data_split: str) -> list[Entry]:
    splits = sorted({entry.data_split for entry in entries if entry.data_split})
    meant = standard_splits(pd.Series([data_split])).replace("pool", "train")[0]
    wanted = {"train", "validation"} if re.search("train.?val", data_split) else {meant}
    if wanted.isdisjoint(splits):
        fix = f"Choose from {some_of(splits)}" if splits else "Leave it out"
        raise InputError(f"No scenario is in the `data_split=` {data_split!r}. {fix}.")
    return [entry for entry in entries if entry.data_split in wanted]


def _make_tokens(log_name: str, entry: Entry) -> list[str]:
    return [f"{log_name}-{index:02d}" for index in range(entry.frame_count)]
