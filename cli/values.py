"""Option values that need more than a type: lists of numbers, and NAME=NUMBER pairs."""

import re

from typer import BadParameter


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
