"""The commands that span the stages: `pilot`, `run` and `compare`, and `demo` and `sandbox` to try them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ..common.errors import pluralise
from . import options
from .domains import print_domains
from .footage import exit_if_failed
from .outputs import check_output
from .score import LoaderWorkers, MixedPrecision, ScenesAtOnce
from .selection import print_selection
from .terminal import print_json, print_table, progress, say, show_only_own_flags, with_flags
from .values import pop_given, whole_numbers

if TYPE_CHECKING:
    from ..workflow.run.run import Run

_COMMAND_HELP = "Your trainer, with {clips}, {seed} and {out} filled in. Also {base_clips} and {eval_clips}."
_TRAINING = ("steps", "mixed_precision", "scenes_at_once", "loader_workers")
Command = Annotated[str | None, Option(help=_COMMAND_HELP)]
Resubmit = Annotated[bool, Option("--resubmit", help="Run pending commands again: their jobs died.")]
Jobs = Annotated[
    int | None, Option(help="Trainings at a time. Default: one on each GPU or core, but 1 with --command.")
]
Ray = Annotated[bool, Option("--ray", help="Spread the trainings over a Ray cluster with a shared disk.")]
OwnSplits = Annotated[Path | None, Option(help="Your own base, pool, validation and test sets.")]


def pilot(
    domains: options.DomainsOrTable,
    output: options.OutputFolder,
    scores: options.Scores = None,
    method: Annotated[
        str | None, Option(help="paper: hardest clips first, near-duplicates too, and no controls.")
    ] = None,
    ranking: Annotated[
        str | None, Option(help="Of the domains' pilots: hardest, blend, varied or random. Default: tested.")
    ] = None,
    budget: Annotated[int | None, Option(help="The clips that you mean to select. Sizes follow it.")] = None,
    sizes: Annotated[
        list[str] | None,
        Option(metavar="N...", help="Clips in a domain's pilots. Default: by the pool and the budget."),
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
    jobs: Jobs = None,
    ray: Ray = False,
    resubmit: Resubmit = False,
    drives: Annotated[Path | None, Option(help="A dataset: train and score the pilots on it.")] = None,
    planner: Annotated[
        Path | None,
        Option(help="With --drives, the base planner. Default: train a small one on the base set."),
    ] = None,
    steps: Annotated[int | None, Option(help="With --drives, the optimiser steps of every pilot.")] = None,
    mixed_precision: MixedPrecision = None,
    scenes_at_once: ScenesAtOnce = None,
    loader_workers: LoaderWorkers = None,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
) -> None:
    """Plan small pilot trainings, and run them if given a trainer. A rerun collects results."""
    given = dict(locals())  # The flags are the keywords of the function.
    given |= {name: whole_numbers(given[name], f"--{name}") for name in ("sizes", "seeds")}
    given["exclude"] = exclude or ()
    given["training"] = pop_given(given, *_TRAINING, "data_split", "scene_filter")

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
    if pilots.advice:
        print("", *map(with_flags, pilots.advice), sep="\n")
    if pending := int((shown["score"] == "pending").sum()):
        later = "Run this again when their jobs have finished, or with --resubmit if they died."
        by_hand = (
            f"Train on the base set plus {output}/RUN/clips.csv, then put the validation score in "
            f"{output}/pilots.csv, or a result file beside the list."
        )
        if pilots.tests_ranking and not table["score"].notna().any():
            by_hand += " Start with base and the mixed ones: they decide how the rest should be ranked."
        advice = "" if pilots.failed else later if command else by_hand
        say(f"{pending:,} of {len(table):,} pilots are pending. {advice}".strip())
    for run, reason in pilots.failed.items():
        say(f"The pilot {run} failed: {reason}")
    if pilots.failed:
        raise Exit(1)


def run(
    drives: Annotated[
        Path, Argument(metavar="DRIVES", help="A dataset, videos, or a table of captions or domains.")
    ],
    output: options.OutputFolder,
    budget: options.Budget,
    config: Annotated[Path | None, Option(help="A TOML or YAML file with a section for each stage.")] = None,
    splits: OwnSplits = None,
    egos: options.Egos = None,
    command: Command = None,
    jobs: Jobs = None,
    ray: Ray = False,
    resubmit: Resubmit = False,
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
) -> None:
    """Go from drives to a trained planner. A rerun does only what changed."""
    given = dict(locals())  # The flags are the keywords of the function.
    show_only_own_flags(given)

    from ..workflow.run.run import run as run_loop

    _print_run(run_loop(**given, progress=progress))


def demo(output: options.OutputFolder = Path("demo-run")) -> None:
    """Generate simulated drives and run the whole loop on them, on a CPU."""
    from ..workflow.run.run import demo as run_demo

    _print_run(run_demo(output, progress))


def _print_run(result: Run) -> None:
    print_domains(result.domains)
    print()
    print_selection(result.selection)
    if result.outcome:
        print(f"\n{result.outcome}")
        print("Before is the base planner after the same extra training with no new clips.")
    if result.simulated:
        print("The drives are simulated, and so are these figures.")
    print(f"\nReport: {result.report}")
    exit_if_failed(result.failed)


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
    drives = pluralise(table["drive_id"].nunique(), "drive")
    print(f"{pluralise(len(table), 'simulated clip')} of {drives} in {output}")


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
        Option(
            metavar="M...",
            help="select's methods, no-domains, no-pilots, no-ranking, whole-pool. Default: all.",
        ),
    ] = None,
    budgets: Annotated[
        list[str] | None, Option(metavar="N...", help="Default: 1/64, 1/32 and 1/16 of the pool.")
    ] = None,
    seeds: Annotated[list[str] | None, Option(metavar="N...", help="Default: 0 1 2.")] = None,
    sizes: Annotated[
        list[str] | None,
        Option(metavar="N...", help="Clips in a domain's pilots. Default: by the middle budget."),
    ] = None,
    splits: OwnSplits = None,
    egos: options.Egos = None,
    planner: Annotated[
        Path | None, Option(help="The base planner. Default: train a small one for each seed.")
    ] = None,
    steps: Annotated[int | None, Option(help="The optimiser steps of every fine-tuning.")] = None,
    mixed_precision: MixedPrecision = None,
    scenes_at_once: ScenesAtOnce = None,
    loader_workers: LoaderWorkers = None,
    cache: Annotated[Path | None, Option(help="For labels and finished runs. Default: DIR/cache.")] = None,
    command: Command = None,
    resubmit: Resubmit = False,
    jobs: Jobs = None,
    ray: Ray = False,
    data_split: options.DataSplit = None,
    scene_filter: options.SceneFilter = None,
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    as_json: options.AsJson = False,
) -> None:
    """Run every method at every budget, and report scores and BRMR. A rerun trains only what is new."""
    given = dict(locals())  # The flags are the keywords of the function.
    del given["as_json"]
    show_only_own_flags(given)
    given |= {name: whole_numbers(given[name], f"--{name}") for name in ("budgets", "seeds", "sizes")}
    given["methods"] = [name for listed in methods or () for name in listed.replace(",", " ").split()] or None
    given["training"] = pop_given(given, *_TRAINING, "cache", "data_split", "scene_filter")

    from ..selection.evaluation.comparison import findings, format_tables
    from ..workflow.compare.compare import compare as compare_methods

    if results:
        check_output(output / "comparison.csv", results)
    comparison = compare_methods(**given, progress=progress)
    if as_json:
        print_json(comparison.to_dict())
    else:
        for table in format_tables(comparison):
            print_table(table.columns.tolist(), table.to_numpy().tolist())
            print()
        print(*findings(comparison), sep="\n")
    say(f"Report: {output / 'report.html'}")
