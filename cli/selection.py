"""The commands that spend a budget: `pilot`, `select` and `export`."""

from __future__ import annotations

import math
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Exit, Option

from . import options
from .outputs import check_output
from .terminal import print_json, print_table, progress, say

if TYPE_CHECKING:
    from ..selection.selector import Selection


def _whole_numbers(values: list[str] | None, flag: str) -> list[int] | None:
    if any(re.search(r",0\d\d|^\d,\d{3}$", value) for value in values or ()) and flag == "--sizes":
        raise BadParameter("write thousands without a comma, and put spaces between sizes", param_hint=flag)
    try:
        return [int(part) for value in values for part in value.replace(",", " ").split()] if values else None
    except ValueError as error:
        raise BadParameter(f"give whole numbers, such as {flag} 100 250", param_hint=flag) from error


def pilot(
    domains: options.DomainsOrTable,
    output: options.OutputFolder,
    scores: options.Scores = None,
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
    command: Annotated[
        str | None, Option(help="Your trainer, run once a pilot with {clips}, {seed} and {out} filled in.")
    ] = None,
    jobs: Annotated[int, Option(help="Commands to run at a time.")] = 1,
    resubmit: Annotated[
        bool, Option("--resubmit", help="Run pending commands again: their jobs died.")
    ] = False,
    drives: Annotated[Path | None, Option(help="An OpenScene root: train and score the pilots here.")] = None,
    planner: Annotated[
        Path | None,
        Option(help="With --drives, the base planner. Default: train a small one on the base set."),
    ] = None,
    steps: Annotated[int | None, Option(help="With --drives, the optimiser steps of every pilot.")] = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
) -> None:
    """Plan small pilot trainings, and run them if given a trainer. A rerun collects results."""
    from ..workflow.piloting import pilot as run_pilots

    training = {"steps": steps, "data_split": data_split, "scene_filter": scene_filter}
    with progress("Pilots") as on_progress:
        pilots = run_pilots(
            domains,
            output,
            scores=scores,
            sizes=_whole_numbers(sizes, "--sizes"),
            seeds=_whole_numbers(seeds, "--seeds"),
            splits=splits,
            exclude=exclude or (),
            id_column=id_column,
            score_column=score_column,
            lower_is_better=lower_is_better,
            command=command,
            jobs=jobs,
            resubmit=resubmit,
            drives=drives,
            planner=planner,
            training={name: value for name, value in training.items() if value is not None},
            on_progress=on_progress,
        )
    table = pilots.table.reindex(columns=["run", "domain", "clips", "score"])
    shown = table.astype("str").fillna("")
    shown["score"] = [
        "failed" if run in pilots.failed else "pending" if math.isnan(score) else f"{score:.6g}"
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


def select(
    domains: options.DomainsOrTable,
    output: options.OutputTable,
    budget: options.Budget,
    pilots: Annotated[
        Path | None, Option(help="A pilot folder, or a table with domain, clips and score.")
    ] = None,
    scores: options.Scores = None,
    method: Annotated[str, Option(help="paper is MOSAIC as published.")] = "paper",
    splits: options.Splits = None,
    exclude: options.Exclude = None,
    id_column: options.IdColumn = "clip_id",
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    as_json: options.AsJson = False,
) -> None:
    """Pick the clips to train on next, where the pilots say that they gain most."""
    from ..drives.tables import write_table
    from ..selection.selector import select as select_clips

    check_output(output, domains, pilots, scores, splits, *(exclude or ()))
    selection = select_clips(
        domains,
        budget,
        pilots=pilots,
        scores=scores,
        method=method,
        splits=splits,
        exclude=exclude or (),
        id_column=id_column,
        score_column=score_column,
        lower_is_better=lower_is_better,
    )
    write_table(selection.table, output)
    if as_json:
        print_json(selection.to_dict())
    else:
        print_selection(selection)


def print_selection(selection: Selection) -> None:
    summary = selection.summary().to_dict("records")
    rows = [
        [
            row["domain"],
            f"{row['pool']:,}",
            f"{row['picked']:,}",
            *([f"{row['gain']:+.3g}"] if selection.gain else []),
        ]
        for row in summary
    ]
    print_table(["Domain", "Pool", "Picked", *(["Gain"] if selection.gain else [])], rows)
    if selection.gain:
        print(f"\n{selection.gain}")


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
    from ..workflow.export import export as export_clips

    written = export_clips(
        table,
        output,
        format=format,
        splits=splits,
        drives=drives,
        data_split=data_split,
        scene_filter=scene_filter,
    )
    print_table(["Name", "Clips", "Tokens", "Logs"], written.to_numpy().tolist())
    folder = shlex.quote(str(output.absolute()))
    say(f"To train on one, give NAVSIM: --config-dir {folder} train_test_split=NAME +log_split=NAME")
