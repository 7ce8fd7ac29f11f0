"""Finds a table's scenes in the logs and scores them log by log, in threads or processes."""

import multiprocessing
import pickle
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from ..common.errors import InputError
from ..drives.base import Dataset, Failures
from ..tables.epdms import EXTENDED_COMFORT, epdms
from .plans.table import PlanTable, Rows
from .rules.comfort import extended_comfort
from .scorer import SceneScorer

Item = TypeVar("Item")
Result = TypeVar("Result")

_SECONDS_TO_MEASURE = 0.3
# A process takes about 1.5 s to start, so two finish sooner than one from 3 s of work.
_SECONDS_WORTH_A_PROCESS = 2.0
_BYTES_FOR_COPIES_OF_PLANS = 4 << 30


class LogJob(NamedTuple):
    log_name: str
    scenes: list[tuple[str, Iterable[tuple[Rows, NDArray[Any]]]]]
    """Each token with its plans, as `PlanTable.arrays` gives them."""
    with_extended_comfort: bool
    """If so, scenes are in time order and have one plan of each planner, always in the same order."""


class SceneResult(NamedTuple):
    token: str
    scores: list[tuple[Rows, dict[str, NDArray[Any]]]]
    """Row numbers of the plans table, with what `SceneScorer.score` gave for them."""
    failure: str | None = None
    route_has_gap: bool = False
    is_selected: bool = True
    """By the scene filter. If not, nothing was scored."""


def run_jobs(dataset: Dataset, jobs: Iterable[LogJob], threads: int) -> Iterator[SceneResult]:
    for job in jobs:
        previous = None
        for token, arrays in job.scenes:
            try:
                scorer = SceneScorer(dataset.scene(token, job.log_name))
            except InputError as error:
                yield SceneResult(token, [], str(error))
                continue
            parts = []
            for rows, plans in arrays:
                scores = scorer.score_array(plans, human_filter=True, threads=threads)
                if job.with_extended_comfort and scores["valid"].all():
                    rollout = scorer.rollouts(plans)
                    scores[EXTENDED_COMFORT], previous = extended_comfort(previous, rollout), rollout
                    scores["score"] = epdms(scores)
                parts.append((rows, scores))
            yield SceneResult(token, parts, route_has_gap=scorer.local_map.route_has_gap)


def score_in_threads(
    dataset: Dataset, table: PlanTable, log_names: Collection[str] | None, threads: int, failed: Failures
) -> Generator[SceneResult, None, None]:
    """A result for each token of the table that the logs hold.

    A log is read once, unless a streamed table asks for its scenes after those of a later log.
    """
    log_of: dict[str, str | None] = {}
    in_table_order = deque(table.spans if table.is_streamed else ())
    for log in dataset.logs(log_names, failed):
        ready = list[str]()
        for token, index in log.index_of.items():
            if token in table.spans and token not in log_of:
                log_of[token] = None if index in log.excluded else log.name
                if index in log.excluded:
                    yield SceneResult(token, [], is_selected=False)
                elif not table.is_streamed:
                    ready.append(token)
        while in_table_order and in_table_order[0] in log_of:
            ready.append(in_table_order.popleft())
        yield from run_jobs(dataset, _group_by_log(table, ready, log_of), threads)
    yield from run_jobs(dataset, _group_by_log(table, in_table_order, log_of), threads)


def _group_by_log(table: PlanTable, tokens: Iterable[str], log_of: dict[str, str | None]) -> Iterator[LogJob]:
    for name, together in groupby(tokens, log_of.get):
        if name:
            yield LogJob(name, [(token, table.arrays(token)) for token in together], table.one_per_scene)


def score_by_log(
    dataset: Dataset, table: PlanTable, log_names: Collection[str] | None, cores: int, failed: Failures
) -> Generator[SceneResult, None, None]:
    """`score_in_threads`, which moves to processes if that pays. Reading and preparing hold the GIL."""
    names = dataset.log_names() if log_names is None else sorted(filter(dataset.has_log, log_names))
    work, processes = partial(_score_logs, dataset, table), _BYTES_FOR_COPIES_OF_PLANS // table.bytes_held
    with closing(
        spread_if_worthwhile(work, group_by_source(dataset, names), cores, min(cores, processes))
    ) as logs:
        for results, failed_there in logs:
            failed |= failed_there
            yield from results


def _score_logs(
    dataset: Dataset, table: PlanTable, log_names: list[str], threads: int
) -> tuple[list[SceneResult], Failures]:
    failed = Failures()
    return list(score_in_threads(dataset, table, log_names, threads, failed)), failed


def group_by_source(dataset: Dataset, log_names: Iterable[str]) -> list[list[str]]:
    """The egos of a scenario share its file and its map, so they are scored together."""
    return [list(names) for _, names in groupby(log_names, dataset.source_of)]


def spread_if_worthwhile(
    work: Callable[[Item, int], Result], items: Sequence[Item], threads: int, processes: int
) -> Generator[Result, None, None]:
    """`work(item, threads)` for each item in order, here until the rest is worth starting processes for.

    What an item costs depends on the format, the log's size and the plans, so it is measured. Only this
    thread's time counts, as the rest is parallel already. The first item also loads code and a map.
    """
    seconds = 0.0
    for done, item in enumerate(items):
        left = len(items) - done
        if done > 1 and seconds >= _SECONDS_TO_MEASURE:
            workers = min(processes, left, int(seconds / (done - 1) * left / _SECONDS_WORTH_A_PROCESS))
            if workers > 1:
                yield from _map_in_processes(work, items[done:], workers)
                return
        start = time.thread_time()
        result = work(item, threads)
        seconds += time.thread_time() - start if done else 0.0
        yield result


def _map_in_processes(
    work: Callable[[Item, int], Result], items: Iterable[Item], processes: int
) -> Generator[Result, None, None]:
    """`work` with one thread in each of some new processes. Each is sent it once, so it may be large."""
    with tempfile.TemporaryDirectory(prefix="drivemosaic-") as scratch:
        # Large arguments would make each process wait for the one before to finish its imports.
        inputs = Path(scratch, "inputs")
        inputs.write_bytes(pickle.dumps(work))
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker, (inputs,))
        try:
            yield from pool.map(_run_in_worker, items)
        finally:
            pool.shutdown(cancel_futures=True)


_work: Callable[[Any, int], Any]


def _start_worker(inputs: Path) -> None:
    global _work
    _work = pickle.loads(inputs.read_bytes())


def _run_in_worker(item: Any) -> Any:
    return _work(item, 1)
