"""The `export` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .terminal import print_table, say


def export(
    table: Annotated[Path, Argument(metavar="TABLE", help="A selection, or a pilot folder.")],
    output: options.OutputFolder,
    format: Annotated[str, Option(help="navsim: splits that NAVSIM and GTRS load.")] = "navsim",
    splits: Annotated[
        Path | None, Option(help="Adds the base set, and exports each split. Default: the run folder's.")
    ] = None,
    drives: Annotated[Path | None, Option(help="The OpenScene root, if the tables have no tokens.")] = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
) -> None:
    """Hand a selection, or each pilot, to NAVSIM or GTRS."""
    keywords = dict(locals())  # The flags are the keywords of the function.
    from ..workflow.export import export as export_clips

    written = export_clips(**keywords)
    print_table(["Name", "Clips", "Tokens", "Logs"], written.to_numpy().tolist())
    folder = shlex.quote(str(output.absolute()))
    say(f"To train on one, give NAVSIM: --config-dir {folder} train_test_split=NAME +log_split=NAME")
