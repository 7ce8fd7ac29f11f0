"""Run the pipeline on each GPU or machine of a Ray cluster. Only the driver writes.

Ray Data hands on a task's results only when the task ends, and repeats the whole of one whose worker dies.
So results go through a queue of their own.
"""

import asyncio
import logging
import math
import os
import pickle
import threading
from collections import Counter
from collections.abc import Generator
from contextlib import ExitStack, suppress
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..common.errors import InputError, pluralise
from .backends.base import OutageError
from .backends.registry import captioner_for
from .config import CaptionConfig
from .pipeline import MAX_CHUNK_CLIPS, ClipResult, Pipeline, chunk_size, iter_clips, split_into_chunks
from .video.sampling import Clip

logger = logging.getLogger(__name__)

_MAX_STARTS = 4
_SHUTDOWN_S = 30
_RAY_FAILED = "Ray has failed. The same command continues the job."


class ResultQueue:
    """An actor that passes results from the workers to the driver, each once, and stops the job."""

    def __init__(self) -> None:
        self._starts = Counter[int]()
        self._delivered: set[int] = set()
        self._waiting: list[ClipResult] = []
        self._error: Exception | None = None
        self._has_results, self._has_stopped = asyncio.Event(), asyncio.Event()

    async def begin(self, clips: list[Clip]) -> set[int]:
        """The positions of those of a shard's clips that are still to do."""
        self._starts[clips[0]["position"]] += 1
        if self._starts[clips[0]["position"]] > _MAX_STARTS:
            failure = f"its Ray worker died {_MAX_STARTS} times, on this clip or on one beside it"
            await self.deliver([ClipResult(clip, failure=failure) for clip in clips])
        return set() if self._has_stopped.is_set() else {clip["position"] for clip in clips} - self._delivered

    async def deliver(self, results: list[ClipResult]) -> None:
        self._waiting += [each for each in results if each.clip["position"] not in self._delivered]
        self._delivered.update(each.clip["position"] for each in results)
        self._has_results.set()

    async def take(self) -> tuple[list[ClipResult], Exception | None]:
        await self._has_results.wait()
        self._has_results.clear()
        results, self._waiting = self._waiting, []
        return results, self._error

    async def stop(self, error: Exception | None) -> None:
        self._error = self._error or error
        self._has_stopped.set()
        self._has_results.set()

    async def until_stopped(self) -> None:
        await self._has_stopped.wait()


class Worker:
    """One copy of the model. A task is a shard: a few clips, of which it skips those already delivered."""

    def __init__(self, config: CaptionConfig, cores: int, queue: Any) -> None:
        # Ray sets this to the cores that were claimed, and torch has not read it yet.
        os.environ["OMP_NUM_THREADS"] = str(cores)
        self._queue = queue
        try:
            self._pipeline = Pipeline(config, cores)
        except (ValueError, OSError) as error:
            ray.get(queue.stop.remote(error))  # So no shard has anything to do.
            return

        def close_when_stopped() -> None:
            with suppress(RayError):
                ray.get(queue.until_stopped.remote())
            self._pipeline.close()

        threading.Thread(target=close_when_stopped, daemon=True).start()
        queue.deliver.remote([])  # The driver's clock starts with the first model.

    def __call__(self, row: dict[str, Any]) -> dict[str, int]:
        shard: list[Clip] = pickle.loads(row["shard"])
        to_do = ray.get(self._queue.begin.remote(shard))
        chunks = split_into_chunks(clip for clip in shard if clip["position"] in to_do)
        if to_do:
            try:
                for results in self._pipeline.run(chunks):
                    ray.get(self._queue.deliver.remote(results))
            except (ValueError, OSError) as error:
                ray.get(self._queue.stop.remote(error))
        return {"clips": len(to_do)}


class WorkerPlan(NamedTuple):
    workers: int
    gpus: int
    """For each worker."""
    cores: int


def plan_workers(nodes: list[dict[str, float]], config: CaptionConfig) -> WorkerPlan:
    """One worker for each copy of the model that the GPUs hold, or without GPUs one a machine."""
    gpus = captioner_for(config).gpu_count(config) if any(node.get("GPU") for node in nodes) else 0
    if gpus and config.backend == "transformers" and "backend" not in config.model_fields_set:
        raise InputError(
            f"The Ray cluster has GPUs, but the default, chosen here, is {config.model} on transformers. "
            "Choose `backend='vllm'`, with `tensor_parallel_size=2` for 48 GB cards, "
            "or `backend='transformers'`."
        )
    usable = [node for node in nodes if node.get("CPU") and node.get("GPU", 0) >= gpus]
    most = sum(int(node["GPU"] // gpus) for node in usable) if gpus else len(usable)
    if not usable or (gpus and (config.workers or 0) > most):
        raise InputError(
            f"The Ray cluster has room for {pluralise(most, 'worker')} with {pluralise(gpus, 'GPU')} each. "
            "Lower `workers=` or `tensor_parallel_size=`, or add machines."
        )
    workers = config.workers or most
    return WorkerPlan(workers, gpus, max(1, int(sum(node["CPU"] for node in usable) / workers)))


def run_on_ray(clips: pd.DataFrame, config: CaptionConfig) -> Generator[list[ClipResult]]:
    """Caption the clips on the cluster, and yield their results as they arrive."""
    with ExitStack() as cleanup:
        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            ray.init(logging_level=logging.WARNING, include_dashboard=False)
            cleanup.callback(ray.shutdown)
            logging.getLogger("ray.data").setLevel(logging.WARNING)
        plan = plan_workers([node["Resources"] for node in ray.nodes() if node["Alive"]], config)
        logger.info(f"Starting {pluralise(plan.workers, 'Ray worker')}.")
        on_driver = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        queue: Any = ray.remote(ResultQueue).options(num_cpus=0, scheduling_strategy=on_driver).remote()
        dataset = _build_dataset(clips, config, plan, queue)

        def execute() -> None:
            try:
                dataset.materialize()
            except Exception as error:
                queue.stop.remote(OutageError(f"{_RAY_FAILED} {error}"))

        execution = threading.Thread(target=execute, daemon=True)
        execution.start()
        try:
            remaining = len(clips)
            while remaining:
                results, error = ray.get(queue.take.remote())
                remaining -= len(results)
                yield results
                if error:
                    raise error
        except RayError as lost:
            raise OutageError(f"{_RAY_FAILED} {lost}") from lost
        finally:
            queue.stop.remote(None)
            execution.join(_SHUTDOWN_S)


def _build_dataset(
    clips: pd.DataFrame, config: CaptionConfig, plan: WorkerPlan, queue: Any
) -> ray.data.Dataset:
    # Enough shards at once to occupy a worker's decoders and its model while some of them finish.
    at_once = plan.cores + math.ceil(2 * config.batch_size / MAX_CHUNK_CLIPS) + 1
    rows, size = iter_clips(clips), chunk_size(len(clips), plan.workers * at_once)
    items = [{"shard": pickle.dumps(shard)} for shard in iter(lambda: list(islice(rows, size)), [])]
    dataset = ray.data.from_items(items, override_num_blocks=len(items))
    dataset.context.enable_progress_bars = dataset.context.print_on_execution_start = False
    # Captions go by the queue, so Ray sees no progress while a model loads or a server restarts.
    dataset.context.execution_no_progress_timeout_s = -1
    pool = ray.data.ActorPoolStrategy(
        size=min(plan.workers, len(items)),
        max_tasks_in_flight_per_actor=at_once,
        max_concurrent_calls_per_actor=at_once,
        enable_true_multi_threading=True,
    )
    return dataset.map(
        Worker,  # pyright: ignore[reportArgumentType]
        fn_constructor_args=(config, plan.cores, queue),
        compute=pool,
        num_gpus=plan.gpus,
        # A claim on all of its cores would wait for ever on a cluster that others use too.
        num_cpus=0.25,
    )
