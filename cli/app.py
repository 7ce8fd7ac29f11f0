"""The `drivemosaic` command: its sub-commands, and the exit status of each kind of failure."""

import re
import sys
from collections.abc import Sequence

import typer

from ..drives.errors import InputError, TrainingError
from . import caption, compare, domains, footage, pilot, sandbox, score, selection, train, whole_run
from .terminal import say, show_library_messages

_LIST_VALUES = {
    "--sizes": r"[\d,]+",
    "--seeds": r"[\d,]+",
    "--budgets": r"[\d,]+",
    "--methods": r"[a-z,]+(-domains|-ranking|-pool)?",
    "--clips": r"[^-].*\.(csv|tsv|jsonl|ndjson|parquet)(\.gz)?",
}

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
    whole_run.demo,
    whole_run.run,
    footage.clips,
    caption.caption,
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
    pilot.pilot,
    selection.select,
    selection.forecast,
    selection.export,
    compare.compare,
    sandbox.sandbox,
):
    app.command()(command)


def _with_options_repeated(arguments: Sequence[str]) -> list[str]:
    """`--sizes 100 250` as `--sizes 100 --sizes 250`, since an option takes a fixed number of values."""
    spelled_out: list[str] = []
    for argument in arguments:
        option = spelled_out[-2] if len(spelled_out) > 1 else ""
        if option in _LIST_VALUES and re.fullmatch(_LIST_VALUES[option], argument, re.IGNORECASE):
            spelled_out.append(option)
        spelled_out.append(argument)
    return spelled_out


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        app(_with_options_repeated(sys.argv[1:] if arguments is None else arguments), prog_name="drivemosaic")
    except InputError as error:
        say(f"Error: {error}")
        sys.exit(2)
    except (OSError, TrainingError) as error:
        say(f"Error: {error}")
        sys.exit(1)
