"""The `drivemosaic` command: its sub-commands, and the exit status of each kind of failure."""

import sys
from collections.abc import Sequence

import typer

from ..drives.errors import InputError
from . import demo, domains, footage, score, selection, train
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


for command in (
    demo.demo,
    footage.clips,
    footage.caption,
    domains.cluster,
    domains.keywords,
    domains.rename,
    domains.merge,
    domains.assign,
    domains.report,
    footage.split,
    train.train,
    score.score,
    score.explain,
    selection.pilot,
    selection.select,
):
    app.command()(command)


def _with_lists_joined(arguments: Sequence[str]) -> list[str]:
    """`--sizes 100 250` as `--sizes 100,250`, since an option can take only a fixed number of values."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-2:-1] and joined[-2] in selection.NUMBER_LISTS and argument.strip(",").isdecimal():
            joined[-1] += f",{argument}"
        else:
            joined.append(argument)
    return joined


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(_with_lists_joined(sys.argv[1:] if arguments is None else arguments), prog_name="drivemosaic")
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        say(f"Error: {error}")
        sys.exit(1)
