"""The run folder's record of each stage's inputs and settings, so that a rerun does only what changed."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..drives.errors import InputError
from ..drives.files import read_manifest, write_manifest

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

    def record_of(self, stage: str) -> Mapping[str, Any]:
        return self._records.get(stage, {})

    def begin(self, stage: str, inputs: Mapping[str, Any], *costly: Path) -> bool:
        """Note a stage's inputs, and say whether it has finished with these before.

        `costly` outputs that were made from other inputs are moved to `earlier/`, and come back with them.
        """
        inputs = json.loads(json.dumps(inputs, default=str))
        record = self._records.get(stage)
        if record and record["inputs"] == inputs:
            return record["finished"]
        if record:
            changed = sorted(
                name
                for name in {*inputs, *record["inputs"]}
                if inputs.get(name) != record["inputs"].get(name)
            )
            logger.info(f"Changed for {stage}: {', '.join(changed)}.")
            self.set_aside(*costly, label=_label(stage, record["inputs"]))
            for output in costly:
                if (kept := self.folder / "earlier" / _label(stage, inputs) / output.name).exists():
                    kept.rename(output)
                    logger.info(f"Took {output.name} back from {kept.parent}, as it had these inputs.")
        self._save(stage, inputs=inputs, finished=False)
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

    def set_aside(self, *outputs: Path, label: str) -> None:
        for output in filter(Path.exists, outputs):
            names = chain([label], (f"{label}-{number}" for number in count(2)))
            places = (self.folder / "earlier" / name / output.name for name in names)
            place = next(place for place in places if not place.exists())
            place.parent.mkdir(parents=True, exist_ok=True)
            output.rename(place)
            logger.info(f"Moved the earlier {output.name} to {place}.")

    def _save(self, stage: str, **record: Any) -> None:
        self._records[stage] = record
        write_manifest(self.folder / RUN_MANIFEST, _FORMAT, {"stages": self._records})


def _label(stage: str, inputs: Mapping[str, Any]) -> str:
    return f"{stage}-{hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:8]}"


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
