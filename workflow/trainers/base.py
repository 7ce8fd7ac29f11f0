"""The `Trainer`, through which `pilot`, `run` and `compare` train and evaluate every planner."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError, TrainingError
from ...common.files import atomic_write
from ...common.keys import digest, file_digest
from ...drives.held_out import HELD_OUT, refuse_held_out
from ...selection.pilots.results import result_file
from ...tables.io import read_table, write_table
from ...tables.rows import is_in
from ...training.parallel import Key
from .trials import (
    OnProgress,
    Result,
    Setup,
    Trial,
    digest_ids,
    logging_failure,
    read_scores,
    require_scores,
    write_result,
)
from .workers import Workers, Workload

logger = logging.getLogger(__name__)

TRIALS = "trials"
_TRAINED = ".trained"
"""Marks a base planner's folder once `train` has returned."""
_CLIP_DIGEST = "clip_digest"
"""The column of the pool's scores that says which planner, seed and data each row was made from."""


class Trainer:
    """Your own planner. Subclass it, implement `train`, `fine_tune` and `evaluate`, and give `trainer=`.

    Clips come as DataFrames with all their columns, and a planner is a folder that holds whatever you put
    there. Each result is kept in the output folder under the ids of its clips and its seed, and is never
    made again. A method that raises fails that trial alone, which the next call retries.
    """

    splits_used: tuple[str, ...] = ("base", *HELD_OUT)
    """The sets that it is handed. A trainer with a base set or an evaluation of its own leaves those out."""
    source_code: tuple[str, ...] = ()
    """The parts of drivemosaic whose change makes its results out of date."""

    def train(self, clips: pd.DataFrame, seed: int, output: Path) -> object:
        """Train the base planner on `clips`, the base set, and save it in the folder `output`."""
        raise NotImplementedError("Implement `train`.")

    def fine_tune(self, base: Path, clips: pd.DataFrame, seed: int, output: Path) -> object:
        """Train `base` further on the base set and any added clips, for equally many steps every time."""
        raise NotImplementedError("Implement `fine_tune`.")

    def evaluate(self, planner: Path, clips: pd.DataFrame) -> Any:
        """Return one number, a number for each clip, or a table with `clip_id` and `score`."""
        raise NotImplementedError("Implement `evaluate`.")

    # The workflow calls the rest. A command, a function and Hydra-MDP override some.

    def describe(self) -> str:
        """A name that is stored with the results, to warn when another trainer takes them up."""
        return type(self).__qualname__

    def identity(self, setup: Setup, *splits: str) -> dict[str, Any]:
        """What a score on these splits depends on, apart from the added clips and the seed."""
        base = os.path.relpath(setup.base, setup.folder) if setup.base else "the trainer's own"
        if setup.base and not (setup.base / _TRAINED).exists():
            # The user gave this planner, and may train it again under the same name.
            files = filter(Path.is_file, [setup.base, *sorted(setup.base.rglob("*"))])
            base = digest(*map(file_digest, files))
        used = [name for name in ("base", *splits) if name in self.splits_used]
        return {"base planner": base} | {f"{name} set": digest_ids(setup.clips_of(name)) for name in used}

    def defaults(self, setup: Setup) -> dict[str, Any]:
        """The defaults of the options in `identity`, since writing one out changes nothing."""
        return {}

    def contents(self, setup: Setup, clips: pd.DataFrame) -> dict[str, str]:
        """For each clip that can be scored, a text that changes whenever its data does."""
        return dict.fromkeys(clips["clip_id"], "")

    def base_key(self, setup: Setup) -> str:
        """Changes whenever the base planner's scores would."""
        return digest(self.identity(setup), setup.score_column)[:32]

    def train_base(
        self, setup: Setup, seed: int, output: Path, keep: bool = False, on_progress: OnProgress = None
    ) -> Path | None:
        """Train the base planner within `output` unless it is current, or is there and `keep` is set."""
        clips = setup.clips_of("base")
        folder = output / f"seed{seed}-{digest_ids(clips)[:12]}"
        if not (folder / _TRAINED).exists():
            refuse_held_out(clips, [setup.clips_of(*HELD_OUT)], "The base planner")
            with logging_failure(folder):
                self.train(clips, seed, folder)
            (folder / _TRAINED).touch()
        return folder

    def score_pool(
        self, setup: Setup, clips: pd.DataFrame, seed: int, path: Path, on_progress: OnProgress = None
    ) -> Path | None:
        """Keep the base planner's scores at `path`, scoring only clips that are new or have changed.

        Returns None if the trainer does not score single clips.
        """
        if not self._takes_eval_clips:
            return None
        base = self.base_key(setup)
        keys = {clip: digest(base, seed, own)[:16] for clip, own in self.contents(setup, clips).items()}
        stored = read_table(path, "scores") if path.exists() else pd.DataFrame(columns=["clip_id"])
        kept = stored[stored["clip_id"].map(keys) == stored.get(_CLIP_DIGEST)]
        if unscored := keys.keys() - set(kept["clip_id"]):
            clips = clips[clips["clip_id"].isin(unscored)].reset_index(drop=True)
            results = self.run_trials(setup, {"base": Trial(None, clips, seed)}, Workers(), on_progress)
            new = require_scores(results)["base"]
            if "clip_id" not in new:
                logger.info("The trainer gives one score for the whole pool, so no clip counts as harder.")
                return None
            new = new.rename(columns={"score": setup.score_column})
            # A result that lacks clips may still be being written, so the next call reads it again.
            is_whole = is_in(clips["clip_id"], new["clip_id"]).all()
            new[_CLIP_DIGEST] = new["clip_id"].map(keys) if is_whole else ""
            kept = pd.concat([kept, new], ignore_index=True) if len(kept) else new
        if unscored or len(kept) < len(stored):
            write_table(kept, path)
        return path

    def workload(self, setup: Setup) -> Workload:
        """What one trial needs, which decides how many run at a time."""
        return Workload()

    def count_steps(self, setup: Setup, most_added: int) -> int | None:
        """The default length of fine-tunings that add up to so many clips. None if the user sets it."""
        return None

    def former_steps(self, setup: Setup) -> int | None:
        """The default length of version 0.1.0, whose pilot folders do not record it."""
        return None

    def run_trials(
        self, setup: Setup, trials: Mapping[Key, Trial], workers: Workers, on_progress: OnProgress
    ) -> Iterator[tuple[Key, Result]]:
        """Yield each trial's result as it comes. Equal trials run once, and finished ones never again."""
        added = [setup.clips[:0], *(trial.added for trial in trials.values() if trial.added is not None)]
        refuse_held_out(setup.training_clips(pd.concat(added)), [setup.clips_of(*HELD_OUT)], "The trainer")
        self._warn_of_other_trainer(setup.folder / TRIALS / "trainer.txt")
        base, calls, keys_of = self.base_key(setup), {}, dict[Path, list[Key]]()
        for key, trial in trials.items():
            trial = trial if self._takes_eval_clips else replace(trial, eval_clips=setup.clips[:0])
            name = digest(base, digest_ids(trial.added), digest_ids(trial.eval_clips))[:12]
            size = "base" if trial.added is None else f"{len(trial.added)}-clips"
            folder = trial.folder or setup.folder / TRIALS / f"{size}-seed{trial.seed}-{name}"
            calls[folder] = setup, trial, folder
            keys_of.setdefault(folder, []).append(key)
        results = workers.map(self._run_unless_finished, self.workload(setup), calls, on_progress)
        for folder, result in results:
            yield from ((key, result) for key in keys_of[folder])

    def run_trial(self, setup: Setup, trial: Trial, folder: Path) -> None:
        """Train and evaluate, and leave a result file in `folder`. Without one, the trial is pending."""
        assert setup.base
        planner = setup.base if trial.added is None else folder / "planner"
        with logging_failure(folder):
            if trial.added is not None:
                planner.mkdir(exist_ok=True)
                self.fine_tune(setup.base, setup.training_clips(trial.added), trial.seed, planner)
            write_result(self.evaluate(planner, trial.eval_clips.copy()), setup, trial, folder)

    @property
    def _takes_eval_clips(self) -> bool:
        return "test" in self.splits_used

    def _run_unless_finished(self, setup: Setup, trial: Trial, folder: Path) -> Result:
        with suppress(InputError):  # An unusable result is made again.
            if file := result_file(folder):
                return read_scores(file, setup, trial.eval_clips)
        try:
            self.run_trial(setup, trial, folder)
            return read_scores(file, setup, trial.eval_clips) if (file := result_file(folder)) else None
        except (InputError, TrainingError) as error:
            return TrainingError(str(error))

    def _warn_of_other_trainer(self, record: Path) -> None:
        if record.exists() and (before := record.read_text("utf-8")) != self.describe():
            logger.warning(
                f"The trainer was {before!r} before. Whatever it finished is kept. "
                "If the two train differently, choose a new folder."
            )
        with atomic_write(record) as draft:
            draft.write_text(self.describe(), "utf-8")
