"""Reach an OpenAI-compatible server: its key, its models, and its errors in words that hold no key."""

import json
import os
import re
from dataclasses import replace
from typing import Any

import openai

from ..drives.errors import InputError, some_of
from .settings import KEY_VARIABLE, Settings

CONNECT_S = 5
_LONGEST_REASON = 300
_SHORTEST_REAL_KEY = 8


def client_arguments(settings: Settings) -> dict[str, Any]:
    if not re.fullmatch(r"[ -~]*", _key()):
        raise InputError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
    # The client insists on a key, and a server that needs none ignores it.
    return {"base_url": settings.url, "api_key": _key() or "none"}


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def reason_of(error: openai.APIError) -> str:
    if isinstance(error, openai.APIStatusError):
        said = error.body.get("message") if isinstance(error.body, dict) else None
        reason = f"HTTP {error.status_code}: {said or error.body or 'no reason given'}"
    else:
        reason = f"{error.message.rstrip('.')} ({error.__cause__ or 'no answer'})"
    # Servers quote the key that they reject, and the request that they cannot read.
    if key := re.escape(_key()):
        # A stand-in such as "x" is a part of many words.
        reason = re.sub(key if len(_key()) >= _SHORTEST_REAL_KEY else rf"(?<!\w){key}(?!\w)", "[key]", reason)
    return " ".join(re.sub(r"base64,\S+", "…", reason).split())[:_LONGEST_REASON].rstrip(".")


def key_refused(settings: Settings, error: openai.APIError) -> InputError:
    what = f"refuses the key in {KEY_VARIABLE}" if _key() else f"needs a key, and {KEY_VARIABLE} is not set"
    # Some servers quote a part of the key, which cannot be recognised, so their words are left out.
    return InputError(f"{settings.url} {what} (HTTP {getattr(error, 'status_code', '')}). Set it to the key.")


def with_served_model(settings: Settings, usual_model: str) -> Settings:
    """Check the URL and key, and learn the model's name and weights if the server lists them."""
    served: dict[str, str] = {}
    with openai.OpenAI(**client_arguments(settings), timeout=openai.Timeout(30, connect=CONNECT_S)) as client:
        try:
            cards = json.loads(client.get("/models", cast_to=str))["data"]
            served = {card["id"]: str(card.get("root") or "") for card in cards}
        except openai.AuthenticationError as error:
            raise key_refused(settings, error) from None
        except openai.APIConnectionError as error:
            raise InputError(
                f"Cannot reach {settings.url}: {reason_of(error)}. Check --url, and that the server is up."
            ) from None
        except (openai.APIError, KeyError, TypeError, ValueError, AttributeError):
            pass  # Not every server lists its models.
    model = settings.model or (next(iter(served)) if len(served) == 1 else usual_model)
    if not model:
        listed = f"serves {some_of(served, 10)}" if served else "lists no model"
        raise InputError(f"{settings.url} {listed}. Check --url, and name the model with --model.")
    # Gateways answer to names that they do not list, but vLLM, which gives each one's root, does not.
    if model not in served and any(served.values()):
        raise InputError(f"{settings.url} has no model {model!r}. Give --model {some_of(served, 10)}.")
    return replace(settings, model=model, weights=served.get(model, ""))
