"""The run folder's record of each stage's inputs and settings, so that a rerun does only what changed."""

import json
import logging
from collections.abc import Callable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any

from ...common.keys import digest, without_defaults
from ...common.store import write_manifest
from ..folders import FORMAT, RUN_MANIFEST, read_record

logger = logging.getLogger(__name__)


class Stages:
    """The stages in `run.json`, and the outputs in `earlier/` that other settings made.

    A stage's `inputs` are JSON values by name. Those that equal their `defaults` are not recorded, so that
    writing a default out changes nothing.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._records: dict[str, Any] = read_record(folder, RUN_MANIFEST).get("stages", {})
        # Version 0.1.0 recorded this input. Now the domains' own table says which captions they came from.
        self.inputs_of("cluster").pop("captions", None)

    def record_of(self, stage: str) -> Mapping[str, Any]:
        return self._records.get(stage, {})

    def inputs_of(self, stage: str) -> dict[str, Any]:
        return self.record_of(stage).get("inputs", {})

    def changes(self, stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> list[str]:
        """The names of the inputs that differ from the recorded ones. None do if the stage is new."""
        now = _effective(inputs, defaults)
        before = _effective(self.record_of(stage).get("inputs", inputs), defaults)
        return sorted(name for name in {*now, *before} if now.get(name) != before.get(name))

    def begin(self, stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> None:
        """Record a stage's inputs, and log those that changed."""
        if changed := self.changes(stage, inputs, defaults):
            logger.info(f"Changed for {stage}: {', '.join(changed)}.")
        elif stage in self._records:
            return
        self._save(stage, inputs=_effective(inputs, defaults), finished=False)

    def finish(self, stage: str, **notes: Any) -> None:
        self._save(stage, **{**self._records[stage], **notes, "finished": True})

    def conclude(self, result: Mapping[str, Any]) -> None:
        """Store what the run found. Any stage that begins anew removes it."""
        write_manifest(self.folder / RUN_MANIFEST, FORMAT, {"stages": self._records, "result": result})

    def keep_matching(self, matches: Callable[[Path], bool], *outputs: Path, label: str) -> None:
        """Move costly outputs to `earlier/` unless they match the settings, and bring back any that do.

        `matches` is asked about the first output, wherever that lies. The others go with it.
        """
        if any(map(Path.exists, outputs)) and matches(outputs[0]):
            return
        archives = sorted(self.folder.glob("earlier/*/"))
        self.set_aside(*outputs, label=label)
        for archive in archives:
            kept = [archive / output.name for output in outputs if (archive / output.name).exists()]
            if kept and matches(archive / outputs[0].name):
                for path in kept:
                    path.rename(self.folder / path.name)
                logger.info(f"Took {outputs[0].name} back from {archive}, as it matches these settings.")
                return

    def set_aside(self, *outputs: Path, label: str) -> None:
        """Move the outputs to `earlier/LABEL`, which is numbered if that is taken."""
        names = chain([label], (f"{label}-{number}" for number in count(2)))
        archives = (self.folder / "earlier" / name for name in names)
        archive = next(archive for archive in archives if not any(archive.glob("*")))
        for output in filter(Path.exists, outputs):
            archive.mkdir(parents=True, exist_ok=True)
            output.rename(archive / output.name)
            logger.info(f"Moved the earlier {output.name} to {archive}.")

    def _save(self, stage: str, **record: Any) -> None:
        self._records[stage] = record
        write_manifest(self.folder / RUN_MANIFEST, FORMAT, {"stages": self._records})


def _effective(inputs: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """As `run.json` would give them back, with paths as text and tuples as lists."""
    return without_defaults(json.loads(json.dumps(inputs, default=str)), defaults)


def label_of(stage: str, inputs: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> str:
    """The folder in `earlier/` for what a stage made of these inputs."""
    return f"{stage}-{digest(_effective(inputs, defaults))[:8]}"
