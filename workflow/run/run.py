"""The whole loop in one folder: from drives to domains, pilots, a selection, a planner and a report."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...captioning.video.frames import images_of
from ...clustering.domains import Domains
from ...common import display
from ...common.errors import InputError, counted
from ...common.files import StrPath
from ...common.store import locked_folder
from ...drives.clips import clips as list_clips
from ...drives.openscene.root import is_openscene_root
from ...drives.splits import read_splits
from ...sandbox.generate import MANIFEST as SANDBOX_MANIFEST
from ...sandbox.generate import write_sandbox
from ...selection.result import Selection
from ...selection.select import check_request
from ...tables.io import TableSource
from ..outcome import Outcome
from ..report.page import report
from ..splits import footage_splits, run_splits
from ..stages import Progress, Stages, check_run_folder
from .config import read_config
from .steps import Steps

logger = logging.getLogger(__name__)

CLIPS, BUDGET = 150, 40
CONFIG = {
    "caption": {"backend": "transformers", "frame_size": 384},
    "cluster": {"k": 4},
    "split": {"base": 0.1, "validation": 0.15, "test": 0.15},
    "pilot": {"sizes": [6, 15]},
}


@dataclass(frozen=True, repr=False)
class Run:
    domains: Domains
    selection: Selection
    outcome: Outcome | None
    """None for plain videos, on which no planner can be trained."""
    simulated: bool
    report: Path
    failed: dict[str, str]
    """Drives and clips that could not be captioned, with the reasons."""

    def __repr__(self) -> str:
        return "\n\n".join(
            str(part) for part in (self.domains, self.selection, self.outcome, self.report) if part
        )

    def _repr_html_(self) -> str:
        return display.card(
            "A run on simulated drives" if self.simulated else "A run",
            self.domains._repr_html_(),
            self.selection._repr_html_(),
            self.outcome,
            display.table({"Not captioned": name, "Reason": reason} for name, reason in self.failed.items()),
            f"Report: {self.report}",
        )


def run(
    drives: StrPath,
    budget: int,
    output: StrPath,
    *,
    config: Mapping[str, Mapping[str, Any]] | StrPath | None = None,
    splits: TableSource | None = None,
    progress: Progress = lambda stage: nullcontext(),
) -> Run:
    """Caption, cluster, train the base planner, score the pool, pilot, select, train and report.

    Calling it again does only what changed, and resumes what was interrupted. `config` has a section of
    settings for each stage, and `splits` replaces the run's own.
    """
    settings, folder = read_config(config), Path(output)
    check_request(budget, settings["select"].get("method", "default"))
    if splits is not None and settings["split"]:
        raise InputError("Both `splits=` and the config's [split] are given. Keep one.")
    check_run_folder(folder)
    with locked_folder(folder):
        steps = Steps(Path(drives), Stages(folder), settings, progress)
        if is_openscene_root(Path(drives)):
            domains, selection, outcome, failed = _with_planner(steps, budget, splits)
        else:
            if splits is not None:
                read_splits(splits)  # A mistake in them should not wait for the captions.
            captions = steps.captions()
            failed, domains = captions.attrs.pop("failed"), steps.domains(captions)
            logger.warning("These drives have no OpenScene logs, so no planner is trained and no pilots run.")
            splits = footage_splits(steps.stages, captions, splits)
            selection, outcome = steps.selection(domains, budget, splits=splits), None
        simulated = Path(drives, SANDBOX_MANIFEST).exists()
        steps.stages.conclude(
            {**selection.to_dict(), "outcome": outcome and asdict(outcome), "simulated": simulated}
        )
        return Run(domains, selection, outcome, simulated, report(folder), failed)


def _with_planner(
    steps: Steps, budget: int, own_splits: TableSource | None
) -> tuple[Domains, Selection, Outcome, dict[str, str]]:
    settings = steps.settings
    clips = list_clips(steps.drives, **settings["drives"])
    narrowing = {name: settings["drives"].get(name) for name in ("data_split", "scene_filter")}
    splits = run_splits(steps.stages, clips, own_splits, settings["split"], narrowing)
    if budget > (pool := int((splits["split"] == "pool").sum())):
        raise InputError(
            f"The budget of {budget:,} is above the pool's {counted(pool, 'clip')}. Lower `budget=`."
        )
    if not settings["cluster"].get("by") and not any(map(images_of, clips.to_dict("records"))):
        logger.warning("These drives have no front images to caption, so the domains are their cities.")
        settings["cluster"] = {"by": "city"}
    described = clips if settings["cluster"].get("by") else steps.captions()
    failed = described.attrs.pop("failed")
    # With its split in the table, `select` and `pilot` on this folder's domains keep held-out clips out too.
    domains = steps.domains(
        described.drop(columns="split", errors="ignore").merge(splits[["clip_id", "split"]])
    )
    tuner = steps.base_planner()
    scores = steps.pool_scores(tuner)
    pilots = steps.pilots(tuner, domains, scores)
    selection = steps.selection(domains, budget, splits=splits, scores=scores, pilots=pilots)
    return domains, selection, steps.outcome(tuner, selection), failed


def demo(output: StrPath = "demo-run", progress: Progress = lambda stage: nullcontext()) -> Run:
    """Generate simulated drives in `output/drives`, and run the whole loop on them in `output`."""
    drives = Path(output, "drives")
    check_run_folder(Path(output))
    with progress("Generating drives") as on_progress:
        write_sandbox(drives, CLIPS, on_progress=on_progress)
    return run(drives, BUDGET, output, config=CONFIG, progress=progress)
