"""`--ray` on a real local cluster."""

import asyncio
import os
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.captioning.backends.base import Captioner
from drivemosaic.captioning.config import CaptionConfig
from drivemosaic.captioning.pipeline import ClipResult
from drivemosaic.captioning.ray_runner import ResultQueue, WorkerPlan, plan_workers


def sender_of(request):
    """The process of this test's cluster that holds a request open."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if any(connection.laddr.port == request.port for connection in process.net_connections("tcp")):
                return process


def test_a_killed_worker_costs_only_its_clip_in_flight_and_the_table_is_the_same(
    cluster, server, fleet, tmp_path
):
    for tint in range(1, 8):
        clock_video(fleet / f"{tint}.mp4", 30, tint=32 * tint)

    def name_of(request):
        return round(request.pixels[0, 2, 2].mean() / 32), request.clip

    def describe(request):
        return (400, "not this one") if name_of(request) == (0, 0) else f"Drive and clip {name_of(request)}."

    server.fault = describe
    alone = dm.caption(fleet, url=server.url)
    server.requests.clear()
    journal, killed = tmp_path / "c.parquet.journal", []

    def kill_a_worker_within_its_shard(request):
        if name_of(request) == (3, 2) and not killed:
            # Each caption reaches the disk while its shard is still open, or this would wait in vain.
            earlier = [describe(each) for each in server.requests if each is not request]
            for _ in range(1200):
                if journal.exists() and all(
                    text in journal.read_text() for text in earlier if isinstance(text, str)
                ):
                    killed.append(sender_of(request))
                    killed[0].kill()
                    break
                time.sleep(0.05)
        return describe(request)

    server.fault = kill_a_worker_within_its_shard
    shared = dm.caption(fleet, tmp_path / "c.parquet", url=server.url, ray=True, workers=2, batch_size=1)
    assert killed
    assert (
        shared.drop(columns="captioned_at").equals(alone.drop(columns="captioned_at")) and len(shared) == 23
    )
    assert shared.attrs["failed"] == alone.attrs["failed"]
    assert [name for name, times in Counter(map(name_of, server.requests)).items() if times > 1] == [(3, 2)]


def test_an_outside_captioner_runs_in_the_workers(cluster, fleet):
    class ByProcess(Captioner):
        def start(self):
            self.pid = os.getpid()

        def caption(self, frames, prompt):
            return f"{len(frames.pixels)} frames in process {self.pid}"

    captions = dm.caption(fleet, backend=ByProcess(), ray=True)["caption"]
    assert captions.str.startswith("4 frames").tolist() == [True] * 3
    assert not captions.str.endswith(f" {os.getpid()}").any()


def test_a_workers_error_stops_the_job(cluster, server, fleet):
    server.fault = lambda request: (401, "expired")
    with pytest.raises(dm.InputError, match="OPENAI_API_KEY"):
        dm.caption(fleet, url=server.url, ray=True)


def test_a_shard_that_keeps_killing_its_worker_is_given_up():
    async def start_five_times():
        queue, shard = ResultQueue(), [{"position": 0}, {"position": 1}]
        await queue.deliver([ClipResult(shard[0], "Done.")])
        return [await queue.begin(shard) for _ in range(5)], await queue.take()

    to_do, ((done, given_up), error) = asyncio.run(start_five_times())
    assert to_do == [{1}] * 4 + [set()]
    assert done.caption == "Done." and "worker died" in given_up.failure and error is None


def test_workers_fill_the_gpus_of_each_machine():
    nodes = [{"CPU": 4}, {"CPU": 32, "GPU": 8}, {"CPU": 18, "GPU": 3}]
    assert plan_workers(nodes, CaptionConfig(backend="vllm", tensor_parallel_size=2)) == WorkerPlan(5, 2, 10)
    assert plan_workers(nodes, CaptionConfig(backend="vllm")) == WorkerPlan(11, 1, 4)
    assert plan_workers(nodes, CaptionConfig(backend="server")) == WorkerPlan(3, 0, 18)
    with pytest.raises(dm.InputError, match="room for 2 workers with 4 GPUs"):
        plan_workers(nodes, CaptionConfig(backend="vllm", tensor_parallel_size=4, ray=True, workers=3))


def test_a_head_without_gpus_does_not_choose_the_small_model_for_a_cluster_with_them():
    nodes, default = [{"CPU": 4}, {"CPU": 32, "GPU": 8}], CaptionConfig(ray=True)
    with pytest.raises(dm.InputError, match="Choose `backend='vllm'`"):
        plan_workers(nodes, default.with_defaults(backend="transformers"))
    assert plan_workers(nodes[:1], default.with_defaults(backend="transformers")).workers == 1
    assert plan_workers(nodes, CaptionConfig(ray=True, backend="transformers")).workers == 8
