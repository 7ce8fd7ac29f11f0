"""A Ray worker, and the mailbox through which each of its captions reaches the driver at once.

Ray Data hands on a task's results only when the task ends, and repeats the whole of one whose worker dies.
"""

import asyncio
import os
import pickle
import threading
from collections import Counter
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError

from .backends import start_captioner
from .pipeline import Outcome, Pipeline
from .sampling import Clip
from .settings import Settings
from .stretches import in_stretches

_MOST_STARTS = 4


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
