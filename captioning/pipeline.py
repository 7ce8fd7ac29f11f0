"""Keep a model busy: threads decode ahead of it, and each clip goes in as soon as there is room."""

import asyncio
import math
import queue
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..drives.footage.recordings import FootageError
from .backends.base import Captioner, RefusalError, TooLongError
from .config import Settings
from .video.frames import read_stretch, sample_frames
from .video.sampling import Clip, Frames

# Five minutes. A longer one would keep one decoder at work after the others had finished.
MOST_CLIPS = 30
_ROWS_AT_ONCE = 1024
_READ_BY = ("clip_id", "source", "start_s", "end_s", "fps")

_ANSWERS_TRIED = 3
_STILL_FRAMES = 2
_LEAST_CLIPS_AHEAD = 16


def rows_of(clips: pd.DataFrame) -> Iterator[Clip]:
    """What it takes to read each clip, and its `position`. A few at a time, so that memory stays flat."""
    slim = clips[[name for name in _READ_BY if name in clips]].assign(position=np.arange(len(clips)))
    for start in range(0, len(slim), _ROWS_AT_ONCE):
        yield from slim.iloc[start : start + _ROWS_AT_ONCE].to_dict("records")


def stretch_length(clips: int, readers: int) -> int:
    """Short enough that every reader gets some."""
    return min(MOST_CLIPS, math.ceil(clips / readers))


def in_stretches(clips: Iterable[Clip], longest: int = MOST_CLIPS) -> Iterator[list[Clip]]:
    stretch: list[Clip] = []
    for clip in clips:
        if stretch and (
            len(stretch) == longest
            or (clip["source"], clip["start_s"]) != (stretch[-1]["source"], stretch[-1]["end_s"])
        ):
            yield stretch
            stretch = []
        stretch.append(clip)
    if stretch:
        yield stretch


class Outcome(NamedTuple):
    clip: Clip
    caption: str = ""
    fault: str | None = None
    frames_sent: int = 0
    input_tokens: int = 0
    is_still: bool = False
    was_too_long: bool = False


def to_show(frames: Frames, settings: Settings) -> Frames:
    """Two frames say all that twenty do where nothing moves, and still show that nothing does."""
    can_save = len(frames.pixels) > _STILL_FRAMES and not settings.all_frames
    return frames.thinned(_STILL_FRAMES) if can_save and frames.is_still() else frames


class Pipeline:
    """One model and the threads that feed it. Several threads may call `outcomes` at once."""

    def __init__(self, start: Callable[[Settings], Captioner], settings: Settings, decoders: int) -> None:
        self._settings, self._sampling, self._decoder_count = settings, settings.sampling, decoders
        self._decoders = ThreadPoolExecutor(decoders, "decoder")
        self._slots = asyncio.Semaphore(settings.batch_size)
        # As many wait as are with the model, since those may all finish at once. This bounds the memory.
        self._room = threading.Semaphore(settings.batch_size + max(settings.batch_size, _LEAST_CLIPS_AHEAD))
        self._is_closed, self._opening = False, threading.Lock()
        self._listeners: weakref.WeakSet[queue.Queue[Outcome | BaseException]] = weakref.WeakSet()
        # A loop of its own, as the caller may be inside one: a notebook is.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="captioner", daemon=True)
        self._thread.start()

        async def started() -> Captioner:
            return start(settings)

        try:
            self._captioner = asyncio.run_coroutine_threadsafe(started(), self._loop).result()
        except Exception:
            self._end_loop()
            raise

    def outcomes(self, stretches: Iterable[Sequence[Clip]], total: int) -> Iterator[list[Outcome]]:
        """Those that have arrived since the last were taken, until there are `total`."""
        arrivals: queue.Queue[Outcome | BaseException] = queue.Queue()
        unread, taking = iter(stretches), threading.Lock()

        def read() -> None:
            try:
                while not self._is_closed:
                    with taking:
                        stretch = next(unread, None)
                    if stretch is None:
                        return
                    self._submit(stretch, arrivals.put)
            except BaseException as error:
                arrivals.put(error)

        with self._opening:
            if self._is_closed:
                return
            self._listeners.add(arrivals)
            for _ in range(self._decoder_count):
                self._decoders.submit(read)
        while total:
            arrived = [arrivals.get(), *(arrivals.get() for _ in range(arrivals.qsize()))]
            if finished := [each for each in arrived if isinstance(each, Outcome)]:
                total -= len(finished)
                yield finished
            for error in arrived:
                if isinstance(error, BaseException):
                    raise error

    def _submit(self, stretch: Sequence[Clip], deliver: Callable[[Outcome | BaseException], None]) -> None:
        def finish(done: Future[Outcome]) -> None:
            self._room.release()
            if not done.cancelled():
                deliver(done.exception() or done.result())

        for clip, frames in zip(stretch, read_stretch(stretch, self._sampling), strict=True):
            if isinstance(frames, FootageError):
                deliver(Outcome(clip, fault=str(frames)))
                continue
            try:
                shown = to_show(frames, self._settings)
                request = self._captioner.prepare(shown)
            except Exception as error:
                deliver(Outcome(clip, fault=f"cannot be prepared for the model ({error})"))
                continue
            self._room.acquire()
            if self._is_closed:
                return
            blank = Outcome(clip, frames_sent=len(shown.pixels), is_still=shown is not frames)
            asyncio.run_coroutine_threadsafe(self._captioned(blank, request), self._loop).add_done_callback(
                finish
            )

    async def _captioned(self, outcome: Outcome, request: Any) -> Outcome:
        answers = 0
        while True:
            try:
                async with self._slots:
                    answer = await self._captioner.describe(request, answers > 0)
            except RefusalError as error:
                fewer = outcome.frames_sent // 2
                if not isinstance(error, TooLongError) or not fewer:
                    return outcome._replace(fault=str(error))
                try:
                    request = await asyncio.to_thread(self._shortened, outcome.clip, fewer)
                except FootageError as unreadable:
                    return outcome._replace(fault=str(unreadable))
                outcome = outcome._replace(frames_sent=fewer, was_too_long=True)
                continue
            answers += 1
            if not (fault := answer.fault):
                return outcome._replace(caption=answer.caption, input_tokens=answer.input_tokens)
            if answers == _ANSWERS_TRIED:
                return outcome._replace(fault=fault)

    def _shortened(self, clip: Clip, frames: int) -> Any:
        """Read again, as keeping every waiting clip's pixels for this rare case would cost a gigabyte."""
        return self._captioner.prepare(sample_frames(clip, self._sampling).thinned(frames))

    def close(self) -> None:
        async def cancel_all() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        with self._opening:
            self._is_closed = True
            for arrivals in self._listeners:
                arrivals.put(InterruptedError("The job has stopped."))
        asyncio.run_coroutine_threadsafe(cancel_all(), self._loop).result()
        self._room.release(self._decoder_count)
        self._decoders.shutdown(cancel_futures=True)
        for ending in (cancel_all, self._captioner.close):
            asyncio.run_coroutine_threadsafe(ending(), self._loop).result()
        self._end_loop()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
