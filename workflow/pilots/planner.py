"""Run pilots with our own planner: fine-tune it for each, and score it on the validation set."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...common.files import StrPath
from ...common.keys import code_digest, without_defaults
from ...common.store import read_manifest, write_manifest
from ...drives.domain_table import DomainsSource, read_domain_table
from ...drives.held_out import split_of_drives, stated_splits
from ...drives.splits import read_splits
from ...selection.pilots.folder import Pilots
from ...selection.pilots.results import RESULT
from ...tables.io import TableSource, describe, write_table
from ...training.planner import MANIFEST
from ...training.train import train
from ..splits import fair_split
from ..stages import SPLITS_TABLE
from ..trainers.hydra import TRIAL_CODE, FineTuner, OnProgress, whereabouts
from ..trainers.trials import Trial, run_trials, worker_processes

logger = logging.getLogger(__name__)

_TRAINER, _FORMAT = "trainer.json", 1


def train_pilots(
    pilots: Pilots,
    folder: Path,
    seeds: Mapping[str, int],
    drives: StrPath,
    splits: TableSource,
    base: StrPath | None,
    options: Mapping[str, Any],
    jobs: int,
    on_progress: OnProgress,
) -> dict[str, str]:
    """Train each run of `seeds`, and leave its result beside its clip list. Returns the failures' reasons."""
    if lacking := {"base", "validation"}.difference(read_splits(splits)["split"]):
        raise InputError(
            f"{describe(splits, 'splits')} has no {' or '.join(sorted(lacking))} clips. "
            "Run `split` with larger shares or another `seed=`."
        )
    has_results = bool(pilots.table["score"].notna().any())
    if base is None:
        base = folder / "base-planner"
        # Finished pilots were measured against this very planner, so it is never trained again under them.
        if not (has_results and (base / MANIFEST).exists()):
            logger.info("No `planner=`, so the base planner is trained on the base set first.")
            train(drives, splits, base, **whereabouts(options))
    tuner = FineTuner(drives, splits, Path(base), options)
    identity = tuner.identity("validation")
    if has_results and (changed := trainer_changes(folder, identity, tuner.defaults)):
        raise InputError(
            f"The {' and '.join(changed)} changed since the pilots in {folder} were trained, "
            "so new ones would not compare with them. Choose a new folder."
        )
    code = _trainer_of(folder).get("code") if has_results else code_digest(TRIAL_CODE)
    write_manifest(folder / _TRAINER, _FORMAT, identity | {"code": code})

    trials = {run: Trial(pilots.clip_lists[run], seed) for run, seed in seeds.items()}
    failed: dict[str, str] = {}
    with worker_processes(jobs) as workers:
        for run, result in run_trials(tuner, trials, "validation", folder, workers, on_progress):
            if isinstance(result, RuntimeError):
                failed[run] = str(result)
            else:
                write_table(result, folder / run / RESULT)
    return failed


def splits_for(domains: DomainsSource, folder: Path, id_column: str) -> TableSource:
    """Where the user gives none: the clips' own, else those of the folder, made now if need be."""
    clips, path = read_domain_table(domains, id_column), folder / SPLITS_TABLE
    if (stated_splits(clips) == "base").any():
        own = stated_splits(clips).fillna(split_of_drives(clips)).fillna("pool")
        return clips.filter(["clip_id", "drive_id", "log_name", "tokens"]).assign(split=own)
    if not path.exists():
        logger.warning(f"No `splits=`, so the drives are split now. Train your base planner by {path}.")
        write_table(fair_split(clips, {}), path)
    return path


def trainer_changes(folder: Path, identity: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """The parts of a `FineTuner.identity` that differ from what trained the folder's pilots."""
    before = without_defaults(_trainer_of(folder), defaults)
    return [name for name, value in identity.items() if before.get(name, value) != value]


def is_from_other_code(folder: Path) -> bool:
    return _trainer_of(folder).get("code") != code_digest(TRIAL_CODE)


def _trainer_of(folder: Path) -> dict[str, Any]:
    return read_manifest(folder / _TRAINER, _FORMAT) if (folder / _TRAINER).exists() else {}
