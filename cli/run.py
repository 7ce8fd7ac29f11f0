"""The commands that run the whole loop, and that generate drives to try it on: `run`, `demo` and `sandbox`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ..common.errors import counted
from . import options
from .domains import print_domains
from .footage import exit_if_failed
from .selection import print_selection
from .terminal import progress

if TYPE_CHECKING:
    from ..workflow.run.run import Run


def run(
    drives: Annotated[
        Path, Argument(metavar="DRIVES", help="An OpenScene root. Plain videos get no planner.")
    ],
    output: options.OutputFolder,
    budget: options.Budget,
    config: Annotated[Path | None, Option(help="A TOML or YAML file with a section for each stage.")] = None,
    splits: Annotated[Path | None, Option(help="Your own base, pool, validation and test sets.")] = None,
) -> None:
    """Go from drives to a trained planner. A rerun does only what changed."""
    from ..workflow.run.run import run as run_loop

    _print_run(run_loop(drives, budget, output, config=config, splits=splits, progress=progress))


def demo(output: options.OutputFolder = Path("demo-run")) -> None:
    """Generate simulated drives and run the whole loop on them, on a CPU."""
    from ..workflow.run.run import demo as run_demo

    _print_run(run_demo(output, progress))


def _print_run(result: Run) -> None:
    print_domains(result.domains)
    print()
    print_selection(result.selection)
    if result.outcome:
        print(
            f"\n{result.outcome}\nBefore is the base planner after the same extra training with no new clips."
        )
    if result.simulated:
        print("The drives are simulated, and so are these figures.")
    print(f"\nReport: {result.report}")
    exit_if_failed(result.failed)


def sandbox(
    output: options.OutputFolder,
    clips: Annotated[
        int, Option(min=1, help="Clips in all. A larger number adds drives to a sandbox.")
    ] = 240,
    seed: options.Seed = 0,
) -> None:
    """Write simulated drives in OpenScene's format, to try every command without a dataset."""
    from ..sandbox.generate import write_sandbox

    with progress("Generating clips") as on_progress:
        table = write_sandbox(output, clips, seed, on_progress)
    drives = counted(table["drive_id"].nunique(), "drive")
    print(f"{counted(len(table), 'simulated clip')} of {drives} in {output}")
