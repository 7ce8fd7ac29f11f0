"""What a language model writes around its answer: thinking, code fences and JSON wrappers."""

import re

from pydantic_core import from_json

from .documents import parse_json

WRAPPER_HINT = (
    r"[<◁{]|```|~~~|\[\"|&lt;"
    r"|(?i:\[/?think|response\]|assistantfinal|thinking\."
    r"|(?:thinking|thoughts?|reasoning|process)[*_]*[:\r\n]|assistant[:\r\n])"
)
"""Matches, within one word, in every text that `strip_wrappers` changes. It also suits RE2."""

_THOUGHT = r"(?:\w+:)?(?:think|thinking|thought|thoughts|reason|reasoning|reflection|scratchpad)"
_TAG = rf"(?:{_THOUGHT}|analysis|inner_monologue)"
_OPENS = (
    rf"(?:<|&lt;)\|?{_TAG}[| ]?(?:>|&gt;)|◁think▷|\[think\]|<\|(?:begin_of_thought|start_thinking)\|>"
    r"|<\|channel\|?>(?:analysis|thought)|<unused94>|\Athinking\.\.\."
)
_CLOSES = (
    rf"(?:<|&lt;)\|?/{_TAG}[| ]?(?:>|&gt;)|◁/think▷|\[/think\]|<\|(?:end_of_thought|end_thinking)\|>"
    r"|<\|channel\|>final<\|message\|>|<channel\|>|<unused95>|\.\.\.done thinking\."
    r"|assistantfinal|\[begin final response\]|<conclusion>"
)
_ANSWER = "(?:answer|caption|description|response)"
_THINKING = re.compile(
    r"\A[*_]*thinking\.\.\.[*_]*(?:\s*\n>[^\n]*)+"
    rf"|(?:{_OPENS}).*?(?:{_CLOSES}|\Z)"
    rf'|```{_THOUGHT}\s.*?(?:```|\Z)|<details type="reasoning".*?(?:</details>|\Z)'
    r"|\A[\s#*_]*(?:thinking|thoughts?|reasoning)(?: process)?[*_]*[:\r\n]"
    rf".*?(?:\b{_ANSWER}[*_]*:[*_]*|(?:#+ |\*\*)(?:final )?{_ANSWER}\**\r?\n)",
    re.IGNORECASE | re.DOTALL,
)
_THINKING_END = re.compile(_CLOSES, re.IGNORECASE)
_MARKUP = re.compile(
    r"(?:```|~~~)(?:(?:jsonl?|json5|yaml|text|txt|plaintext|markdown|md|xml)\b|[\w+-]+(?=\r?\n))?"
    r"|</?(?:answer|final|output|response|caption|description|conclusion)>|\[end final response\]"
    r"|<[|\uff5c][\w▁]+[|\uff5c]>|</?s>|<(?:end_of_\w+|unk|pad|eos)>|\Aassistant[:\r\n]",
    re.IGNORECASE,
)
_JSON_PREFACE = r"[^:{\[\n]{0,80}\b(?i:here|json)\b[^:{\[\n]{0,80}:\s*"
_JSON = re.compile(rf'(?:{_JSON_PREFACE})?((?:\{{|\[\s*[{{"]).*)', re.DOTALL)
_ANSWER_KEYS = frozenset(
    {
        "caption",
        "description",
        "scene_description",
        "scene",
        "summary",
        "text",
        "answer",
        "response",
        "output",
    }
)
_THINKING_KEY = re.compile(_THOUGHT, re.IGNORECASE)


def strip_thinking(reply: str) -> str:
    """Thinking that is never closed runs to the end. Some chat templates open it in the prompt."""
    return _THINKING_END.split(_THINKING.sub(" ", reply))[-1].strip()


def strip_markup(reply: str) -> str:
    """The reply without thinking, code fences or answer tags. JSON stays JSON."""
    return _MARKUP.sub(" ", strip_thinking(reply)).strip()


def strip_wrappers(reply: str) -> str:
    """The answer alone, which is empty if the reply is all thinking. JSON becomes `key: value` lines."""
    answer = strip_markup(reply)
    if not (found := _JSON.fullmatch(answer)):
        return answer
    try:
        # An object that is never closed was cut off at the token limit.
        partial = "{" in found[1] and "}" not in found[1]
        value = from_json(found[1], allow_partial="trailing-strings") if partial else parse_json(found[1])
        return _write_plainly(value)
    except ValueError:
        return answer


def _write_plainly(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(
            _write_plainly(each) if key.lower() in _ANSWER_KEYS else f"{key}: {_write_plainly(each)}"
            for key, each in value.items()
            if not _THINKING_KEY.fullmatch(key)
        )
    if isinstance(value, list):
        return ", ".join(map(_write_plainly, value)) or "none"
    return value if isinstance(value, str) else str(value).lower()
