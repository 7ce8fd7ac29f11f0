"""What a job asks of a back end, its answers, and the ways in which it fails."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from ...common.errors import InputError
from ..config import Settings
from ..video.sampling import Frames

_PHRASE_CHARACTERS = 24
_MOST_REPEATED_SHARE = 0.4
_DECLINED = re.compile(r"(I.m sorry|Sorry)?,? ?(but )?I (can.t|cannot) (help|assist)\b.{0,80}")
_BAD_ENDINGS = {
    "repetition": "the model repeated itself",
    "content_filter": "the server's content filter withheld the answer",
    "abort": "the answer was broken off",
    "error": "the answer was broken off",
    "garbled": "the server's reply is not a chat completion",
}

# What Qwen2.5-VL makes one token of: a square of this many pixels, in two frames of a video.
_TOKEN_PX = 28
SECOND_TRY = {"temperature": 0.7, "frequency_penalty": 0.5}
"""A first answer is the likeliest one, so asking again in the same way would repeat it."""


class Answer(NamedTuple):
    text: str
    input_tokens: int = 0
    """0 where the back end does not say."""
    ending: str | None = "stop"
    """A `finish_reason`."""

    @property
    def caption(self) -> str:
        """One line, without the few words of a sentence that the token limit cut off."""
        text = " ".join(self.text.encode(errors="replace").decode().split())
        whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
        return whole if self.ending == "length" and 2 * len(whole) > len(text) else text

    @property
    def fault(self) -> str | None:
        """Why this is no caption."""
        text = " ".join(self.text.split())
        if self.ending in _BAD_ENDINGS:
            return _BAD_ENDINGS[self.ending]
        if not re.search(r"\w", text):
            return "the model gave an empty answer"
        if _DECLINED.fullmatch(text):
            return f"the model declined ({text})"
        phrases = [text[at : at + _PHRASE_CHARACTERS] for at in range(len(text) - _PHRASE_CHARACTERS)]
        is_loop = len(phrases) - len(set(phrases)) > _MOST_REPEATED_SHARE * len(text)
        return _BAD_ENDINGS["repetition"] if is_loop else None


class Captioner(Protocol):
    def prepare(self, frames: Frames) -> Any:
        """The request for a clip. Runs on the decoding threads, ahead of the model."""
        ...

    async def describe(self, request: Any, is_retry: bool) -> Answer:
        """Raises RefusalError for this clip alone. Any other error stops the job."""
        ...

    async def close(self) -> None: ...


class RefusalError(Exception):
    """One clip was refused, and the same request would be again."""


class TooLongError(RefusalError):
    """Fewer frames may fit."""


class OutageError(ConnectionError):
    """The server or engine is down. Commands exit with 1, and a rerun continues."""


class NoVideoError(InputError):
    """The server takes no video for this model."""


def start_captioner(settings: Settings) -> Captioner:
    if settings.backend == "server":
        from .server_captioner import ServerCaptioner

        return ServerCaptioner(settings)
    if settings.backend == "vllm":
        require_extra("vllm", "`backend='vllm'`")
        from .vllm_captioner import VllmCaptioner

        with _loading(settings.model):
            return VllmCaptioner(settings)
    from .transformers_captioner import TransformersCaptioner

    with _loading(settings.model):
        return TransformersCaptioner(settings)


def require_extra(package: str, flag: str) -> None:
    if find_spec(package) is None:
        raise InputError(
            f'{flag} needs {package}. Install it with `pip install ".[{package}]"` in drivemosaic\'s folder.'
        )


@contextmanager
def _loading(model: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = " ".join(" ".join(str(error).strip().splitlines()[:2]).split())
        raise InputError(
            f"Cannot load the model {model}: {cause} "
            "Give `model=` the name of a vision-language model on the Hugging Face Hub, or its folder."
        ) from error


def picture_tokens(frames: int, width: int, height: int, as_video: bool) -> int:
    """As Qwen2.5-VL counts them."""
    pictures = math.ceil(frames / 2) if as_video else frames
    return pictures * round(width / _TOKEN_PX) * round(height / _TOKEN_PX)
