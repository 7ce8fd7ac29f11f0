"""The `drivemosaic` command: its sub-commands, and the exit status of each kind of failure."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from ..common.documents import shorten
from ..common.errors import InputError, PendingError, TrainingError
from . import caption, domains, export, footage, report, score, search, selection, train, workflow
from .terminal import say, show_library_messages
from .values import LIST_VALUES, with_options_repeated

_LONGEST_ERROR = 4000

app = typer.Typer(
    help="Find out what is in your drives, and which clips to train on next.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from .. import __version__

        print(f"drivemosaic {__version__}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    show_library_messages()


for command in (
    workflow.demo,
    workflow.run,
    footage.clips,
    caption.caption,
    search.tag,
    search.find,
    domains.cluster,
    domains.keywords,
    domains.rename,
    domains.merge,
    domains.assign,
    report.report,
    footage.split,
    train.train,
    score.score,
    score.explain,
    workflow.pilot,
    selection.select,
    selection.forecast,
    export.export,
    workflow.compare,
    workflow.sandbox,
):
    app.command()(command)


def _spelled_out(words: Sequence[str]) -> list[str]:
    if words and words[0] == "find":
        return search.protect_exclusions(words)
    if any(word.partition("=")[0] in LIST_VALUES for word in words):
        group: Any = typer.main.get_command(app)
        if words[0] in group.commands:
            return [words[0], *with_options_repeated(words[1:], group.commands[words[0]].params)]
    return list(words)


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(_spelled_out(sys.argv[1:] if arguments is None else arguments), prog_name="drivemosaic")
    except InputError as error:
        say(f"Error: {shorten(error, _LONGEST_ERROR)}")
        sys.exit(2)
    except PendingError as pending:
        say(pending)
        sys.exit(3)
    except (OSError, TrainingError) as error:
        say(f"Error: {shorten(error, _LONGEST_ERROR)}")
        sys.exit(1)
