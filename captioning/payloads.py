"""A clip's frames as the parts of a chat message."""

import base64
import io
from fractions import Fraction
from typing import Any

import av
from PIL import Image

from .sampling import Frames

SERVER_FPS = 2
"""vLLM's server thins Qwen's video to this rate, unless it is started to take a request's own."""


def video_part(frames: Frames, fps: float) -> dict[str, Any]:
    """An MP4 carries its own frame rate. vLLM would read a list of JPEGs as one frame a second."""
    pixels, file = frames.paired(), io.BytesIO()
    # Rounded down: the server rounds the frames that it keeps down, and would lose two to a rate too high.
    rate = Fraction(max(1, int(fps * 1000)), 1000)
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "18", "threads": "1"})
        stream.height, stream.width = pixels.shape[1:3]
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
