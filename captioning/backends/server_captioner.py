"""The server back end: one request a clip to an OpenAI-compatible chat server."""

import base64
import io
from fractions import Fraction
from typing import Any

import av
from PIL import Image

from ...common.errors import InputError
from ...drives.grouping import CLIP_SECONDS
from ..config import CaptionConfig
from ..video.sampling import Frames
from .base import QWEN_PATCH_PX, RETRY_DECODING, Answer, Captioner

SERVER_FPS = 2
"""vLLM's server thins Qwen's video to this rate, unless it is started to take a request's own."""


class ServerCaptioner(Captioner):
    takes_video = True
    own_options = frozenset({"url"})
    # Only the server could tell these, and a finished job should need none.
    resumed_options = frozenset({"model", "media"})

    def is_default(self, config: CaptionConfig) -> bool:
        return bool(config.url)

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        if not config.url:
            raise InputError("`backend='server'` needs `url=`, such as http://localhost:8000/v1.")
        return {"model": "", "batch_size": 64, "patch_size": QWEN_PATCH_PX}

    def gpu_count(self, config: CaptionConfig) -> int:
        return 0

    def connect(self, config: CaptionConfig) -> CaptionConfig:
        from .server_client import with_served_model

        return with_served_model(config)

    def start(self) -> None:
        from .server_client import ChatClient

        self._client, self._as_video = ChatClient(self.job_config), self.job_config.as_video
        self._needs_own_rate = self.job_config.sampling.frames > SERVER_FPS * CLIP_SECONDS

    def prepare(self, frames: Frames) -> dict[str, Any]:
        request: dict[str, Any] = {"max_tokens": self.job_config.max_tokens, "temperature": 0}
        if not self._as_video:
            parts = _image_parts(frames)
        elif self._needs_own_rate:
            parts = [_video_part(frames, frames.fps)]
            request["media_io_kwargs"] = {"video": {"fps": int(frames.fps) + 1}}
        else:
            parts = [_video_part(frames, min(frames.fps, SERVER_FPS))]
        # A prefix cache shares only what comes before the pictures.
        content = [{"type": "text", "text": self.job_config.prompt}, *parts]
        return request | {"messages": [{"role": "user", "content": content}]}

    async def describe(self, request: dict[str, Any], is_retry: bool) -> Answer:
        return await self._client.complete(request | (RETRY_DECODING if is_retry else {}))

    async def close(self) -> None:
        await self._client.close()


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
