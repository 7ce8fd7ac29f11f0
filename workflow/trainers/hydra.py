"""Hydra-MDP as a trainer, judged by EPDMS. Its results are cached by their data, options and code."""

import multiprocessing
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor
from pathlib import Path
from time import monotonic
from typing import Any

import pandas as pd

from ...common.errors import InputError, TrainingError, some_of
from ...common.keys import PLANNER_CODE, digest, result_key, without_defaults
from ...drives.dataset import Dataset
from ...tables.io import read_table, write_table
from ...training.config import fine_tuning_defaults
from ...training.data.cache import Cache
from ...training.data.clips import ClipFinder
from ...training.evaluate import plan_scenes, score_jointly, score_planner
from ...training.planner import MANIFEST, Planner
from ...training.train import train
from .base import Trainer
from .trials import Key, OnProgress, Result, Setup, Trial, call_each

_WITHOUT_EFFECT = ("cache", "checkpoint_seconds")
# Planners are scored together, which is far cheaper, but a result should not wait long for the others.
_LONGEST_WAIT_SECONDS = 600


class HydraTrainer(Trainer):
    source_code = (*PLANNER_CODE, "workflow/trainers")

    def __init__(
        self, drives: Dataset, fine_tuning: Mapping[str, Any], base_training: Mapping[str, Any]
    ) -> None:
        """Both mappings have options of `train`."""
        if "epochs" in fine_tuning:
            raise InputError(
                "With epochs, more clips mean more steps, which would pass for better data. Give steps."
            )
        self._drives, self._fine_tuning, self._base_training = drives, fine_tuning, base_training
        self._cache, self._finder = fine_tuning.get("cache"), ClipFinder(drives)

    def __reduce__(self) -> tuple[Any, ...]:
        return HydraTrainer, (self._drives, self._fine_tuning, self._base_training)

    def train(self, clips: pd.DataFrame, seed: int, output: Path, on_progress: OnProgress = None) -> Path:
        options = {"cache": self._cache, **self._base_training, "seed": seed, "on_progress": on_progress}
        return train(self._drives, clips, output, **options)

    def fine_tune(
        self, base: Path, clips: pd.DataFrame, seed: int, output: Path, on_progress: OnProgress = None
    ) -> Path:
        options = {**self._fine_tuning, "base": base, "seed": seed, "on_progress": on_progress}
        return train(self._drives, _by_split(clips), output, **options)

    def evaluate(self, planner: Path, clips: pd.DataFrame, on_progress: OnProgress = None) -> pd.DataFrame:
        return score_planner(
            self._drives, planner, _by_split(clips), cache=self._cache, on_progress=on_progress
        )

    def identity(self, setup: Setup, *splits: str) -> dict[str, Any]:
        base = _base_of(setup)
        sets = {name: self.contents(setup, setup.clips_of(name)) for name in ("base", *splits)}
        for name in splits:
            if seen := sorted(sets[name].keys() & base.clip_ids):
                raise InputError(
                    f"The planner {base.folder} was trained on the {name} clips {some_of(seen)}. "
                    "Train it on the base set of these splits."
                )
        options = {
            name: str(value) for name, value in self._fine_tuning.items() if name not in _WITHOUT_EFFECT
        }
        return {
            "base planner": base.fingerprint,
            "base weights": base.weights_digest,
            **{f"{name} set": digest(contents) for name, contents in sets.items()},
            "training options": without_defaults(options, self.defaults(setup)),
        }

    def defaults(self, setup: Setup) -> dict[str, Any]:
        return fine_tuning_defaults(_base_of(setup), self._fine_tuning.get("recipe"))

    def contents(self, setup: Setup, clips: pd.DataFrame) -> dict[str, str]:
        """For each clip that has a scene, a digest of its log, map, tokens and images."""
        if clips.empty:
            return {}
        inputs = _base_of(setup).architecture.inputs
        found = self._finder.find(_by_split(clips), None, inputs, for_training=False)
        return {clip.id: digest(clip.digest, clip.image_digest)[:16] for clip in found}

    def base_key(self, setup: Setup) -> str:
        return result_key(PLANNER_CODE, _base_of(setup).weights_digest)

    def train_base(
        self, setup: Setup, seed: int, output: Path, on_progress: OnProgress = None, keep: bool = False
    ) -> Path:
        is_kept = keep and (output / MANIFEST).exists()
        return output if is_kept else self.train(setup.clips, seed, output, on_progress)

    def executor(self, jobs: int) -> Executor:
        return ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))

    def run_trials(
        self, setup: Setup, trials: Mapping[Key, Trial], workers: Executor | None, on_progress: OnProgress
    ) -> Iterator[tuple[Key, Result]]:
        """The fine-tunings of one call must all be evaluated on the same split."""
        base, cache = _base_of(setup), Cache(self._cache).folder / "trials"
        identity, calls, sharing = {}, {}, dict[Path, list[Key]]()
        for key, trial in trials.items():
            if trial.added is None:
                yield key, self.evaluate(base.folder, trial.eval_clips, on_progress)
                continue
            identity = identity or self.identity(setup, *trial.eval_clips["split"].unique())
            if trial.planner:
                clips = setup.training_clips(trial.added)
                self.fine_tune(base.folder, clips, trial.seed, trial.planner, on_progress)
                weights = Planner.read(trial.planner).weights_digest
                result = cache / f"{result_key(PLANNER_CODE, identity, weights)}.parquet"
                if not result.exists():
                    write_table(self.evaluate(trial.planner, trial.eval_clips), result)
                yield key, read_table(result, "cached scores")
                continue
            name = result_key(self.source_code, identity, self.contents(setup, trial.added), trial.seed)
            result = cache / f"{name}.parquet"
            sharing.setdefault(result, []).append(key)
            if not (result.exists() or _plans_of(result).exists()):
                calls[result] = setup, trial, setup.folder / f"trial-{name}", _plans_of(result)

        def score(results: list[Path]) -> Iterator[tuple[Key, pd.DataFrame]]:
            if unscored := [result for result in results if not result.exists()]:
                plans = [read_table(_plans_of(result), "cached plans") for result in unscored]
                scored = score_jointly(self._drives, base.load().vocabulary.numpy(), plans)
                for result, scores in zip(unscored, scored, strict=True):
                    write_table(scores, result)
                    _plans_of(result).unlink(missing_ok=True)
            for result in results:
                yield from ((key, read_table(result, "cached scores")) for key in sharing[result])

        ready, scored_at = [result for result in sharing if result not in calls], monotonic()
        for result, error in call_each(self._train_and_plan, calls, workers, on_progress):
            if error:
                yield from ((key, error) for key in sharing[result])
            else:
                ready.append(result)
            if monotonic() - scored_at > _LONGEST_WAIT_SECONDS:
                yield from score(ready)
                ready, scored_at = [], monotonic()
        yield from score(ready)

    def _train_and_plan(self, setup: Setup, trial: Trial, planner: Path, plans: Path) -> TrainingError | None:
        assert setup.base and trial.added is not None
        try:
            self.fine_tune(setup.base, setup.training_clips(trial.added), trial.seed, planner)
            clips = _by_split(trial.eval_clips)
            planned = plan_scenes(self._finder, Planner.read(planner), clips, None, self._cache)
            write_table(planned.drop(columns="features"), plans)
        except RuntimeError as error:  # out of memory, or a loss that is not finite
            return TrainingError(str(error))
        shutil.rmtree(planner)
        return None


def _base_of(setup: Setup) -> Planner:
    assert setup.base
    return Planner.read(setup.base)


def _by_split(clips: pd.DataFrame) -> list[pd.DataFrame]:
    """`train` takes one split of each table, and the base set may be listed by drive alone."""
    parts = [part for _, part in clips.groupby("split", dropna=False)] if "split" in clips else [clips]
    return [
        part.filter(["clip_id", "drive_id", "log_name", "tokens"]).dropna(axis=1, how="all") for part in parts
    ]


def _plans_of(result: Path) -> Path:
    return result.with_suffix(".plans.parquet")
