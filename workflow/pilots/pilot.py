"""Plan pilots, run them when there is a trainer, and collect their results."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...common.errors import InputError
from ...common.files import StrPath
from ...common.store import locked_folder
from ...drives.domain_table import DomainsSource
from ...selection.pilots.folder import PILOTS_TABLE, Pilots
from ...selection.pilots.plan import plan_pilots
from ...selection.pool import Exclusions
from ...tables.io import TableSource
from ...tables.rows import numbers
from ..trainers.command import parse_command, run_commands


def pilot(
    domains: DomainsSource,
    output: StrPath | None = None,
    *,
    scores: TableSource | None = None,
    method: str | None = None,
    sizes: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
    command: str | None = None,
    jobs: int = 1,
    resubmit: bool = False,
    drives: StrPath | None = None,
    planner: StrPath | None = None,
    training: Mapping[str, Any] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Pilots:
    """Plan a training for each domain, size and seed, and for each seed one of no domain and one of all.

    A pilot takes its domain's hardest clips by `scores`, or varied clips without them. The `method` "paper"
    plans no mixed pilot, and takes near-duplicates too. Where `output`
    already holds pilots, they are kept, results that have arrived are collected, and new sizes or seeds
    are added.

    Pilots without a score are then run, if there is a trainer. `command` is your own, `jobs` at a time, with
    `{clips}`, `{seed}` and `{out}` filled in. One that exits with 0 and leaves no result is pending, and runs
    again only with `resubmit`. `drives` instead fine-tunes the base `planner` with `train`'s `training`
    options, and scores it on the validation split. The result's `failed` gives the reason for each failure.
    """
    if command is not None and drives is not None:
        raise InputError("Both `command=` and `drives=` are given. Keep the one trainer that you want.")
    if output is None and (command is not None or drives is not None):
        raise InputError("Running pilots needs a folder for their results. Give `output`.")
    if drives is None and (planner or training):
        raise InputError("`planner=`, `steps=`, `data_split=` and `scene_filter=` need `drives=`. Add it.")
    if drives is not None and (lower_is_better or score_column != "score"):
        raise InputError("`drives=` judges by EPDMS. Leave out `score_column=` and `lower_is_better=True`.")
    if jobs < 1:
        raise InputError(f"`jobs=` is {jobs}. Give 1 or more.")
    words = None if command is None else parse_command(command)
    with nullcontext() if output is None else locked_folder(Path(output)):
        if drives is not None and splits is None and output is not None:
            from .planner import splits_for

            splits = splits_for(domains, Path(output), id_column)
        pilots = plan_pilots(
            domains,
            output,
            scores=scores,
            method=method,
            sizes=sizes,
            seeds=seeds,
            splits=splits,
            exclude=exclude,
            id_column=id_column,
            score_column=score_column,
            lower_is_better=lower_is_better,
        )
        if output is None or (words is None and drives is None):
            return pilots
        folder, waiting = Path(output), _waiting(pilots)
        if words is not None:
            column = pilots.rule.score_column
            failed = run_commands(
                words,
                folder,
                waiting,
                score_column=column,
                jobs=jobs,
                resubmit=resubmit,
                on_progress=on_progress,
            )
        else:
            assert drives is not None and splits is not None
            from .planner import train_pilots

            failed = train_pilots(
                pilots, folder, waiting, drives, splits, planner, training or {}, jobs, on_progress
            )
        collected = Pilots.load(folder)
        collected.write(folder)
        return replace(collected, failed={**collected.failed, **failed})


def _waiting(pilots: Pilots) -> dict[str, int]:
    """The seed of each run that has a clip list and no score."""
    table = pilots.table.reindex(columns=["run", "seed", "score"])
    table["seed"] = pd.Series(numbers(table, "seed", PILOTS_TABLE), table.index).fillna(0)
    waiting = table[table["score"].isna() & table["run"].isin(pilots.clip_lists)]
    return dict(zip(waiting["run"], waiting["seed"].astype(int), strict=True))
