"""Trials as tasks on a Ray cluster whose machines share the drives and the output folder.

Ray repeats a task whose worker is lost. A trial keeps its checkpoints and its result on disk, so it resumes.
"""

import logging
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from ...common.errors import InputError, TrainingError
from ...training.parallel import Calls, Key, Reply, call_pickled, pickle_function, share_cores
from .trials import OnProgress
from .workers import Workers, Workload

_RETRIES = 3


class RayWorkers(Workers):
    """Runs calls as Ray tasks. A connection to Ray that the user made is used, and left open."""

    def __init__(self, jobs: int | None, folder: Path) -> None:
        super().__init__(jobs)
        self._folder, self._owns_connection = folder, not ray.is_initialized()
        if self._owns_connection:
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(logging_level=logging.WARNING, include_dashboard=False)

    def call(
        self,
        function: Callable[..., Any],
        workload: Workload,
        *arguments: Any,
        on_progress: OnProgress = None,
    ) -> Any:
        return dict(self.map(partial(function, on_progress=None), workload, {0: arguments}, on_progress))[0]

    def close(self) -> None:
        if self._owns_connection:
            ray.shutdown()

    def _map(
        self, function: Callable[..., Any], workload: Workload, calls: Calls[Key]
    ) -> Iterator[tuple[Key, Any]]:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        at_once = min(self.jobs or len(calls), len(calls))
        gpus = 0 if workload.device == "cpu" else count_gpus_each(nodes, at_once if workload.device else None)
        task = ray.remote(_run_task).options(num_cpus=1, num_gpus=gpus, max_retries=_RETRIES)
        shared = Path.cwd(), self._folder, len(calls) == 1, ray.put(pickle_function(function))
        waiting, running, lost = iter(calls), dict[Any, Key](), None
        try:
            while True:
                for key in islice(waiting, at_once - len(running)):
                    running[task.remote(*shared, *calls[key])] = key
                if not running:
                    break
                (finished,), _ = ray.wait(list(running))
                key = running.pop(finished)
                try:
                    reply: Any = ray.get(finished)
                except RayTaskError as error:
                    raise error.cause from None
                except RayError as error:
                    lost = error
                else:
                    yield key, reply.unpack()
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)
        if lost:
            raise TrainingError(f"Ray could not finish a training. Running again goes on from here. {lost}")


def count_gpus_each(nodes: list[dict[str, float]], trainings: int | None) -> int:
    """The GPUs of one task: the most that let all `trainings` run at once, each on a single machine.

    It is 1 if they cannot all run at once or `trainings` is None, and 0 if the cluster has no GPU.
    """
    counts = [int(node["GPU"]) for node in nodes if node.get("GPU", 0) >= 1]
    shares = range(1, max(counts, default=0) + 1)
    fitting = [each for each in shares if trainings and sum(count // each for count in counts) >= trainings]
    return max(fitting, default=min(len(counts), 1))


def _run_task(directory: Path, folder: Path, is_alone: bool, function: bytes, *arguments: Any) -> Reply:
    if not (directory.is_dir() and (directory / folder).is_dir()):
        raise InputError(
            f"A machine of the Ray cluster cannot see {directory / folder}. With `ray=True`, put the working "
            "directory, the drives and the output on a disk that all machines share."
        )
    os.chdir(directory)
    os.environ.pop("LOKY_MAX_CPU_COUNT", None)
    os.environ.update(share_cores(1 if is_alone else None))
    return call_pickled(function, *arguments)
