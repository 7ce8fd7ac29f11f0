"""Keep a model busy: threads decode ahead of it, and each clip goes in as soon as there is room."""

import asyncio
import math
import queue
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..drives.footage.recordings import FootageError
from .backends.base import Captioner, RefusalError, TooLongError
from .backends.registry import captioner_for
from .config import CaptionConfig
from .video.frames import IMAGES_COLUMN, read_chunk, sample_frames
from .video.sampling import Clip, Frames

# Five minutes. A longer chunk would keep one decoder at work after the others had finished.
MOST_CHUNK_CLIPS = 30
_ROWS_AT_ONCE = 1024
_CLIP_COLUMNS = ("clip_id", "source", "start_s", "end_s", "fps", "log_name", IMAGES_COLUMN)

_ANSWERS_TRIED = 3
_STILL_FRAMES = 2
_LEAST_CLIPS_AHEAD = 16


def iter_clips(clips: pd.DataFrame) -> Iterator[Clip]:
    """What it takes to read each clip, and its `position`. A few at a time, so that memory stays flat."""
    slim = clips[[name for name in _CLIP_COLUMNS if name in clips]].assign(position=np.arange(len(clips)))
    for start in range(0, len(slim), _ROWS_AT_ONCE):
        yield from slim.iloc[start : start + _ROWS_AT_ONCE].to_dict("records")


def chunk_size(clips: int, readers: int) -> int:
    """Small enough that every reader gets a chunk."""
    return min(MOST_CHUNK_CLIPS, math.ceil(clips / readers))


def split_into_chunks(clips: Iterable[Clip], longest: int = MOST_CHUNK_CLIPS) -> Iterator[list[Clip]]:
    """A chunk is consecutive clips of one recording, which are decoded in one pass."""
    chunk: list[Clip] = []
    for clip in clips:
        follows = chunk and (clip["source"], clip["start_s"]) == (chunk[-1]["source"], chunk[-1]["end_s"])
        if chunk and (len(chunk) == longest or not follows):
            yield chunk
            chunk = []
        chunk.append(clip)
    if chunk:
        yield chunk


class ClipResult(NamedTuple):
    clip: Clip
    caption: str = ""
    failure: str | None = None
    frames_sent: int = 0
    input_tokens: int = 0
    is_still: bool = False
    was_too_long: bool = False


def reduce_if_still(frames: Frames, config: CaptionConfig) -> Frames:
    """Where nothing moves, two frames show the scene and that it is still."""
    can_save = len(frames.pixels) > _STILL_FRAMES and not config.all_frames
    return frames.subsample(_STILL_FRAMES) if can_save and frames.is_still() else frames


class Pipeline:
    """One model and the threads that feed it. Several threads may call `run` at once."""

    def __init__(
        self, start: Callable[[CaptionConfig], Captioner], config: CaptionConfig, decoders: int
    ) -> None:
        self._config, self._sampling, self._decoder_count = config, config.sampling, decoders
        self._needs_frames = captioner_for(config).needs_frames
        self._decoders = ThreadPoolExecutor(decoders, "decoder")
        self._model_slots = asyncio.Semaphore(config.batch_size)
        # As many wait as are with the model, since those may all finish at once. This bounds the memory.
        ahead = max(config.batch_size, _LEAST_CLIPS_AHEAD)
        self._queue_space = threading.Semaphore(config.batch_size + ahead)
        self._is_closed, self._closing_lock = False, threading.Lock()
        self._listeners: weakref.WeakSet[queue.Queue[ClipResult | BaseException]] = weakref.WeakSet()
        # A loop of its own, as the caller may be inside one: a notebook is.
        self._loop = asyncio.new_event_loop()
        # For a synchronous captioner. The default pool would cap its concurrency.
        self._loop.set_default_executor(ThreadPoolExecutor(config.batch_size + decoders))
        self._thread = threading.Thread(target=self._loop.run_forever, name="captioner", daemon=True)
        self._thread.start()

        async def start_on_loop() -> Captioner:
            return start(config)

        try:
            self._captioner = asyncio.run_coroutine_threadsafe(start_on_loop(), self._loop).result()
        except Exception:
            self._end_loop()
            raise

    def run(self, chunks: Iterable[Sequence[Clip]], total: int) -> Iterator[list[ClipResult]]:
        """Yield the results that have arrived since the last yield, until there are `total`."""
        arrivals: queue.Queue[ClipResult | BaseException] = queue.Queue()
        unread, taking = iter(chunks), threading.Lock()

        def read() -> None:
            try:
                while not self._is_closed:
                    with taking:
                        chunk = next(unread, None)
                    if chunk is None:
                        return
                    self._submit(chunk, arrivals.put)
            except BaseException as error:
                arrivals.put(error)

        with self._closing_lock:
            if self._is_closed:
                return
            self._listeners.add(arrivals)
            for _ in range(self._decoder_count):
                self._decoders.submit(read)
        while total:
            arrived = [arrivals.get(), *(arrivals.get() for _ in range(arrivals.qsize()))]
            if finished := [each for each in arrived if isinstance(each, ClipResult)]:
                total -= len(finished)
                yield finished
            for error in arrived:
                if isinstance(error, BaseException):
                    raise error

    def _submit(self, chunk: Sequence[Clip], deliver: Callable[[ClipResult | BaseException], None]) -> None:
        def finish(done: Future[ClipResult]) -> None:
            self._queue_space.release()
            if not done.cancelled():
                deliver(done.exception() or done.result())

        decoded = read_chunk(chunk, self._sampling) if self._needs_frames else repeat(None)
        for result, request in map(self._prepare, chunk, decoded):
            if result.failure:
                deliver(result)
                continue
            self._queue_space.acquire()
            if self._is_closed:
                return
            done = asyncio.run_coroutine_threadsafe(self._caption(result, request), self._loop)
            done.add_done_callback(finish)

    def _prepare(self, clip: Clip, frames: Frames | FootageError | None) -> tuple[ClipResult, Any]:
        """A clip's result so far, and its request unless it has failed."""
        if isinstance(frames, FootageError):
            return ClipResult(clip, failure=str(frames)), None
        try:
            if frames is None:
                return ClipResult(clip), self._captioner.prepare(clip)
            shown = reduce_if_still(frames, self._config)
            result = ClipResult(clip, frames_sent=len(shown.pixels), is_still=shown is not frames)
            return result, self._captioner.prepare(shown)
        except Exception as error:
            return ClipResult(clip, failure=f"cannot be prepared for the model ({error})"), None

    async def _caption(self, result: ClipResult, request: Any) -> ClipResult:
        answers = 0
        while True:
            try:
                async with self._model_slots:
                    answer = await self._captioner.describe(request, answers > 0)
            except RefusalError as error:
                fewer = result.frames_sent // 2
                if not isinstance(error, TooLongError) or not fewer:
                    return result._replace(failure=str(error) or "the back end refused it")
                try:
                    request = await asyncio.to_thread(self._prepare_shorter, result.clip, fewer)
                except FootageError as unreadable:
                    return result._replace(failure=str(unreadable))
                result = result._replace(frames_sent=fewer, was_too_long=True)
                continue
            answers += 1
            if not (failure := answer.failure):
                return result._replace(caption=answer.caption, input_tokens=answer.input_tokens)
            if answers == _ANSWERS_TRIED:
                return result._replace(failure=failure)

    def _prepare_shorter(self, clip: Clip, frames: int) -> Any:
        """Read again, as keeping every waiting clip's pixels for this rare case would cost a gigabyte."""
        return self._captioner.prepare(sample_frames(clip, self._sampling).subsample(frames))

    def close(self) -> None:
        async def cancel_all() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        with self._closing_lock:
            self._is_closed = True
            for arrivals in self._listeners:
                arrivals.put(InterruptedError("The job has stopped."))
        asyncio.run_coroutine_threadsafe(cancel_all(), self._loop).result()
        self._queue_space.release(self._decoder_count)
        self._decoders.shutdown(cancel_futures=True)
        for ending in (cancel_all, self._captioner.close):
            asyncio.run_coroutine_threadsafe(ending(), self._loop).result()
        self._end_loop()

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
