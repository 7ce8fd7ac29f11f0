"""Reach an OpenAI-compatible server: its key, its models, its deadlines, and its errors in words."""

import asyncio
import os
import re
import threading
from concurrent.futures import Future
from dataclasses import replace
from importlib import import_module
from typing import Any

import openai

from ...common.documents import parse_json
from ...common.errors import InputError, some_of
from ..config import KEY_VARIABLE, Settings

MOST_REPLY_BYTES = 8 << 20
_BASE = next(base for base in openai.DefaultAsyncHttpxClient.__mro__ if base.__name__ == "AsyncClient")
# httpx or httpx2, by openai's version. It retries the errors of that library.
_http = import_module(_BASE.__module__.partition(".")[0])

_CONNECT_S = 5
_LISTING_S, _LISTING_RETRIES = 30, 2
_LONGEST_REASON = 300
_SHORTEST_REAL_KEY = 8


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


def open_client(url: str, timeout: float, retries: int) -> openai.AsyncOpenAI:
    """`timeout` is the deadline of each try, from connecting to the reply's last byte."""
    if not re.fullmatch(r"[ -~]*", _key()):
        raise InputError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
    return openai.AsyncOpenAI(
        base_url=url,
        api_key=_key() or "none",  # The client insists on a key, and a server that needs none ignores it.
        max_retries=retries,
        timeout=openai.Timeout(None, connect=_CONNECT_S),
        http_client=BoundedClient(timeout),
    )


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def reason_of(error: openai.APIError) -> str:
    if isinstance(error, openai.APIStatusError):
        reason = f"HTTP {error.status_code}: {_complaint(error.response.text) or 'no reason given'}"
    else:
        reason = f"{error.message.rstrip('.')} ({error.__cause__ or 'no answer'})"
    # Servers quote the key that they reject, and the request that they cannot read.
    if key := re.escape(_key()):
        # A stand-in such as "x" is a part of many words.
        reason = re.sub(key if len(_key()) >= _SHORTEST_REAL_KEY else rf"(?<!\w){key}(?!\w)", "[key]", reason)
    return " ".join(re.sub(r"base64,\S+", "…", reason).split())[:_LONGEST_REASON].rstrip(".")


def _complaint(body: str) -> object:
    try:
        said = parse_json(body)
    except ValueError:
        return body.strip()
    for field in ("error", "message"):
        said = said.get(field) or said if isinstance(said, dict) else said
    return said


def key_refused(settings: Settings, error: openai.APIError) -> InputError:
    what = f"refuses the key in {KEY_VARIABLE}" if _key() else f"needs a key, and {KEY_VARIABLE} is not set"
    # Some servers quote a part of the key, which cannot be recognised, so their words are left out.
    return InputError(f"{settings.url} {what} (HTTP {getattr(error, 'status_code', '')}). Set it to the key.")


def with_served_model(settings: Settings, usual_model: str) -> Settings:
    """Check the URL and key, and learn the model's name and weights if the server lists them."""
    served: dict[str, str] = {}
    try:
        cards = parse_json(_model_listing(settings))["data"]
        served = {str(card["id"]): str(card.get("root") or "") for card in cards}
    except openai.AuthenticationError as error:
        raise key_refused(settings, error) from None
    except openai.APIConnectionError as error:
        raise InputError(
            f"Cannot reach {settings.url}: {reason_of(error)}. Check `url=`, and that the server is up."
        ) from None
    except InputError:
        raise
    except (openai.APIError, KeyError, TypeError, ValueError, AttributeError):
        pass  # Not every server lists its models.
    model = settings.model or (next(iter(served)) if len(served) == 1 else usual_model)
    if not model:
        listed = f"serves {some_of(served, 10)}" if served else "lists no model"
        raise InputError(f"{settings.url} {listed}. Check `url=`, and name the model with `model=`.")
    # Gateways answer to names that they do not list, but vLLM, which gives each one's root, does not.
    if model not in served and any(served.values()):
        raise InputError(f"{settings.url} has no model {model!r}. Give `model={some_of(served, 10)}`.")
    return replace(settings, model=model, weights=served.get(model, ""))


def _model_listing(settings: Settings) -> str:
    listing = Future[str]()

    async def ask() -> None:
        timeout, retries = min(settings.timeout, _LISTING_S), min(settings.retries, _LISTING_RETRIES)
        try:
            async with open_client(settings.url, timeout, retries) as client:
                text = await client.get("/models", cast_to=str)
            listing.set_result(text)
        except Exception as error:
            listing.set_exception(error)

    # A notebook's thread already runs an event loop. Ctrl-C does not wait for a daemon.
    threading.Thread(target=asyncio.run, args=(ask(),), daemon=True).start()
    return listing.result()
