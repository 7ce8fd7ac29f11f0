"""Run the pipeline on each GPU or machine of a Ray cluster. Only the driver writes.

Ray Data hands on a task's results only when the task ends, and repeats the whole of one whose worker dies.
"""

import asyncio
import logging
import math
import os
import pickle
import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..common.errors import InputError, counted
from .backends.base import OutageError, start_captioner
from .config import Settings
from .pipeline import MOST_CLIPS, Outcome, Pipeline, in_stretches, rows_of, stretch_length
from .video.sampling import Clip

logger = logging.getLogger(__name__)

_MOST_STARTS = 4

_PATIENCE_S = 30
_PARALLELISMS = ("tensor", "pipeline", "data")


class Mailbox:
    def __init__(self) -> None:
        self._starts = Counter[int]()
        self._delivered: set[int] = set()
        self._waiting: list[Outcome] = []
        self._error: Exception | None = None
        self._has_news, self._has_stopped = asyncio.Event(), asyncio.Event()

    async def begin(self, clips: list[Clip]) -> set[int]:
        """The positions of those of a share's clips that are still to do."""
        self._starts[clips[0]["position"]] += 1
        if self._starts[clips[0]["position"]] > _MOST_STARTS:
            fault = f"its Ray worker died {_MOST_STARTS} times, on this clip or on one beside it"
            await self.deliver([Outcome(clip, fault=fault) for clip in clips])
        return set() if self._has_stopped.is_set() else {clip["position"] for clip in clips} - self._delivered

    async def deliver(self, outcomes: list[Outcome]) -> None:
        self._waiting += [each for each in outcomes if each.clip["position"] not in self._delivered]
        self._delivered.update(each.clip["position"] for each in outcomes)
        self._has_news.set()

    async def take(self) -> tuple[list[Outcome], Exception | None]:
        await self._has_news.wait()
        self._has_news.clear()
        outcomes, self._waiting = self._waiting, []
        return outcomes, self._error

    async def stop(self, error: Exception | None) -> None:
        self._error = self._error or error
        self._has_stopped.set()
        self._has_news.set()

    async def until_stopped(self) -> None:
        await self._has_stopped.wait()


class Worker:
    def __init__(self, settings: Settings, cores: int, mailbox: Any) -> None:
        # Ray sets this to the cores that were claimed, and torch has not read it yet.
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self._mailbox, self._pipeline = mailbox, None
        try:
            pipeline = self._pipeline = Pipeline(start_captioner, settings, cores)
        except (ValueError, OSError) as error:
            ray.get(mailbox.stop.remote(error))
            return

        def close_when_stopped() -> None:
            with suppress(RayError):
                ray.get(mailbox.until_stopped.remote())
            pipeline.close()

        threading.Thread(target=close_when_stopped, daemon=True).start()
        mailbox.deliver.remote([])  # The driver's clock starts with the first model.

    def __call__(self, row: dict[str, Any]) -> dict[str, int]:
        share: list[Clip] = pickle.loads(row["share"])
        to_do = ray.get(self._mailbox.begin.remote(share))
        stretches = in_stretches(clip for clip in share if clip["position"] in to_do)
        if self._pipeline and to_do:
            try:
                for outcomes in self._pipeline.outcomes(stretches, len(to_do)):
                    ray.get(self._mailbox.deliver.remote(outcomes))
            except (ValueError, OSError) as error:
                ray.get(self._mailbox.stop.remote(error))
        return {"clips": len(to_do)}


class Layout(NamedTuple):
    workers: int
    gpus: int
    """For each worker."""
    cores: int


def lay_out(nodes: list[dict[str, float]], settings: Settings, workers: int | None) -> Layout:
    """One worker for each copy of the model that the GPUs hold, or without GPUs one a machine."""
    gpus = 0
    if settings.backend != "server" and any(node.get("GPU") for node in nodes):
        gpus = math.prod(settings.engine.get(f"{kind}_parallel_size", 1) for kind in _PARALLELISMS)
    usable = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
    most = sum(int(node["GPU"] // gpus) for node in usable) if gpus else len(usable)
    if not usable or (gpus and (workers or 0) > most):
        raise InputError(
            f"The Ray cluster has room for {counted(most, 'worker')} with {counted(gpus, 'GPU')} each. "
            "Lower `workers=` or `tensor_parallel_size=`, or add machines."
        )
    workers = workers or most
    return Layout(workers, gpus, max(1, int(sum(node["CPU"] for node in usable) / workers)))


def outcomes_on_ray(clips: pd.DataFrame, settings: Settings, workers: int | None) -> Generator[list[Outcome]]:
    with ExitStack() as cleanup:
        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(logging_level=logging.WARNING, include_dashboard=False)
            cleanup.callback(ray.shutdown)
            logging.getLogger("ray.data").setLevel(logging.WARNING)
        layout = lay_out([node["Resources"] for node in ray.nodes() if node["Alive"]], settings, workers)
        logger.info(f"Starting {counted(layout.workers, 'Ray worker')}.")
        beside_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        mailbox: Any = ray.remote(Mailbox).options(num_cpus=0, scheduling_strategy=beside_driver).remote()
        dataset = _captioning(clips, settings, layout, mailbox)

        def execute() -> None:
            try:
                dataset.materialize()
            except Exception as error:
                mailbox.stop.remote(
                    OutageError(f"Ray has failed. The same command continues the job. {error}")
                )

        execution = threading.Thread(target=execute, daemon=True)
        execution.start()
        try:
            yield from _collected(mailbox, len(clips))
        finally:
            mailbox.stop.remote(None)
            execution.join(_PATIENCE_S)


def _collected(mailbox: Any, total: int) -> Iterator[list[Outcome]]:
    while total:
        try:
            outcomes, error = ray.get(mailbox.take.remote())
        except RayError as lost:
            raise OutageError(f"Ray has failed. The same command continues the job. {lost}") from lost
        total -= len(outcomes)
        yield outcomes
        if error:
            raise error


def _captioning(clips: pd.DataFrame, settings: Settings, layout: Layout, mailbox: Any) -> ray.data.Dataset:
    # Enough shares at once to occupy a worker's decoders and its model while some of them finish.
    at_once = layout.cores + math.ceil(2 * settings.batch_size / MOST_CLIPS) + 1
    rows, size = rows_of(clips), stretch_length(len(clips), layout.workers * at_once)
    items = [{"share": pickle.dumps(share)} for share in iter(lambda: list(islice(rows, size)), [])]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
    # Captions go by the mailbox, so Ray sees no progress while a model loads or a server restarts.
    dataset.context.execution_no_progress_timeout_s = -1
    pool = ray.data.ActorPoolStrategy(
        size=min(layout.workers, len(items)),
        max_tasks_in_flight_per_actor=at_once,
        max_concurrent_calls_per_actor=at_once,
        enable_true_multi_threading=True,
    )
    return dataset.map(
        Worker,  # pyright: ignore[reportArgumentType]
        fn_constructor_args=(settings, layout.cores, mailbox),
        compute=pool,
        num_gpus=layout.gpus,
        # A claim on all of its cores would wait for ever on a cluster that others use too.
        num_cpus=0.25,
    )
