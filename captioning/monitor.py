"""Stops a job early whose requests all fail, or whose captions do not depend on the pictures.

Neither is proof: a drive may be monotonous, and a filter may refuse all of it. So before it stops a job,
the monitor shows the model two plain colours.
"""

import asyncio
import re
from collections import Counter

import numpy as np

from ..common.errors import InputError
from .answers import BadAnswerError, quote
from .backends.base import PLAIN_COLOURS, REFUSED_REQUEST, Captioner, NoVideoError, RefusalError, plain_frames
from .failures import kind_of_failure
from .questions import Question
from .video.sampling import Frames

_CLIPS_JUDGED = 20
_VIDEOS_JUDGED = 3
_ALIKE_SHARE = 0.8


class SameCaptionError(InputError):
    """The model gives one caption whatever it is shown."""

    positions: list[int]
    """The clips that it has captioned so, whose captions are worthless."""


class JobMonitor:
    """Each clip's outcome is recorded on the pipeline's event loop."""

    def __init__(self, captioner: Captioner) -> None:
        self._captioner, self._config = captioner, captioner.job_config
        self._lock = asyncio.Lock()
        self._error: Exception | None = None
        self._failures = {question.name: list[Exception]() for question in self._config.questions}
        self._has_succeeded = False
        self._captions, self._positions = Counter[str](), list[int]()
        self._first_frame: np.ndarray | None = None
        self._has_scene_changed = False
        self._is_sighted = not captioner.needs_frames

    async def wait(self) -> None:
        """Hold a request back while the model is being tried."""
        async with self._lock:
            if self._error:
                raise self._error

    def record_frames(self, frames: Frames) -> None:
        """Note whether the job shows more than one parked car's view. Called on the decoding threads."""
        if self._has_scene_changed or self._is_sighted:
            return
        first = self._first_frame = frames.pixels[:1] if self._first_frame is None else self._first_frame
        is_comparable = first.shape[1:] == frames.pixels.shape[1:]
        if not (is_comparable and Frames(np.concatenate([first, frames.pixels]), frames.seconds).is_still()):
            self._has_scene_changed = True

    async def record(self, position: int, question: Question, outcome: str | bool | Exception) -> None:
        """Raises the error that stops the job, if it is to stop."""
        async with self._lock:
            if self._error is None and isinstance(outcome, Exception):
                self._error = await self._judge_failure(question, outcome)
            elif self._error is None:
                self._failures[question.name].clear()
                self._has_succeeded = True
                if not question.choices and not self._is_sighted:
                    self._error = await self._judge_caption(position, question, str(outcome))
            if self._error:
                raise self._error

    async def _judge_failure(self, question: Question, failure: Exception) -> Exception | None:
        config, failures = self._config, self._failures[question.name]
        failures.append(failure)
        is_untried_video = bool(config.url) and config.as_video and not self._has_succeeded
        are_refusals = all(isinstance(each, REFUSED_REQUEST) for each in failures)
        may_take_no_video = is_untried_video and are_refusals and len(failures) == _VIDEOS_JUDGED
        if not may_take_no_video and len(failures) < _CLIPS_JUDGED:
            return None
        if self._captioner.needs_frames and await self._ask_about_colours(question) == [None, None]:
            kinds = [kind_of_failure(str(each)) for each in failures]
            reason = failures[kinds.index(max(kinds, key=kinds.count))]
            if is_untried_video and are_refusals:
                return NoVideoError(f"{config.url} takes no video for {config.model}: {reason}.")
            return InputError(
                f"Stopped, as {len(failures)} clips in a row failed, and so did a test picture: {reason}. "
                "Mend that, and the same command continues the job."
            )
        if len(failures) >= _CLIPS_JUDGED:
            failures.clear()
        return None

    async def _judge_caption(self, position: int, question: Question, caption: str) -> Exception | None:
        self._captions[_words(caption)] += 1
        self._positions.append(position)
        if len(self._positions) < _CLIPS_JUDGED:
            return None
        ((commonest, count),) = self._captions.most_common(1)
        if count >= _ALIKE_SHARE * len(self._positions):
            if not self._has_scene_changed:
                return None
            if all(_words(str(each)) == commonest for each in await self._ask_about_colours(question)):
                error = SameCaptionError(
                    f"Stopped, as {self._config.model} does not look at the pictures: {count} clips and two "
                    f"plain colours got the same caption, {quote(commonest)}. None of them was kept. "
                    "Check that it is a vision-language model, and that its server passes pictures on."
                )
                error.positions = self._positions
                return error
        self._is_sighted = True
        return None

    async def _ask_about_colours(self, question: Question) -> list[str | bool | None]:
        """None for each colour that fails."""
        values: list[str | bool | None] = []
        for colour in PLAIN_COLOURS:
            request = self._captioner.prepare(plain_frames(colour, self._config))
            try:
                values.append(question.read(await self._captioner.answer(request, question, False)))
            except (RefusalError, BadAnswerError):
                values.append(None)
        return values


def _words(caption: str) -> str:
    return " ".join(re.findall(r"\w+", caption.lower()))
