"""Why did this plan get its score?"""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ...common import display
from ...common.errors import InputError, some_of
from ...common.files import StrPath
from ...drives.dataset import Dataset
from ...drives.scene import Scene
from ...tables.epdms import EXTENDED_COMFORT, epdms
from ..plans.reference import REFERENCE_NAMES, PlanningFunction, find_reference_planner
from ..plans.table import BAD_SHAPE, PlanSource, PlanTable
from ..plans.timing import SCORED_SECONDS, Plans, plan_array
from ..rules.comfort import Rollout, extended_comfort
from ..scorer import SceneScorer
from .drawing import draw_scene
from .findings import Finding, comfort_findings, rule_findings


@dataclass(frozen=True, eq=False)
class Explanation:
    """One plan's scores in one scene, with a finding for each rule that it breaks.

    Print it for the findings as sentences, or `draw` it. A notebook shows both.
    """

    token: str
    scores: dict[str, float]
    """The nine sub-scores and `score`, as `score` gives them."""
    findings: list[Finding]
    """Empty if every rule is kept."""
    plan: NDArray[Any] = field(repr=False)
    """(n, 3) x, y and heading in the ego frame: the 4 s that were scored."""
    rollout: Rollout = field(repr=False)
    """The simulated ego's motion as it follows the plan."""
    scorer: SceneScorer = field(repr=False)

    def __str__(self) -> str:
        lines = [f"{self.token} scores {self.scores['score']:.4f}."]
        for finding in self.findings:
            when = "" if finding.seconds is None else f" at {finding.seconds:.1f} s"
            note = " This counts as 1, because the human driver fails it too." if finding.forgiven else ""
            lines.append(f"{finding.rule} = {finding.score:.3g}{when}: {finding.what}{note}")
        if not self.findings:
            lines.append("Every rule is kept.")
        if self.scorer.local_map.route_has_gap:
            lines.append("The route has a gap that cannot be filled, so progress is measured only up to it.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        with TemporaryDirectory() as folder:
            self.draw(drawing := Path(folder, "scene.jpg"))
            scene = display.picture(drawing.read_bytes(), "The scene from above")
        title, *findings = str(self).splitlines()
        return display.card(title, display.lines(findings), scene)

    def draw(self, path: StrPath) -> None:
        """Save the scene from above, at the moment of the worst finding."""
        timed = [finding for finding in self.findings if finding.seconds is not None]
        worst = min(timed, key=lambda finding: (finding.forgiven, finding.score), default=None)
        draw_scene(Path(path), self.scorer, self.plan, self.rollout, worst, str(self).partition("\n")[0])


def explain_in_dataset(
    dataset: Dataset,
    token: str | Scene | pd.Series | pd.DataFrame,
    plans: PlanSource | Plans | None = None,
    plan: str | int | None = None,
    *,
    planner: str | PlanningFunction | None = None,
    horizon: float | None = None,
    interval: float | None = None,
) -> Explanation:
    """The public `explain`, once the drives are open and a trained planner is a function."""
    row = _as_row(token)
    token, log_name = str(row["token"]), row.get("log_name")
    if planner is not None:
        if any(option is not None for option in (plans, plan, horizon, interval)):
            raise InputError(
                "`planner=` makes its own plan. Leave out `plans=`, `plan=`, `horizon=` and `interval=`."
            )
        return _explain_planner(dataset, token, log_name, planner)
    plan = row.get("plan") if plan is None and plans is not None else plan
    if not isinstance(plans, str | os.PathLike | pd.DataFrame | pd.Series | Mapping | pa.Table):
        plans = cast(Plans | None, plans)
        if plan is not None:
            raise InputError("`plan=` picks a row of a plans table. Give the table with `plans=`.")
        if plans is None and (horizon is not None or interval is not None):
            raise InputError("`horizon=` and `interval=` describe plans. Give those with `plans=`.")
        scene = dataset.scene(token, log_name)
        return explain_scene(
            scene, scene.human_plan if plans is None else plans, horizon=horizon, interval=interval
        )
    table = PlanTable(plans, horizon, interval)
    poses = _find_plan(table, token, plan)
    scene = dataset.scene(token, log_name or table.log_names)
    previous = None
    if table.one_per_scene:
        with suppress(InputError):  # As in `score`, extended comfort is then undefined.
            before = scene.past[-1].token
            earlier_plan = _find_plan(table, before, None)
            previous = SceneScorer(dataset.scene(before)).simulate(earlier_plan)[0]
    return explain_scene(scene, poses, previous, horizon=SCORED_SECONDS)


def _explain_planner(
    dataset: Dataset, token: str, log_name: str | None, given: str | PlanningFunction
) -> Explanation:
    if not (planner := given if callable(given) else find_reference_planner(given)):
        raise InputError(f"`planner=` must be {REFERENCE_NAMES}, not {str(given)!r}.")
    scene, previous = dataset.scene(token, log_name), None
    with suppress(InputError):  # As in `score`, extended comfort is then undefined.
        before = dataset.scene(scene.past[-1].token, scene.log_name)
        previous = SceneScorer(before).simulate(plan_array([planner(before)], None, None)[0])[0]
    return explain_scene(scene, planner(scene), previous)


def explain_scene(
    scene: Scene,
    plan: Plans,
    previous: Rollout | None = None,
    *,
    horizon: float | None = None,
    interval: float | None = None,
) -> Explanation:
    """Explain one (n, 3) plan, or a NAVSIM `Trajectory`."""
    poses = plan_array([plan], horizon, interval)[0]
    scorer = SceneScorer(scene)
    rollout, results, workspace = scorer.simulate(poses)
    raw = {name: float(values[0]) for name, values in scorer.sub_scores(results, human_filter=False).items()}
    findings = [*rule_findings(scorer, results[0], raw, workspace), *comfort_findings(previous, rollout)]
    scores = scorer.sub_scores(results, human_filter=True)
    scores[EXTENDED_COMFORT] = np.array([extended_comfort(previous, rollout)])
    scores["score"] = epdms(scores)
    return Explanation(
        scene.token, {name: float(each[0]) for name, each in scores.items()}, findings, poses, rollout, scorer
    )


def _as_row(token: object) -> Mapping[Any, Any]:
    """`token`, and the `log_name` and `plan` if they are known."""
    if isinstance(token, Scene):
        return {"token": token.token, "log_name": token.log_name}
    if isinstance(token, str):
        return {"token": token}
    row = token.iloc[0] if isinstance(token, pd.DataFrame) and len(token) == 1 else token
    if not isinstance(row, pd.Series) or "token" not in row:
        raise InputError(
            f"This {type(token).__name__} does not name one scene. "
            "Give a token as text, or one row of the scores, such as scores.iloc[0]."
        )
    return row.filter(["token", "plan"]).to_dict()


def _find_plan(table: PlanTable, token: str, plan: str | int | None) -> NDArray[Any]:
    if token not in table.spans:
        raise InputError(f"{table.where} has no plan for token {token!r}. It has {some_of(table.spans)}.")
    rows = table.rows(token)
    if table.one_per_scene and plan is not None:
        raise InputError(f"{table.where} has no column 'plan'. Leave out `plan=`.")
    if not table.one_per_scene:
        names = table.labels["plan"].take(rows).cast(pa.string()).to_pylist()
        rows = [row for row, name in zip(rows, names, strict=True) if plan is None or name == str(plan)]
        if len(rows) != 1:
            raise InputError(f"Token {token} has plans {some_of(names)}. Name exactly one with `plan=`.")
    for numbers, poses in table.arrays(token):
        if rows[0] in numbers:
            return poses[numbers == rows[0]][0]
    raise InputError(BAD_SHAPE)
