"""An HTTP client that gives each reply a deadline and a largest size."""

import asyncio
from importlib import import_module
from typing import Any

import openai

MOST_REPLY_BYTES = 8 << 20
_BASE = next(base for base in openai.DefaultAsyncHttpxClient.__mro__ if base.__name__ == "AsyncClient")
# httpx or httpx2, by openai's version. It retries the errors of that library.
_http = import_module(_BASE.__module__.partition(".")[0])


class BoundedClient(openai.DefaultAsyncHttpxClient):
    """httpx's own timeout starts again with every byte, so a server that trickles never meets it."""

    def __init__(self, seconds: float) -> None:
        # The hook sees redirects too, which `send` would read whole.
        super().__init__(event_hooks={"response": [_read_body]})
        self._seconds = seconds

    async def send(self, request: Any, **options: Any) -> Any:
        try:
            async with asyncio.timeout(self._seconds):
                return await super().send(request, **options)
        except TimeoutError:
            raise _http.ReadTimeout(f"no whole answer in {self._seconds:g} s", request=request) from None


async def _read_body(response: Any) -> None:
    body = bytearray()
    async for part in response.aiter_bytes():
        body += part
        if len(body) > MOST_REPLY_BYTES:
            raise _http.ReadError(
                f"the reply is over the limit of {MOST_REPLY_BYTES >> 20} MiB", request=response.request
            )
    response._content = bytes(body)  # as `aread` leaves it
