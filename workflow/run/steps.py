"""The stages of a run that need a trainer: base planner, pool scores, pilots, selection and test."""

import logging
import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...clustering.domains import Domains
from ...common.errors import InputError, PendingError, TrainingError
from ...drives.domain_table import PILOT_SIZES
from ...selection.evaluation.comparison import paired_difference
from ...selection.methods.method import Method
from ...selection.pilots.folder import PILOTS_MANIFEST, Pilots
from ...selection.pilots.plan import ChangedRankingError, plan_pilots
from ...selection.result import Selection
from ...selection.select import select
from ...tables.io import write_table
from ..clips import splits_table
from ..folders import Outcome
from ..pilot import count_mixed_pilot, is_from_other_code, run_pilots, trainer_changes, with_steps_of
from ..trainers.base import Trainer
from ..trainers.trials import Progress, Setup, Trial, require_scores, with_drives
from ..trainers.workers import Workers
from .config import RunConfig
from .stages import Stages

logger = logging.getLogger(__name__)

_PILOT_DEFAULTS = {"sizes": list(PILOT_SIZES), "seeds": [0]}


@dataclass(frozen=True)
class TrainingSteps:
    config: RunConfig
    stages: Stages
    trainer: Trainer
    workers: Workers
    progress: Progress

    def run(self, clips: pd.DataFrame, domains: Domains) -> tuple[Selection, Outcome]:
        folder, method, seed = self.stages.folder, self.config.method, self.config.train.get("seed", 0)
        setup = Setup(clips, folder, self.config.score_column)
        call, workload = self.workers.call, self.trainer.workload(setup)
        self.stages.begin("train the base", self.config.train)
        with self.progress("Training the base planner") as on_progress:
            base = call(
                self.trainer.train_base,
                workload,
                setup,
                seed,
                folder / "base-planner",
                on_progress=on_progress,
            )
        self.stages.finish("train the base")
        setup = replace(setup, base=base)
        sizes = (_PILOT_DEFAULTS | self.config.pilot)["sizes"] if method.uses_pilots else ()
        most_added = max(self.config.budget, count_mixed_pilot(domains.table.query("split == 'pool'"), sizes))
        setup = replace(setup, steps=self.trainer.count_steps(setup, most_added))

        pool = setup.clips_of("base", "pool") if "base" in method.needs else setup.clips_of("pool")
        self.stages.begin("score the pool", {"base planner": self.trainer.base_key(setup)})
        with self.progress("Scoring the pool") as on_progress:
            arguments = setup, pool, seed, folder / "scores.parquet"
            scores = call(self.trainer.score_pool, workload, *arguments, on_progress=on_progress)
        self.stages.finish("score the pool")

        pilots = self._pilot(setup, domains, scores) if method.uses_pilots else None
        selection = select_clips(self.config, self.stages, domains, clips, scores=scores, pilots=pilots)
        return selection, self._test(setup, selection.table, seed)

    def _pilot(self, setup: Setup, domains: Domains, scores: Path | None) -> Pilots:
        path, method = self.stages.folder / "pilots", self.config.method
        design = _PILOT_DEFAULTS | self.config.pilot

        def describe_trainer(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
            own = with_steps_of(folder, self.trainer, setup)
            return self.trainer.identity(own, "validation"), self.trainer.defaults(own)

        def are_kept_after_upgrade(folder: Path, pilots: Pilots) -> bool:
            """Finished pilots cost too much to redo just because new code changed the base planner."""
            return _are_finished(pilots, domains.table) and is_from_other_code(folder, self.trainer)

        def matches(folder: Path) -> bool:
            identity, defaults = describe_trainer(folder)
            changes = set(trainer_changes(folder, identity, defaults))
            # Version 0.1.0 gave the same base planner another fingerprint, which it noted in the stage.
            noted = {"base planner": self.stages.record_of("train the base").get("planner")}
            lasting = changes.intersection(trainer_changes(folder, identity | noted, defaults))
            if not (folder / PILOTS_MANIFEST).exists() or lasting - {"base weights"}:
                return False
            stored = Pilots.load(folder)
            if not self._match_design(stored, design, domains.table):
                return False
            return are_kept_after_upgrade(folder, stored) or (
                not changes and _ranked_by(stored, domains.table, scores, method)
            )

        self.stages.keep_matching(matches, path, label="pilot-outdated")
        identity, defaults = describe_trainer(path)
        self.stages.begin("pilot", identity | design | {"method": method.name}, _PILOT_DEFAULTS | defaults)
        if path.exists() and are_kept_after_upgrade(path, pilots := Pilots.load(path)):
            logger.info(f"Kept the pilots that an earlier drivemosaic trained. To redo them, delete {path}.")
        else:
            inputs = {"scores": scores, "method": method, "splits": splits_table(setup.clips)}
            plan = partial(plan_pilots, domains, path, **inputs, **design, **self.config.scoring)
            try:
                pilots = plan()
            except ChangedRankingError:
                self.stages.set_aside(path, label="pilot-outdated")
                pilots = plan()
            with self.progress("Pilots") as on_progress:
                own = with_steps_of(path, self.trainer, setup)
                pilots = run_pilots(pilots, path, self.trainer, own, self.workers, on_progress)
        if pilots.failed:
            reasons = "".join(f"\n{run}: {reason}" for run, reason in pilots.failed.items())
            raise TrainingError(f"Pilots failed, and running again retries them:{reasons}")
        if pilots.table["score"].isna().any():
            raise PendingError
        self.stages.finish("pilot")
        return pilots

    def _match_design(self, pilots: Pilots, design: dict[str, Any], clips: pd.DataFrame) -> bool:
        """Whether they have at least these sizes and seeds, and come from this pool and these domains."""
        try:
            pilots.follow_renames(clips).check_drawn_from(clips[clips["split"] == "pool"], pilots.made_for)
        except InputError:
            return False
        has_design = set(design["sizes"]) <= set(pilots.sizes) and set(design["seeds"]) <= set(pilots.seeds)
        has_scoring = all(getattr(pilots.rule, name) == value for name, value in self.config.scoring.items())
        return has_design and has_scoring and pilots.method == self.config.method.name

    def _test(self, setup: Setup, selection: pd.DataFrame, seed: int) -> Outcome:
        folder, test = self.stages.folder, setup.clips_of("test")
        trials = {
            "before": Trial(selection[:0], test, seed, planner=folder / "control-planner"),
            "after": Trial(selection, test, seed, planner=folder / "planner"),
        }
        self.stages.begin("test", self.config.finetune, self.trainer.defaults(setup))
        with self.progress("Training the control and the planner") as on_progress:
            scores = require_scores(self.trainer.run_trials(setup, trials, self.workers, on_progress))
        for name, table in scores.items():
            write_table(table, folder / "test" / f"{name}.parquet")
        self.stages.finish("test")
        outcome = compare_on_test(scores["before"], scores["after"], setup.clips)
        if not self.config.has_own_trainer:
            return outcome
        judge = "Test" if "test" in self.trainer.splits_used else "Your trainer's"
        return replace(outcome, metric=f"{judge} {self.config.score_column}")


def select_clips(
    config: RunConfig, stages: Stages, domains: Domains, clips: pd.DataFrame | None, **inputs: Any
) -> Selection:
    settings = {"budget": config.budget, "method": config.method.name, **config.select}
    stages.begin("select", settings, {"method": "default"})
    inputs |= {"method": config.method, "splits": None if clips is None else splits_table(clips)}
    selection = select(domains, config.budget, **inputs, **config.select, **config.scoring)
    write_table(selection.table, stages.folder / "selection.csv")
    stages.finish("select")
    return selection


def compare_on_test(before: pd.DataFrame, after: pd.DataFrame, clips: pd.DataFrame) -> Outcome:
    """`before` and `after` are trials' results. Only the scenes or clips that both could score count."""
    keys = [name for name in ("clip_id", "token") if name in before and name in after]
    if not keys:
        return Outcome(float(before["score"].mean()), float(after["score"].mean()))
    means = with_drives(before, clips).groupby([*keys, "drive_id"], sort=False)["score"].mean().reset_index()
    paired = means.merge(after.groupby(keys)["score"].mean().reset_index(name="after")).dropna()
    if paired.empty:
        raise InputError("No test scene could be scored. See the reasons in test/after.parquet.")
    pairs = paired.assign(difference=paired["after"] - paired["score"], seed=0, scenes=1)
    low, high = (None if math.isnan(end) else end for end in paired_difference(pairs)[1:])
    mean_before, mean_after = paired[["score", "after"]].mean().tolist()
    return Outcome(mean_before, mean_after, low, high, len(paired), paired["drive_id"].nunique())


def _ranked_by(pilots: Pilots, clips: pd.DataFrame, scores: Path | None, method: Method) -> bool:
    if scores is None or "score" not in method.needs:
        return not pilots.rule.by_score
    scored = pilots.ranking.join(clips, scores, pilots.rule, "clip_id", method.needs)
    return pilots.ranking.has_scores_of(scored)


def _are_finished(pilots: Pilots, clips: pd.DataFrame) -> bool:
    table, pool = pilots.follow_renames(clips).table, clips[clips["split"] == "pool"]
    return bool(table["score"].notna().all()) and set(pool["domain"].dropna()) <= set(table["domain"])
