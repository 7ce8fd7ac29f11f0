"""The stages of a run that need a trainer: base planner, pool scores, pilots, selection and test."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...clustering.domains import Domains
from ...common.errors import InputError, PendingError, TrainingError
from ...selection.evaluation.comparison import paired_difference
from ...selection.methods.method import Method
from ...selection.pilots.folder import PILOTS_MANIFEST, Pilots
from ...selection.pilots.plan import ChangedRankingError, plan_pilots, unstarted_domain_pilots
from ...selection.result import Selection
from ...selection.scaling.controls import ASSUMED_NOISE
from ...selection.select import select
from ...tables.io import write_table
from ..clips import splits_table
from ..folders import Outcome
from ..pilot import is_from_other_code, run_pilots, trainer_changes, with_steps_of
from ..trainers.base import Trainer
from ..trainers.trials import Progress, Setup, Trial, require_scores, with_drives
from ..trainers.workers import Workers
from .config import RunConfig
from .stages import Stages

logger = logging.getLogger(__name__)

_PILOT_DEFAULTS = {"seeds": [0]}
_BOUNDS = ("floors", "caps")
_OUTDATED = "pilot-outdated"


@dataclass(frozen=True)
class TrainingSteps:
    """Turns the splits and domains into a selection and its test scores, in the run's folder."""

    config: RunConfig
    stages: Stages
    trainer: Trainer
    workers: Workers
    progress: Progress

    def run(self, clips: pd.DataFrame, domains: Domains) -> tuple[Selection, Outcome]:
        self._check_bounds(clips, domains)
        setup = self._train_base(Setup(clips, self.stages.folder, self.config.score_column))
        scores = self._score_pool(setup)
        pilots = self._pilot(setup, domains, scores) if self.config.method.uses_pilots else None
        selection = select_clips(self.config, self.stages, domains, clips, scores=scores, pilots=pilots)
        return selection, self._test(setup, domains, selection)

    @property
    def _seed(self) -> int:
        return self.config.train.get("seed", 0)

    @property
    def _design(self) -> dict[str, Any]:
        """The pilots' `seeds`, and their `sizes` if the config gives them."""
        return _PILOT_DEFAULTS | self.config.pilot

    def _check_bounds(self, clips: pd.DataFrame, domains: Domains) -> None:
        """Floors and caps that cannot be met are refused before any training, by a random selection."""
        if bounds := {name: value for name, value in self.config.select.items() if name in _BOUNDS}:
            select(domains, self.config.budget, ranking="random", splits=splits_table(clips), **bounds)

    def _train_base(self, setup: Setup) -> Setup:
        """The setup with its base planner, and the length of every fine-tuning."""
        self.stages.begin("train the base", self.config.train)
        train, workload = self.trainer.train_base, self.trainer.workload(setup)
        with self.progress("Training the base planner") as on_progress:
            output = setup.folder / "base-planner"
            base = self.workers.call(train, workload, setup, self._seed, output, on_progress=on_progress)
        self.stages.finish("train the base")
        setup = replace(setup, base=base)
        most_added = max([self.config.budget, *self.config.pilot.get("sizes", ())])
        return replace(setup, steps=self.trainer.count_steps(setup, most_added))

    def _score_pool(self, setup: Setup) -> Path | None:
        """The file of the base planner's scores. None if the trainer does not score single clips."""
        sets = ("base", "pool") if "base" in self.config.method.needs else ("pool",)
        self.stages.begin("score the pool", {"base planner": self.trainer.base_key(setup)})
        score, workload = self.trainer.score_pool, self.trainer.workload(setup)
        with self.progress("Scoring the pool") as on_progress:
            arguments = setup, setup.clips_of(*sets), self._seed, setup.folder / "scores.parquet"
            scores = self.workers.call(score, workload, *arguments, on_progress=on_progress)
        self.stages.finish("score the pool")
        return scores

    def _pilot(self, setup: Setup, domains: Domains, scores: Path | None) -> Pilots:
        path = setup.folder / "pilots"
        self.stages.keep_matching(partial(self._can_reuse, setup, domains, scores), path, label=_OUTDATED)
        identity, defaults = self._describe_trainer(setup, path)
        inputs = identity | self._design | {"method": self.config.method.name}
        self.stages.begin("pilot", inputs, _PILOT_DEFAULTS | defaults)
        if path.exists() and self._outlast_upgrade(pilots := Pilots.load(path), path, domains):
            logger.info(f"Kept the pilots that an earlier drivemosaic trained. To redo them, delete {path}.")
        else:
            pilots = self._plan_and_run_pilots(setup, domains, scores, path)
        if pilots.failed:
            reasons = "".join(f"\n{run}: {reason}" for run, reason in pilots.failed.items())
            raise TrainingError(f"Pilots failed, and running again retries them:{reasons}")
        if pilots.table["score"].isna().any():
            raise PendingError
        self.stages.finish("pilot")
        return pilots

    def _plan_and_run_pilots(self, setup: Setup, domains: Domains, scores: Path | None, path: Path) -> Pilots:
        config, ranking = self.config, self.config.select.get("ranking")
        inputs = {"scores": scores, "splits": splits_table(setup.clips)}
        options = {"method": config.method, "budget": config.budget, **self._design, **config.scoring}
        plan = partial(plan_pilots, domains, path, **inputs, **options)
        try:
            pilots = plan()
        except ChangedRankingError:
            self.stages.set_aside(path, label=_OUTDATED)
            pilots = plan()
        if ranking and unstarted_domain_pilots(pilots, path):
            pilots = plan(ranking=ranking)
        setup = with_steps_of(path, self.trainer, setup)
        replan = None if ranking else plan  # Unless the config names a ranking, the controls choose it.
        with self.progress("Pilots") as on_progress:
            return run_pilots(pilots, path, self.trainer, setup, self.workers, on_progress, replan)

    def _describe_trainer(self, setup: Setup, folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        """The trainer's `identity` and `defaults`, for the length that the folder's pilots began with."""
        setup = with_steps_of(folder, self.trainer, setup)
        return self.trainer.identity(setup, "validation"), self.trainer.defaults(setup)

    def _can_reuse(self, setup: Setup, domains: Domains, scores: Path | None, folder: Path) -> bool:
        """Whether the folder's pilots are of this trainer, design, pool and ranking."""
        identity, defaults = self._describe_trainer(setup, folder)
        changes = set(trainer_changes(folder, identity, defaults))
        # Version 0.1.0 gave the same base planner another fingerprint, which it noted in the stage.
        noted = {"base planner": self.stages.record_of("train the base").get("planner")}
        real_changes = changes.intersection(trainer_changes(folder, identity | noted, defaults))
        # New code alone can change the weights, so that case is left to `_outlast_upgrade`.
        if not (folder / PILOTS_MANIFEST).exists() or real_changes - {"base weights"}:
            return False
        pilots = Pilots.load(folder)
        if not self._match_design(pilots, domains.table):
            return False
        if self._outlast_upgrade(pilots, folder, domains):
            return True
        return not changes and _are_ranked_by(pilots, domains.table, scores, self.config.method)

    def _outlast_upgrade(self, pilots: Pilots, folder: Path, domains: Domains) -> bool:
        """Finished pilots cost too much to redo just because new code changed the base planner."""
        return _are_finished(pilots, domains.table) and is_from_other_code(folder, self.trainer)

    def _match_design(self, pilots: Pilots, clips: pd.DataFrame) -> bool:
        """Whether they have at least these sizes and seeds, and come from this pool and these domains."""
        try:
            pilots.follow_renames(clips).check_drawn_from(clips[clips["split"] == "pool"], pilots.made_for)
        except InputError:
            return False
        has_design = all(set(values) <= set(getattr(pilots, name)) for name, values in self._design.items())
        has_scoring = all(getattr(pilots.rule, name) == value for name, value in self.config.scoring.items())
        return has_design and has_scoring and pilots.method == self.config.method.name

    def _test(self, setup: Setup, domains: Domains, selection: Selection) -> Outcome:
        """Fine-tunes with no new clips, the selection and as many random clips, and compares the three."""
        folder, seed, test, picked = setup.folder, self._seed, setup.clips_of("test"), selection.table
        random = select(domains, len(picked), method="random", seed=seed, splits=splits_table(setup.clips))
        trials = {
            "before": Trial(picked[:0], test, seed, planner=folder / "control-planner"),
            "after": Trial(picked, test, seed, planner=folder / "planner"),
            "random": Trial(random.table, test, seed, planner=folder / "random-planner"),
        }
        self.stages.begin("test", self.config.finetune, self.trainer.defaults(setup))
        with self.progress("Training on no new clips, the selection and random clips") as on_progress:
            scores = require_scores(self.trainer.run_trials(setup, trials, self.workers, on_progress))
        for name, table in scores.items():
            write_table(table, folder / "test" / f"{name}.parquet")
        self.stages.finish("test")
        noise = selection.forecaster.fit().noise if selection.forecaster else None
        outcome = compare_on_test(scores, setup.clips, noise)
        if not self.config.has_own_trainer:
            return outcome
        judge = "Test" if "test" in self.trainer.splits_used else "Your trainer's"
        metric = f"{judge} {self.config.score_column}"
        return replace(outcome, metric=metric, lower_is_better=self.config.lower_is_better)


def select_clips(
    config: RunConfig, stages: Stages, domains: Domains, clips: pd.DataFrame | None, **inputs: Any
) -> Selection:
    """Writes `selection.csv`. `inputs` are the `scores` and `pilots` of `select`, if there are any."""
    settings = {"budget": config.budget, "method": config.method.name, **config.select}
    stages.begin("select", settings, {"method": "default"})
    inputs |= {"method": config.method, "splits": None if clips is None else splits_table(clips)}
    selection = select(domains, config.budget, **inputs, **config.select, **config.scoring)
    write_table(selection.table, stages.folder / "selection.csv")
    stages.finish("select")
    return selection


def compare_on_test(results: Mapping[str, pd.DataFrame], clips: pd.DataFrame, noise: float | None) -> Outcome:
    """`results` has `before`, `after` and `random`. Only the scenes or clips that all could score count.

    `noise` is the deviation of one training's score, if pilots measured it.
    """
    keys = [name for name in ("clip_id", "token") if all(name in table for table in results.values())]
    if keys:
        by_scene = {name: table.groupby(keys)["score"].mean() for name, table in results.items()}
        drives = with_drives(results["before"], clips).groupby(keys)["drive_id"].first()
        scores = pd.DataFrame(by_scene).assign(drive_id=drives).dropna()
    else:
        scores = pd.DataFrame({name: [table["score"].mean()] for name, table in results.items()})
        scores["drive_id"] = ""
    if scores.empty:
        raise InputError("No test scene could be scored. See the reasons in test/after.parquet.")
    before, after, random = scores[["before", "after", "random"]].mean().tolist()
    deviation = ASSUMED_NOISE * max(abs(after - before), abs(random - before)) if noise is None else noise

    def interval(other: str) -> tuple[float | None, float | None]:
        pairs = scores.assign(difference=scores["after"] - scores[other], seed=0, scenes=1)
        _, low, high = paired_difference(pairs, deviation)
        return (None, None) if math.isnan(low) else (low, high)

    (low, high), (random_low, random_high) = interval("before"), interval("random")
    counts = (len(scores), scores["drive_id"].nunique()) if keys else (0, 0)
    outcome = Outcome(before, after, low, high, *counts, unit="scenes" if "token" in keys else "clips")
    return replace(outcome, random=random, random_low=random_low, random_high=random_high)


def _are_ranked_by(pilots: Pilots, clips: pd.DataFrame, scores: Path | None, method: Method) -> bool:
    if scores is None or "score" not in method.needs:
        return not pilots.rule.by_score
    scored = pilots.ranking.join(clips, scores, pilots.rule, "clip_id", method.needs)
    return pilots.ranking.has_scores_of(scored)


def _are_finished(pilots: Pilots, clips: pd.DataFrame) -> bool:
    table, pool = pilots.follow_renames(clips).table, clips[clips["split"] == "pool"]
    return bool(table["score"].notna().all()) and set(pool["domain"].dropna()) <= set(table["domain"])
