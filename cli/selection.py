"""The commands that spend a budget: `pilot` and `select`."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

from . import options
from .outputs import check_output
from .terminal import print_json, print_table, say

if TYPE_CHECKING:
    from ..selection.selector import Selection

NUMBER_LISTS = ("--sizes", "--seeds")


def _whole_numbers(values: list[str] | None, flag: str) -> list[int] | None:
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
) -> None:
    """Write the clip lists of small pilot trainings. A rerun collects their results."""
    from ..selection.pilots import pilot as plan_pilots

    table = plan_pilots(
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
    ).table
    shown = table.reindex(columns=["run", "domain", "clips"]).astype("str").fillna("")
    shown["score"] = ["waiting" if math.isnan(score) else f"{score:.6g}" for score in table["score"]]
    print_table(["Run", "Domain", "Clips", "Score"], shown.to_numpy().tolist())
    if waiting := int(table["score"].isna().sum()):
        say(
            f"{waiting:,} of {len(table):,} pilots have no score yet. "
            f"Train on the base set plus {output}/RUN/clips.csv, "
            f"then put the validation score in {output}/pilots.csv, or a result file beside the list."
        )


def select(
    domains: options.DomainsOrTable,
    output: options.OutputTable,
    budget: Annotated[int, Option(help="How many clips to pick.")],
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
