"""The questions of `ask=`: how they are written, put to a model, and stored."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..common.errors import InputError, some_of
from ..common.replies import strip_wrappers
from ..tables.cells import as_flags, column_of
from ..tables.schema import find_column
from .answers import Answer, BadAnswerError, quote, read_caption, read_text

CAPTION = "caption"
ASKED = "asked_"
"""The column `asked_NAME` holds the question that the column `NAME` answers."""

_JSON_TOKENS = 32
_YES_NO = ("yes", "no")
_SYNONYMS = {"true": "yes", "false": "no"}
_CHOICES = re.compile(r"\[([^\[\]]*)\]\W?$|\(([^()|]*\|[^()]*)\)\W?$|(?<=[?:])([^?:|\[(]*\|[^?:]*)$")
_OPEN_QUESTION = re.compile(r"(what|which|how|who|why|describe|list)\b|where (is|are|does)\b", re.IGNORECASE)
_EXAMPLE = "'weather=What is the weather? [clear|rain|snow]'"


@dataclass(frozen=True)
class Question:
    """What a model is asked about a clip. The caption is the one question without choices."""

    name: str
    """The column of its answers."""
    text: str
    choices: tuple[str, ...] = ()

    @property
    def is_yes_no(self) -> bool:
        return sorted(map(str.lower, self.choices)) == sorted(_YES_NO)

    @property
    def written(self) -> str:
        """As `ask=` takes it, and the table stores it."""
        return self.text if self.choices == _YES_NO else f"{self.text} [{'|'.join(self.choices)}]"

    @property
    def prompt(self) -> str:
        if not self.choices:
            return self.text
        return f"{self.text}\nAnswer with exactly one of: {', '.join(self.choices)}."

    def token_limit(self, max_tokens: int) -> int:
        """A limit that suits short captions must still leave room for a choice in JSON."""
        return max([max_tokens, *(len(choice.encode()) + _JSON_TOKENS for choice in self.choices)])

    def read(self, answer: Answer) -> str | bool:
        """The value to store. Raises `BadAnswerError` where the answer holds none."""
        if not self.choices:
            return read_caption(answer, self.text)
        text = strip_wrappers(read_text(answer))
        meanings = {choice.lower(): choice for choice in self.choices} | (_SYNONYMS if self.is_yes_no else {})
        label = rf"(?:(?:the )?(?:answer|{re.escape(self.name)})(?: is)?\W+)??"
        for word in sorted(meanings, key=len, reverse=True):
            # "No, it is dry" answers, and "No car is near, so yes" does not.
            if re.match(rf"\W*?{label}{re.escape(word)}(?:$|[^\w /](?!\w)| [^\w/])", text, re.IGNORECASE):
                return meanings[word].lower() == "yes" if self.is_yes_no else meanings[word]
        raise BadAnswerError(f"the model chose none of {', '.join(self.choices)} ({quote(text)})")


def parse_questions(given: Any) -> tuple[Question, ...]:
    """From a mapping of name to question, or from one or several `NAME=QUESTION`."""
    if isinstance(given, Mapping):
        questions = [_parse_question(name, text) for name, text in given.items()]
    else:
        listed = given if isinstance(given, list | tuple) else [given]
        pairs = (each if isinstance(each, Question) else str(each).partition("=")[::2] for each in listed)
        questions = [each if isinstance(each, Question) else _parse_question(*each) for each in pairs]
    for position, question in enumerate(questions):
        if find_column((other.name for other in questions[:position]), question.name):
            raise InputError(f"`ask=` has two questions named {question.name!r}. Rename one.")
    return tuple(questions)


def _parse_question(name: object, written: object) -> Question:
    name, written = str(name).strip(), " ".join(written.split()) if isinstance(written, str) else ""
    text, choices = _split_choices(written)
    if not re.fullmatch(r"[^\W\d][\w-]*", name) or name.startswith((ASKED, "_")) or not text:
        raise InputError(
            f"`ask=` cannot use {some_of([name])}. It takes a column's name, in one word, and a question, "
            f"such as 'wet=Is the road wet?' or {_EXAMPLE}."
        )
    if choices is None and _OPEN_QUESTION.match(text):
        raise InputError(
            f"The question {name!r} has no yes-or-no answer. List its choices, as in {_EXAMPLE}."
        )
    if choices is not None and (not all(choices) or len(set(map(str.lower, choices))) < max(2, len(choices))):
        raise InputError(f"The question {name!r} needs two or more different choices, as in {_EXAMPLE}.")
    return Question(name, text, choices or _YES_NO)


def _split_choices(written: str) -> tuple[str, tuple[str, ...] | None]:
    if not (found := _CHOICES.search(written)):
        return written, None
    listed = "".join(filter(None, found.groups()))
    separator = next((mark for mark in "|,/" if mark in listed), "|")
    return written[: found.start()].strip(), tuple(choice.strip() for choice in listed.split(separator))


def answer_columns(questions: Iterable[Question]) -> list[str]:
    return [column for question in questions for column in (question.name, ASKED + question.name)]


def check_names(questions: Sequence[Question], columns: Iterable[str]) -> None:
    """Refuse a question whose answers would replace a column that holds something else."""
    columns = list(columns)
    for question in questions:
        taken = find_column(columns, question.name)
        if taken and (taken != question.name or ASKED + taken not in columns):
            raise InputError(f"The column {taken!r} has another use. Give that question another name.")


def check_questions(questions: Sequence[Question], earlier: pd.DataFrame, where: object) -> None:
    """Refuse to mix the answers of two questions in one column."""
    check_names(questions, earlier.columns)
    for question in questions:
        asked = earlier.get(ASKED + question.name, pd.Series()).dropna().unique()
        if others := [other for other in asked if other != question.written]:
            raise InputError(
                f"The column {question.name!r} of {where} answers {others[0]!r}. "
                "Ask that, or give the new question another name."
            )


def with_answer_types(table: pd.DataFrame, where: object) -> pd.DataFrame:
    """Yes-or-no answers as nullable booleans, and choices as text, however they were stored."""
    typed: dict[str, Any] = {}
    for name in (name for name in table.columns if ASKED + name in table):
        if len(asked := table[ASKED + name].dropna()):
            text, choices = _split_choices(str(asked.iloc[0]))
            if Question(name, text, choices or _YES_NO).is_yes_no:
                flags: Any = as_flags(column_of(table[name]), name, str(where))
                typed[name] = pd.array(flags, "boolean")
            else:
                typed[name] = table[name].astype("str")
            typed[ASKED + name] = table[ASKED + name].astype("str")
    return table.assign(**typed)
