"""Turn a model's answer into a caption, or say why it is none."""

import re

REPEATED = "the model repeated itself"
_PHRASE_CHARACTERS = 24
_MOST_REPEATED_SHARE = 0.4


def fault_of(answer: str) -> str | None:
    text = " ".join(answer.split())
    if not re.search(r"\w", text):
        return "the model gave an empty answer"
    phrases = [text[start : start + _PHRASE_CHARACTERS] for start in range(len(text) - _PHRASE_CHARACTERS)]
    return REPEATED if len(phrases) - len(set(phrases)) > _MOST_REPEATED_SHARE * len(text) else None


def as_caption(answer: str) -> str:
    """One line, without the few words of a sentence that the token limit cut off."""
    text = " ".join(answer.encode(errors="replace").decode().split())
    whole = re.sub(r"(?<=[.!?]) [^.!?]*[^.!?\"')\]}]$", "", text)
    return whole if 2 * len(whole) > len(text) else text
