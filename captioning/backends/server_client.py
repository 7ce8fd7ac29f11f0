"""The client of an OpenAI-compatible server: its key, models and deadlines, and what its errors mean."""

import asyncio
import os
import random
import re
import threading
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from time import monotonic
from typing import Any

import openai

from ...common.documents import parse_json
from ...common.errors import InputError, some_of
from ..answers import Answer
from ..config import KEY_VARIABLE, CaptionConfig
from .base import OutageError, RefusalError, TooLongError

_MAX_REPLY_BYTES = 8 << 20
# httpx or httpx2, by openai's version. It retries the errors of that library.
_BASE = next(base for base in openai.DefaultAsyncHttpxClient.__mro__ if base.__name__ == "AsyncClient")
_http = import_module(_BASE.__module__.partition(".")[0])

_CONNECT_S = 5
_LISTING_S, _LISTING_RETRIES = 30, 2
_LONGEST_REASON = 300
_SHORTEST_REAL_KEY = 8
_RECENTLY_S = 5
_GREETING_TOKENS = 16
_REFUSING_STATUSES = (400, 413, 415, 422)
# What a request can do without, and under which other name a server may take it.
_OPTIONAL = {
    "max_tokens": "max_completion_tokens",
    "temperature": None,
    "frequency_penalty": None,
    "chat_template_kwargs": None,
    "response_format": None,
    "structured_outputs": None,
}
_TOO_LONG = re.compile(
    r"(context|model|prompt|input)[ _](length|len|size|window)|too (long|large|many (tokens|images))"
    r"|at most [1-9]\d* image|tokens. must be <|must have less than \d+ tokens|token count.{0,20} exceeds",
    re.IGNORECASE,
)
_UNKNOWN_PARAMETER = re.compile(
    r"(extra|additional|unknown|unrecogni[sz]ed|unexpected) (input|field|propert|param|key|request arg)",
    re.IGNORECASE,
)
_WRONG_MODEL = re.compile(
    r"model.{0,120}(not found|not exist)|(unknown|invalid) model|not a multimodal|at most 0 image",
    re.IGNORECASE,
)


class ChatClient:
    """Sends chat requests, and tells a failure of one clip from a failure of the job."""

    def __init__(self, config: CaptionConfig) -> None:
        self._config = config
        self._client = _open_client(config.url, config.timeout, config.retries)
        self._answered_at: float | None = None
        self._unsupported: set[str] = set()
        self._opens_thinking = False

    async def complete(self, request: dict[str, Any]) -> Answer:
        while True:
            asked_at = monotonic()
            try:
                answer = await self._ask(self._client, request)
            except openai.APIError as error:
                # A server that answers others is only busy, and this clip's turn will come.
                if isinstance(error, openai.RateLimitError) and self._has_answered_since(asked_at):
                    await asyncio.sleep(random.random())
                    continue
                raise await self._diagnose(error, request) from None
            if self._answered_at is None and not await self._is_up():
                raise InputError(
                    f"{self._config.url} does not answer as a chat server does: {answer.failure}. "
                    "Check `url=`, `model=` and the key."
                )
            return self._mark_open_thinking(answer)

    async def close(self) -> None:
        await self._client.close()

    async def _ask(self, client: openai.AsyncOpenAI, request: dict[str, Any]) -> Answer:
        """A parameter that the server refuses is swapped or dropped: for good, once that has helped."""
        request, left_out = request | {"model": self._config.model}, set(self._unsupported)
        while True:
            renamed = {
                _OPTIONAL[name] if name in left_out else name: value for name, value in request.items()
            }
            sent = {name: value for name, value in renamed.items() if name}
            try:
                # `chat.completions.create` would walk and copy each request and reply, on the one event loop.
                body = await client.post("/chat/completions", body=sent, cast_to=str)
                break
            except openai.APIStatusError as error:
                if not (refused := _refused_parameter(error, sent)):
                    raise
                left_out.add(refused)
        try:
            answer = _read_reply(parse_json(body))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            said = _redact(str(_error_message(body)))
            return Answer(
                "", failure=f"the server's reply is not a chat completion ({said or 'it is empty'})"
            )
        self._answered_at = monotonic()
        self._unsupported |= left_out
        return answer

    def _mark_open_thinking(self, answer: Answer) -> Answer:
        """Where replies close thinking that the template opened, one cut off before that is all thinking."""
        if "</think>" in answer.text:
            self._opens_thinking = "<think>" not in answer.text
        elif self._opens_thinking and answer.finish_reason == "length":
            return answer._replace(text=f"<think>{answer.text}")
        return answer

    def _has_answered_since(self, moment: float) -> bool:
        return self._answered_at is not None and self._answered_at > moment

    async def _diagnose(self, error: openai.APIError, request: dict[str, Any]) -> Exception:
        """What an error means, now that the client has retried it where that can help."""
        url, reason, status = self._config.url, _reason_of(error), getattr(error, "status_code", None)
        is_untried = self._answered_at is None
        if status == 401:
            return _key_error(self._config, error)
        if is_untried and "media_io_kwargs" in request and "media_io_kwargs" in reason:
            return InputError(
                f"{url} would thin the video to 2 frames a second. "
                "Use at most `frames=20`, or start vLLM with --trust-request-mm-kwargs."
            )
        # Servers refuse video in any words and with any status, so text alone has to fail too.
        is_wrong_model = is_untried and (status in (404, 405) or _WRONG_MODEL.search(reason))
        if is_wrong_model and not (self._config.as_video and await self._is_up()):
            return InputError(
                f"{url} cannot caption with {self._config.model!r} ({reason}). Check `url=` and `model=`."
            )
        if status in _REFUSING_STATUSES:
            is_too_long = status == 413 or _TOO_LONG.search(reason)
            return (TooLongError if is_too_long else RefusalError)(f"the server refused it ({reason})")
        if await self._is_up():
            return RefusalError(f"the server failed on it ({reason})")
        if status == 403:
            return _key_error(self._config, error)
        return OutageError(f"{url} has stopped answering ({reason}). The same command continues the job.")

    async def _is_up(self) -> bool:
        if self._has_answered_since(monotonic() - _RECENTLY_S):
            return True
        messages = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
        greeting, asked_at = {"max_tokens": _GREETING_TOKENS, "messages": messages}, monotonic()
        with suppress(openai.APIError):
            await self._ask(self._client.with_options(max_retries=0), greeting)
        return self._has_answered_since(asked_at - _RECENTLY_S)


def _refused_parameter(error: openai.APIStatusError, sent: dict[str, Any]) -> str | None:
    """The one that the error names, or else one that many servers refuse in words of their own."""
    said, status = error.response.text, error.status_code
    if status not in (*_REFUSING_STATUSES, 404, 500, 501) or _TOO_LONG.search(_reason_of(error)):
        return None
    named = sorted((name for name in _OPTIONAL if name in said and status != 500), key=said.index)
    suspects = [*named, "response_format"]
    if _UNKNOWN_PARAMETER.search(said):
        suspects.append("chat_template_kwargs")
    return next((name for name in suspects if name in sent), None)


def _read_reply(reply: Any) -> Answer:
    """Raises what indexing raises, where the reply is no chat completion."""
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, failure = choice["message"], None
    content = message.get("content") or ""
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    text = "".join(part["text"] for part in parts if part["type"] in ("text", "output_text"))
    has_reasoning = (
        any(map(message.get, ("reasoning", "reasoning_content", "reasoning_details")))
        or any(part["type"] in ("thinking", "reasoning") for part in parts)
        or bool((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    )
    if error := choice.get("error") or reply.get("error"):
        said = error.get("message", error) if isinstance(error, dict) else error
        failure = f"the server failed on it ({_redact(str(said))})"
    has_declined = any(part.get("refusal") for part in (message, *parts))
    tokens = int(usage.get("prompt_tokens") or 0)
    # A gateway may pass an error on as the answer, with the key in it.
    text = text.replace(_key(), "[key]") if len(_key()) >= _SHORTEST_REAL_KEY else text
    finish_reason = "refusal" if has_declined else str(choice.get("finish_reason"))
    return Answer(text, tokens if 0 < tokens < 2**31 else 0, finish_reason, has_reasoning, failure)


def with_served_model(config: CaptionConfig) -> CaptionConfig:
    """Check the URL and key, and learn the model's name and weights if the server lists them."""
    served: dict[str, str] = {}
    try:
        cards = parse_json(_list_models(config))["data"]
        served = {str(card["id"]): str(card.get("root") or "") for card in cards}
        config = config.with_defaults(is_vllm_server=any(card.get("owned_by") == "vllm" for card in cards))
    except openai.AuthenticationError as error:
        raise _key_error(config, error) from None
    except openai.APIConnectionError as error:
        raise InputError(
            f"Cannot reach {config.url}: {_reason_of(error)}. Check `url=`, and that the server is up."
        ) from None
    except InputError:
        raise
    except (openai.APIError, KeyError, TypeError, ValueError, AttributeError):
        pass  # Not every server lists its models.
    if len(served) == 1:
        config = config.with_defaults(model=next(iter(served)))
    if not config.model:
        listed = f"serves {some_of(served, 10)}" if served else "lists no model"
        raise InputError(f"{config.url} {listed}. Check `url=`, and name the model with `model=`.")
    # Gateways answer to names that they do not list, but vLLM, which gives each one's root, does not.
    if config.model not in served and any(served.values()):
        raise InputError(
            f"{config.url} has no model {config.model!r}. It serves {some_of(served, 10)}. Check `model=`."
        )
    return config.with_defaults(weights=served.get(config.model, ""))


def _list_models(config: CaptionConfig) -> str:
    listing = Future[str]()

    async def ask() -> None:
        timeout, retries = min(config.timeout, _LISTING_S), min(config.retries, _LISTING_RETRIES)
        try:
            async with _open_client(config.url, timeout, retries) as client:
                text = await client.get("/models", cast_to=str)
            listing.set_result(text)
        except Exception as error:
            listing.set_exception(error)

    # A notebook's thread already runs an event loop. Ctrl-C does not wait for a daemon.
    threading.Thread(target=asyncio.run, args=(ask(),), daemon=True).start()
    return listing.result()


class _BoundedClient(openai.DefaultAsyncHttpxClient):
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
    """Replace the response's stream by its decompressed bytes, unless those exceed the limit."""
    body, request = bytearray(), response.request
    reader = _http.Response(200, headers=response.headers, stream=response.stream, request=request)
    async for part in reader.aiter_bytes():
        body += part
        if len(body) > _MAX_REPLY_BYTES:
            raise _http.ReadError(f"the reply is over the limit of {_MAX_REPLY_BYTES >> 20} MiB")
    response.headers.pop("content-encoding", None)
    response.stream = _http.ByteStream(bytes(body))


def _open_client(url: str, timeout: float, retries: int) -> openai.AsyncOpenAI:
    """`timeout` is the deadline of each try, from connecting to the reply's last byte."""
    if not re.fullmatch(r"[ -~]*", _key()):
        raise InputError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
    return openai.AsyncOpenAI(
        base_url=url,
        api_key=_key() or "none",  # The client insists on a key, and a server that needs none ignores it.
        max_retries=retries,
        timeout=openai.Timeout(None, connect=_CONNECT_S),
        http_client=_BoundedClient(timeout),
    )


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _reason_of(error: openai.APIError) -> str:
    if isinstance(error, openai.APIStatusError):
        return _redact(
            f"HTTP {error.status_code}: {_error_message(error.response.text) or 'no reason given'}"
        )
    return _redact(f"{error.message.rstrip('.')} ({error.__cause__ or 'no answer'})")


def _redact(reason: str) -> str:
    """Servers quote the key that they reject, and the request that they cannot read."""
    if key := re.escape(_key()):
        # A stand-in such as "x" is a part of many words.
        reason = re.sub(key if len(_key()) >= _SHORTEST_REAL_KEY else rf"(?<!\w){key}(?!\w)", "[key]", reason)
    return " ".join(re.sub(r"base64,\S+", "…", reason).split())[:_LONGEST_REASON].rstrip(".")


def _error_message(body: str) -> object:
    try:
        said = parse_json(body)
    except ValueError:
        return body.strip()
    # Google's errors come in a list.
    said = said[0] if isinstance(said, list) and len(said) == 1 else said
    for field in ("error", "message"):
        said = said.get(field) or said if isinstance(said, dict) else said
    return said


def _key_error(config: CaptionConfig, error: openai.APIError) -> InputError:
    what = f"refuses the key in {KEY_VARIABLE}" if _key() else f"needs a key, and {KEY_VARIABLE} is not set"
    # Some servers quote a part of the key, which cannot be recognised, so their words are left out.
    return InputError(f"{config.url} {what} (HTTP {getattr(error, 'status_code', '')}). Set it to the key.")
