"""The `pilot` command."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from . import options
from .terminal import print_table, progress, say
from .values import pop_given, whole_numbers

Command = Annotated[
    str | None,
    Option(
        help="Your trainer, with {clips}, {seed} and {out} filled in. Also {base_clips} and {eval_clips}."
    ),
]
Resubmit = Annotated[bool, Option("--resubmit", help="Run pending commands again: their jobs died.")]


def pilot(
    domains: options.DomainsOrTable,
    output: options.OutputFolder,
    scores: options.Scores = None,
    method: Annotated[
        str | None, Option(help="paper: hardest clips first, near-duplicates too, and no mixed pilot.")
    ] = None,
    sizes: Annotated[
        list[str] | None, Option(metavar="N...", help="Clips in a domain's pilots. Default: 100 250.")
    ] = None,
    seeds: Annotated[
        list[str] | None, Option(metavar="N...", help="A training for each seed. Default: 0.")
    ] = None,
    splits: options.Splits = None,
    exclude: options.Exclude = None,
    id_column: options.IdColumn = "clip_id",
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    command: Command = None,
    jobs: Annotated[int, Option(help="Pilots to train at a time.")] = 1,
    resubmit: Resubmit = False,
    drives: Annotated[
        Path | None, Option(help="A dataset's folder: train and score the pilots here.")
    ] = None,
    planner: Annotated[
        Path | None,
        Option(help="With --drives, the base planner. Default: train a small one on the base set."),
    ] = None,
    steps: Annotated[int | None, Option(help="With --drives, the optimiser steps of every pilot.")] = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
) -> None:
    """Plan small pilot trainings, and run them if given a trainer. A rerun collects results."""
    given = dict(locals())  # The flags are the keywords of the function.
    given |= {name: whole_numbers(given[name], f"--{name}") for name in ("sizes", "seeds")}
    given["exclude"] = exclude or ()
    given["training"] = pop_given(given, "steps", "data_split", "scene_filter")

    from ..selection.pilots.folder import format_score
    from ..workflow.pilot import pilot as run_pilots

    with progress("Pilots") as on_progress:
        pilots = run_pilots(**given, on_progress=on_progress)
    table = pilots.summary()
    shown = table.astype("str").fillna("")
    shown["score"] = [
        "failed" if run in pilots.failed else format_score(score)
        for run, score in zip(table["run"], table["score"], strict=True)
    ]
    print_table(["Run", "Domain", "Clips", "Score"], shown.to_numpy().tolist())
    if pending := int((shown["score"] == "pending").sum()):
        later = "Run this again when their jobs have finished, or with --resubmit if they died."
        by_hand = (
            f"Train on the base set plus {output}/RUN/clips.csv, then put the validation score in "
            f"{output}/pilots.csv, or a result file beside the list."
        )
        say(f"{pending:,} of {len(table):,} pilots are pending. {later if command else by_hand}")
    for run, reason in pilots.failed.items():
        say(f"The pilot {run} failed: {reason}")
    if pilots.failed:
        raise Exit(1)
