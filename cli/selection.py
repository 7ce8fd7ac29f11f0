"""The commands that spend a budget: `select` and `forecast`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import options
from .outputs import check_output, write_output
from .terminal import print_json, print_table, printable, say, with_flags
from .values import bound, named_clips, named_numbers

if TYPE_CHECKING:
    from ..selection.result import Selection

_PILOTS_HELP = "A pilot folder, or a table with domain, clips and score."
Ranking = Annotated[
    str | None,
    Option(help="hardest, blend, varied or random. Default: the one that the pilots' controls support."),
]
_INTERVAL = "Gain (90% interval)"
_NOT_PASSED_ON = ("output", "target", "weight", "floor", "cap", "as_json")


def select(
    domains: options.DomainsOrTable,
    output: options.OutputTable,
    budget: options.Budget,
    pilots: Annotated[Path | None, Option(help=_PILOTS_HELP)] = None,
    scores: options.Scores = None,
    method: Annotated[
        str,
        Option(
            help="paper is MOSAIC as published. Baselines: random, uncertainty, coreset, chameleon, balanced."
        ),
    ] = "default",
    ranking: Ranking = None,
    target: Annotated[float | None, Option(help="Also say what budget this validation score needs.")] = None,
    weight: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=W", help="Gain a weighted sum of the pilots' score and sub-scores. Repeatable."
        ),
    ] = None,
    floor: Annotated[
        list[str] | None, Option(metavar="[NAME=]N", help="The least clips of a domain or tag. Repeatable.")
    ] = None,
    cap: Annotated[
        list[str] | None, Option(metavar="[NAME=]N", help="The most clips of a domain or tag. Repeatable.")
    ] = None,
    seed: options.Seed = 0,
    splits: options.Splits = None,
    exclude: options.Exclude = None,
    have: Annotated[
        list[Path] | None,
        Option(
            metavar="TABLE", help="Clips you own: they and their near-duplicates are covered. Repeatable."
        ),
    ] = None,
    target_clips: Annotated[
        Path | None, Option("--for", metavar="TABLE", help="Example clips: pick clips that resemble them.")
    ] = None,
    id_column: options.IdColumn = "clip_id",
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    as_json: options.AsJson = False,
) -> None:
    """Pick the clips to train on next, where the pilots say that they gain most."""
    # The other flags are the keywords of the function.
    keywords = {name: value for name, value in dict(locals()).items() if name not in _NOT_PASSED_ON}
    from ..selection.select import select as select_clips

    check_output(output, domains, pilots, scores, splits, target_clips, *(exclude or ()), *(have or ()))
    weights = named_numbers(weight, "--weight", "lane_keeping=2")
    floors, caps = bound(floor, "--floor"), bound(cap, "--cap")
    selection = select_clips(**keywords, weights=weights, floors=floors, caps=caps)
    needed = None if target is None else selection.budget_for(target)
    write_output(selection.table, output)
    if as_json:
        print_json(selection.to_dict() | ({"target": vars(needed)} if needed else {}))
        return
    print_selection(selection)
    if needed:
        print(needed)


def print_selection(selection: Selection) -> None:
    if selection.harm:
        print(with_flags(selection.harm), end="\n\n")
    headers = ["Domain", "Pool", "Picked"]
    rows = [[name, f"{selection.available[name]:,}", f"{n:,}"] for name, n in selection.allocation.items()]
    if not selection.forecaster:
        print_table(headers, rows)
        for line in selection.findings():
            say(line)
        return
    for row, (name, clips) in zip(rows, selection.allocation.items(), strict=True):
        row.append(str(selection.forecast({name: clips})) if clips else "")
    print_table([*headers, "Gain on its own"], rows)
    print()
    print_table(["Budget", _INTERVAL], [[f"{n:,}", gain] for n, gain in selection.by_budget().items()])
    if names := selection.forecaster.sub_scores:
        print()
        print_table(["Sub-score", _INTERVAL], [[name, selection.forecast(measure=name)] for name in names])
    print("", *(printable(with_flags(line)) for line in selection.findings()), sep="\n")


def forecast(
    pilots: Annotated[Path, Argument(metavar="PILOTS", help=_PILOTS_HELP)],
    add: Annotated[list[str], Option(metavar="DOMAIN=N", help="Clips to add to the base set. Repeatable.")],
    method: Annotated[str, Option(help="paper is MOSAIC's fit as published.")] = "default",
    score_column: options.ScoreColumn = "score",
    lower_is_better: options.LowerIsBetter = False,
    as_json: options.AsJson = False,
) -> None:
    """Say what so many more clips of some domains would do for the score, and for each sub-score."""
    from ..selection.forecast import forecast as forecast_gains

    gains = forecast_gains(
        pilots,
        named_clips(add, "--add"),
        method=method,
        score_column=score_column,
        lower_is_better=lower_is_better,
    )
    if as_json:
        print_json({measure: vars(gain) for measure, gain in gains.items()})
    else:
        print_table(["Measure", _INTERVAL], list(gains.items()))
