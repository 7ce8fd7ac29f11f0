"""The `export` command."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..common.errors import pluralise
from . import options
from .footage import exit_if_failed
from .terminal import print_table, printable, progress, say


def export(
    table: Annotated[
        Path, Argument(metavar="TABLE", help="A selection, any other table of clips, or a pilot folder.")
    ],
    output: options.OutputFolder,
    format: Annotated[
        str, Option(help="navsim: splits that NAVSIM and GTRS load. videos: an MP4 a clip. frames: images.")
    ] = "navsim",
    splits: Annotated[
        Path | None,
        Option(help="Says what is held out. For navsim, adds the base set. Default: the run folder's."),
    ] = None,
    drives: Annotated[
        Path | None, Option(help="Where the drives are, if they have moved or the table has only ids.")
    ] = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    held_out: Annotated[
        str, Option(help="For footage of validation and test drives: refuse, skip or include.")
    ] = "refuse",
    frame_rate: Annotated[
        float | None, Option(help="For frames: at most this many a second. Default: every frame.")
    ] = None,
) -> None:
    """Hand clips on: as videos or frames, or as splits for NAVSIM and GTRS."""
    keywords = dict(locals())  # The flags are the keywords of the function.
    from ..workflow.export.export import export as export_clips

    with progress("Exporting", "clips") as show:
        written = export_clips(**keywords, progress=show)
    if format != "navsim":
        clips = pluralise(written["clip_id"].nunique(), "clip")
        files = pluralise(len(written), format.removesuffix("s"))
        print(printable(f"{clips} as {files}, listed in {output / 'clips.csv'}."))
        exit_if_failed(written.attrs["failed"])
        return
    is_counted = written["scenes"].notna().all()
    rows = written[["name", "clips", "scenes" if is_counted else "tokens", "logs"]].to_numpy().tolist()
    print_table(["Name", "Clips", "Scenes" if is_counted else "Scenes, at most", "Logs"], rows)
    if not is_counted:
        say("NAVSIM loads only tokens with a route, 3 frames before and 10 after. `drives=` counts them.")
    folder = shlex.quote(str(output.absolute()))
    say(f"To train on one, give NAVSIM: --config-dir {folder} train_test_split=NAME +log_split=NAME")
