"""Options that take several values, as in `--sizes 100 250`, and where such a list ends."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..drives.openscene_root import is_openscene_root

LIST_VALUES = {
    "--sizes": r"[\d, ]+",
    "--seeds": r"[\d, ]+",
    "--budgets": r"[\d, ]+",
    "--methods": r"[a-z][a-z, -]*",
    "--clips": r".*\.(csv|tsv|json|jsonl|ndjson|parquet|xlsx)(\.gz)?",
}
"""What each option's values look like."""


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
    is_odd = not re.fullmatch(LIST_VALUES[option], word, re.IGNORECASE)
    # Unlike pathlib's, these two take a word that is too long for a name.
    exists, is_folder = os.path.exists(word), os.path.isdir(word)  # noqa: PTH110, PTH112
    return (
        is_folder and is_openscene_root(Path(word)),
        exists and is_odd,
        is_odd,
        is_folder and not Path(word).suffix,
    )
