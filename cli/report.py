"""The `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def report(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="A folder that `cluster`, `run` or `compare` wrote.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: DIR/report.html.")] = None,
    selection: Annotated[
        list[Path] | None,
        Option(
            metavar="TABLE",
            help="The table that `select` wrote: shows the picks. Repeat it with a file of what "
            "`select --json` printed, for the curves. A run has its own.",
        ),
    ] = None,
    drives: Annotated[
        Path | None, Option(help="Where the drives are, for the pictures, if they have moved.")
    ] = None,
) -> None:
    """Write one offline HTML page: search the clips, and see the domains, picks and results."""
    from ..workflow.report.page import report as write_report

    print(write_report(folder, output, selection=selection or None, drives=drives))
