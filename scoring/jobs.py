"""Finds a table's scenes in the logs and scores them log by log, in threads or processes."""

import multiprocessing
import pickle
import tempfile
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..common.errors import InputError
from ..drives.base import Dataset, Failures
from ..tables.epdms import EXTENDED_COMFORT, epdms
from .plans.table import PlanTable, Rows
from .plans.timing import SCORED_SECONDS
from .rules.comfort import extended_comfort
from .scorer import SceneScorer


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


def run_here(source: Dataset, jobs: Iterable[LogJob], threads: int) -> Iterator[Outcome]:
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


def search_here(
    source: Dataset, table: PlanTable, log_names: Collection[str] | None, threads: int, failed: Failures
) -> Generator[Outcome, None, None]:
    """An outcome for each token of the table that the logs hold.

    A log is read once, unless a streamed table asks for its scenes after those of a later log.
    """
    log_of: dict[str, str | None] = {}
    in_table_order = deque(table.spans if table.is_streamed else ())
    for log in source.logs(log_names, failed):
        due = list[str]()
        for token, index in log.index_of.items():
            if token in table.spans and token not in log_of:
                log_of[token] = None if index in log.excluded else log.name
                if index in log.excluded:
                    yield Outcome(token, [], is_selected=False)
                elif not table.is_streamed:
                    due.append(token)
        while in_table_order and in_table_order[0] in log_of:
            due.append(in_table_order.popleft())
        yield from run_here(source, _jobs(table, due, log_of), threads)
    yield from run_here(source, _jobs(table, in_table_order, log_of), threads)


def _jobs(table: PlanTable, tokens: Iterable[str], log_of: dict[str, str | None]) -> Iterator[LogJob]:
    for name, together in groupby(tokens, log_of.get):
        if name:
            yield LogJob(name, [(token, table.arrays(token)) for token in together], table.one_per_scene)


def search_in_processes(
    source: Dataset, table: PlanTable, log_names: Collection[str] | None, processes: int, failed: Failures
) -> Generator[Outcome, None, None]:
    """For many scenes with few plans each. Preparing a scene holds the GIL, so threads would not help."""
    names = source.log_names() if log_names is None else sorted(filter(source.has_log, log_names))
    with tempfile.TemporaryDirectory(prefix="drivemosaic-") as scratch:
        # Large arguments would make each process wait for the one before to finish its imports.
        inputs = Path(scratch, "inputs")
        inputs.write_bytes(pickle.dumps((source, table)))
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker, (inputs,))
        try:
            for outcomes, damaged in pool.map(_run_in_worker, names):
                failed |= damaged
                yield from outcomes
        finally:
            pool.shutdown(cancel_futures=True)


_worker_inputs: tuple[Dataset, PlanTable]


def _start_worker(inputs: Path) -> None:
    global _worker_inputs
    _worker_inputs = pickle.loads(inputs.read_bytes())


def _run_in_worker(log_name: str) -> tuple[list[Outcome], Failures]:
    damaged = Failures()
    return list(search_here(*_worker_inputs, [log_name], 1, damaged)), damaged
