"""The commands that run the whole loop: `run` and `demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options
from .domains import print_domains
from .footage import exit_if_failed
from .selection import print_selection
from .terminal import progress

if TYPE_CHECKING:
    from ..workflow.whole_run import Run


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
    from ..workflow.whole_run import run as run_loop

    _print_run(run_loop(drives, budget, output, config=config, splits=splits, progress=progress))


def demo(output: options.OutputFolder = Path("demo-run")) -> None:
    """Generate simulated drives and run the whole loop on them, on a CPU."""
    from ..workflow.demo import demo as run_demo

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
