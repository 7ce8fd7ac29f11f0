"""The stages of a run. Each reuses what the run folder already holds for the same inputs."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ...captioning.config import HOW_IT_RUNS, choose_settings
from ...captioning.job import caption
from ...captioning.store import RECORDED, CaptionStore, has_other_settings
from ...clustering.assign import assign
from ...clustering.cluster import DEFAULT_K, cluster
from ...clustering.domains import Domains
from ...common.errors import InputError, TrainingError
from ...common.keys import PLANNER_CODE, code_digest
from ...common.store import locked_folder
from ...drives.domain_table import PILOT_SIZES, read_domain_table
from ...selection.methods.baselines import BASELINES
from ...selection.pilots.folder import PILOTS_MANIFEST, Pilots
from ...selection.result import Selection
from ...selection.select import select
from ...tables.domain_folder import DOMAINS_TABLE
from ...tables.io import read_table, write_table
from ...training.planner import Planner
from ...training.train import train
from ..outcome import Outcome, compare_on_test
from ..pilots.pilot import pilot
from ..pilots.planner import is_from_other_code, trainer_changes
from ..stages import SPLITS_TABLE, Progress, Stages, label_of
from ..trainers.hydra import FineTuner, whereabouts
from .config import Config

logger = logging.getLogger(__name__)

_CONTENT = "clip_digest"
_CLUSTER_DEFAULTS = {"k": DEFAULT_K, "features": "tfidf", "recipe": "stable", "seed": 0}
_PILOT_DEFAULTS = {"sizes": list(PILOT_SIZES), "seeds": [0]}


@dataclass(frozen=True)
class Steps:
    drives: Path
    stages: Stages
    settings: Config
    progress: Progress

    def captions(self) -> pd.DataFrame:
        path, settings = self.stages.folder / "captions.parquet", self.settings["caption"]
        asked = choose_settings(**settings)  # A mistake in them must not move the captions aside.
        wording = {name: value for name, value in settings.items() if name not in HOW_IT_RUNS}

        def fits(table: Path) -> bool:
            earlier = CaptionStore(table).load()
            return earlier is None or not has_other_settings(earlier, asked)

        # Under the same config, captions of other settings are refused: this machine may lack the GPU.
        if self.stages.changes("caption", wording):
            label = label_of("caption", self.stages.record_of("caption")["inputs"])
            self.stages.keep_fitting(fits, path, path.with_name(f"{path.name}.journal"), label=label)
        self.stages.begin("caption", wording)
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
        label = label_of("cluster", settings, _CLUSTER_DEFAULTS)
        before = label_of("cluster", self.stages.record_of("cluster").get("inputs", {}), _CLUSTER_DEFAULTS)

        def fits(folder: Path) -> bool:
            made_by = before if folder == path else folder.parent.name
            if not (made_by.startswith(label) and (folder / DOMAINS_TABLE).exists()):
                return False
            return bool(settings.get("by")) or _captioned_alike(read_domain_table(folder), clips)

        self.stages.keep_fitting(fits, path, label=before)
        self.stages.begin("cluster", settings, _CLUSTER_DEFAULTS)
        with locked_folder(path):
            if (path / DOMAINS_TABLE).exists():
                assignment = assign(path, clips)
                if assignment.summary["clips"].any():
                    logger.info(" ".join(assignment.findings()))
                domains = assignment.as_pool()
            else:
                largest = max(self.settings["pilot"].get("sizes", PILOT_SIZES))
                domains = cluster(clips, **settings, pilot_size=largest)
            domains.save(path, overwrite=True)
        self.stages.finish("cluster")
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
        inputs = {"base weights": tuner.base.weights_digest, "code": code_digest(PLANNER_CODE)}
        if self.stages.begin("score the pool", inputs) and path.exists():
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
        design = {"method": method, **_PILOT_DEFAULTS, **settings}
        identity = tuner.identity("validation")

        def fits(folder: Path) -> bool:
            changes = trainer_changes(folder, identity, tuner.defaults)
            if not (folder / PILOTS_MANIFEST).exists() or set(changes) - {"base weights"}:
                return False
            stored = Pilots.load(folder)
            if not _are_for(stored, design, domains.table):
                return False
            return _outlast_their_code(folder, stored, domains.table) or (
                not changes and _ranked_by(stored, domains.table, scores)
            )

        self.stages.keep_fitting(fits, path, label="pilot-outdated")
        self.stages.begin("pilot", identity | design, _PILOT_DEFAULTS | tuner.defaults)
        if path.exists() and _outlast_their_code(path, stored := Pilots.load(path), domains.table):
            logger.info(
                f"Keeping the pilots that an earlier drivemosaic trained. To redo them, delete {path}."
            )
            self.stages.finish("pilot")
            return stored
        with self.progress("Pilots") as on_progress:
            pilots = pilot(
                domains,
                path,
                scores=scores,
                **design,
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

            made_by = {"weights": Planner.read(planner).weights_digest, "code": code_digest(PLANNER_CODE)}
            self.stages.do(f"test the {name}", inputs | made_by, [path], score)
            return read_table(path, "test scores")

        inputs = tuner.identity("test")
        before = tested(selection.table[:0], "control-planner", "before")
        return compare_on_test(before, tested(selection.table, "planner", "after"), tuner.splits)


def _captioned_alike(before: pd.DataFrame, now: pd.DataFrame) -> bool:
    shared = [name for name in RECORDED if name in before and name in now]
    return all(set(before[name].astype("str")) == set(now[name].astype("str")) for name in shared)


def _are_for(pilots: Pilots, design: dict[str, Any], clips: pd.DataFrame) -> bool:
    """Whether they have these sizes and seeds at least, and were drawn from this pool and these domains."""
    try:
        pilots.following(clips).check_drawn_from(clips[clips["split"] == "pool"], pilots.made_for)
    except InputError:
        return False
    has_design = set(design["sizes"]) <= set(pilots.sizes) and set(design["seeds"]) <= set(pilots.seeds)
    return has_design and pilots.method == design["method"]


def _ranked_by(pilots: Pilots, clips: pd.DataFrame, scores: Path) -> bool:
    return pilots.ranking.has_scores_of(pilots.ranking.scored(clips, scores, pilots.rule, "clip_id"))


def _outlast_their_code(folder: Path, pilots: Pilots, clips: pd.DataFrame) -> bool:
    """Finished pilots are too costly to redo because new code gave the base other weights or scores."""
    table = pilots.following(clips).table
    is_finished = table["score"].notna().all() and set(
        clips["domain"][clips["split"] == "pool"].dropna()
    ) <= set(table["domain"])
    return bool(is_finished) and is_from_other_code(folder)
