"""Run the pipeline on each GPU or machine of a Ray cluster. Only the driver writes the output."""

import logging
import math
import os
import pickle
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd
import ray
import ray.data
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..drives.errors import InputError, counted
from .backends import OutageError
from .pipeline import Outcome
from .ray_worker import Mailbox, Worker
from .settings import Settings
from .stretches import MOST_CLIPS, rows_of, stretch_length

logger = logging.getLogger(__name__)

_PATIENCE_S = 30
_PARALLELISMS = ("tensor", "pipeline", "data")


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
            "Lower --workers or --tensor-parallel-size, or add machines."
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
