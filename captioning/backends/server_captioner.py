"""The server back end: one request a caption or question to an OpenAI-compatible chat server."""

import asyncio
import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av
from PIL import Image

from ...common.errors import InputError
from ...drives.grouping import CLIP_SECONDS
from ..answers import Answer, BadAnswerError
from ..config import CaptionConfig
from ..questions import Question
from ..video.sampling import Frames
from .base import (
    PLAIN_COLOURS,
    QWEN_PATCH_PX,
    RETRY_DECODING,
    Captioner,
    NoVideoError,
    RefusalError,
    plain_frames,
)
from .chat_template import NO_THINKING, build_messages

SERVER_FPS = 2
"""vLLM's server thins Qwen's video to this rate, unless it is started to take a request's own."""

_TEMPLATE_TOKENS = 64
# Fewer than any model spends on a picture, and more than a note that one was left out.
_LEAST_PICTURE_TOKENS = 16


class Pictures(NamedTuple):
    parts: list[dict[str, Any]]
    """Of a message's content."""
    options: dict[str, Any]
    """What else a request needs for them."""
    tokens: int
    """An estimate."""


class ServerCaptioner(Captioner):
    takes_video = True
    own_options = frozenset({"url"})

    def is_default(self, config: CaptionConfig) -> bool:
        return bool(config.url)

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        if not config.url:
            raise InputError("`backend='server'` needs `url=`, such as http://localhost:8000/v1.")
        return {"model": "", "batch_size": 64, "patch_size": QWEN_PATCH_PX}

    def resumed_options(self, config: CaptionConfig) -> set[str]:
        """Only the server could tell these, and a finished job should need none."""
        return {"model", "media"}

    def gpu_count(self, config: CaptionConfig) -> int:
        return 0

    def connect(self, config: CaptionConfig) -> CaptionConfig:
        from .server_client import with_served_model

        return with_served_model(config)

    def start(self) -> None:
        from .server_client import ChatClient

        self._client, self._as_video = ChatClient(self.job_config), self.job_config.as_video
        self._needs_own_rate = self.job_config.sampling.frames > SERVER_FPS * CLIP_SECONDS
        self._picture_check: asyncio.Task[None] | None = None

    def prepare(self, frames: Frames) -> Pictures:
        count, height, width, _ = frames.pixels.shape
        tokens = self.image_tokens(self.job_config, count, width, height)
        if not self._as_video:
            return Pictures(_image_parts(frames), {}, tokens)
        if self._needs_own_rate:
            own_rate = {"media_io_kwargs": {"video": {"fps": int(frames.fps) + 1}}}
            return Pictures([_video_part(frames, frames.fps)], own_rate, tokens)
        return Pictures([_video_part(frames, min(frames.fps, SERVER_FPS))], {}, tokens)

    async def answer(self, request: Pictures, question: Question, is_retry: bool) -> Answer:
        answer = await self._complete(request, question, is_retry)
        if answer.input_tokens:
            # The first reply is checked, and the others wait for the result.
            self._picture_check = self._picture_check or asyncio.create_task(
                self._check_pictures_arrive(request, question, answer.input_tokens)
            )
            await self._picture_check
        return answer

    async def _complete(self, pictures: Pictures, question: Question, is_retry: bool = False) -> Answer:
        body = {
            "messages": build_messages(question, pictures.parts),
            "max_tokens": question.token_limit(self.job_config.max_tokens),
            "chat_template_kwargs": NO_THINKING,
            **(RETRY_DECODING if is_retry else {"temperature": 0}),
            **(_constrain_to(question.choices, self.job_config) if question.choices else {}),
        }
        return await self._client.complete(body | pictures.options)

    async def _check_pictures_arrive(self, pictures: Pictures, question: Question, tokens: int) -> None:
        """Models count pictures in many ways, so a count far below the estimate is only a suspicion."""
        if tokens > _TEMPLATE_TOKENS + len(question.prompt.encode()) // 2 + pictures.tokens // 2:
            return
        text_tokens = 0
        with suppress(RefusalError):
            text_tokens = (await self._complete(Pictures([], {}, 0), question)).input_tokens
        least = text_tokens + _LEAST_PICTURE_TOKENS if text_tokens else pictures.tokens // 4
        if tokens >= least or await self._names_colours():
            return
        config, media = self.job_config, "video" if self._as_video else "images"
        finding = (
            f"{config.url} drops the {media} for {config.model}: it counted {tokens:,} input tokens, where "
            f"the frames take about {pictures.tokens:,}, and the model could not name a picture's colour."
        )
        if self._as_video:
            raise NoVideoError(finding)
        raise InputError(f"{finding} Check that `model=` is a vision-language model, served with its vision.")

    async def _names_colours(self) -> bool:
        """Some servers pass pictures on without counting them."""
        question = Question("colour", "What colour is this?", tuple(PLAIN_COLOURS))
        try:
            for colour in question.choices:
                answer = await self._complete(self.prepare(plain_frames(colour, self.job_config)), question)
                if question.read(answer) != colour:
                    return False
        except (RefusalError, BadAnswerError):
            return False
        return True

    async def close(self) -> None:
        await self._client.close()


def _constrain_to(choices: Sequence[str], config: CaptionConfig) -> dict[str, Any]:
    """Structured output. OpenAI's schema must be an object, in which vLLM can loop on whitespace."""
    if config.is_vllm_server:
        return {"structured_outputs": {"choice": list(choices)}}
    schema = {
        "type": "object",
        "properties": {"answer": {"type": "string", "enum": list(choices)}},
        "required": ["answer"],
        "additionalProperties": False,
    }
    named = {"name": "answer", "strict": True, "schema": schema}
    return {"response_format": {"type": "json_schema", "json_schema": named}}


def _video_part(frames: Frames, fps: float) -> dict[str, Any]:
    """An MP4 carries its own frame rate. vLLM would read a list of JPEGs as one frame a second."""
    pixels, file = frames.pad_to_even(), io.BytesIO()
    # Rounded down: the server rounds the frames that it keeps down, and would lose two to a rate too high.
    rate = Fraction(max(1, int(fps * 1000)), 1000)
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "18", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = pixels.shape[1:3]
        for picture in pixels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return {"type": "video_url", "video_url": {"url": _data_url("video/mp4", file)}}


def _image_parts(frames: Frames) -> list[dict[str, Any]]:
    parts = []
    for picture in frames.pixels:
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=90)
        parts.append({"type": "image_url", "image_url": {"url": _data_url("image/jpeg", file)}})
    return parts


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getbuffer()).decode()}"
