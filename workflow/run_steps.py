"""The stages of a run. Each reuses what the run folder already holds for the same inputs."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..captioning.job import caption
from ..captioning.settings import HOW_IT_RUNS, choose_settings
from ..clustering.assignment import assign
from ..clustering.discovery import cluster
from ..clustering.domains import Domains
from ..drives.domain_folder import DOMAINS_TABLE
from ..drives.domain_table import PILOT_SIZES
from ..drives.errors import InputError, TrainingError
from ..drives.tables import read_table, write_table
from ..selection.baselines import BASELINES
from ..selection.pilot_folder import PILOTS_MANIFEST, Pilots
from ..selection.result import Selection
from ..selection.selector import select
from ..training.planner_folder import Planner
from ..training.trainer import train
from .fine_tuning import FineTuner, whereabouts
from .outcome import Outcome, compare_on_test
from .piloting import pilot
from .run_config import Config
from .stages import SPLITS_TABLE, Progress, Stages

logger = logging.getLogger(__name__)

_CONTENT = "clip_digest"


@dataclass(frozen=True)
class Steps:
    drives: Path
    stages: Stages
    settings: Config
    progress: Progress

    def captions(self) -> pd.DataFrame:
        path, settings = self.stages.folder / "captions.parquet", self.settings["caption"]
        choose_settings(**settings)  # A mistake in them must not move the captions aside.
        wording = {name: value for name, value in settings.items() if name not in HOW_IT_RUNS}
        self.stages.begin("caption", wording, path, path.with_name(f"{path.name}.journal"))
        with self.progress("Captioning") as on_progress:
            captions = caption(
                self.drives, path, **settings, **self.settings["drives"], on_progress=on_progress
            )
        if captions.empty:
            raise InputError("No clip could be captioned, for the reasons above. Mend those, and run again.")
        self.stages.finish("caption")
        return captions

    def domains(self, clips: pd.DataFrame) -> Domains:
        """Found once. From then on today's clips are assigned to them, and renames and merges stay."""
        path, settings = self.stages.folder / "domains", self.settings["cluster"]
        source = self.stages.record_of("caption").get("inputs") if not settings.get("by") else None
        largest = max(self.settings["pilot"].get("sizes", PILOT_SIZES))
        found: list[Domains] = []

        def find() -> None:
            found.append(cluster(clips, **settings, pilot_size=largest))
            found[0].save(path)

        self.stages.do("cluster", {**settings, "captions": source}, [path / DOMAINS_TABLE], find)
        if found:
            return found[0]
        assignment = assign(path, clips)
        if assignment.summary["clips"].any():
            logger.info(" ".join(assignment.findings()))
        domains = assignment.as_pool()
        domains.save(path)
        return domains

    def base_planner(self) -> FineTuner:
        folder = self.stages.folder
        where = whereabouts({**self.settings["drives"], "cache": folder / "cache"})
        self.stages.begin("train the base", self.settings["train"])
        with self.progress("Training the base planner") as on_progress:
            options = {**where, **self.settings["train"], "on_progress": on_progress}
            base = train(self.drives, folder / SPLITS_TABLE, folder / "base-planner", **options)
        self.stages.finish("train the base", planner=Planner.read(base).fingerprint)
        return FineTuner(self.drives, folder / SPLITS_TABLE, base, where | self.settings["finetune"])

    def pool_scores(self, tuner: FineTuner) -> Path:
        """Only clips that are new, or whose data has changed, are scored. Coreset needs the base set too."""
        splits = ("base", "pool") if self.settings["select"].get("method") == "coreset" else ("pool",)
        path, pool = self.stages.folder / "scores.parquet", tuner.clips_of(*splits)
        contents = tuner.contents(pool)
        parts: list[pd.DataFrame] = []
        if self.stages.begin("score the pool", {"base planner": tuner.base.fingerprint}) and path.exists():
            earlier = read_table(path, "scores", ["clip_id", _CONTENT])
            parts.append(earlier[earlier["clip_id"].map(contents) == earlier[_CONTENT]])
        unscored = contents.keys() - {clip for part in parts for clip in part["clip_id"]}
        if unscored:
            with self.progress("Scoring the pool") as on_progress:
                new = tuner.score(tuner.base.folder, pool[pool["clip_id"].isin(unscored)], on_progress)
            parts.append(new.assign(**{_CONTENT: new["clip_id"].map(contents)}))
        write_table(pd.concat(parts, ignore_index=True), path)
        self.stages.finish("score the pool")
        return path

    def pilots(self, tuner: FineTuner, domains: Domains, scores: Path) -> Pilots | None:
        path, settings = self.stages.folder / "pilots", self.settings["pilot"]
        method = self.settings["select"].get("method", "default")
        if method in BASELINES:
            return None
        self.stages.begin("pilot", tuner.identity("validation") | settings | {"method": method}, path)
        if (path / PILOTS_MANIFEST).exists() and not _still_apply(Pilots.load(path), domains.table, scores):
            logger.info("The domains, the pool or its scores have changed, so the pilots are planned again.")
            self.stages.set_aside(path, label="pilot-outdated")
        with self.progress("Pilots") as on_progress:
            pilots = pilot(
                domains,
                path,
                scores=scores,
                method=method,
                sizes=settings.get("sizes", PILOT_SIZES),
                seeds=settings.get("seeds", [0]),
                splits=tuner.splits,
                drives=self.drives,
                planner=tuner.base.folder,
                training=tuner.options,
                on_progress=on_progress,
            )
        if pilots.failed:
            raise TrainingError(f"Pilots failed, and running again retries them: {dict(pilots.failed)}")
        self.stages.finish("pilot")
        return pilots

    def selection(self, domains: Domains, budget: int, **inputs: Any) -> Selection:
        self.stages.begin("select", {"budget": budget, **self.settings["select"]})
        selection = select(domains, budget, **inputs, **self.settings["select"])
        write_table(selection.table, self.stages.folder / "selection.csv")
        self.stages.finish("select")
        return selection

    def outcome(self, tuner: FineTuner, selection: Selection) -> Outcome:
        seed = self.settings["train"].get("seed", 0)

        def tested(added: pd.DataFrame, name: str, result: str) -> pd.DataFrame:
            with self.progress(f"Training the {name.replace('-', ' ')}") as on_progress:
                planner = tuner.train(added, self.stages.folder / name, seed, on_progress)
            path = self.stages.folder / "test" / f"{result}.parquet"

            def score() -> None:
                write_table(tuner.score(planner, tuner.clips_of("test")), path)

            self.stages.do(
                f"test the {name}", inputs | {"planner": Planner.read(planner).fingerprint}, [path], score
            )
            return read_table(path, "test scores")

        inputs = tuner.identity("test")
        before = tested(selection.table[:0], "control-planner", "before")
        return compare_on_test(before, tested(selection.table, "planner", "after"), tuner.splits)


def _still_apply(pilots: Pilots, clips: pd.DataFrame, scores: Path) -> bool:
    try:
        pool = clips[clips["split"] == "pool"]
        pilots.following(clips).check_drawn_from(pool, pilots.made_for)
    except InputError:
        return False
    return pilots.ranking.has_scores_of(pilots.ranking.scored(clips, scores, pilots.rule, "clip_id"))
