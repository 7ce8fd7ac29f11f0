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
        Path | None, Option(help="A file with what `select --json` printed: adds its curves and allocation.")
    ] = None,
) -> None:
    """Write one offline HTML page: the domains, with any selection and comparison."""
    from ..workflow.report.page import report as write_report

    print(write_report(folder, output, selection=selection))
