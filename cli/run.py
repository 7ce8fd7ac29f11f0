"""`run` and `demo`, which run the whole loop, and `sandbox`, which generates drives to try it on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..common.errors import pluralise
from . import options
from .domains import print_domains
from .footage import exit_if_failed
from .pilot import Command, Resubmit
from .selection import print_selection
from .terminal import progress, say

if TYPE_CHECKING:
    from ..workflow.run.run import Run


@contextmanager
def exit_if_pending() -> Iterator[None]:
    """Waiting for a scheduler is neither success nor failure, so it has an exit status of its own."""
    from ..workflow.trainers.trials import PendingError

    try:
        yield
    except PendingError as pending:
        say(pending)
        raise Exit(3) from None


def run(
    drives: Annotated[
        Path, Argument(metavar="DRIVES", help="A dataset, videos, or a table of captions or domains.")
    ],
    output: options.OutputFolder,
    budget: options.Budget,
    config: Annotated[Path | None, Option(help="A TOML or YAML file with a section for each stage.")] = None,
    splits: Annotated[Path | None, Option(help="Your own base, pool, validation and test sets.")] = None,
    command: Command = None,
    jobs: Annotated[int, Option(help="Trainings to run at a time.")] = 1,
    resubmit: Resubmit = False,
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
) -> None:
    """Go from drives to a trained planner. A rerun does only what changed."""
    given = dict(locals())  # The flags are the keywords of the function.

    from ..workflow.run.run import run as run_loop

    with exit_if_pending():
        result = run_loop(**given, progress=progress)
    _print_run(result)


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
    drives = pluralise(table["drive_id"].nunique(), "drive")
    print(f"{pluralise(len(table), 'simulated clip')} of {drives} in {output}")
