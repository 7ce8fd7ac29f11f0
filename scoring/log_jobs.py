"""Scores the scenes of one log after another, in this process or in one a core."""

import multiprocessing
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..drives.epdms_formula import EXTENDED_COMFORT, epdms
from ..drives.errors import InputError
from ..drives.scenes import OpenScene
from .extended_comfort import extended_comfort
from .plan_table import Rows
from .scene_scorer import SceneScorer


class LogJob(NamedTuple):
    log_name: str
    scenes: list[tuple[str, Iterable[tuple[Rows, NDArray[Any]]]]]
    """Each token with its plans, as `PlanTable.arrays` gives them."""
    with_extended_comfort: bool
    """If so, scenes are in time order and have one plan each."""


class Outcome(NamedTuple):
    token: str
    scores: list[tuple[Rows, dict[str, NDArray[Any]]]]
    failure: str | None = None
    route_has_gap: bool = False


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
                scores = scorer.score(plans, threads=threads)
                if job.with_extended_comfort and scores["valid"][0]:
                    ride = scorer.follow(plans[0])[0]
                    scores[EXTENDED_COMFORT], previous = np.array([extended_comfort(previous, ride)]), ride
                    scores["score"] = epdms(scores)
                parts.append((rows, scores))
            yield Outcome(token, parts, route_has_gap=scorer.surroundings.route_has_gap)


def run_in_processes(source: OpenScene, jobs: Iterable[LogJob], processes: int) -> Iterator[Outcome]:
    """For many scenes with few plans each. Preparing a scene holds the GIL, so threads would not help."""
    listed = (job._replace(scenes=[(token, list(arrays)) for token, arrays in job.scenes]) for job in jobs)
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker, (source,))
    try:
        for outcomes in pool.map(_run_in_worker, listed):
            yield from outcomes
    finally:
        pool.shutdown(cancel_futures=True)


_worker_source: OpenScene


def _start_worker(source: OpenScene) -> None:
    global _worker_source
    _worker_source = source


def _run_in_worker(job: LogJob) -> list[Outcome]:
    return list(run_here(_worker_source, [job], threads=1))
