"""The stages of a run before any training: splits, captions and domains. Each reuses what it can."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ...captioning.backends.logs_captioner import is_from_logs
from ...captioning.backends.registry import resolve_backend
from ...captioning.config import EXECUTION_OPTIONS, CaptionConfig
from ...captioning.job import caption
from ...captioning.store import SETTING_COLUMNS, CaptionStore, has_other_settings
from ...clustering.assign import assign
from ...clustering.cluster import DEFAULT_K, cluster
from ...clustering.domains import Domains
from ...common.errors import InputError, pluralise
from ...common.keys import without_defaults
from ...common.store import lock_folder
from ...drives.clips import clips as list_clips
from ...drives.dataset import Dataset
from ...drives.domain_table import read_domain_table
from ...drives.splits import read_splits, splits_of
from ...tables.domain_folder import DOMAINS_TABLE
from ...tables.io import write_table
from ..clips import (
    DATASET_OPTIONS,
    SHARES,
    attach_splits,
    draw_splits,
    extend_splits,
    refuse_missing,
    splits_table,
)
from ..folders import SPLITS_TABLE
from ..trainers.base import Trainer
from ..trainers.trials import Progress
from .config import RunConfig, Section
from .stages import Stages, label_of

logger = logging.getLogger(__name__)

_CLUSTER_DEFAULTS = {"k": DEFAULT_K, "features": "tfidf", "recipe": "stable", "seed": 0}
_MIN_CAPTIONS_PER_DOMAIN = 3


@dataclass(frozen=True)
class DataSteps:
    """Turns the drives into splits and domains, in the run's folder."""

    config: RunConfig
    stages: Stages
    drives: Dataset | Path | pd.DataFrame
    listing: Section
    """The options for listing the drives' clips."""
    trainer: Trainer | None
    progress: Progress

    def prepare(self) -> tuple[pd.DataFrame | None, Domains, dict[str, str]]:
        """The clips with their splits, if they have any; their domains; and what could not be read."""
        settings = self.config.cluster
        if self.config.splits is not None:
            read_splits(self.config.splits)  # A mistake in them should not wait for the captions.
        if isinstance(self.drives, pd.DataFrame):
            if self.listing:
                raise InputError("The config's [drives] does not apply to a table of clips. Leave it out.")
            table = self.drives
            settings = settings or ({"by": "domain"} if "domain" in table else {})
        elif isinstance(self.drives, Path):
            table = self._caption()  # Captioning is what lists the clips of footage.
        else:
            table = list_clips(self.drives, **self.listing)
        failed = table.attrs.pop("failed", {})
        clips = self.split(table)
        if isinstance(self.drives, Dataset) and not settings.get("by"):
            table = self._caption()
            failed = table.attrs.pop("failed")
        if self.trainer and clips is not None:
            # With this column, `select` and `pilot` on these domains keep held-out clips out too.
            table = table.drop(columns="split", errors="ignore").merge(clips[["clip_id", "split"]])
        return clips, self._cluster(table, settings), failed

    def split(self, clips: pd.DataFrame) -> pd.DataFrame | None:
        """The clips with their `split`. None if there is no trainer, and the user never asked for splits."""
        path, given = self.stages.folder / SPLITS_TABLE, self.config.splits
        if not (self.trainer or given is not None or self.config.split or path.exists()):
            return None
        used = self.trainer.splits_used if self.trainer else ()
        found, inputs, absent = self._find_splits(clips, path)
        table = attach_splits(clips, found, used, given)
        if path.exists():
            both = read_splits(path, without=["tokens"]).merge(table[["clip_id", "split"]], on="clip_id")
            if (both["split_x"] != both["split_y"]).any():
                self.stages.set_aside(path, label="split")
        write_table(splits_table(table), path)
        self.stages.begin("split", inputs)
        self.stages.finish("split", absent=absent)
        if self.config.budget > (pool := int((table["split"] == "pool").sum())):
            raise InputError(
                f"`budget={self.config.budget}` is above the pool's {pluralise(pool, 'clip')}. Lower it."
            )
        return table

    def _find_splits(self, clips: pd.DataFrame, path: Path) -> tuple[pd.Series, Section, dict[str, str]]:
        """Each clip's split, the stage's inputs, and the splits of stored drives that are not listed now.

        The splits stored at `path` are replaced only by the user's own, or for other settings than last time.
        Options that are left out change nothing: forgetting one must not hand the test drives to training.
        """
        settings, record = self.config.split, self.stages.record_of("split")
        narrowing = {name: self.config.drives.get(name) for name in DATASET_OPTIONS}
        if self.config.splits is not None:
            return splits_of(clips, self.config.splits), {"own": True} | narrowing, {}

        # Version 0.1.0 recorded no such stage for footage, whose splits were always the user's own.
        before = record.get("inputs", {"own": not isinstance(self.drives, Dataset)})
        drawn_with = without_defaults({name: before.get(name) for name in (*SHARES, "seed")}, SHARES)
        are_other = before.get("own") or without_defaults(settings, SHARES) != drawn_with
        if (settings and are_other) or not path.exists():
            # Without a trainer, every set is drawn, so that the splits serve whichever comes later.
            sets = self.trainer.splits_used if self.trainer else tuple(SHARES)
            return draw_splits(clips, sets, settings)["split"], settings | narrowing, {}

        # The stored splits name their egos, and `open_drives` has followed them.
        inputs = before | narrowing | {"egos": narrowing["egos"] or before.get("egos")}
        if self.trainer and self.trainer.splits_used and not self.stages.changes("split", inputs):
            refuse_missing(clips, path)
        found, absent = extend_splits(clips, path, record.get("absent", {}))
        return (found if before.get("own") else found.fillna("pool")), inputs, absent

    def _caption(self) -> pd.DataFrame:
        """Captions the clips that have none. Captions of another config are moved to `earlier/`."""
        path, settings = self.stages.folder / "captions.parquet", self.config.caption
        assert not isinstance(self.drives, pd.DataFrame)
        # First, as a mistake in the settings must not move the captions aside.
        asked = resolve_backend(CaptionConfig(**settings))
        wording = {name: value for name, value in settings.items() if name not in EXECUTION_OPTIONS}
        if not isinstance(asked.backend, str):
            wording["backend"] = asked.model

        def matches(table: Path) -> bool:
            earlier = CaptionStore(table).load()
            return earlier is None or not has_other_settings(earlier, asked)

        # The same config may resolve to another model here, as on a machine without a GPU. The captions then
        # stay where they are, and `caption` refuses to mix models.
        if self.stages.changes("caption", wording):
            label = label_of("caption", self.stages.inputs_of("caption"))
            self.stages.keep_matching(matches, path, path.with_name(f"{path.name}.journal"), label=label)
        self.stages.begin("caption", wording)
        with self.progress("Captioning") as on_progress:
            captions = caption(self.drives, path, **settings, **self.listing, on_progress=on_progress)
        if captions.empty:
            raise InputError("No clip could be captioned, for the reasons above. Mend those, and run again.")
        self.stages.finish("caption")
        return captions

    def _cluster(self, clips: pd.DataFrame, settings: Section) -> Domains:
        """Clusters once. Later runs assign their clips to those domains, so that renames and merges stay."""
        path = self.stages.folder / "domains"
        label = label_of("cluster", settings, _CLUSTER_DEFAULTS)
        before = label_of("cluster", self.stages.inputs_of("cluster"), _CLUSTER_DEFAULTS)

        def matches(folder: Path) -> bool:
            made_by = before if folder == path else folder.parent.name
            if not (made_by.startswith(label) and (folder / DOMAINS_TABLE).exists()):
                return False
            return bool(settings.get("by")) or _captioned_alike(read_domain_table(folder), clips)

        self.stages.keep_matching(matches, path, label=before)
        self.stages.begin("cluster", settings, _CLUSTER_DEFAULTS)
        with lock_folder(path):
            if (path / DOMAINS_TABLE).exists():
                assignment = assign(path, clips)
                if assignment.summary["clips"].any():
                    logger.info(" ".join(assignment.findings()))
                domains = assignment.as_pool()
            else:
                defaults = {} if settings.get("by") else cluster_defaults(clips)
                domains = cluster(clips, **defaults | settings)
            domains.save(path, overwrite=True)
        self.stages.finish("cluster")
        return domains


def cluster_defaults(clips: pd.DataFrame) -> dict[str, Any]:
    """Captions from logs repeat, so a small fleet's may be too few for the usual number of domains."""
    if not is_from_logs(clips) or "caption" not in clips:
        return {}
    distinct = clips["caption"].str.replace(r"\d+", "", regex=True).nunique()  # Numbers are not clustered.
    return {"k": max(1, min(DEFAULT_K, distinct // _MIN_CAPTIONS_PER_DOMAIN))}


def _captioned_alike(before: pd.DataFrame, now: pd.DataFrame) -> bool:
    shared = [name for name in SETTING_COLUMNS if name in before and name in now]
    return all(set(before[name].astype("str")) == set(now[name].astype("str")) for name in shared)
