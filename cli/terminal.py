"""What commands show: results on standard output, progress and messages on standard error."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LOG_LINES = 15
_FLAG_OF = {"floors": "floor", "caps": "cap", "weights": "weight"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_own_options: set[str] = set()


def printable(text: object) -> str:
    """Users' text without the control characters that a terminal would act on, or any that it cannot show."""
    encoding = sys.stdout.encoding or "utf-8"
    return _CONTROL_CHARACTERS.sub(" ", str(text)).encode(encoding, "replace").decode(encoding)


def with_flags(message: str) -> str:
    """The library's `budget=` and `method='paper'` as --budget and --method paper."""

    def flag(option: re.Match[str]) -> str:
        name, value = _FLAG_OF.get(option[1], option[1]).replace("_", "-"), option[2].strip("'")
        if _own_options and option[1] not in _own_options:
            return f"{option[1]} = {option[2]}" if option[2] else option[1]
        return f"--{name}" if value in ("", "True") else f"--{name} {value}"

    return re.sub(r"`([a-z_]+)=([^`]*)`", flag, message)


def show_only_own_flags(options: Iterable[str]) -> None:
    """For a command that calls other commands' functions, whose options it has as settings or not at all."""
    _own_options.update(options)


def say(message: object) -> None:
    print(printable(with_flags(str(message))), file=sys.stderr, flush=True)


class _MessageHandler(logging.Handler):
    """Shows a message, or one of each `topic`, once: a run lists its drives and trains many times."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (topic := getattr(record, "topic", record.getMessage())) not in self._shown:
            self._shown.add(topic)
            say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_library_messages() -> None:
    _own_options.clear()
    logger = logging.getLogger(__name__.partition(".")[0])
    logger.setLevel(logging.INFO)
    logger.handlers = [_MessageHandler()]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], ruled: bool = False) -> None:
    """Print aligned columns, wrapping long cells. `ruled` draws a line between rows."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = [Column(Text(printable(header)), overflow="fold") for header in headers]
    table = Table(
        *columns, box=box.HORIZONTALS if ruled else box.SIMPLE_HEAD, show_edge=False, pad_edge=False
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row), end_section=ruled)
    Console(width=None if sys.stdout.isatty() else 140).print(table)


class _Pace:
    """The rate since the first report, which leaves out the loading of a model and work done before."""

    def __init__(self, unit: str) -> None:
        self._unit = f" {unit}" if unit else ""
        self._first: tuple[float, int] | None = None

    def __call__(self, done: int, total: int) -> str:
        if self._first is None or done < self._first[1]:
            self._first = time.monotonic(), done
        seconds, gained = time.monotonic() - self._first[0], done - self._first[1]
        if not gained or not seconds:
            return f"{done:,} of {total:,}"
        left = timedelta(seconds=round((total - done) * seconds / gained))
        return f"{done:,} of {total:,}, {gained / seconds:,.2f}{self._unit} a second, {left} left"


@contextmanager
def progress(label: str, unit: str = "") -> Iterator[Callable[[int, int], None]]:
    """Yield a `(done, total)` callback: a bar in a terminal, an occasional line in a log."""
    pace = _Pace(unit)
    if not sys.stderr.isatty():
        last_line = time.monotonic()

        def log_line(done: int, total: int) -> None:
            nonlocal last_line
            line = f"{label}: {pace(done, total)}"
            if time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                say(line)

        yield log_line
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns = ("{task.description}", BarColumn(), "{task.fields[pace]}")
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None, pace="")
        yield lambda done, total: bar.update(task, completed=done, total=total, pace=pace(done, total))
