"""The run folder's record of each stage's inputs and settings, so that a rerun does only what changed."""

import json
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.keys import digest, without_defaults
from ..common.store import read_manifest, write_manifest

logger = logging.getLogger(__name__)

Progress = Callable[[str], AbstractContextManager[Callable[[int, int], None] | None]]
"""Given a stage's name, yields the `(done, total)` callback for that stage."""

RUN_MANIFEST = "run.json"
SPLITS_TABLE = "splits.csv"
_FORMAT = 1
_OWN_NAMES = {"domains", "pilots", "planner", "base-planner", "control-planner", "test", "cache"}
_OWN_NAMES |= {SPLITS_TABLE, "scores.parquet", "selection.csv", "report.html"}


class Stages:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        manifest = folder / RUN_MANIFEST
        self._records: dict[str, Any] = (
            read_manifest(manifest, _FORMAT)["stages"] if manifest.exists() else {}
        )
        # The domains themselves say which captions they were found in.
        self.record_of("cluster").get("inputs", {}).pop("captions", None)

    def record_of(self, stage: str) -> Mapping[str, Any]:
        return self._records.get(stage, {})

    def changes(self, stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> list[str]:
        """The inputs that differ from those of the stage's last time."""
        now = _effective(inputs, defaults)
        before = _effective(self.record_of(stage).get("inputs", inputs), defaults)
        return sorted(name for name in {*now, *before} if now.get(name) != before.get(name))

    def begin(self, stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> bool:
        """Note a stage's inputs, and say whether it has finished with these before."""
        if changed := self.changes(stage, inputs, defaults):
            logger.info(f"Changed for {stage}: {', '.join(changed)}.")
        elif stage in self._records:
            return self._records[stage]["finished"]
        self._save(stage, inputs=_effective(inputs, defaults), finished=False)
        return False

    def finish(self, stage: str, **notes: Any) -> None:
        self._save(stage, **{**self._records[stage], **notes, "finished": True})

    def do(
        self, stage: str, inputs: Mapping[str, Any], outputs: list[Path], work: Callable[[], object]
    ) -> None:
        """Call `work`, unless it has made `outputs` from these inputs before."""
        if self.begin(stage, inputs) and all(map(Path.exists, outputs)):
            logger.info(f"Up to date: {stage}.")
            return
        logger.info(f"Working on: {stage}.")
        start = time.monotonic()
        work()
        self.finish(stage, seconds=round(time.monotonic() - start, 1))

    def conclude(self, result: Mapping[str, Any]) -> None:
        """Store what the run found. Any stage that begins anew removes it."""
        write_manifest(self.folder / RUN_MANIFEST, _FORMAT, {"stages": self._records, "result": result})

    def keep_fitting(self, fits: Callable[[Path], bool], *outputs: Path, label: str) -> None:
        """Move costly outputs to `earlier/` unless they fit, and bring back any from there that do.

        `fits` is asked about the first output, wherever that lies. The others go with it.
        """
        if any(map(Path.exists, outputs)) and fits(outputs[0]):
            return
        shelves = sorted(self.folder.glob("earlier/*/"))
        self.set_aside(*outputs, label=label)
        for shelf in shelves:
            kept = [shelf / output.name for output in outputs if (shelf / output.name).exists()]
            if kept and fits(shelf / outputs[0].name):
                for path in kept:
                    path.rename(self.folder / path.name)
                logger.info(f"Took {outputs[0].name} back from {shelf}, as it fits these settings.")
                return

    def set_aside(self, *outputs: Path, label: str) -> None:
        names = chain([label], (f"{label}-{number}" for number in count(2)))
        shelves = (self.folder / "earlier" / name for name in names)
        shelf = next(shelf for shelf in shelves if not any(shelf.glob("*")))
        for output in filter(Path.exists, outputs):
            shelf.mkdir(parents=True, exist_ok=True)
            output.rename(shelf / output.name)
            logger.info(f"Moved the earlier {output.name} to {shelf}.")

    def _save(self, stage: str, **record: Any) -> None:
        self._records[stage] = record
        write_manifest(self.folder / RUN_MANIFEST, _FORMAT, {"stages": self._records})


def _effective(inputs: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return without_defaults(json.loads(json.dumps(inputs, default=str)), defaults)


def label_of(stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> str:
    """The folder in `earlier/` for what a stage made of these inputs."""
    return f"{stage}-{digest(_effective(inputs, defaults))[:8]}"


def result_of(folder: Path) -> dict[str, Any] | None:
    """What the run in this folder found, if there is one and it has finished."""
    manifest = folder / RUN_MANIFEST
    return read_manifest(manifest, _FORMAT).get("result") if manifest.exists() else None


def check_run_folder(folder: Path) -> None:
    """Refuse a folder in which a run would overwrite files that it did not write."""
    if (folder / RUN_MANIFEST).exists():
        return
    if taken := sorted(path.name for path in folder.glob("*") if path.name in _OWN_NAMES):
        raise InputError(
            f"{folder} already holds {', '.join(taken)}, from something else. Choose a new folder."
        )
