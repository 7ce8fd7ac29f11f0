"""An OpenAI-compatible server on loopback, which reads the clock in `clock_video` and fails on demand."""

import base64
import io
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
from PIL import Image

QWEN = "Qwen/Qwen2.5-VL-32B-Instruct"


@dataclass
class Request:
    body: dict
    key: str
    media: str
    pixels: np.ndarray
    fps: float | None
    port: int = 0

    @property
    def clip(self):
        """Which 10 s of a clock video this shows."""
        return int(np.median(self.pixels[len(self.pixels) // 2]) / 80)

    @property
    def prompt(self):
        return next(part["text"] for part in self.body["messages"][0]["content"] if part["type"] == "text")

    @property
    def colour(self):
        """The name of a test picture's colour, or None."""
        red, _, blue = self.pixels.mean(axis=(0, 1, 2))
        return "yellow" if red - blue > 200 else "blue" if blue - red > 200 else None


@dataclass
class Raw:
    """A reply as it goes over the wire, status line included. `tail` follows again and again."""

    start: bytes
    tail: bytes = b""
    pause_s: float = 0
    times: int = 200


def raw(status, body=b"", headers="", **more):
    return Raw(f"HTTP/1.0 {status} X\r\nRetry-After: 0.01\r\n{headers}\r\n".encode() + body, **more)


def _read(body, key):
    parts = [part for part in body["messages"][0]["content"] if part["type"] != "text"]
    files = [io.BytesIO(base64.b64decode(part[part["type"]]["url"].partition(",")[2])) for part in parts]
    if parts and parts[0]["type"] == "video_url":
        with av.open(files[0]) as video:
            pixels = np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])
            return Request(body, key, "video", pixels, float(video.streams.video[0].average_rate))
    return Request(body, key, "images", np.array([np.asarray(Image.open(file)) for file in files]), None)


class ChatServer(ThreadingHTTPServer):
    """`fault(request)` returns None to caption, a text to answer it, `(status, message)` to refuse, or `Raw`.
    A dict is sent as the reply's choice.

    `listing` and `greeting` may be a `Raw` for the list of models, and for requests without pictures.
    `tokens(request)` is the reply's `prompt_tokens`.
    """

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.key, self.is_down = {QWEN: QWEN}, None, False
        self.requests, self.fault = [], lambda request: None
        self.listing, self.greeting, self.raws_finished = None, "Hello.", 0
        self.tokens = lambda request: 100 * len(request.pixels)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def clips_asked(self):
        return sorted(request.clip for request in self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.server.listing:
            self._send_raw(self.server.listing)
        elif self._admitted("/v1/models"):
            cards = [{"id": name, "root": root} for name, root in self.server.models.items()]
            self._send(200 if cards else 404, {"data": cards})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self._admitted("/v1/chat/completions"):
            return
        request, answer = _read(body, self.headers["Authorization"]), self.server.greeting
        if len(request.pixels):
            request.port = self.client_address[1]
            self.server.requests.append(request)
            answer = self.server.fault(request)
        ending = "length" if answer is None else "stop"
        if answer is None:
            answer = f"Clip {request.clip} has {len(request.pixels)} frames. This is"
        if isinstance(answer, str):
            answer = {"message": {"content": answer}, "finish_reason": ending}
        if isinstance(answer, dict):
            self._send(200, {"choices": [answer], "usage": {"prompt_tokens": self.server.tokens(request)}})
        elif isinstance(answer, Raw):
            self._send_raw(answer)
        else:
            self._send(answer[0], {"error": {"message": answer[1]}})

    def _admitted(self, path):
        if self.server.is_down:
            self.close_connection = True
        elif self.path != path:
            self._send(404, {"detail": "Not Found"})
        elif self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self._send(401, {"error": {"message": f"Wrong key: {self.headers['Authorization']}"}})
        else:
            return True
        return False

    def _send(self, status, reply):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After", "0.01")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    def _send_raw(self, reply):
        with suppress(ConnectionError):
            self.wfile.write(reply.start)
            for _ in range(reply.times):
                self.wfile.write(reply.tail)
                time.sleep(reply.pause_s)
            self.server.raws_finished += 1

    def log_message(self, *_):
        pass
