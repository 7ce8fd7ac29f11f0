"""What a model answers, and the caption in it, if there is one."""

import re
from typing import NamedTuple

from ..common.refusals import is_error, is_refusal, is_thinking
from ..common.replies import strip_markup, strip_thinking, strip_wrappers

_PHRASE_CHARACTERS = 24
_MAX_REPEATED_SHARE = 0.4
_QUOTED_CHARACTERS = 160
_PREFACE = re.compile(r"(?:\w+[!,.] )?here.(?:is|s|are) [^.:]*:", re.IGNORECASE)
_REPEATED = "the model repeated itself"
_FAILED_FINISHES = {
    "repetition": _REPEATED,
    "content_filter": "the server's content filter withheld the answer",
    "refusal": "the model declined",
    "abort": "the answer was broken off",
    "error": "the answer was broken off",
}
_STILL_THINKING = (
    "the model was still thinking at the token limit. Raise `max_tokens=`, or use a model that does not think"
)
_ONLY_THINKING = (
    "the model's whole reply is marked as reasoning. If the model does not think, "
    "start the server without its reasoning parser"
)


class Answer(NamedTuple):
    """A model's reply to one request."""

    text: str
    input_tokens: int = 0
    """0 where the back end does not say."""
    finish_reason: str | None = "stop"
    has_reasoning: bool = False
    """Whether the server sent reasoning apart from `text`."""
    failure: str | None = None
    """The error that a server sent in place of text. Asking again may help."""


class BadAnswerError(Exception):
    """The answer cannot be stored, and another try may do better."""


class ErrorReplyError(BadAnswerError):
    """The server sent an error as if it were an answer."""


class DeclinedError(BadAnswerError):
    """The model says that it cannot or will not describe the clip."""


def read_text(answer: Answer) -> str:
    """The answer on one line, without thinking or code fences."""
    if answer.failure:
        raise ErrorReplyError(answer.failure)
    if failure := _FAILED_FINISHES.get(answer.finish_reason or ""):
        raise BadAnswerError(failure)
    whole, is_cut_off = (
        answer.text.encode(errors="replace").decode().strip(),
        answer.finish_reason == "length",
    )
    text = " ".join(strip_markup(whole).split())
    has_thought = answer.has_reasoning or strip_thinking(whole) != whole
    if not re.search(r"\w", text):
        if not has_thought:
            raise BadAnswerError("the model gave an empty answer")
        raise BadAnswerError(_STILL_THINKING if is_cut_off else _ONLY_THINKING)
    if is_thinking(text, is_cut_off and not has_thought):
        raise BadAnswerError(_STILL_THINKING if is_cut_off else f"the model thought aloud ({quote(text)})")
    return text


def read_caption(answer: Answer, prompt: str) -> str:
    """The caption alone, without the few words of a sentence that the token limit cut off."""
    text = read_text(answer)
    plain = " ".join(strip_wrappers(text).split())
    if is_error(plain):
        raise BadAnswerError(f"the answer is an error message ({plain[:_QUOTED_CHARACTERS]})")
    if is_refusal(plain):
        raise DeclinedError(f"the model declined ({quote(plain)})")
    if not re.search(r"\w", plain) or _PREFACE.fullmatch(plain):
        raise BadAnswerError("the model gave an empty answer")
    text = text if "json" in prompt.lower() else plain
    phrases = [text[at : at + _PHRASE_CHARACTERS] for at in range(len(text) - _PHRASE_CHARACTERS)]
    if len(phrases) - len(set(phrases)) > _MAX_REPEATED_SHARE * len(text):
        raise BadAnswerError(_REPEATED)
    whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
    return whole if answer.finish_reason == "length" and 2 * len(whole) > len(text) else text


def quote(text: str) -> str:
    """A model's words for a message. Failures that differ only within the quotes count as alike."""
    return '"' + " ".join(text.replace('"', "'").split())[:_QUOTED_CHARACTERS] + '"'
