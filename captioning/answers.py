"""A model's answer: the caption in it, or why there is none."""

import re
from typing import NamedTuple

_PHRASE_CHARACTERS = 24
_MOST_REPEATED_SHARE = 0.4
_DECLINED = re.compile(r"(I.m sorry|Sorry)?,? ?(but )?I (can.t|cannot) (help|assist)\b.{0,80}")
_BAD_ENDINGS = {
    "repetition": "the model repeated itself",
    "content_filter": "the server's content filter withheld the answer",
    "abort": "the answer was broken off",
    "error": "the answer was broken off",
    "garbled": "the server's reply is not a chat completion",
}


class Answer(NamedTuple):
    text: str
    input_tokens: int = 0
    """0 where the back end does not say."""
    ending: str | None = "stop"
    """A `finish_reason`."""

    @property
    def caption(self) -> str:
        """One line, without the few words of a sentence that the token limit cut off."""
        text = " ".join(self.text.encode(errors="replace").decode().split())
        whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
        return whole if self.ending == "length" and 2 * len(whole) > len(text) else text

    @property
    def fault(self) -> str | None:
        """Why this is no caption."""
        text = " ".join(self.text.split())
        if self.ending in _BAD_ENDINGS:
            return _BAD_ENDINGS[self.ending]
        if not re.search(r"\w", text):
            return "the model gave an empty answer"
        if _DECLINED.fullmatch(text):
            return f"the model declined ({text})"
        phrases = [text[at : at + _PHRASE_CHARACTERS] for at in range(len(text) - _PHRASE_CHARACTERS)]
        is_loop = len(phrases) - len(set(phrases)) > _MOST_REPEATED_SHARE * len(text)
        return _BAD_ENDINGS["repetition"] if is_loop else None
