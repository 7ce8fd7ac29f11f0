"""Hydra-MDP as a trainer, judged by EPDMS. Its results are cached by their data, options and code."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError, TrainingError, some_of
from ...common.keys import PLANNER_CODE, digest, result_key, without_defaults
from ...drives.dataset import Dataset
from ...tables.io import read_table, write_table
from ...training.config import TrainingConfig, count_fine_tuning_steps, fine_tuning_defaults
from ...training.data.cache import Cache
from ...training.data.clips import Clip, ClipFinder, FoundClips
from ...training.data.samples import Sample, SampleBuilder
from ...training.evaluator import SCORE_COLUMNS, Evaluator, PlanningConfig
from ...training.parallel import Key, train_on_gpus, uses_gpu, visible_gpus
from ...training.planner import MANIFEST, Planner
from ...training.train import train
from .base import Trainer
from .trials import OnProgress, Result, Setup, Trial
from .workers import Workers, Workload

_WITHOUT_EFFECT = ("cache", "checkpoint_seconds", "loader_workers")
"""The options that change no result."""
_LOCATING = ["clip_id", "drive_id", "log_name", "tokens"]
"""The columns by which clips are found in the drives."""
_SECONDS_A_STEP, _SECONDS_A_SCENE = 5e-3, 5e-4
"""Roughly, of the small planner on a core."""


class HydraTrainer(Trainer):
    """`fine_tuning` and `base_training` have options of `train`."""

    source_code = (*PLANNER_CODE, "workflow/trainers")

    def __init__(
        self, drives: Dataset, fine_tuning: Mapping[str, Any], base_training: Mapping[str, Any]
    ) -> None:
        if "epochs" in fine_tuning:
            raise InputError(
                "With epochs, more clips mean more steps, which would pass for better data. Give steps."
            )
        self._drives, self._fine_tuning, self._base_training = drives, fine_tuning, base_training
        self._cache, self._finder = Cache.locate(fine_tuning.get("cache")), ClipFinder(drives)
        self._found: dict[str, list[Clip]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets this process's cache folder, but not the clips that were found here."""
        return HydraTrainer, (self._drives, {**self._fine_tuning, "cache": self._cache}, self._base_training)

    def train(self, clips: pd.DataFrame, seed: int, output: Path, on_progress: OnProgress = None) -> Path:
        return self._train(clips, output, {**self._base_training, "seed": seed}, on_progress)

    def _train(self, clips: Any, output: Path, options: dict[str, Any], on_progress: OnProgress) -> Path:
        """On all the GPUs that this process sees."""
        config = TrainingConfig.from_arguments(options)
        training = partial(train, self._drives, clips, output, **options | {"cache": self._cache})
        gpus = visible_gpus() if uses_gpu(config.architecture) else []
        if (processes := min(len(gpus), config.resolved_recipe.batch_size)) > 1:
            train_on_gpus(training, processes, on_progress)
        else:
            training(on_progress=on_progress)
        return output

    def workload(self, setup: Setup) -> Workload:
        options = {"base": setup.base} if setup.base else self._base_training
        return Workload("gpu" if uses_gpu(TrainingConfig.from_arguments(options).architecture) else "cpu")

    def count_steps(self, setup: Setup, most_added: int) -> int:
        """Added clips are taken to be as long as the base set's, so that a growing pool changes nothing."""
        base_set = self._find(setup, setup.clips_of("base"))
        clips = len(base_set) + most_added
        scenes = sum(len(clip.tokens) for clip in base_set) * clips // max(len(base_set), 1)
        return count_fine_tuning_steps(_base_of(setup), clips, scenes, {**self._fine_tuning, "steps": None})

    def former_steps(self, setup: Setup) -> int:
        base = _base_of(setup)
        return 300 if (self._fine_tuning.get("recipe") or base.recipe) == "small" else base.steps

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
        return fine_tuning_defaults(_base_of(setup), self._fine_tuning.get("recipe")) | {"steps": setup.steps}

    def contents(self, setup: Setup, clips: pd.DataFrame) -> dict[str, str]:
        """For each clip that has a scene, a digest of its log, map, tokens and images."""
        return _contents_of(self._find(setup, clips))

    def _find(self, setup: Setup, clips: pd.DataFrame, for_training: bool = False) -> list[Clip]:
        """Each list of clips is looked up once, though every stage and seed asks for the same sets."""
        if clips.empty:
            return []
        inputs = _base_of(setup).architecture.inputs
        key = digest(clips.filter(_LOCATING).to_json(), inputs, for_training)
        if key not in self._found:
            self._found[key] = self._finder.find(_by_split(clips), None, inputs, for_training=for_training)
        return self._found[key]

    def base_key(self, setup: Setup) -> str:
        return result_key(PLANNER_CODE, _base_of(setup).weights_digest)

    def train_base(
        self, setup: Setup, seed: int, output: Path, keep: bool = False, on_progress: OnProgress = None
    ) -> Path:
        is_kept = keep and (output / MANIFEST).exists()
        return output if is_kept else self.train(setup.clips, seed, output, on_progress)

    def run_trials(
        self, setup: Setup, trials: Mapping[Key, Trial], workers: Workers, on_progress: OnProgress
    ) -> Iterator[tuple[Key, Result]]:
        """The fine-tunings of one call must all be evaluated on the same clips."""
        base, workload = _base_of(setup), self.workload(setup)
        added = {key: trial.added for key, trial in trials.items() if trial.added is not None}
        for key in trials.keys() - added.keys():
            yield key, self._evaluator(base).score(self._find(setup, trials[key].eval_clips), on_progress)
        if not added:
            return

        eval_table, steps = (
            trials[next(iter(added))].eval_clips,
            self._fine_tuning.get("steps") or setup.steps,
        )
        identity = [self.identity(setup, *eval_table["split"].unique()), steps and int(steps)]
        options = {**self._fine_tuning, "base": base.folder, "steps": steps}
        eval_clips, training_sets = self._find(setup, eval_table), self._find_training_sets(setup, added)

        calls, keys_of = {}, dict[Path, list[Key]]()
        for key, clips in training_sets.items():
            seed, kept = trials[key].seed, trials[key].planner
            if kept:  # `train` itself knows whether a kept planner is current.
                workers.call(
                    self._train, workload, clips, kept, options | {"seed": seed}, on_progress=on_progress
                )
                yield key, self._score_kept(kept, identity, eval_clips, workers, workload)
                continue
            name = result_key(self.source_code, identity, _contents_of(clips), seed)
            keys_of.setdefault(result := self._result_file(name), []).append(key)
            if not result.exists():
                calls[result] = clips, seed, setup.folder / f"trial-{name}", result
        for result in [result for result in keys_of if result not in calls]:
            yield from ((key, read_table(result, "cached scores")) for key in keys_of[result])
        if not calls:
            return

        needed = {clip.id: clip for clips, *_ in calls.values() for clip in clips}
        arguments = options, sorted(needed.values(), key=lambda clip: clip.log_name), eval_clips
        samples = workers.call(self._prepare, Workload("cpu"), *arguments, on_progress=on_progress)
        workload = workload._replace(seconds=(steps or 0) * _SECONDS_A_STEP + len(samples) * _SECONDS_A_SCENE)
        run = partial(self._train_and_score, options, samples)
        for result, error in workers.map(run, workload, calls, on_progress):
            yield from ((key, error or read_table(result, "cached scores")) for key in keys_of[result])

    def _find_training_sets(self, setup: Setup, added: Mapping[Key, pd.DataFrame]) -> dict[Key, FoundClips]:
        """Each trial's base set and added clips. They are looked up together, which reads a log only once."""
        all_added = pd.concat([table.filter(_LOCATING) for table in added.values()]).drop_duplicates(
            "clip_id"
        )
        found = self._find(setup, setup.training_clips(all_added), for_training=True)
        base_set = self.contents(setup, setup.clips_of("base")).keys()
        wanted = {key: base_set | set(table["clip_id"]) for key, table in added.items()}
        return {key: FoundClips(clip for clip in found if clip.id in ids) for key, ids in wanted.items()}

    def _prepare(
        self,
        options: dict[str, Any],
        trained_on: list[Clip],
        evaluated_on: list[Clip],
        on_progress: OnProgress,
    ) -> list[Sample]:
        """Fill the cache for all trials at once, reading each log once. Returns the scenes to score."""
        config, base = TrainingConfig.from_arguments(options), Planner.read(options["base"])
        evaluator, ticks, total = self._evaluator(base), count(1), len(trained_on) + len(evaluated_on)

        def on_clip() -> None:
            if on_progress:
                on_progress(next(ticks), total)

        vocabulary = None if config.resolved_recipe.imitation_only else evaluator.vocabulary
        SampleBuilder(self._drives, Cache(self._cache), base.architecture).samples(
            trained_on, vocabulary, on_clip
        )
        return evaluator.prepare(evaluated_on, on_clip)

    def _train_and_score(
        self,
        options: dict[str, Any],
        samples: list[Sample],
        clips: FoundClips,
        seed: int,
        planner: Path,
        result: Path,
    ) -> TrainingError | None:
        """Write the scores to `result`, and delete the planner. A failure keeps its checkpoint."""
        try:
            if not result.exists():  # Ray repeats a trial whose worker is lost, however late.
                self._train(clips, planner, options | {"seed": seed}, None)
                scores = self._evaluator(Planner.read(planner), cores=1).score_samples(samples)
                write_table(scores[SCORE_COLUMNS], result)
        except RuntimeError as error:  # out of memory, or a loss that is not finite
            return TrainingError(str(error))
        shutil.rmtree(planner, ignore_errors=True)
        return None

    def _score_kept(
        self, folder: Path, identity: object, clips: list[Clip], workers: Workers, workload: Workload
    ) -> pd.DataFrame:
        """Cached by the planner's weights, since the user may have replaced those."""
        planner = Planner.read(folder)
        result = self._result_file(result_key(PLANNER_CODE, identity, planner.weights_digest))
        if not result.exists():
            write_table(workers.call(self._evaluator(planner).score, workload, clips), result)
        return read_table(result, "cached scores")

    def _evaluator(self, planner: Planner, cores: int | None = None) -> Evaluator:
        options = {name: self._fine_tuning.get(name) for name in ("scenes_at_once", "loader_workers")}
        return Evaluator(self._drives, planner, Cache(self._cache), PlanningConfig(cores=cores, **options))

    def _result_file(self, name: str) -> Path:
        return self._cache / "trials" / f"{name}.parquet"


def _contents_of(clips: Sequence[Clip]) -> dict[str, str]:
    return {clip.id: digest(clip.digest, clip.image_digest)[:16] for clip in clips}


def _base_of(setup: Setup) -> Planner:
    assert setup.base
    return Planner.read(setup.base)


def _by_split(clips: pd.DataFrame) -> list[pd.DataFrame]:
    """`train` takes one split of each table, and the base set may be listed by drive alone."""
    parts = [part for _, part in clips.groupby("split", dropna=False)] if "split" in clips else [clips]
    return [part.filter(_LOCATING).dropna(axis=1, how="all") for part in parts]
