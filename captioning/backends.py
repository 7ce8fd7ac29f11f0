"""What a job asks of a back end, the ways in which one fails, and how it is started."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Protocol

from ..drives.errors import InputError
from .answers import Answer
from .sampling import Frames
from .settings import Settings

# What Qwen2.5-VL makes one token of: a square of this many pixels, in two frames of a video.
_TOKEN_PX = 28
SECOND_TRY = {"temperature": 0.7, "frequency_penalty": 0.5}
"""A first answer is the likeliest one, so asking again in the same way would repeat it."""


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
        require_extra("vllm", "--backend vllm")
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
            "Give --model the name of a vision-language model on the Hugging Face Hub, or its folder."
        ) from error


def picture_tokens(frames: int, width: int, height: int, as_video: bool) -> int:
    """As Qwen2.5-VL counts them."""
    pictures = math.ceil(frames / 2) if as_video else frames
    return pictures * round(width / _TOKEN_PX) * round(height / _TOKEN_PX)
