"""Which GPUs are visible, and worker processes that each have their own.

The processes are loky's. Unlike multiprocessing's, they do not import the user's script again, so it needs no
`__main__` guard, and they take classes that were defined in a notebook.
"""

import logging
import os
import pickle
import signal
import socket
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from itertools import islice, takewhile
from logging.handlers import BufferingHandler
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import numpy as np
import psutil
from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from ..common.errors import InputError, TrainingError
from .presets import Architecture

Key = TypeVar("Key")
Calls = Mapping[Key, tuple[Any, ...]]
"""The arguments of each call."""

_PACKAGE = __name__.partition(".")[0]
_BYTES_FOR_A_PROCESS = 1 << 30
LOST_PROCESS = "A worker process was killed, perhaps for lack of memory. Running again goes on from here."


def uses_gpu(architecture: Architecture) -> bool:
    """Whether a model runs on a GPU if there is one. A small model is as quick on a core."""
    return not architecture.compact or "cameras" in architecture.inputs


def visible_gpus() -> list[str]:
    """Their names in CUDA_VISIBLE_DEVICES. This does not initialise CUDA: PyTorch counts them with NVML."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        import torch

        return [str(index) for index in range(torch.cuda.device_count())]
    # As in CUDA, the list ends at the first entry that is no device, such as -1 or Slurm's NoDevFiles.
    names = (name.strip() for name in listed.split(","))
    return list(takewhile(lambda name: name.isdecimal() or name.startswith(("GPU-", "MIG-")), names))


def divide_gpus(gpus: Sequence[str], jobs: int) -> list[dict[str, str]]:
    """The environment of each job: equally many GPUs of its own, or one that it shares if jobs are more."""
    if not gpus:
        return [{} for _ in range(jobs)]
    each = max(1, len(gpus) // jobs)
    return [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[job * each % len(gpus) :][:each])} for job in range(jobs)]


def count_processes() -> int:
    """One a core, within the limits of the scheduler, the container and the free memory.

    The processes of a training on several GPUs each get a share.
    """
    cores = cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
    return max(1, min(cores, psutil.virtual_memory().available // _BYTES_FOR_A_PROCESS))


def share_cores(processes: int | None = None) -> dict[str, str]:
    """The environment that keeps each of so many processes to its share of the cores, by default one."""
    cores = str(max(1, cpu_count() // processes) if processes else 1)
    return {"LOKY_MAX_CPU_COUNT": cores, "OMP_NUM_THREADS": cores, "OPENBLAS_NUM_THREADS": "1"}


class Reply(NamedTuple):
    """What a call in another process returned, and what it logged."""

    value: Any
    records: list[logging.LogRecord]

    def unpack(self) -> Any:
        for record in self.records:
            if (logger := logging.getLogger(record.name)).isEnabledFor(record.levelno):
                logger.handle(record)
        return self.value


def pickle_function(function: Callable[..., Any]) -> bytes:
    try:
        return cloudpickle.dumps(function)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"Your dataset or trainer cannot be sent to a worker process: {error}. Leave that out in "
            "its `__getstate__`."
        ) from error


_unpickle_once = lru_cache(1)(pickle.loads)


def call_pickled(function: bytes, *arguments: Any) -> Reply:
    """In a worker. A function that it is sent again keeps its state, such as the maps that it has read."""
    logger, handler = logging.getLogger(_PACKAGE), BufferingHandler(capacity=10_000)
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    return Reply(_unpickle_once(function)(*arguments), handler.buffer)


class Process:
    """A worker with these environment variables, which starts at its first call."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        # loky replaces a worker whose memory has grown, as ours does with each map, and warns of that.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        self._pool = ProcessPoolExecutor(1, initializer=_end_with_parent, env=dict(environment))

    def submit(self, function: bytes, *arguments: Any) -> Future[Reply]:
        return self._pool.submit(call_pickled, function, *arguments)

    def load(self, function: bytes) -> Callable[..., Any]:
        """Wait until the process has imported what a pickled function needs. Returns that function."""
        self._pool.submit(_import_for, function).result()
        return lambda *arguments: self.submit(function, *arguments).result().unpack()

    def kill(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _import_for(function: bytes) -> None:
    _unpickle_once(function)


def _end_with_parent() -> None:
    """Or a killed job's workers would train on, holding their GPUs and their folders' locks."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which kills its workers.


def share_out(
    calls: Calls[Key],
    workers: Sequence[Callable[[], Callable[..., Any]]],
    interrupt: Callable[[], object],
    here: Callable[..., Any] | None = None,
) -> Iterator[tuple[Key, Any]]:
    """Yield each call's result as it comes. A thread for each worker starts it, and then hands it calls.

    `here` takes calls in this thread too, so that a small job never waits for a process to start. If a
    process is lost, the others finish their work before that raises. `interrupt` ends running calls.
    """
    waiting, results = deque(calls), SimpleQueue[tuple[Key, Any] | Future[None]]()

    starting = list(workers)

    def take() -> Iterator[Key]:
        with suppress(IndexError):
            while True:
                yield waiting.popleft()

    def feed(start: Callable[[], Callable[..., Any]]) -> None:
        function = start()
        starting.pop()
        for key in take():
            results.put((key, function(*calls[key])))

    with ThreadPoolExecutor(len(workers) or 1) as threads:
        for start in workers:
            threads.submit(feed, start).add_done_callback(results.put)
        left, feeding = len(calls), len(workers)
        try:
            while left:
                if here and results.empty() and (keys := list(islice(take(), 1))):
                    result = keys[0], here(*calls[keys[0]])
                elif not feeding:
                    raise TrainingError(LOST_PROCESS)
                elif isinstance(result := results.get(), Future):
                    feeding -= 1
                    with suppress(BrokenExecutor):
                        result.result()
                    continue
                left -= 1
                yield result
        finally:
            waiting.clear()
            if left or starting:
                interrupt()


def map_in_processes(
    function: Callable[..., Any],
    calls: Calls[Key],
    environments: Sequence[Mapping[str, str]],
    *,
    also_here: bool,
) -> Iterator[tuple[Key, Any]]:
    """`share_out` between a new process for each environment."""
    if not environments:
        yield from ((key, function(*arguments)) for key, arguments in calls.items())
        return
    pickled = pickle_function(function)
    processes = [Process(environment) for environment in environments]
    with ExitStack() as running:
        for process in processes:
            running.callback(process.kill)
        workers = [partial(process.load, pickled) for process in processes]
        yield from share_out(calls, workers, running.close, function if also_here else None)


def train_on_gpus(
    train: Callable[..., object], processes: int, on_progress: Callable[[int, int], None] | None
) -> None:
    """Call `train(on_progress=...)` in a process for each GPU, as `torchrun` would on one machine."""
    from torch.distributed import TCPStore  # pyright: ignore[reportPrivateImportUsage]

    # Left to itself, the first process would listen on every interface.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    group = {"MASTER_ADDR": store.host, "MASTER_PORT": str(port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    group |= {name: os.environ.get(name, "lo") for name in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")}
    group |= dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(processes))
    group["OMP_NUM_THREADS"] = share_cores(processes)["OMP_NUM_THREADS"]
    with TemporaryDirectory(prefix="drivemosaic-") as scratch, ExitStack() as stack:
        counts = np.memmap(progress := Path(scratch, "progress"), np.int64, "w+", shape=2)
        pickled, running = pickle_function(partial(_train_rank, train, progress)), []
        for rank in map(str, range(processes)):
            process = Process(group | {"RANK": rank, "LOCAL_RANK": rank})
            stack.callback(process.kill)
            running.append(process.submit(pickled))
        first = running[0]
        while running:
            finished, running = wait(running, timeout=1, return_when=FIRST_EXCEPTION)
            for error in filter(None, (future.exception() for future in finished)):
                raise TrainingError(LOST_PROCESS) if isinstance(error, BrokenExecutor) else error
            if on_progress and counts[1]:
                on_progress(*counts.tolist())
        first.result().unpack()


def _train_rank(train: Callable[..., object], progress: Path) -> None:
    counts = np.memmap(progress, np.int64, "r+")
    train(on_progress=lambda done, total: counts.put([0, 1], [done, total]))
