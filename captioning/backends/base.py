"""The `Captioner` interface, and the ways in which a back end fails."""

import asyncio
import math
from typing import Any

import numpy as np

from ...common.errors import InputError
from ...drives.grouping import CLIP_SECONDS
from ..answers import Answer, DeclinedError, ErrorReplyError
from ..config import CaptionConfig
from ..questions import Question
from ..video.sampling import Frames

QWEN_PATCH_PX = 28
"""Qwen2.5-VL makes one token of a square of this side, in an image or in two frames of a video."""
RETRY_DECODING = {"temperature": 0.7, "frequency_penalty": 0.5}
"""The first answer is decoded greedily, so asking again in the same way would repeat it."""
PLAIN_COLOURS = {"yellow": (255, 255, 0), "blue": (0, 0, 255)}


class Captioner:
    """A back end of `caption`. Subclass it, write `caption`, and pass an instance as `backend=`.

    The job decodes the frames, rejects answers that are no captions, stores and resumes. For Ray the
    instance is pickled, so load a model in `start`. An asynchronous back end overrides `prepare` and
    `describe` instead of `caption`, and `answer` if it is to take the questions of `ask=`.
    """

    needs_frames = True
    """If False, nothing is decoded, and the clip's row is passed in place of its frames."""
    takes_video = False
    """Whether it can tell the model that the frames are a video, and so accepts `media="video"`."""
    own_options: frozenset[str] = frozenset()
    """The options that other back ends refuse."""
    extra: str | None = None
    """An optional package that `start` needs."""
    job_config: CaptionConfig
    """The job's options with all defaults filled in. Set before `start`."""

    def caption(self, frames: Any, prompt: str) -> str:
        """Describe one clip. `frames.pixels` is (frames, height, width, 3) uint8 RGB, at `frames.fps`.

        It is called again for each question of `ask=`, with a prompt that lists the choices.
        Up to `batch_size` threads call this at once. RefusalError fails the clip; other errors stop the job.
        """
        raise InputError(f"{type(self).__name__} needs a method `caption(self, frames, prompt)`.")

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        """Values for options that the user leaves out.

        `model` identifies the captions in the table, and is otherwise the class's name. `batch_size` is 1.
        """
        return {}

    def resumed_options(self, config: CaptionConfig) -> set[str]:
        """The options that default to those of the output's earlier captions."""
        return set()

    def is_default(self, config: CaptionConfig) -> bool:
        """Whether a built-in back end suits a job that names none."""
        return True

    def connect(self, config: CaptionConfig) -> CaptionConfig:
        """Complete the config from a remote service. Not called for a dry run or a finished job."""
        return config

    def gpu_count(self, config: CaptionConfig) -> int:
        """The GPUs that one Ray worker claims, where the cluster has any."""
        return 1

    def image_tokens(self, config: CaptionConfig, frames: int, width: int, height: int) -> int:
        """The input tokens of a clip's frames, by default as Qwen2.5-VL counts them."""
        images = math.ceil(frames / 2) if config.as_video else frames
        return images * round(width / QWEN_PATCH_PX) * round(height / QWEN_PATCH_PX)

    def start(self) -> None:
        """Load the model. Called in each process that captions, and only if a clip is waiting."""

    def prepare(self, frames: Any) -> Any:
        """Build the request that a clip's caption and questions share. Runs on the decoding threads."""
        return frames

    async def describe(self, request: Any, is_retry: bool) -> Answer:
        """Caption a request. `is_retry` follows a rejected answer, and calls for some randomness."""
        return await self._call_caption(request, self.job_config.prompt)

    async def answer(self, request: Any, question: Question, is_retry: bool) -> Answer:
        """Reply to `question.prompt` with one of `question.choices`, or with the caption if it has none."""
        if question.choices:
            return await self._call_caption(request, question.prompt)
        return await self.describe(request, is_retry)

    async def _call_caption(self, request: Any, prompt: str) -> Answer:
        text = await asyncio.to_thread(self.caption, request, prompt)
        if not isinstance(text, str):
            raise InputError(f"{type(self).__name__}.caption returned {type(text).__name__}. Return text.")
        return Answer(text)

    async def close(self) -> None:
        """Release what `start` took."""


def plain_frames(colour: str, config: CaptionConfig) -> Frames:
    """A short clip in one of `PLAIN_COLOURS`, with which to test a model."""
    count, side = min(2, config.sampling.frames), config.sampling.square_side
    return Frames(np.full((count, side, side, 3), PLAIN_COLOURS[colour], np.uint8), CLIP_SECONDS)


class RefusalError(Exception):
    """One clip was refused, and the same request would be again."""


class TooLongError(RefusalError):
    """Fewer frames may fit."""


REFUSED_REQUEST = (RefusalError, ErrorReplyError, DeclinedError)
"""The failures in which the back end or the model turns a request down, as one may do with any video."""


class OutageError(ConnectionError):
    """The server or engine is down. Commands exit with 1, and a rerun continues."""


class NoVideoError(InputError):
    """The server refuses or drops video for this model, and may take images."""
