"""The stages of a run. Each reuses what the run folder already holds for the same inputs."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ..captioning.job import caption
from ..clustering.assignment import assign
from ..clustering.discovery import cluster
from ..clustering.domains import Domains
from ..drives.domain_table import PILOT_SIZES
from ..drives.errors import InputError
from ..drives.splits import read_splits
from ..drives.tables import read_table, write_table
from ..selection.pilot_folder import PILOTS_MANIFEST, Pilots
from ..selection.pool import pool_marks, pool_of
from ..selection.selector import Selection, select
from ..training.planner_folder import Planner
from ..training.trainer import train
from .fine_tuning import FineTuner, whereabouts
from .outcome import Outcome, compare_on_test
from .piloting import pilot
from .run_config import Config
from .stages import SPLITS_TABLE, Stages, digest

logger = logging.getLogger(__name__)

Progress = Callable[[str], AbstractContextManager[Callable[[int, int], None] | None]]
"""Given a stage's name, yields the `(done, total)` callback for that stage."""


@dataclass(frozen=True)
class Steps:
    drives: Path
    stages: Stages
    settings: Config
    progress: Progress

    def captions(self) -> pd.DataFrame:
        path, settings = self.stages.folder / "captions.parquet", self.settings["caption"]
        wording = {name: value for name, value in settings.items() if name != "batch_size"}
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
        """Found once. Later clips are assigned to them, and a user's renames and merges stay."""
        path, settings = self.stages.folder / "domains", self.settings["cluster"]
        source = self.stages.record_of("caption").get("inputs") if not settings.get("by") else None
        metadata = self.settings["drives"].get("metadata")
        inputs = {
            **settings,
            "captions": source,
            "metadata": metadata and settings.get("by") and digest(metadata),
        }
        largest = max(self.settings["pilot"].get("sizes", PILOT_SIZES))
        self.stages.do(
            "cluster", inputs, [path], lambda: cluster(clips, **settings, pilot_size=largest).save(path)
        )
        domains = Domains.load(path)
        if not clips["clip_id"].isin(domains.table["clip_id"]).all():
            assignment = assign(domains, clips)
            logger.info(" ".join(assignment.findings()))
            domains = assignment.updated()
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
        """Only clips that this base planner has not been scored on are scored."""
        path, pool = self.stages.folder / "scores.parquet", tuner.clips_of("pool")
        is_current = self.stages.begin(
            "score the pool", {"base planner": Planner.read(tuner.base).fingerprint}
        )
        earlier = [read_table(path, "scores")] if is_current and path.exists() else []
        waiting = pool[~pool["clip_id"].isin(earlier[0]["clip_id"])] if earlier else pool
        if self.stages.record_of("score the pool").get("pool") != (mark := digest(pool)) or not earlier:
            with self.progress("Scoring the pool") as on_progress:
                new = [tuner.score(tuner.base, waiting, on_progress)] if len(waiting) else []
            write_table(pd.concat([*earlier, *new], ignore_index=True), path)
            self.stages.finish("score the pool", pool=mark)
        return path

    def pilots(self, tuner: FineTuner, domains: Domains, scores: Path) -> Pilots:
        path, settings = self.stages.folder / "pilots", self.settings["pilot"]
        self.stages.begin("pilot", tuner.identity("validation"), path)
        if (path / PILOTS_MANIFEST).exists():
            try:
                earlier = Pilots.load(path).following(domains.table)
                earlier.check_drawn_from(
                    pool_of(domains.table, pool_marks(domains.table, tuner.splits, ())), domains.table
                )
            except InputError:
                logger.info("The domains or the pool have changed, so the pilots run again.")
                self.stages.set_aside(path)
        with self.progress("Pilots") as on_progress:
            pilots = pilot(
                domains,
                path,
                scores=scores,
                sizes=settings.get("sizes", PILOT_SIZES),
                seeds=settings.get("seeds", [0]),
                splits=tuner.splits,
                drives=self.drives,
                planner=tuner.base,
                training=tuner.options,
                on_progress=on_progress,
            )
        if pilots.failed:
            raise RuntimeError(f"Pilots failed, and running again retries them: {dict(pilots.failed)}")
        self.stages.finish("pilot", **settings)
        return pilots

    def selection(self, domains: Domains, budget: int, **inputs: Any) -> Selection:
        self.stages.begin("select", {"budget": budget, **self.settings["select"]})
        selection = select(domains, budget, **inputs, **self.settings["select"])
        write_table(selection.table, self.stages.folder / "selection.csv")
        self.stages.finish("select")
        return selection

    def outcome(self, tuner: FineTuner, selection: Selection) -> Outcome:
        seed = self.settings["train"].get("seed", 0)

        def tested(stage: str, added: pd.DataFrame, planner: str, result: str) -> pd.DataFrame:
            folder, path = self.stages.folder / planner, self.stages.folder / "test" / f"{result}.parquet"

            def work() -> None:
                with self.progress(f"Training the {planner.replace('-', ' ')}") as on_progress:
                    tuner.train(added, folder, seed, on_progress)
                write_table(tuner.score(folder, tuner.clips_of("test")), path)

            inputs = {**tuner.identity("test"), "added clips": digest(added.filter(["clip_id", "tokens"]))}
            self.stages.do(stage, inputs, [folder, path], work)
            return read_table(path, "test scores")

        before = tested("train the control", selection.table[:0], "control-planner", "before")
        after = tested("train the planner", selection.table, "planner", "after")
        return compare_on_test(before, after, read_splits(tuner.splits))
