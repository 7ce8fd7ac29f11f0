"""Fine-tune many planners and score them on one split. Nothing that has finished is trained again."""

import multiprocessing
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import NamedTuple, TypeVar

import pandas as pd

from ...common.keys import result_key
from ...tables.io import read_table, write_table
from ...training.data.cache import Cache
from .hydra import TRIAL_CODE, FineTuner, OnProgress

Key = TypeVar("Key")

# Planners are scored together, which is far cheaper, but a result should not wait long for the others.
_LONGEST_WAIT_SECONDS = 600


class Trial(NamedTuple):
    added: pd.DataFrame
    seed: int


def run_trials(
    tuner: FineTuner,
    trials: Mapping[Key, Trial],
    judged_on: str,
    folder: Path,
    workers: Executor | None = None,
    on_progress: OnProgress = None,
) -> Iterator[tuple[Key, pd.DataFrame | RuntimeError]]:
    """Each trial's scores, a row a scene, or what stopped it. Unfinished planners are kept in `folder`.

    Results are cached by content, so a training that two trials share, under any name, runs once.
    """
    identity, cache = tuner.identity(judged_on), Cache(tuner.options.get("cache")).folder / "trials"
    sharing: dict[Path, list[Key]] = {}
    for key, (added, seed) in trials.items():
        name = result_key(TRIAL_CODE, identity, tuner.contents(added), seed)
        sharing.setdefault(cache / f"{name}.parquet", []).append(key)

    def scored(results: list[Path]) -> Iterator[tuple[Key, pd.DataFrame]]:
        if unscored := [result for result in results if not result.exists()]:
            plans = [read_table(_plans_of(result), "cached plans") for result in unscored]
            for result, scores in zip(unscored, tuner.score_plans(plans), strict=True):
                write_table(scores, result)
                _plans_of(result).unlink(missing_ok=True)
        for result in results:
            yield from ((key, read_table(result, "cached scores")) for key in sharing[result])

    ready = [result for result in sharing if result.exists() or _plans_of(result).exists()]
    calls = {
        result: (tuner, trials[keys[0]], judged_on, folder / result.stem, _plans_of(result))
        for result, keys in sharing.items()
        if result not in ready
    }
    if workers:
        started = {workers.submit(_train_and_plan, *call): result for result, call in calls.items()}
        finished = ((started[future], future.result()) for future in as_completed(started))
    else:
        finished = ((result, _train_and_plan(*call)) for result, call in calls.items())
    scored_at = monotonic()
    for done, (result, error) in enumerate(finished, 1):
        if error:
            yield from ((key, error) for key in sharing[result])
        else:
            ready.append(result)
        if on_progress:
            on_progress(done, len(calls))
        if monotonic() - scored_at > _LONGEST_WAIT_SECONDS:
            yield from scored(ready)
            ready, scored_at = [], monotonic()
    yield from scored(ready)


@contextmanager
def worker_processes(jobs: int) -> Iterator[Executor | None]:
    """None for one job, which runs in this process."""
    if jobs == 1:
        yield None
        return
    workers = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)


def _plans_of(result: Path) -> Path:
    return result.with_suffix(".plans.parquet")


def _train_and_plan(
    tuner: FineTuner, trial: Trial, judged_on: str, planner: Path, plans: Path
) -> RuntimeError | None:
    try:
        tuner.train(trial.added, planner, trial.seed)
        write_table(tuner.plan(planner, tuner.clips_of(judged_on)).drop(columns="features"), plans)
    except RuntimeError as error:  # out of memory, or a loss that is not finite
        return error
    shutil.rmtree(planner)
    return None
