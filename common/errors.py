"""The errors that commands report without a traceback, and the wording that messages share."""

from collections.abc import Collection, Iterable
from itertools import islice


class InputError(ValueError):
    """The call or its input is wrong. The message names the cause and the fix; commands exit with 2.

    Messages name an option as Python does, as in `budget=` or `method='paper'`. Commands show it as its flag.
    """


class TrainingError(RuntimeError):
    """A training stopped, as when it ran out of memory. Commands print the message and exit with 1."""


class PendingError(TrainingError):
    """A scheduler still has trainings that the next stage needs. Commands exit with 3."""

    def __str__(self) -> str:
        return "Trainings are pending. Run this again once they finish, or with `resubmit=True` if they died."


def some_of(values: Iterable[object], most: int = 3) -> str:
    """List the first few values for a message: `'a', 'b', 'c' and 4 more`."""
    listed = values if isinstance(values, Collection) else list(values)
    shown = ", ".join(repr(str(value)[:80]) for value in islice(listed, most))
    return shown if len(listed) <= most else f"{shown} and {len(listed) - most:,} more"


def pluralise(count: int, noun: str) -> str:
    """`1 clip`, `1,200 clips`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
