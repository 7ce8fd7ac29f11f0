"""The server back end: one chat request a clip, and whether a failure is the clip's or the job's."""

import asyncio
import base64
import io
import random
import re
from fractions import Fraction
from time import monotonic
from typing import Any

import av
import openai
from PIL import Image

from ...common.documents import parse_json
from ...common.errors import InputError
from ...drives.links import CLIP_SECONDS
from ..config import Settings
from ..video.sampling import Frames
from .base import SECOND_TRY, Answer, NoVideoError, OutageError, RefusalError, TooLongError
from .server import key_refused, open_client, reason_of

SERVER_FPS = 2
"""vLLM's server thins Qwen's video to this rate, unless it is started to take a request's own."""

_RECENTLY_S = 5
_TOO_LONG = re.compile(
    r"(context|model|prompt|input)[ _](length|len|size|window)|too (long|large|many (tokens|images))"
    r"|at most [1-9]\d* image",
    re.IGNORECASE,
)
_NO_VIDEO = re.compile(
    r"at most 0 video|video.{0,60}(not |un)(support|allow)|(not |un)(support|known|allow).{0,60}video"
    r"|(invalid|unsupported|expected).{0,60}(video_url|image_url|content.{0,12}type|message format)",
    re.IGNORECASE,
)
_WRONG_MODEL = re.compile(
    r"model.{0,120}(not found|not exist)|(unknown|invalid) model|not a multimodal|at most 0 image",
    re.IGNORECASE,
)


def video_part(frames: Frames, fps: float) -> dict[str, Any]:
    """An MP4 carries its own frame rate. vLLM would read a list of JPEGs as one frame a second."""
    pixels, file = frames.paired(), io.BytesIO()
    # Rounded down: the server rounds the frames that it keeps down, and would lose two to a rate too high.
    rate = Fraction(max(1, int(fps * 1000)), 1000)
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "18", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = pixels.shape[1:3]
        for picture in pixels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return {"type": "video_url", "video_url": {"url": _data_url("video/mp4", file)}}


def image_parts(frames: Frames) -> list[dict[str, Any]]:
    parts = []
    for picture in frames.pixels:
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=90)
        parts.append({"type": "image_url", "image_url": {"url": _data_url("image/jpeg", file)}})
    return parts


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getbuffer()).decode()}"


class ServerCaptioner:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._as_video = settings, settings.as_video
        self._client = open_client(settings.url, settings.timeout, settings.retries)
        self._needs_own_rate = self._as_video and settings.sampling.frames > SERVER_FPS * CLIP_SECONDS
        self._answered_at: float | None = None

    def prepare(self, frames: Frames) -> dict[str, Any]:
        request: dict[str, Any] = {"max_tokens": self._settings.max_tokens, "temperature": 0}
        if not self._as_video:
            parts = image_parts(frames)
        elif self._needs_own_rate:
            parts = [video_part(frames, frames.fps)]
            request["media_io_kwargs"] = {"video": {"fps": int(frames.fps) + 1}}
        else:
            parts = [video_part(frames, min(frames.fps, SERVER_FPS))]
        # A prefix cache shares only what comes before the pictures.
        content = [{"type": "text", "text": self._settings.prompt}, *parts]
        return request | {"messages": [{"role": "user", "content": content}]}

    async def describe(self, request: dict[str, Any], is_retry: bool) -> Answer:
        while True:
            asked_at = monotonic()
            try:
                answer = await self._ask(self._client, request | (SECOND_TRY if is_retry else {}))
            except openai.APIError as error:
                # A server that answers others is only busy, and this clip's turn will come.
                if isinstance(error, openai.RateLimitError) and self._has_answered_since(asked_at):
                    await asyncio.sleep(random.random())
                    continue
                raise await self._diagnosed(error) from None
            if self._answered_at is None and not await self._is_up():
                raise InputError(f"{self._settings.url} does not answer as a chat server does. Check `url=`.")
            return answer

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, client: openai.AsyncOpenAI, request: dict[str, Any]) -> Answer:
        # `chat.completions.create` would walk and copy each request and reply, on the one event loop.
        body = await client.post(
            "/chat/completions", body=request | {"model": self._settings.model}, cast_to=str
        )
        try:
            reply = parse_json(body)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            text = (choice["message"].get("content") or "").strip()
            tokens = int(usage.get("prompt_tokens") or 0)
            answer = Answer(text, tokens if 0 < tokens < 2**31 else 0, str(choice.get("finish_reason")))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            return Answer("", ending="garbled")
        self._answered_at = monotonic()
        return answer

    def _has_answered_since(self, moment: float) -> bool:
        return self._answered_at is not None and self._answered_at > moment

    async def _diagnosed(self, error: openai.APIError) -> Exception:
        """What an error means, now that the client has retried it where that can help."""
        url, reason, status = self._settings.url, reason_of(error), getattr(error, "status_code", None)
        is_untried = self._answered_at is None
        if status == 401:
            return key_refused(self._settings, error)
        if is_untried and self._needs_own_rate and "media_io_kwargs" in reason:
            return InputError(
                f"{url} would thin the video to {SERVER_FPS} frames a second. "
                "Use at most `frames=20`, or start vLLM with --trust-request-mm-kwargs."
            )
        if is_untried and (status in (404, 405) or _WRONG_MODEL.search(reason)):
            return InputError(
                f"{url} cannot caption with {self._settings.model!r} ({reason}). Check `url=` and `model=`."
            )
        if is_untried and self._as_video and _NO_VIDEO.search(reason):
            return NoVideoError(f"{url} takes no video for this model ({reason}). Use `media='images'`.")
        if status in (400, 413, 415, 422):
            is_too_long = status == 413 or _TOO_LONG.search(reason)
            return (TooLongError if is_too_long else RefusalError)(f"the server refused it ({reason})")
        if await self._is_up():
            return RefusalError(f"the server failed on it ({reason})")
        if status == 403:
            return key_refused(self._settings, error)
        return OutageError(f"{url} has stopped answering ({reason}). The same command continues the job.")

    async def _is_up(self) -> bool:
        if self._has_answered_since(monotonic() - _RECENTLY_S):
            return True
        greeting = {
            "max_tokens": 1,
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        }
        try:
            answer = await self._ask(self._client.with_options(max_retries=0), greeting)
        except openai.APIError:
            return False
        return answer.ending != "garbled"
