"""Option values that need more than a type: lists, as in `--sizes 100 250`, and NAME=NUMBER pairs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typer import BadParameter

LIST_VALUES = {
    "--sizes": r"[\d, ]+",
    "--seeds": r"[\d, ]+",
    "--budgets": r"[\d, ]+",
    "--methods": r"[a-z][a-z, -]*",
    "--by": r"[^./\\]+",
    "--stop-words": r"[^./\\]+",
    "--clips": r".*\.(csv|tsv|json|jsonl|ndjson|parquet|xlsx)(\.gz)?",
}
"""What each option's values look like."""


def pop_given(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove these options, and return those of them that have a value."""
    return {name: value for name in names if (value := options.pop(name)) is not None}


def whole_numbers(values: list[str] | None, flag: str) -> list[int] | None:
    if any(re.search(r",0\d\d|^\d,\d{3}$", value) for value in values or ()) and flag != "--seeds":
        raise BadParameter("write thousands without a comma, and put spaces between numbers", param_hint=flag)
    try:
        return [int(part) for value in values for part in value.replace(",", " ").split()] if values else None
    except ValueError as error:
        raise BadParameter(f"give whole numbers, such as {flag} 100 250", param_hint=flag) from error


def named_numbers(values: list[str] | None, flag: str, example: str) -> dict[str, float]:
    """A name may itself hold `=`, so the number follows the last one."""
    pairs = [value.rpartition("=") for value in values or ()]
    try:
        named = {name.strip(): float(number) for name, _, number in pairs}
    except ValueError:
        named = {}
    if len(named) < len(pairs) or "" in named:
        raise BadParameter(f"give each name once, with a number, such as {flag} {example}", param_hint=flag)
    return named


def named_clips(values: list[str] | None, flag: str) -> dict[str, int]:
    named = named_numbers(values, flag, "night=200")
    if not all(clips.is_integer() for clips in named.values()) or any(
        re.search(r"\.\d{3}$", v) for v in values or ()
    ):
        raise BadParameter("give whole numbers of clips, in plain digits", param_hint=flag)
    return {name: int(clips) for name, clips in named.items()}


def bound(values: list[str] | None, flag: str) -> dict[str, int] | int | None:
    """DOMAIN=N pairs, or one N for every domain."""
    if values and len(values) == 1 and values[0].isdecimal():
        return int(values[0])
    if any(value.isdecimal() for value in values or ()):
        raise BadParameter(
            "give one number for every domain, or DOMAIN=N for each, not both", param_hint=flag
        )
    return named_clips(values, flag) or None


def with_options_repeated(words: Sequence[str], parameters: Sequence[Any]) -> list[str]:
    """`--sizes 100 250` as `--sizes 100 --sizes 250`, since an option takes a fixed number of values.

    A list runs to the next option. If the command's path is given nowhere else, one of its words may be that.
    """
    takes = {
        name: 0 if parameter.is_flag else parameter.nargs
        for parameter in parameters
        if parameter.param_type_name == "option"
        for name in parameter.opts
    }
    further: dict[int, str] = {}  # by position, the option that a word may be a further value of
    option, owed, has_path = "", 0, False
    for at, word in enumerate(words):
        if owed:
            owed -= 1
        elif word == "--":
            has_path = True
            break
        elif word.startswith("-"):
            option, is_joined, _ = word.partition("=")
            owed = takes.get(option, 0) - bool(is_joined) if takes.get(option) else 0
        elif option in LIST_VALUES:
            further[at] = option
        else:
            has_path = True
    if further and not has_path:
        signs = {at: _signs_of_a_path(words[at], option) for at, option in further.items()}
        likeliest = max(reversed(signs), key=signs.__getitem__)
        if any(signs[likeliest]):
            del further[likeliest]
    return [part for at, word in enumerate(words) for part in (further.get(at), word) if part is not None]


def _signs_of_a_path(word: str, option: str) -> tuple[bool, ...]:
    """Strongest first. A folder may be called `2024` or `random`, so its looks alone do not decide."""
    from ..drives.dataset import is_dataset

    is_odd = not re.fullmatch(LIST_VALUES[option], word, re.IGNORECASE)
    # Unlike pathlib's, these two take a word that is too long for a name.
    exists, is_folder = os.path.exists(word), os.path.isdir(word)  # noqa: PTH110, PTH112
    return (
        is_folder and is_dataset(Path(word)),
        exists and is_odd,
        is_odd,
        is_folder and not Path(word).suffix,
    )
