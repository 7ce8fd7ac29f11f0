"""The `sandbox` command."""

from typing import Annotated

from typer import Option

from ..drives.errors import counted
from . import options
from .terminal import progress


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
