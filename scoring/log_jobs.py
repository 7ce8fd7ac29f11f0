"""Scores a table's scenes as their logs are read, in this process or in one a core."""

import multiprocessing
import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..drives.epdms_formula import EXTENDED_COMFORT, epdms
from ..drives.errors import InputError
from ..drives.scenes import OpenScene
from .extended_comfort import extended_comfort
from .plan_table import PlanTable, Rows
from .scene_scorer import SceneScorer

OnDamage = Callable[[InputError], None]


class Outcome(NamedTuple):
    token: str
    scores: list[tuple[Rows, dict[str, NDArray[Any]]]]
    failure: str | None = None
    route_has_gap: bool = False
    is_selected: bool = True
    """By the scene filter. If not, nothing was scored."""


def run_here(
    source: OpenScene, table: PlanTable, log_names: Collection[str] | None, threads: int, on_damage: OnDamage
) -> Generator[Outcome, None, None]:
    """An outcome for each token of the table that the logs hold.

    A log is read once, unless a streamed table asks for its scenes after those of a later log.
    """
    log_of: dict[str, str | None] = {}
    in_table_order = deque(table.spans if table.is_streamed else ())
    for log, frames in source.read_logs(log_names, on_damage):
        chosen, due = set(frames), list[str]()
        for token, index in log.index_of.items():
            if token in table.spans and token not in log_of:
                log_of[token] = log.name if index in chosen else None
                if index not in chosen:
                    yield Outcome(token, [], is_selected=False)
                elif not table.is_streamed:
                    due.append(token)
        while in_table_order and in_table_order[0] in log_of:
            due.append(in_table_order.popleft())
        yield from _scored(source, table, due, log_of, threads)
    yield from _scored(source, table, in_table_order, log_of, threads)


def _scored(
    source: OpenScene, table: PlanTable, tokens: Iterable[str], log_of: dict[str, str | None], threads: int
) -> Iterator[Outcome]:
    """With one plan a scene, `tokens` are of one log and in time order, as extended comfort needs."""
    previous = None
    for token in filter(log_of.get, tokens):
        try:
            scorer = SceneScorer(source.scene(token, log_of[token]))
        except InputError as error:
            yield Outcome(token, [], str(error))
            continue
        parts = []
        for rows, plans in table.arrays(token):
            scores = scorer.score(plans, threads=threads)
            if table.one_per_scene and scores["valid"][0]:
                ride = scorer.follow(plans[0])[0]
                scores[EXTENDED_COMFORT], previous = np.array([extended_comfort(previous, ride)]), ride
                scores["score"] = epdms(scores)
            parts.append((rows, scores))
        yield Outcome(token, parts, route_has_gap=scorer.surroundings.route_has_gap)


def run_in_processes(
    source: OpenScene, table: PlanTable, processes: int, on_damage: OnDamage
) -> Generator[Outcome, None, None]:
    """For many scenes with few plans each. Preparing a scene holds the GIL, so threads would not help."""
    named = table.log_names
    names = [name for name in source.logs.paths if named is None or name in named]
    with tempfile.TemporaryDirectory(prefix="drivemosaic-") as scratch:
        # Large arguments would make each process wait for the one before to finish its imports.
        inputs = Path(scratch, "inputs")
        inputs.write_bytes(pickle.dumps((source, table)))
        pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker, (inputs,))
        try:
            for outcomes, damaged in pool.map(_run_in_worker, names):
                for error in damaged:
                    on_damage(error)
                yield from outcomes
        finally:
            pool.shutdown(cancel_futures=True)


_worker_inputs: tuple[OpenScene, PlanTable]


def _start_worker(inputs: Path) -> None:
    global _worker_inputs
    _worker_inputs = pickle.loads(inputs.read_bytes())


def _run_in_worker(log_name: str) -> tuple[list[Outcome], list[InputError]]:
    damaged: list[InputError] = []
    return list(run_here(*_worker_inputs, [log_name], 1, damaged.append)), damaged
