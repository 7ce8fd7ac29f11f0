"""Run pilots with the user's own trainer, which may be a scheduler that finishes them days later."""

import logging
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from difflib import get_close_matches
from pathlib import Path

import psutil

from ...common.errors import InputError
from ...selection.pilots.results import CLIP_LIST, JOB, RESULT, job_of, read_result, result_file
from . import command_job

logger = logging.getLogger(__name__)

_LOG = "trainer.log"


def parse_command(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"Cannot split `command=` into words: {error}. Close its quotes.") from error
    if not words or not shutil.which(words[0]):
        raise InputError(
            f"`command=` starts with {''.join(words[:1])!r}, which is not a program here. Check its path."
        )
    if operators := {"|", "&&", "||", ";", ">", ">>", "<", "&"}.intersection(words):
        raise InputError(
            f"`command=` runs without a shell, so {min(operators)!r} would not work. Put it in a script."
        )
    absent = [name for name in ("clips", "out", "seed") if f"{{{name}}}" not in command]
    for written in re.findall(r"(?<!\$)\{(\w+)\}", command):
        if meant := get_close_matches(written.lower(), absent, 1):
            raise InputError(f"`command=` has {{{written}}}, which is not filled in. Write {{{meant[0]}}}.")
    return words


def run_commands(
    words: list[str],
    folder: Path,
    seeds: dict[str, int],
    *,
    score_column: str,
    jobs: int,
    resubmit: bool,
    on_progress: Callable[[int, int], None] | None,
) -> dict[str, str]:
    """Start each run of `seeds` that is neither running nor with a scheduler. Returns why any failed."""
    startable = [run for run in seeds if _may_start(folder / run, resubmit)]
    failed: dict[str, str] = {}
    trainers = ThreadPoolExecutor(jobs)
    try:
        started = {
            trainers.submit(_train, words, folder / run, seeds[run], score_column): run for run in startable
        }
        for done, finished in enumerate(as_completed(started), 1):
            if reason := finished.result():
                failed[started[finished]] = reason
            if on_progress:
                on_progress(done, len(started))
    finally:
        trainers.shutdown(cancel_futures=True)
    return failed


def _may_start(run: Path, resubmit: bool) -> bool:
    job = job_of(run)
    if job.get("state") == "running" and _is_running(job["pid"], run):
        logger.info(f"The pilot {run.name} is still running, as process {job['pid']}.")
        return False
    return resubmit or job.get("state") != "submitted"


def _is_running(pid: int, run: Path) -> bool:
    """A later process may have the same id, but not the same command line."""
    try:
        return any(Path(word).parts[-2:] == (run.name, JOB) for word in psutil.Process(pid).cmdline())
    except psutil.Error:
        return False


def _train(words: list[str], run: Path, seed: int, score_column: str) -> str | None:
    """Run one pilot's command, and return the reason if it fails."""
    run = run.absolute()
    _set_result_aside(run)
    values = {"clips": run / CLIP_LIST, "out": run / RESULT, "seed": seed, "run": run.name}
    # In one pass, since a path may itself hold a placeholder.
    words = [re.sub(r"\{(clips|out|seed|run)\}", lambda found: str(values[found[1]]), word) for word in words]
    with (run / _LOG).open("ab") as log:
        job = [sys.executable, "-I", command_job.__file__, str(run / JOB), *words]
        subprocess.run(job, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT)
    try:
        if (ended := job_of(run)).get("state") != "submitted":
            raise InputError(f"{ended.get('reason') or 'it was killed.'} See {run / _LOG}.")
        if file := result_file(run):
            read_result(file, score_column)
        elif others := [file.name for file in run.glob("result.*") if file.name != RESULT]:
            logger.warning(f"The pilot {run.name} left {others[0]}, but only {{out}} counts: {run / RESULT}.")
    except InputError as error:
        _set_result_aside(run)
        command_job.record(run / JOB, state="retryable")
        return str(error)
    return None


def _set_result_aside(run: Path) -> None:
    """What a failed trainer left must not be taken for its score."""
    if (run / RESULT).exists():
        (run / RESULT).replace(run / "failed-result.log")
