"""The one way in which pilots, the final planner and its control are trained, so that they compare."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError, some_of
from ...common.files import StrPath
from ...common.keys import PLANNER_CODE, digest, without_defaults
from ...drives.splits import read_splits
from ...tables.io import TableSource
from ...training.config import fine_tuning_defaults
from ...training.data.clips import ClipFinder
from ...training.evaluate import plan_scenes, score_jointly, score_planner
from ...training.planner import Planner
from ...training.train import train

OnProgress = Callable[[int, int], None] | None
TRIAL_CODE = (*PLANNER_CODE, "workflow/trainers")
"""The source behind a fine-tuning's scores."""

_WHERE = ("cache", "data_split", "scene_filter")
_WITHOUT_EFFECT = (*_WHERE, "checkpoint_seconds")


def whereabouts(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say where data is, as opposed to how to train."""
    return {name: options.get(name) for name in _WHERE}


class FineTuner:
    def __init__(self, drives: StrPath, splits: TableSource, base: Path, options: Mapping[str, Any]) -> None:
        """`base` is the base planner, and `options` are for `train`."""
        if "epochs" in options:
            raise InputError(
                "With epochs, more clips mean more steps, which would pass for better data. Give steps."
            )
        self.drives, self.splits, self.options = drives, read_splits(splits), options
        self.base = Planner.read(base)
        self.defaults = fine_tuning_defaults(self.base, options.get("recipe"))
        self._finder = ClipFinder(drives, options.get("data_split"), options.get("scene_filter"))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker process opens the drives for itself."""
        return FineTuner, (self.drives, self.splits, self.base.folder, self.options)

    def clips_of(self, *splits: str) -> pd.DataFrame:
        return self.splits[self.splits["split"].isin(splits)].filter(
            ["clip_id", "drive_id", "log_name", "tokens"]
        )

    def train(self, added: pd.DataFrame, output: Path, seed: int, on_progress: OnProgress = None) -> Path:
        """Go on training the base planner on the base set and `added`, for steps that depend on neither."""
        clips = [self.clips_of("base"), added.drop(columns="split", errors="ignore")]
        options = {**self.options, "base": self.base.folder, "seed": seed, "on_progress": on_progress}
        return train(self.drives, clips, output, **options)

    def score(self, planner: Path, clips: pd.DataFrame, on_progress: OnProgress = None) -> pd.DataFrame:
        return score_planner(
            self.drives, planner, clips, on_progress=on_progress, **whereabouts(self.options)
        )

    def plan(self, planner: Path, clips: pd.DataFrame) -> pd.DataFrame:
        return plan_scenes(self._finder, Planner.read(planner), clips, None, self.options.get("cache"))

    def score_plans(self, plans: Sequence[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Scores for what `plan` gave, for several fine-tunings on the same clips."""
        return score_jointly(self._finder.source, self.base.load().vocabulary.numpy(), plans)

    def contents(self, clips: pd.DataFrame) -> dict[str, str]:
        """For each clip that has a scene, a digest of its log, map, tokens and images."""
        if clips.empty:
            return {}
        named = clips.drop(columns="split", errors="ignore")
        found = self._finder.find(named, None, self.base.architecture.inputs, for_training=False)
        return {clip.id: digest(clip.digest, clip.image_digest)[:16] for clip in found}

    def identity(self, judged_on: str) -> dict[str, Any]:
        """Everything but the added clips and the seed that a score on this split depends on."""
        judged = self.contents(self.clips_of(judged_on))
        if seen := sorted(judged.keys() & self.base.clip_ids):
            raise InputError(
                f"The planner {self.base.folder} was trained on the {judged_on} clips {some_of(seen)}. "
                "Train it on the base set of these splits."
            )
        options = {name: str(value) for name, value in self.options.items() if name not in _WITHOUT_EFFECT}
        return {
            "base planner": self.base.fingerprint,
            "base weights": self.base.weights_digest,
            "base set": digest(self.contents(self.clips_of("base"))),
            f"{judged_on} set": digest(judged),
            "training options": without_defaults(options, self.defaults),
        }
