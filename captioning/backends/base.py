"""The `Captioner` interface, a model's answer, and the ways in which a back end fails."""

import asyncio
import math
import re
from typing import Any, NamedTuple

from ...common.errors import InputError
from ..config import CaptionConfig

_PHRASE_CHARACTERS = 24
_MAX_REPEATED_SHARE = 0.4
_DECLINED = re.compile(r"(I.m sorry|Sorry)?,? ?(but )?I (can.t|cannot) (help|assist)\b.{0,80}")
_FAILED_FINISHES = {
    "repetition": "the model repeated itself",
    "content_filter": "the server's content filter withheld the answer",
    "abort": "the answer was broken off",
    "error": "the answer was broken off",
    "garbled": "the server's reply is not a chat completion",
}

QWEN_PATCH_PX = 28
"""Qwen2.5-VL makes one token of a square of this side, in an image or in two frames of a video."""
RETRY_DECODING = {"temperature": 0.7, "frequency_penalty": 0.5}
"""The first answer is decoded greedily, so asking again in the same way would repeat it."""


class Captioner:
    """A back end of `caption`. Subclass it, write `caption`, and pass an instance as `backend=`.

    The job decodes the frames, rejects empty, looping and declining answers, stores and resumes. For Ray
    the instance is pickled, so load a model in `start`. An asynchronous back end overrides `prepare` and
    `describe` instead of `caption`.
    """

    needs_frames = True
    """If False, nothing is decoded, and the clip's row is passed in place of its frames."""
    takes_video = False
    """Whether it can tell the model that the frames are a video, and so accepts `media="video"`."""
    own_options: frozenset[str] = frozenset()
    """The options that other back ends refuse."""
    resumed_options: frozenset[str] = frozenset()
    """The options that default to those of the output's earlier captions."""
    extra: str | None = None
    """An optional package that `start` needs."""
    job_config: CaptionConfig
    """The job's options with all defaults filled in. Set before `start`."""

    def caption(self, frames: Any, prompt: str) -> str:
        """Describe one clip. `frames.pixels` is (frames, height, width, 3) uint8 RGB, at `frames.fps`.

        Up to `batch_size` threads call this at once. RefusalError fails the clip; other errors stop the job.
        """
        raise InputError(f"{type(self).__name__} needs a method `caption(self, frames, prompt)`.")

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        """Values for options that the user leaves out.

        `model` identifies the captions in the table, and is otherwise the class's name. `batch_size` is 1.
        """
        return {}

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
        """Build a clip's request. Runs on the decoding threads, ahead of the model."""
        return frames

    async def describe(self, request: Any, is_retry: bool) -> "Answer":
        """Answer a request. `is_retry` follows a rejected answer, and calls for some randomness."""
        text = await asyncio.to_thread(self.caption, request, self.job_config.prompt)
        if not isinstance(text, str):
            raise InputError(f"{type(self).__name__}.caption returned {type(text).__name__}. Return text.")
        return Answer(text)

    async def close(self) -> None:
        """Release what `start` took."""


class Answer(NamedTuple):
    text: str
    input_tokens: int = 0
    """0 where the back end does not say."""
    finish_reason: str | None = "stop"

    @property
    def caption(self) -> str:
        """One line, without the few words of a sentence that the token limit cut off."""
        text = " ".join(self.text.encode(errors="replace").decode().split())
        whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
        return whole if self.finish_reason == "length" and 2 * len(whole) > len(text) else text

    @property
    def failure(self) -> str | None:
        """Why the answer is rejected, if it is."""
        text = " ".join(self.text.split())
        if self.finish_reason in _FAILED_FINISHES:
            return _FAILED_FINISHES[self.finish_reason]
        if not re.search(r"\w", text):
            return "the model gave an empty answer"
        if _DECLINED.fullmatch(text):
            return f"the model declined ({text})"
        phrases = [text[at : at + _PHRASE_CHARACTERS] for at in range(len(text) - _PHRASE_CHARACTERS)]
        is_loop = len(phrases) - len(set(phrases)) > _MAX_REPEATED_SHARE * len(text)
        return _FAILED_FINISHES["repetition"] if is_loop else None


class RefusalError(Exception):
    """One clip was refused, and the same request would be again."""


class TooLongError(RefusalError):
    """Fewer frames may fit."""


class OutageError(ConnectionError):
    """The server or engine is down. Commands exit with 1, and a rerun continues."""


class NoVideoError(InputError):
    """The server takes no video for this model."""
