"""A user's command or function as a trainer. Each trains and evaluates in one call, given the same inputs."""

import inspect
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import psutil

from ...common.errors import InputError
from ...drives.held_out import HELD_OUT
from ...selection.pilots.results import CLIP_LIST, JOB, RESULT, job_of, result_file
from ...tables.io import write_table
from . import command_job
from .base import TRIALS, Trainer
from .trials import LOG, Setup, Trial, digest_ids, logging_failure, read_scores, write_result
from .workers import job_environment

logger = logging.getLogger(__name__)

_INPUTS = ("clips", "base_clips", "eval_clips", "seed", "run")
_PLACEHOLDER = re.compile(r"\{(" + "|".join([*_INPUTS, "out"]) + r")\}")
_LOG_BYTES_SHOWN = 300


class _OneCallTrainer(Trainer):
    """It is handed the inputs that it names, and looks after its base planner itself."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        base = ("base",) if "base_clips" in names else ()
        self.splits_used = (*base, *HELD_OUT) if "eval_clips" in names else base

    def train_base(self, *arguments: Any, **options: Any) -> None:
        return None

    def inputs(self, setup: Setup, trial: Trial, folder: Path) -> dict[str, Any]:
        added = setup.clips[:0] if trial.added is None else trial.added
        values = added.copy(), setup.clips_of("base"), trial.eval_clips.copy(), trial.seed, folder.name
        return {name: value for name, value in zip(_INPUTS, values, strict=True) if name in self._names}


class FunctionTrainer(_OneCallTrainer):
    """The function's parameters name its inputs, and it returns the result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters
        required = {
            name
            for name, each in parameters.items()
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        if "clips" not in parameters or required.difference(_INPUTS):
            raise InputError(
                f"`trainer=` takes ({', '.join(parameters)}). Its arguments are given by name, so let it "
                f"take clips, and any of {', '.join(_INPUTS[1:])}."
            )
        super().__init__(parameters)
        self._function = function

    def describe(self) -> str:
        return getattr(self._function, "__qualname__", type(self._function).__qualname__)

    def run_trial(self, setup: Setup, trial: Trial, folder: Path) -> None:
        with logging_failure(folder):
            write_result(self._function(**self.inputs(setup, trial, folder)), setup, trial, folder)


class CommandTrainer(_OneCallTrainer):
    """The command may hand its work to a scheduler, which writes the result days later."""

    def __init__(self, command: str, resubmit: bool) -> None:
        super().__init__(_PLACEHOLDER.findall(command))
        self._words, self._resubmit = _parse_command(command), resubmit
        self._call_id = uuid4().hex

    def describe(self) -> str:
        return shlex.join(self._words)

    def run_trial(self, setup: Setup, trial: Trial, folder: Path) -> None:
        folder = folder.absolute()
        while (job := job_of(folder)).get("state") == "running" and _is_running(job["pid"], folder):
            if job.get("caller") != self._call_id:
                logger.info(f"The training {folder.name} is still running, as process {job['pid']}.")
                return
            time.sleep(1)  # This call started it, on a Ray worker that has been lost since.
        if job.get("state") != "submitted" or self._resubmit:
            _set_result_aside(folder)
            self._call(setup, trial, folder)
        try:
            _check_outcome(setup, trial, folder)
        except InputError:
            _set_result_aside(folder)
            command_job.record(folder / JOB, state="retryable")
            raise

    def _call(self, setup: Setup, trial: Trial, folder: Path) -> None:
        """Write the clip lists, fill in the placeholders, and wait for the command to exit."""
        values = self.inputs(setup, trial, folder) | {"out": folder / RESULT}
        for name, clips in values.items():
            if isinstance(clips, pd.DataFrame):
                shared = setup.folder.absolute() / TRIALS / "lists" / f"{digest_ids(clips)[:12]}.csv"
                values[name] = folder / CLIP_LIST if name == "clips" else shared
                # A retry must see columns that were corrected since. A pilot's own list stays.
                if name != "clips" or not trial.folder:
                    write_table(clips, values[name])
        # In one pass, since a path may itself hold a placeholder.
        words = [_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word) for word in self._words]
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / LOG).open("ab") as log:
            job = [sys.executable, "-I", command_job.__file__, str(folder / JOB), self._call_id, *words]
            environment = {**os.environ, **job_environment.get({})}
            subprocess.Popen(job, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log).wait()


def _check_outcome(setup: Setup, trial: Trial, folder: Path) -> None:
    """Raises `InputError` if the command failed, or left a result that cannot be used."""
    if (job := job_of(folder)).get("state") != "submitted":
        reason, last = job.get("reason") or "it was killed.", _last_line(folder / LOG)
        raise InputError(f"{reason} See {folder / LOG}" + (f", which ends: {last}" if last else "."))
    if file := result_file(folder):
        read_scores(file, setup, trial.eval_clips)
    elif others := [file.name for file in folder.glob("result.*") if file.name != RESULT]:
        logger.warning(f"{folder.name} left {others[0]}, but only {{out}} counts: {folder / RESULT}.")
    else:
        message = f"A training is pending until its result is written to {{out}}, such as {folder / RESULT}."
        logger.info(message, extra={"topic": "pending"})


def _last_line(log: Path) -> str:
    """Where most programs say why they failed."""
    if not log.is_file():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_BYTES_SHOWN))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return lines[-1].strip() if lines else ""


def _parse_command(command: str) -> list[str]:
    """The command's words, unless it has a mistake that every training would fail on."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot split `command=` into words: {error}. Close its quotes.") from error
    if not words or not shutil.which(words[0]):
        first = "".join(words[:1])
        advice = "To set a variable, put `env` before it" if "=" in first else "Check its path"
        raise InputError(f"`command=` starts with {first!r}, which is not a program here. {advice}.")
    if operators := {"|", "&&", "||", ";", ">", ">>", "<", "&"}.intersection(words):
        raise InputError(
            f"`command=` runs without a shell, so {min(operators)!r} would not work. Put it in a script."
        )
    # Other braces may be the program's own, so only a near miss of an unused placeholder is refused.
    unused = [name for name in (*_INPUTS, "out") if name != "run" and f"{{{name}}}" not in command]
    for written in re.findall(r"(?<!\$)\{(\w+)\}", _PLACEHOLDER.sub("", command)):
        shortened = [name for name in unused if name == f"{written}_clips"]
        if meant := shortened or get_close_matches(written.lower(), unused, 1):
            raise InputError(f"`command=` has {{{written}}}, which is not filled in. Write {{{meant[0]}}}.")
    if "clips" in unused and "{run}" not in command:
        logger.warning("`command=` has no {clips}, so it is not told which clips to add.")
    return words


def _is_running(pid: int, folder: Path) -> bool:
    """A later process may have the same id, but not the same command line."""
    try:
        return any(Path(word).parts[-2:] == (folder.name, JOB) for word in psutil.Process(pid).cmdline())
    except psutil.Error:
        return False


def _set_result_aside(folder: Path) -> None:
    """What a failed trainer left must not be taken for its score."""
    if (folder / RESULT).exists():
        (folder / RESULT).replace(folder / "failed-result.log")
