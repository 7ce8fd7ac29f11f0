"""The commands that start from drives: `clips` and `split`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ..common.errors import pluralise
from . import options
from .outputs import check_output, kind_of, write_output
from .terminal import print_table, say


def clips(
    drives: options.Drives,
    output: options.OutputTable,
    fps: options.Fps = None,
    include: options.Include = None,
    ignore: options.Ignore = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    egos: options.Egos = None,
    metadata: options.Metadata = None,
    group_by: options.GroupBy = None,
) -> None:
    """List the 10 s clips in drives, and check that the drives can be read."""
    given = dict(locals())  # The flags are the keywords of the function.
    del given["output"]

    from ..drives.clips import clips as list_clips

    check_output(output, metadata)
    table = list_clips(**given, earlier=output if kind_of(output) == "clips" else None)
    write_output(table, output, also="clips")
    hours = (table["end_s"] - table["start_s"]).sum() / 3600
    print(
        f"{pluralise(len(table), 'clip')} of {pluralise(table['drive_id'].nunique(), 'drive')}, "
        f"{hours:.2f} h, in {output}"
    )
    exit_if_failed(table.attrs["failed"])


def exit_if_failed(failed: dict[str, str], listing: Path | None = None) -> None:
    if failed:
        where = f"above and in {listing}" if listing else "above"
        say(f"{len(failed):,} of the drives and clips failed, as listed {where}. A rerun tries them again.")
        raise Exit(1)


def split(
    clips: Annotated[Path, Argument(metavar="CLIPS", help="A table with clip_id and drive_id.")],
    output: options.OutputTable,
    base: Annotated[float, Option(help="Clips in the base set, or below 1 its share of the drives.")],
    validation: Annotated[
        float | None,
        Option(help="The share of drives that judge the pilots. Default: the clips' own, or 0.1."),
    ] = None,
    test: Annotated[
        float | None, Option(help="The share of drives kept for the result. Default: the clips' own, or 0.1.")
    ] = None,
    seed: options.Seed = 0,
    group_by: options.GroupBy = None,
    id_column: options.IdColumn = "clip_id",
    overwrite: Annotated[
        bool,
        Option("--overwrite", help="Draw all splits again. By default, the output's drives keep theirs."),
    ] = False,
) -> None:
    """Split clips into base, pool, validation and test, keeping each drive whole."""
    given = dict(locals())  # The flags are the keywords of the function.
    del given["output"], given["overwrite"]

    from ..common.store import lock_file
    from ..drives.held_out import SPLITS
    from ..drives.splits import split as split_clips

    check_output(output, clips)
    with lock_file(output):
        earlier = output if kind_of(output) == "splits" and not overwrite else None
        table = split_clips(**given, earlier=earlier)
        write_output(table, output, also="splits")
    drives = {name: table["drive_id"][table["split"] == name] for name in SPLITS}
    print_table(
        ["Split", "Clips", "Drives"],
        [(name, f"{len(ids):,}", f"{ids.nunique():,}") for name, ids in drives.items()],
    )
