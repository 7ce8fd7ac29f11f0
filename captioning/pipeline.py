"""Keep a model busy: threads decode ahead of it, and each clip goes in as soon as there is room."""

import asyncio
import math
import queue
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..common.cores import usable_cores
from ..drives.footage.errors import FootageError
from .answers import BadAnswerError
from .backends.base import REFUSED_REQUEST, Captioner, RefusalError, TooLongError
from .backends.registry import start_captioner
from .config import CaptionConfig
from .monitor import JobMonitor
from .questions import Question
from .video.frames import IMAGES_COLUMN, read_chunk, sample_frames
from .video.sampling import Clip, Frames

# Five minutes. A longer chunk would keep one decoder at work after the others had finished.
MAX_CHUNK_CLIPS = 30
MISSING_COLUMN = "_missing"
"""The questions that a waiting clip has yet to be asked, `caption` among them: names between spaces."""
_ROWS_AT_ONCE = 1024
_CLIP_COLUMNS = ("clip_id", "source", "start_s", "end_s", "fps", "log_name", IMAGES_COLUMN, MISSING_COLUMN)

_ANSWERS_TRIED = 3
_STILL_FRAMES = 2
_MIN_CLIPS_AHEAD = 16


def iter_clips(clips: pd.DataFrame) -> Iterator[Clip]:
    """What it takes to read each clip, and its `position`. A few at a time, so that memory stays flat."""
    slim = clips[[name for name in _CLIP_COLUMNS if name in clips]].assign(position=np.arange(len(clips)))
    for start in range(0, len(slim), _ROWS_AT_ONCE):
        yield from slim.iloc[start : start + _ROWS_AT_ONCE].to_dict("records")


def chunk_size(clips: int, readers: int) -> int:
    """Small enough that every reader gets a chunk."""
    return min(MAX_CHUNK_CLIPS, math.ceil(clips / readers))


def split_into_chunks(clips: Iterable[Clip], longest: int = MAX_CHUNK_CLIPS) -> Iterator[list[Clip]]:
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
    """A clip may have a failure beside its caption and some of its answers."""

    clip: Clip
    caption: str = ""
    failure: str | None = None
    frames_sent: int = 0
    input_tokens: int = 0
    is_still: bool = False
    was_too_long: bool = False
    answers: tuple[tuple[Question, str | bool], ...] = ()
    question_tokens: int = 0
    """The input tokens of the questions. `input_tokens` are the caption's."""
    was_refused: bool = False
    """Whether the failure is the back end's refusal."""


def reduce_if_still(frames: Frames, config: CaptionConfig) -> Frames:
    """Where nothing moves, two frames show the scene and that it is still."""
    can_save = len(frames.pixels) > _STILL_FRAMES and not config.all_frames
    return frames.subsample(_STILL_FRAMES) if can_save and frames.is_still() else frames


def run_locally(clips: pd.DataFrame, config: CaptionConfig) -> Generator[list[ClipResult]]:
    """Caption the clips on this machine, and yield their results as they arrive."""
    with closing(Pipeline(config, usable_cores())) as pipeline:
        yield []  # The model has loaded, so the clock starts.
        yield from pipeline.run(split_into_chunks(iter_clips(clips), chunk_size(len(clips), usable_cores())))


class Pipeline:
    """One model, and an event loop with a task for each chunk and clip. Several threads may call `run`."""

    def __init__(self, config: CaptionConfig, decoders: int) -> None:
        self._config, self._sampling = config, config.sampling
        self._decoders = ThreadPoolExecutor(decoders, "decoder")
        self._decoder_slots = asyncio.Semaphore(decoders)
        self._model_slots = asyncio.Semaphore(config.batch_size)
        # As many wait as are with the model, since those may all finish at once. This bounds the memory.
        ahead = max(config.batch_size, _MIN_CLIPS_AHEAD)
        self._queue_space = asyncio.Semaphore(config.batch_size + ahead)
        self._closing_lock = threading.Lock()
        # A loop of its own, as the caller may be inside one: a notebook is.
        self._loop = asyncio.new_event_loop()
        # For a synchronous captioner. The default pool would cap its concurrency.
        self._loop.set_default_executor(ThreadPoolExecutor(config.batch_size + decoders))
        self._thread = threading.Thread(target=self._loop.run_forever, name="captioner", daemon=True)
        self._thread.start()

        async def start_on_loop() -> Captioner:
            return start_captioner(config)

        try:
            self._captioner = self._schedule(start_on_loop()).result()
        except Exception:
            self._end_loop()
            raise
        self._monitor = JobMonitor(self._captioner)

    def run(self, chunks: Iterable[Sequence[Clip]]) -> Iterator[list[ClipResult]]:
        """Yield the results that have arrived since the last yield. Ends early if the pipeline is closed."""
        arrivals = queue.Queue[ClipResult | None]()
        with self._closing_lock:
            if self._loop.is_closed():
                return
            job = self._schedule(self._caption_chunks(chunks, arrivals.put))
        job.add_done_callback(lambda _: arrivals.put(None))
        while not (job.done() and arrivals.empty()):
            arrived = [arrivals.get(), *(arrivals.get() for _ in range(arrivals.qsize()))]
            if results := [each for each in arrived if each]:
                yield results
        if not job.cancelled():
            job.result()

    async def _caption_chunks(
        self, chunks: Iterable[Sequence[Clip]], deliver: Callable[[ClipResult], None]
    ) -> None:
        async def decode(chunk: Sequence[Clip]) -> None:
            frames = read_chunk(chunk, self._sampling) if self._captioner.needs_frames else repeat(None)
            prepared = map(self._prepare, chunk, frames)
            for _ in chunk:
                result, request = await self._loop.run_in_executor(self._decoders, next, prepared)
                await self._queue_space.acquire()
                tasks.create_task(caption(result, request))
            self._decoder_slots.release()

        async def caption(result: ClipResult, request: Any) -> None:
            deliver(result if result.failure else await self._ask_model(result, request))
            self._queue_space.release()

        try:
            async with asyncio.TaskGroup() as tasks:
                for chunk in chunks:
                    await self._decoder_slots.acquire()
                    tasks.create_task(decode(chunk))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    def _prepare(self, clip: Clip, frames: Frames | FootageError | None) -> tuple[ClipResult, Any]:
        """A clip's result so far, and its request unless it has failed."""
        if isinstance(frames, FootageError):
            return ClipResult(clip, failure=str(frames)), None
        try:
            if frames is None:
                return ClipResult(clip), self._captioner.prepare(clip)
            self._monitor.record_frames(frames)
            shown = reduce_if_still(frames, self._config)
            result = ClipResult(clip, frames_sent=len(shown.pixels), is_still=shown is not frames)
            return result, self._captioner.prepare(shown)
        except Exception as error:
            return ClipResult(clip, failure=f"it cannot be prepared for the model ({error})"), None

    async def _ask_model(self, result: ClipResult, request: Any) -> ClipResult:
        """Ask the clip's questions in turn, so that a prefix cache still holds its frames for the next."""
        missing, frames = result.clip[MISSING_COLUMN].split(), result.frames_sent
        for question in (each for each in self._config.questions if each.name in missing):
            try:
                value, tokens, request, frames = await self._ask(result.clip, question, request, frames)
            except FootageError as unreadable:
                return result._replace(failure=str(unreadable))
            except (RefusalError, BadAnswerError) as error:
                await self._monitor.record(result.clip["position"], question, error)
                reason, was_refused = (
                    str(error) or "the back end refused it",
                    isinstance(error, REFUSED_REQUEST),
                )
                if not question.choices:
                    return result._replace(failure=reason, was_refused=was_refused)
                result = result._replace(failure=f"asked {question.name}, {reason}", was_refused=was_refused)
                continue
            await self._monitor.record(result.clip["position"], question, value)
            if question.choices:
                answers = (*result.answers, (question, value))
                result = result._replace(answers=answers, question_tokens=result.question_tokens + tokens)
            else:
                sent = {"frames_sent": frames, "was_too_long": frames < result.frames_sent}
                result = result._replace(caption=value, input_tokens=tokens, **sent)
        return result

    async def _ask(
        self, clip: Clip, question: Question, request: Any, frames: int
    ) -> tuple[str | bool, int, Any, int]:
        """Ask again after a rejected answer, and with half the frames while the request is too long.

        Returns the value to store, the input tokens, and the request and number of frames that fitted.
        """
        rejected = 0
        while True:
            try:
                async with self._model_slots:
                    await self._monitor.wait()
                    answer = await self._captioner.answer(request, question, rejected > 0)
                return question.read(answer), answer.input_tokens, request, frames
            except TooLongError:
                if not (frames := frames // 2):
                    raise
                request = await asyncio.to_thread(self._prepare_shorter, clip, frames)
            except BadAnswerError:
                if (rejected := rejected + 1) == _ANSWERS_TRIED:
                    raise

    def _prepare_shorter(self, clip: Clip, frames: int) -> Any:
        """Read again, as keeping every waiting clip's pixels for this rare case would cost a gigabyte."""
        return self._captioner.prepare(sample_frames(clip, self._sampling).subsample(frames))

    def close(self) -> None:
        async def shut_down() -> None:
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._decoders.shutdown()
            await self._captioner.close()

        with self._closing_lock:
            self._schedule(shut_down()).result()
            self._end_loop()

    def _schedule(self, work: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def _end_loop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
