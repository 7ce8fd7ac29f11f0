"""Where trials run: in this thread, in threads, or in a process for each core or GPU."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, NamedTuple

from ...training.parallel import (
    Calls,
    Key,
    Process,
    count_processes,
    divide_gpus,
    map_in_processes,
    pickle_function,
    share_cores,
    share_out,
    visible_gpus,
)
from .trials import OnProgress

job_environment = ContextVar[Mapping[str, str]]("job_environment")
"""In a job's thread, the environment variables that give a command its GPUs."""

_SECONDS_WORTH_A_PROCESS = 15
_LAUNCHER_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_", "TORCHELASTIC_")


class Workload(NamedTuple):
    """What one call needs."""

    device: Literal["cpu", "gpu"] | None = None
    """None for the user's code, which may need anything, and may not be safe to run twice at once."""
    seconds: float = 0.0
    """Roughly how long it takes on a core."""


class Workers:
    """Runs calls on this machine. `jobs` of them run at a time: by default, as many as suit the workload."""

    def __init__(self, jobs: int | None = None) -> None:
        self.jobs = jobs
        self._on_cores: list[Process] = []  # They outlast a `map`, as starting one takes seconds.

    def call(
        self,
        function: Callable[..., Any],
        workload: Workload,
        *arguments: Any,
        on_progress: OnProgress = None,
    ) -> Any:
        """One call, which has a whole machine to itself. `function` takes `on_progress`."""
        return function(*arguments, on_progress=on_progress)

    def map(
        self,
        function: Callable[..., Any],
        workload: Workload,
        calls: Calls[Key],
        on_progress: OnProgress = None,
    ) -> Iterator[tuple[Key, Any]]:
        """Yield each call's result as it comes. If a worker is lost, the others finish before it raises."""
        for done, result in enumerate(self._map(function, workload, calls) if calls else (), 1):
            if on_progress:
                on_progress(done, len(calls))
            yield result

    def close(self) -> None:
        while self._on_cores:
            self._on_cores.pop().kill()

    def plan(self, workload: Workload, calls: int) -> list[dict[str, str]]:
        """The environment variables of each job that runs at a time."""
        if workload.device is None:
            jobs = min(self.jobs or 1, calls)
            return divide_gpus(visible_gpus(), jobs) if jobs > 1 else [{}]
        if workload.device == "cpu":
            worth = max(len(self._on_cores) + 1, int(calls * workload.seconds / _SECONDS_WORTH_A_PROCESS))
            return [share_cores()] * min(self.jobs or min(count_processes(), worth), calls)
        gpus = visible_gpus()
        jobs = min(self.jobs or len(gpus) or 1, calls)
        return [share_cores(jobs) | own for own in divide_gpus(gpus, jobs)]

    def _map(
        self, function: Callable[..., Any], workload: Workload, calls: Calls[Key]
    ) -> Iterator[tuple[Key, Any]]:
        environments = self.plan(workload, len(calls))
        if len(environments) == 1:
            return ((key, function(*arguments)) for key, arguments in calls.items())
        if workload.device == "gpu":  # These end with the calls, to free their GPUs for the next training.
            return map_in_processes(function, calls, environments, also_here=False)
        if workload.device == "cpu":
            # Unless `jobs` is given, this process is one of the workers, so that starting them costs no time.
            here, others = (None, environments) if self.jobs else (function, environments[1:])
            self._on_cores += map(Process, others[len(self._on_cores) :])
            pickled, used = pickle_function(function), self._on_cores[: len(others)]
            return share_out(calls, [partial(process.load, pickled) for process in used], self.close, here)

        # The user's code runs in threads: it need not be picklable, and a command is a process anyway.
        def start_thread(environment: Mapping[str, str]) -> Callable[..., Any]:
            job_environment.set(environment)
            return function

        return share_out(calls, [partial(start_thread, each) for each in environments], self.close)


@contextmanager
def on_first_rank() -> Iterator[None]:
    """Under `accelerate launch` or `torchrun`, the first process does the job alone, and the others exit.

    The job starts its own process for each GPU, and those must not take themselves for the launcher's.
    """
    is_launched = "LOCAL_RANK" in os.environ
    if is_launched and int(os.environ.get("RANK", "0")):
        raise SystemExit(0)
    names = [name for name in os.environ if is_launched and name.startswith(_LAUNCHER_VARIABLES)]
    hidden = {name: os.environ.pop(name) for name in names}
    try:
        yield
    finally:
        os.environ.update(hidden)
