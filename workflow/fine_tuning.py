"""The one way in which pilots, the final planner and its control are trained, so that they compare."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..drives.errors import InputError
from ..drives.files import StrPath
from ..drives.splits import read_splits
from ..drives.tables import TableSource
from ..training.planner_folder import Planner
from ..training.planning import score_planner
from ..training.trainer import train
from .stages import digest

OnProgress = Callable[[int, int], None] | None
_WHERE = ("cache", "data_split", "scene_filter")


def whereabouts(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say where data is, as opposed to how to train."""
    return {name: options.get(name) for name in _WHERE}


@dataclass(frozen=True)
class FineTuner:
    drives: StrPath
    splits: TableSource
    base: Path
    """The base planner."""
    options: Mapping[str, Any]
    """For `train`."""

    def __post_init__(self) -> None:
        if "epochs" in self.options:
            raise InputError(
                "With epochs, more clips mean more steps, which would pass for better data. Give steps."
            )

    def clips_of(self, split: str) -> pd.DataFrame:
        splits = read_splits(self.splits)
        return splits[splits["split"] == split].filter(["clip_id", "drive_id", "log_name", "tokens"])

    def train(self, added: pd.DataFrame, output: Path, seed: int, on_progress: OnProgress = None) -> Path:
        """Go on training the base planner on the base set and `added`, for steps that depend on neither."""
        clips = [self.clips_of("base"), added.drop(columns="split", errors="ignore")]
        return train(
            self.drives, clips, output, base=self.base, seed=seed, on_progress=on_progress, **self.options
        )

    def score(self, planner: Path, clips: pd.DataFrame, on_progress: OnProgress = None) -> pd.DataFrame:
        return score_planner(
            self.drives, planner, clips, on_progress=on_progress, **whereabouts(self.options)
        )

    def identity(self, judged_on: str) -> dict[str, Any]:
        """Everything but the added clips and the seed that a score on this split depends on."""
        return {
            "base planner": Planner.read(self.base).fingerprint,
            "base set": digest(self.clips_of("base")),
            f"{judged_on} set": digest(self.clips_of(judged_on)),
            "training options": {
                name: str(value) for name, value in self.options.items() if name not in _WHERE
            },
        }
