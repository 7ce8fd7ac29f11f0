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
from ...selection.evaluation.results import DEFAULT, RANDOM, RUN, WHOLE_POOL
from ...selection.methods.method import METHODS, Method, find_method
from ...selection.pilots.folder import Pilots
from ...selection.pilots.plan import plan_pilots
from ...selection.pilots.results import on_shared_scenes, scene_results
from ...selection.result import Selection
from ...selection.select import select
from ...tables.io import write_table
from ..clips import splits_table
from ..pilot import count_mixed_pilot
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
    """What the method goes without: "domains" or "scores". Ablations run at the middle budget only."""
    partition: str = ""
    """Empty for an arm that uses no domains."""

    @property
    def uses_domains(self) -> bool:
        return bool(self.method and self.method.uses_domains) and self.ablated != "domains"

    @property
    def uses_pilots(self) -> bool:
        return bool(self.method and self.method.uses_pilots) and self.uses_domains


def known_arms() -> dict[str, Arm]:
    arms = [Arm(name, method) for name, method in METHODS.items()]
    arms += [Arm("no-domains", METHODS[DEFAULT], "domains"), Arm("no-ranking", METHODS[DEFAULT], "scores")]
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

    def choose_sizes(self, pool: int) -> tuple[list[int], list[int]]:
        """The budgets in rising order, and the pilots' sizes, for a pool of so many clips."""
        budgets = sorted({*(self.budgets or (max(2, round(share * pool)) for share in _BUDGET_SHARES))})
        if budgets[-1] > pool:
            raise InputError(
                f"A budget of {budgets[-1]:,} is above the pool's {pluralise(pool, 'clip')}. Lower it."
            )
        return budgets, list(self.sizes or (max(1, round(0.4 * budgets[0])), max(2, budgets[0])))

    def count_most_added(self, partitions: Mapping[str, pd.DataFrame]) -> int:
        """The most clips that any pilot or selection adds to the base set."""
        pool, arms = len(next(iter(partitions.values()))), self.arms(list(partitions))
        budgets, sizes = self.choose_sizes(pool)
        pilots = [count_mixed_pilot(partitions[arm.partition], sizes) for arm in arms if arm.uses_pilots]
        return max([budgets[-1], *pilots]) if all(arm.method for arm in arms) else pool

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

    def run(self, budgets: list[int], sizes: list[int]) -> tuple[pd.DataFrame, Selection | None]:
        """The results table's rows, and the first selection that used pilots, for the report."""
        arms, pool = self.config.arms(list(self.partitions)), self._pool()
        budgets_of = {arm: [budgets[len(budgets) // 2]] if arm.ablated else budgets for arm in arms}
        # These come before the pilots, so that a method that cannot run costs no training.
        selections = {
            arm: self._select(arm, budgets_of[arm][-1]) for arm in arms if arm.method and not arm.uses_pilots
        }
        pilots = self._run_pilots([arm for arm in arms if arm.uses_pilots], sizes)
        selections |= {arm: self._select(arm, budgets_of[arm][-1], own) for arm, own in pilots.items()}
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
            cost = pilots[arm].table["clips"].sum() if arm in pilots else 0
            parts.append(rows.assign(**run, pilot_clips=cost)[[*RUN, *rows, "pilot_clips"]])
        return pd.concat(parts), next((selections[arm] for arm in pilots if not arm.ablated), None)

    def _run_pilots(self, arms: list[Arm], sizes: list[int]) -> dict[Arm, Pilots]:
        planned = {arm: plan_pilots(**self._inputs(arm), sizes=sizes, seeds=[self.seed]) for arm in arms}
        lists = {(arm, run): clips for arm in arms for run, clips in planned[arm].clip_lists.items()}
        scored = {
            key: scene_results(rows, "token" if "token" in rows else "clip_id") if "clip_id" in rows else rows
            for key, rows in self._run_trials(lists, "validation", "pilots").items()
        }
        for arm, pilots in planned.items():
            means = on_shared_scenes({run: scored[arm, run] for run in pilots.clip_lists})
            for name, values in pd.DataFrame(means).T.items():
                pilots.table[name] = pilots.table["run"].map(values)
            pilots.table["collected"] = pilots.table["score"]
            write_table(pilots.table, self._path(arm, "pilots"))
        return planned

    def _select(self, arm: Arm, budget: int, pilots: Pilots | None = None) -> Selection | None:
        try:
            selection = select(**self._inputs(arm), budget=budget, pilots=pilots, seed=self.seed)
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
            "scores": None if arm.ablated == "scores" else self.scores,
            "method": arm.method,
        }

    def _path(self, arm: Arm, what: str) -> Path:
        number = f"-{list(self.partitions).index(arm.partition) + 1}" if arm.partition else ""
        name = re.sub(r"\W", "-", arm.name)
        return self.setup.folder / f"seed-{self.seed}" / f"{name}{number}-{what}.csv"
