"""The whole loop in one folder: from drives to domains, pilots, a selection, a planner and a report."""

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...clustering.domains import Domains
from ...common import display
from ...common.files import StrPath
from ...common.store import lock_folder
from ...drives.dataset import Dataset
from ...sandbox.generate import write_sandbox
from ...selection.methods.method import Method, find_method
from ...selection.result import Selection
from ...tables.io import TableSource
from ..clips import DrivesSource, given_splits, is_simulated, open_drives
from ..folders import Outcome, check_run_folder
from ..report.page import report
from ..trainers.base import Trainer
from ..trainers.trials import Progress
from ..trainers.workers import on_first_rank
from .config import RunConfig, read_config
from .data import DataSteps
from .stages import Stages
from .steps import TrainingSteps, select_clips

logger = logging.getLogger(__name__)

_DEMO_CLIPS, _DEMO_BUDGET = 150, 40
_DEMO_CONFIG = {
    "caption": {"backend": "transformers", "frame_size": 384},
    "cluster": {"k": 4},
    "split": {"base": 0.1, "validation": 0.15, "test": 0.15},
    "pilot": {"sizes": [6, 15]},
}


@dataclass(frozen=True, repr=False)
class Run:
    """What `run` found. All of it is also in the output folder.

    Attributes:
        domains: The clips and their domains, as `cluster` returns them.
        selection: The clips to train on, with their allocation and forecast, as `select` returns them.
        outcome: The test score `before` and `after` adding the selection. None if there was no trainer.
        simulated: Whether the drives are the sandbox's.
        report: The path of `report.html`.
        failed: The drives and clips that could not be read or captioned, each with the reason.
    """

    domains: Domains
    selection: Selection
    outcome: Outcome | None
    simulated: bool
    report: Path
    failed: dict[str, str]

    @property
    def planner(self) -> Path:
        """The folder of the Hydra-MDP planner that was fine-tuned on the selection."""
        return self.report.parent / "planner"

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


@on_first_rank()
def run(
    drives: DrivesSource,
    budget: int,
    output: StrPath,
    *,
    config: Mapping[str, Mapping[str, Any]] | StrPath | None = None,
    splits: TableSource | None = None,
    egos: str | None = None,
    method: str | Method | None = None,
    command: str | None = None,
    trainer: Trainer | Callable[..., Any] | None = None,
    jobs: int | None = None,
    ray: bool = False,
    resubmit: bool = False,
    score_column: str = "score",
    lower_is_better: bool = False,
    progress: Progress = lambda stage: nullcontext(),
) -> Run:
    """Caption, cluster, train the base planner, score the pool, pilot, select, train and report.

    `drives` is a dataset, plain footage, or a table with captions or domains. `config` has a section of
    settings for each stage. `splits` replaces the run's own, and `egos` and `method` the config's.

    The trainer is your `command` or `trainer`, as for `pilot`, or else Hydra-MDP, which needs a dataset.
    `jobs` and `ray` are as for `pilot` too.

    Calling it again does only what changed, and resumes what was interrupted. It raises `PendingError` while
    a scheduler has trainings, and `TrainingError` if any failed.
    """
    sections, folder = read_config(config), Path(output)
    configured_method = sections["select"].pop("method", "default")
    method = find_method(method or configured_method)
    if egos:
        sections["drives"]["egos"] = egos
    options = RunConfig.from_arguments(locals() | sections)
    check_run_folder(folder)
    source, listing = open_drives(drives, options.drives, given_splits(splits, folder))
    cache = {} if options.has_own_trainer else {"cache": folder / "cache"}
    base_training = {name: value for name, value in options.train.items() if name != "seed"}
    trainer = options.choose_trainer(source, cache | options.finetune, base_training)
    with lock_folder(folder):
        stages = Stages(folder)
        clips, domains, failed = DataSteps(options, stages, source, listing, trainer, progress).prepare()
        if trainer and clips is not None:
            with options.start_workers(folder) as workers:
                steps = TrainingSteps(options, stages, trainer, workers, progress)
                selection, outcome = steps.run(clips, domains)
        else:
            logger.warning(
                "These drives have no logs, so no planner is trained. To train yours, give `command=`."
            )
            selection, outcome = select_clips(options, stages, domains, clips), None
        simulated = is_simulated(drives)
        stages.conclude(
            {**selection.to_dict(), "outcome": outcome and asdict(outcome), "simulated": simulated}
        )
        page = report(folder, drives=source if isinstance(source, Dataset) else None)
        return Run(domains, selection, outcome, simulated, page, failed)


def demo(output: StrPath = "demo-run", progress: Progress = lambda stage: nullcontext()) -> Run:
    """Generate simulated drives in `output/drives`, and run the whole loop on them in `output`."""
    drives = Path(output, "drives")
    check_run_folder(Path(output))
    with progress("Generating drives") as on_progress:
        write_sandbox(drives, _DEMO_CLIPS, on_progress=on_progress)
    return run(drives, _DEMO_BUDGET, output, config=_DEMO_CONFIG, progress=progress)
