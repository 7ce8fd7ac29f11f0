"""One seed of a comparison: its pilots, every method's selections, and their test scores."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...common.errors import TrainingError
from ...selection.evaluation.results import RUN, WHOLE_POOL
from ...selection.pilots.folder import Pilots
from ...selection.pilots.plan import plan_pilots
from ...selection.pilots.results import on_shared_scenes, scene_results
from ...selection.result import Selection
from ...selection.scaling.forecaster import FITS
from ...selection.select import select
from ...tables.io import write_table
from ..stages import Progress
from ..trainers.hydra import FineTuner
from ..trainers.trials import Trial, run_trials

logger = logging.getLogger(__name__)

NO_DOMAINS, NO_RANKING = ABLATIONS = ("no-domains", "no-ranking")
"""The default method without one of its parts. They run at the middle budget, on the first domains."""
_WITHOUT_DOMAINS = ("random", "uncertainty", "coreset", NO_DOMAINS, WHOLE_POOL)


class Entrant(NamedTuple):
    method: str
    domains: str
    """Empty for a method that uses none."""


def entrants_of(methods: Sequence[str], partitions: Sequence[str]) -> list[Entrant]:
    return [
        Entrant(method, name)
        for method in methods
        for name in (
            [""] if method in _WITHOUT_DOMAINS else partitions[: 1 if method == NO_RANKING else None]
        )
    ]


@dataclass(frozen=True)
class Contest:
    tuner: FineTuner
    scores: Path
    """The base planner's, on the base set and the pool."""
    partitions: Mapping[str, pd.DataFrame]
    """Each has the same pool clips."""
    seed: int
    folder: Path
    workers: Executor | None
    progress: Progress

    def pilots(self, entrants: Sequence[Entrant], sizes: Sequence[int]) -> dict[Entrant, Pilots]:
        planned = {
            entrant: plan_pilots(
                self._clips(entrant),
                splits=self.tuner.splits,
                scores=None if entrant.method == NO_RANKING else self.scores,
                method=_method_of(entrant),
                sizes=sizes,
                seeds=[self.seed],
            )
            for entrant in entrants
            if entrant.method in (*FITS, NO_RANKING)
        }
        lists = {(e, run): clips for e, pilots in planned.items() for run, clips in pilots.clip_lists.items()}
        scored = dict(self._scored(lists, "validation", "pilots"))
        for entrant, pilots in planned.items():
            means = on_shared_scenes({run: scene_results(scored[entrant, run]) for run in pilots.clip_lists})
            for name, values in pd.DataFrame(means).T.items():
                pilots.table[name] = pilots.table["run"].map(values)
            write_table(pilots.table, self._path(entrant, "pilots"))
        return planned

    def selection(self, entrant: Entrant, budget: int, pilots: Pilots | None) -> Selection:
        selection = select(
            self._clips(entrant),
            budget,
            pilots=pilots,
            scores=None if entrant.method == NO_RANKING else self.scores,
            method=_method_of(entrant),
            seed=self.seed,
            splits=self.tuner.splits,
        )
        write_table(selection.table.drop(columns="tokens", errors="ignore"), self._path(entrant, "selection"))
        return selection

    def results(self, added: Mapping[tuple[Entrant, int], pd.DataFrame]) -> pd.DataFrame:
        """A row for each run and test drive."""
        drives = self.tuner.splits.set_index("clip_id")["drive_id"]
        parts = {
            key: scores["score"]
            .groupby(scores["clip_id"].map(drives).rename("drive_id"))
            .agg(["mean", "count"])
            for key, scores in self._scored(added, "test", "selections")
        }
        table = pd.concat({(*entrant, n, self.seed): parts[entrant, n] for entrant, n in added}, names=RUN)
        return table.set_axis(["score", "scenes"], axis=1).query("scenes > 0").reset_index()

    def _scored(
        self, added: Mapping[Any, pd.DataFrame], split: str, what: str
    ) -> Iterator[tuple[Any, pd.DataFrame]]:
        trials = {key: Trial(clips, self.seed) for key, clips in added.items()}
        with self.progress(f"Seed {self.seed}, training on the {what}") as on_progress:
            results = dict(run_trials(self.tuner, trials, split, self.folder, self.workers, on_progress))
        for key, result in results.items():
            if isinstance(result, RuntimeError):
                raise TrainingError(f"A training failed, and running again retries it: {result}")
            yield key, result

    def _clips(self, entrant: Entrant) -> pd.DataFrame:
        """The pool in the entrant's domains, and the base set, where coreset starts."""
        pool = self.partitions.get(entrant.domains, next(iter(self.partitions.values())).assign(domain="all"))
        return pd.concat([pool, self.tuner.clips_of("base")], ignore_index=True)

    def _path(self, entrant: Entrant, what: str) -> Path:
        number = f"-{list(self.partitions).index(entrant.domains) + 1}" if entrant.domains else ""
        return self.folder / f"{entrant.method}{number}-{what}.csv"


def _method_of(entrant: Entrant) -> str:
    return "default" if entrant.method in ABLATIONS else entrant.method
