"""The `drivemosaic` command: its sub-commands, and the exit status of each kind of failure."""

import sys
from collections.abc import Sequence

import typer

from ..drives.errors import InputError
from .terminal import say, show_library_messages

app = typer.Typer(
    help="Find out what is in your drives, and which clips to train on next.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _start() -> None:
    show_library_messages()


try:
    from . import score as _score

    app.command()(_score.score)
    app.command()(_score.explain)
except (ImportError, AttributeError):
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(arguments, prog_name="drivemosaic")
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error}")
        sys.exit(1)
