"""The `compare` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import options
from .outputs import check_output
from .pilot import Command, Resubmit
from .run import exit_if_pending
from .terminal import print_json, print_table, progress, say
from .values import pop_given, whole_numbers


def compare(
    output: options.OutputFolder,
    drives: Annotated[
        Path | None, Argument(metavar="[DRIVES]", help="A dataset. With --command, also videos or a table.")
    ] = None,
    results: Annotated[
        Path | None, Option(help="Runs made elsewhere: method, budget, seed and score. Budget 0 is the base.")
    ] = None,
    domains: Annotated[
        list[str] | None,
        Option(
            help="A domains folder or table, or a column of the clips. Repeatable. Default: domain or city."
        ),
    ] = None,
    methods: Annotated[
        list[str] | None,
        Option(metavar="M...", help="select's methods, no-domains, no-ranking and whole-pool. Default: all."),
    ] = None,
    budgets: Annotated[
        list[str] | None, Option(metavar="N...", help="Default: 1/64, 1/32 and 1/16 of the pool.")
    ] = None,
    seeds: Annotated[list[str] | None, Option(metavar="N...", help="Default: 0 1 2.")] = None,
    sizes: Annotated[
        list[str] | None,
        Option(metavar="N...", help="Clips in a domain's pilots. Default: 0.4 and 1 times the least budget."),
    ] = None,
    splits: Annotated[Path | None, Option(help="Your own base, pool, validation and test sets.")] = None,
    planner: Annotated[
        Path | None, Option(help="The base planner. Default: train a small one for each seed.")
    ] = None,
    steps: Annotated[int | None, Option(help="The optimiser steps of every fine-tuning.")] = None,
    cache: Annotated[Path | None, Option(help="For labels and finished runs. Default: DIR/cache.")] = None,
    command: Command = None,
    resubmit: Resubmit = False,
    jobs: Annotated[int, Option(help="Trainings to run at a time. The small planner needs a core each.")] = 1,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    as_json: options.AsJson = False,
) -> None:
    """Run every method at every budget, and report scores and BRMR. A rerun trains only what is new."""
    given = dict(locals())  # The flags are the keywords of the function.
    del given["as_json"]
    given |= {name: whole_numbers(given[name], f"--{name}") for name in ("budgets", "seeds", "sizes")}
    given["methods"] = [name for listed in methods or () for name in listed.replace(",", " ").split()] or None
    given["training"] = pop_given(given, "steps", "cache", "data_split", "scene_filter")

    from ..selection.evaluation.comparison import findings, format_tables
    from ..workflow.compare.compare import compare as compare_methods

    if results:
        check_output(output / "comparison.csv", results)
    with exit_if_pending():
        comparison = compare_methods(**given, progress=progress)
    if as_json:
        print_json(comparison.to_dict())
    else:
        for table in format_tables(comparison):
            print_table(table.columns.tolist(), table.to_numpy().tolist())
            print()
        print(*findings(comparison), sep="\n")
    say(f"Report: {output / 'report.html'}")
