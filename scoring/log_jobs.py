"""Scores the scenes of one log after another."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..drives.epdms_formula import EXTENDED_COMFORT, epdms
from ..drives.errors import InputError
from ..drives.scenes import OpenScene
from .extended_comfort import extended_comfort
from .plan_table import Rows
from .plan_timing import SCORED_SECONDS
from .scene_scorer import SceneScorer


class LogJob(NamedTuple):
    log_name: str
    scenes: list[tuple[str, Iterable[tuple[Rows, NDArray[Any]]]]]
    """Each token with its plans, as `PlanTable.arrays` gives them."""
    with_extended_comfort: bool
    """If so, scenes are in time order and have one plan of each planner, always in the same order."""


class Outcome(NamedTuple):
    token: str
    scores: list[tuple[Rows, dict[str, NDArray[Any]]]]
    failure: str | None = None
    route_has_gap: bool = False
    is_selected: bool = True
    """By the scene filter. If not, nothing was scored."""


def run_here(source: OpenScene, jobs: Iterable[LogJob], threads: int) -> Iterator[Outcome]:
    for job in jobs:
        previous = None
        for token, arrays in job.scenes:
            try:
                scorer = SceneScorer(source.scene(token, job.log_name))
            except InputError as error:
                yield Outcome(token, [], str(error))
                continue
            parts = []
            for rows, plans in arrays:
                scores = scorer.score(plans, threads=threads, horizon=SCORED_SECONDS)
                if job.with_extended_comfort and scores["valid"].all():
                    ride = scorer.rides(plans)
                    scores[EXTENDED_COMFORT], previous = extended_comfort(previous, ride), ride
                    scores["score"] = epdms(scores)
                parts.append((rows, scores))
            yield Outcome(token, parts, route_has_gap=scorer.surroundings.route_has_gap)
