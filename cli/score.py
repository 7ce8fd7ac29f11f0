"""`score` and `explain`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Exit, Option

from ..common.errors import InputError, pluralise
from .options import AsJson, DataSplit, Egos, OutputTable, SceneFilter
from .outputs import check_output, check_replaceable
from .start_up import lean_imports
from .terminal import print_json, printable, progress, say

if TYPE_CHECKING:
    import pandas as pd

_REASONS_SHOWN = 5
_PLANS_HELP = (
    "A table with token, poses (n × [x, y, heading] in the ego frame) and optionally plan, "
    "or NAVSIM's submission.pkl."
)
Horizon = Annotated[
    float | None, Option(help="Seconds to a plan's last pose. Default: what the table states, else 4.")
]
Interval = Annotated[float | None, Option(help="In place of --horizon: seconds between a plan's poses.")]
Planner = Annotated[
    str | None, Option(help="In place of --plans: a folder that `train` wrote, human or constant-velocity.")
]
Root = Annotated[
    Path | None,
    Argument(metavar="DRIVES", help="An OpenScene root or scenarios. Default: $OPENSCENE_DATA_ROOT."),
]

Cache = Annotated[
    Path | None, Option(help="The folder for a planner's labels and inputs. Default: in your cache folder.")
]
MixedPrecision = Annotated[str | None, Option(help="no, bf16 or fp16. Default: as the planner was trained.")]
ScenesAtOnce = Annotated[
    int | None, Option(min=1, help="The most scenes in memory. Default: as the planner was trained.")
]
LoaderWorkers = Annotated[
    int | None, Option(min=0, help="Processes that load images. 0 needs no shared memory.")
]


def score(
    output: OutputTable,
    drives: Root = None,
    plans: Annotated[Path | None, Option(help=_PLANS_HELP)] = None,
    horizon: Horizon = None,
    interval: Interval = None,
    planner: Planner = None,
    clips: Annotated[
        list[Path] | None, Option(help="With --planner: a table of the clips to score. Default: all.")
    ] = None,
    split: Annotated[
        str | None, Option(help="Which clips of a splits table: pool (default), validation, test or all.")
    ] = None,
    cache: Cache = None,
    data_split: DataSplit = None,
    scene_filter: SceneFilter = None,
    egos: Egos = None,
    cores: Annotated[int | None, Option(min=1, help="Cores to use. Default: all.")] = None,
    mixed_precision: MixedPrecision = None,
    scenes_at_once: ScenesAtOnce = None,
    loader_workers: LoaderWorkers = None,
    traffic: Annotated[
        str, Option(help="Only log-replay: reactive traffic is not supported.")
    ] = "log-replay",
    two_stage: Annotated[bool, Option("--two-stage", "--reactive", hidden=True)] = False,
    as_json: AsJson = False,
) -> None:
    """Score plans or a planner by EPDMS, as NAVSIM v2.2's one-stage evaluation does."""
    if two_stage:
        from ..drives.scene_filter import TWO_STAGE_REFUSAL

        raise InputError(TWO_STAGE_REFUSAL)
    if traffic.replace("_", "-") != "log-replay":
        raise InputError("Reactive traffic is not supported. Use --traffic log-replay, or the NAVSIM devkit.")
    if bool(plans) == bool(planner):
        raise InputError("Say what to score with one of --plans and --planner.")
    if clips and not planner:
        raise InputError("--clips needs --planner: plans name their own scenes. Leave it out.")
    if split and not clips:
        raise InputError("--split picks rows of --clips. Add that, or use --data-split for a dataset's own.")
    if planner and (horizon is not None or interval is not None):
        raise InputError("--horizon and --interval describe --plans. Leave them out with --planner.")
    planning = {
        "mixed_precision": mixed_precision,
        "scenes_at_once": scenes_at_once,
        "loader_workers": loader_workers,
    }
    if plans and (given := [name for name, value in planning.items() if value is not None]):
        raise InputError(f"`{given[0]}=` is for --planner. Leave it out with --plans.")
    if egos and (plans or clips):
        say("The table names the scenes, so --egos changes nothing.")

    with lean_imports():
        from ..common.compiling import start_numba
        from ..scoring.score_table import score as score_plans
        from ..tables.io import write_table

        start_numba()

    check_output(output, plans, *clips or (), is_result=True)
    check_replaceable(output)
    with progress("Scoring scenes") as report:
        shared: dict[str, Any] = {"data_split": data_split, "scene_filter": scene_filter, "cores": cores}
        shared["processes"] = True
        if planner:
            from ..training.evaluate import score_planner

            shared |= planning
            scores = score_planner(
                drives, planner, clips, cache=cache, split=split, egos=egos, on_progress=report, **shared
            )
        else:
            scores = score_plans(
                drives, cast(Path, plans), horizon=horizon, interval=interval, progress=report, **shared
            )
    write_table(scores, output)
    _summarise(scores, as_json)
    if invalid := int((~scores["valid"]).sum()):
        say(f"{pluralise(invalid, 'plan')} could not be scored. The column 'reason' of {output} says why.")
        raise Exit(1)


def _summarise(scores: "pd.DataFrame", as_json: bool) -> None:
    from ..tables.epdms import SUB_SCORES

    means = _without_nan({name: scores[name].mean() for name in (*SUB_SCORES, "score")})
    reasons = {str(reason): int(count) for reason, count in scores["reason"].value_counts().items()}
    invalid = sum(reasons.values())
    if as_json:
        print_json({"valid": len(scores) - invalid, "invalid": invalid, "means": means, "reasons": reasons})
        return
    print(f"{pluralise(len(scores), 'plan')}: {len(scores) - invalid:,} valid, {invalid:,} invalid")
    for name, mean in means.items():
        print(f"  {name:<32}{'undefined' if mean is None else f'{mean:.4f}'}")
    for reason, count in list(reasons.items())[:_REASONS_SHOWN]:
        print(f"{count:,} invalid: {printable(reason)}")
    if rest := sum(list(reasons.values())[_REASONS_SHOWN:]):
        print(f"{rest:,} invalid for other reasons")


def _without_nan(values: dict[str, float]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else float(value) for name, value in values.items()}


def explain(
    token: Annotated[str, Option(help="The scene.")],
    drives: Root = None,
    plans: Annotated[Path | None, Option(help=f"{_PLANS_HELP} Default: the human's own drive.")] = None,
    plan: Annotated[str | None, Option(help="Which of the token's plans, by the column 'plan'.")] = None,
    planner: Planner = None,
    horizon: Horizon = None,
    interval: Interval = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Draw the scene from above: a .png.")
    ] = None,
    data_split: DataSplit = None,
    as_json: AsJson = False,
) -> None:
    """Say why a plan got its score: which rule failed, when, and against what."""
    from ..training.evaluate import explain as explain_plan

    explanation = explain_plan(
        drives, token, plans, plan, planner=planner, horizon=horizon, interval=interval, data_split=data_split
    )
    if output:
        explanation.draw(output)
    if as_json:
        findings = [asdict(finding) for finding in explanation.findings]
        print_json({"token": token, "scores": _without_nan(explanation.scores), "findings": findings})
    else:
        print(printable(explanation))
