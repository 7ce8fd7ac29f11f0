"""The design of a comparison: its options, its arms, and the run of one seed."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationInfo, field_validator

from ...common.config import Counts, Seeds
from ...common.errors import InputError, pluralise
from ...selection.evaluation.results import COSTS, DEFAULT, RANDOM, RUN, WHOLE_POOL
from ...selection.methods.method import METHODS, Method, find_method
from ...selection.pilots.folder import Pilots
from ...selection.pilots.plan import plan_pilots
from ...selection.pilots.results import on_shared_scenes, scene_results
from ...selection.ranking.scores import VARIED
from ...selection.result import Selection
from ...selection.select import select
from ...tables.io import write_table
from ..clips import splits_table
from ..controls import Stage, list_runs, run_controls_first
from ..trainers.base import Trainer
from ..trainers.config import TrainerConfig
from ..trainers.trials import Progress, Setup, Trial, require_scores, with_drives
from ..trainers.workers import Workers

logger = logging.getLogger(__name__)

_BUDGET_SHARES = (1 / 64, 1 / 32, 1 / 16)


@dataclass(frozen=True, eq=False)
class Arm:
    """One way to choose clips, on one partition."""

    name: str
    method: Method | None
    """None takes all clips that the budget allows: the whole pool, or none."""
    ablated: str = ""
    """What the method goes without: "domains", "pilots" or "ranking". These run at the middle budget only."""
    partition: str = ""
    """Empty for an arm that uses no domains."""

    @property
    def uses_domains(self) -> bool:
        return bool(self.method and self.method.uses_domains) and self.ablated != "domains"

    @property
    def uses_pilots(self) -> bool:
        return bool(self.method and self.method.uses_pilots) and self.ablated not in ("domains", "pilots")


def known_arms() -> dict[str, Arm]:
    arms = [Arm(name, method) for name, method in METHODS.items()]
    arms += [Arm(f"no-{part}", METHODS[DEFAULT], part) for part in ("domains", "pilots", "ranking")]
    return {arm.name: arm for arm in (*arms, Arm(WHOLE_POOL, None))}


class CompareConfig(TrainerConfig):
    """The options of `compare` for trainings that run here."""

    drives: Any
    domains: Any
    methods: tuple[Any, ...] | None
    """As arms that have no partition yet."""
    budgets: Counts | None
    seeds: Seeds | None
    sizes: Counts | None
    splits: Any
    egos: str | None
    planner: Path | None
    training: dict[str, Any] | None

    @field_validator("methods", mode="before")
    @classmethod
    def _find_arms(cls, given: Any, info: ValidationInfo) -> tuple[Arm, ...] | None:
        if given is None:
            return None
        known, arms = known_arms(), {}
        for method in [given] if isinstance(given, str | Method) else given:
            arm = Arm(method.name, find_method(method)) if isinstance(method, Method) else known.get(method)
            if arm is None:
                # On a command line, the drives may follow the list of methods.
                what = "method or folder" if info.data.get("drives") is None else "method"
                raise InputError(f"There is no {what} {method!r}. The methods are {', '.join(known)}.")
            if arms.setdefault(arm.name, arm).method != arm.method:
                raise InputError(f"Two methods are called {arm.name!r}. Give each a name of its own.")
        return tuple((arms | {RANDOM: known[RANDOM]}).values()) if arms else None

    def choose_budgets(self, pool: int) -> list[int]:
        """In rising order, for a pool of so many clips."""
        budgets = sorted({*(self.budgets or (max(2, round(share * pool)) for share in _BUDGET_SHARES))})
        if budgets[-1] > pool:
            raise InputError(
                f"A budget of {budgets[-1]:,} is above the pool's {pluralise(pool, 'clip')}. Lower it."
            )
        return budgets

    def count_most_added(self, pool: int) -> int:
        """The most clips that any pilot or selection adds to the base set."""
        takes_pool = not all(arm.method for arm in self.methods or known_arms().values())
        return pool if takes_pool else min(pool, max([*self.choose_budgets(pool), *(self.sizes or ())]))

    def arms(self, partitions: list[str]) -> list[Arm]:
        """Each method on each partition, and an ablation on the first."""
        return [
            replace(arm, partition=name)
            for arm in self.methods or known_arms().values()
            for name in (partitions[: 1 if arm.ablated else None] if arm.uses_domains else [""])
        ]


@dataclass(frozen=True)
class SeedRun:
    """The pilots, selections and test scores of every arm, with one seed."""

    config: CompareConfig
    trainer: Trainer
    setup: Setup
    scores: Path | None
    """The base planner's, on the base set and the pool."""
    partitions: Mapping[str, pd.DataFrame]
    """Each has the same pool clips."""
    seed: int
    workers: Workers
    progress: Progress

    def run(self, budgets: list[int]) -> tuple[pd.DataFrame, Selection | None]:
        """The results table's rows, and the first selection that used pilots, for the report."""
        arms, pool = self.config.arms(list(self.partitions)), self._pool()
        middle = budgets[len(budgets) // 2]
        budgets_of = {arm: [middle] if arm.ablated else budgets for arm in arms}
        # These come before the pilots, so that a method that cannot run costs no training.
        selections = {
            arm: self._select(arm, budgets_of[arm][-1]) for arm in arms if arm.method and not arm.uses_pilots
        }
        pilots = self._run_pilots([arm for arm in arms if arm.uses_pilots], middle)
        selections |= {arm: self._select(arm, budgets_of[arm][-1], own) for arm, own in pilots.items()}
        for arm in pilots:
            if selection := selections[arm]:
                gains = [vars(selection.forecast(selection.allocation_at(n))) for n in budgets_of[arm]]
                write_table(pd.DataFrame(gains).assign(budget=budgets_of[arm]), self._path(arm, "forecast"))
        added = {(Arm("base", None), 0): pool[:0]}
        for arm in arms:
            if not arm.method:
                added[arm, len(pool)] = pool
            elif selection := selections[arm]:
                added |= {(arm, budget): selection.table[:budget] for budget in budgets_of[arm]}
        scored, parts = self._run_trials(added, "test", "selections"), []
        for arm, budget in added:
            by_drive = with_drives(scored[arm, budget], self.setup.clips).groupby("drive_id")["score"]
            rows = by_drive.agg(score="mean", scenes="count").query("scenes > 0").reset_index()
            run = dict(zip(RUN, (arm.name, arm.partition, budget, self.seed), strict=True))
            trainings = len(pilots[arm].clip_lists) if arm in pilots else 0
            steps = (self.config.training or {}).get("steps") or self.setup.steps
            costs = dict(zip(COSTS, (trainings, steps and steps * trainings), strict=True))
            parts.append(rows.assign(**run, **costs)[[*RUN, *rows, *COSTS]])
        return pd.concat(parts), next((selections[arm] for arm in pilots if not arm.ablated), None)

    def _run_pilots(self, arms: list[Arm], budget: int) -> Mapping[Arm, Pilots]:
        def plan(arm: Arm, ranking: str | None = None) -> Pilots:
            design = {"ranking": ranking, "budget": budget, "sizes": self.config.sizes, "seeds": [self.seed]}
            return plan_pilots(**self._inputs(arm), **design)

        # Equal trials run once, so an ablation shares the default's pilots, and no control runs again.
        planned = run_controls_first({arm: plan(arm) for arm in arms}, self._score_pilots, plan)
        for arm, pilots in planned.items():
            write_table(pilots.table, self._path(arm, "pilots"))
        return planned

    def _score_pilots(self, planned: Mapping[Arm, Pilots], stage: Stage) -> Mapping[Arm, Pilots]:
        """Fills in their tables."""
        runs = {arm: list_runs(own, stage) for arm, own in planned.items()}
        lists = {(arm, run): planned[arm].clip_lists[run] for arm in planned for run in runs[arm]}
        scored = {
            key: scene_results(rows, "token" if "token" in rows else "clip_id") if "clip_id" in rows else rows
            for key, rows in self._run_trials(lists, "validation", stage).items()
        }
        for arm, pilots in planned.items():
            means = on_shared_scenes({run: scored[arm, run] for run in runs[arm]})
            for name, values in pd.DataFrame(means).T.items():
                pilots.table[name] = pilots.table["run"].map(values)
            pilots.table["collected"] = pilots.table["score"]
        return planned

    def _select(self, arm: Arm, budget: int, pilots: Pilots | None = None) -> Selection | None:
        try:
            ranking = VARIED if arm.ablated == "ranking" else None
            selection = select(
                **self._inputs(arm), budget=budget, pilots=pilots, ranking=ranking, seed=self.seed
            )
        except InputError as error:
            # A user's trainer may give no entropy or features, which some of the baselines need.
            if self.config.methods or not (arm.method and arm.method.needs) or arm.uses_pilots or arm.ablated:
                raise
            logger.warning(f"Left out the method {arm.name}: {error}")
            return None
        write_table(selection.table.drop(columns="tokens", errors="ignore"), self._path(arm, "selection"))
        return selection

    def _run_trials(
        self, added: Mapping[Any, pd.DataFrame], split: str, what: str
    ) -> dict[Any, pd.DataFrame]:
        if not added:
            return {}
        eval_clips = self.setup.clips_of(split)
        # Without the columns that an arm gave its clips, so that only the choice of clips differs.
        trials = {
            key: Trial(clips[["clip_id"]].merge(self.setup.clips), eval_clips, self.seed)
            for key, clips in added.items()
        }
        with self.progress(f"Seed {self.seed}, training on the {what}") as on_progress:
            return require_scores(self.trainer.run_trials(self.setup, trials, self.workers, on_progress))

    def _pool(self, partition: str = "") -> pd.DataFrame:
        return self.partitions.get(partition, next(iter(self.partitions.values())).assign(domain="all"))

    def _inputs(self, arm: Arm) -> dict[str, Any]:
        """What `select` and `plan_pilots` share. The base set is among the clips, as coreset starts there."""
        base = self.setup.clips_of("base").drop(columns=["split", "domain"], errors="ignore")
        return self.config.scoring | {
            "domains": pd.concat([self._pool(arm.partition), base], ignore_index=True),
            "splits": splits_table(self.setup.clips),
            "scores": self.scores,
            "method": arm.method,
        }

    def _path(self, arm: Arm, what: str) -> Path:
        number = f"-{list(self.partitions).index(arm.partition) + 1}" if arm.partition else ""
        name = re.sub(r"\W", "-", arm.name)
        return self.setup.folder / f"seed-{self.seed}" / f"{name}{number}-{what}.csv"
