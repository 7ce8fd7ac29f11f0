"""A trial, which is one training and its evaluation, and how its result is read."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, PendingError, TrainingError, some_of
from ...common.files import atomic_write
from ...common.keys import digest
from ...drives.scores import two_stage_total, usable_scores
from ...selection.pilots.results import read_result
from ...tables.io import read_table, write_table
from ...tables.rows import is_in
from ...training.parallel import Key

LOG = "trainer.log"

OnProgress = Callable[[int, int], None] | None
Progress = Callable[[str], AbstractContextManager[OnProgress]]
"""Given a stage's name, yields the `(done, total)` callback for that stage."""
Result = pd.DataFrame | TrainingError | None
"""A `score` for each `clip_id` or scene, or in one row without ids. None while a scheduler has the trial."""


@dataclass(frozen=True)
class Setup:
    """What the trials on one base planner share."""

    clips: pd.DataFrame
    """Every clip, with its `split`."""
    folder: Path
    """The output folder, where results are kept."""
    score_column: str = "score"
    base: Path | None = None
    """The base planner, unless the trainer looks after it itself."""
    steps: int | None = None
    """The length of every fine-tuning, if the trainer derives it and the user gives none."""

    def clips_of(self, *splits: str) -> pd.DataFrame:
        return self.clips[self.clips["split"].isin(splits)].reset_index(drop=True)

    def training_clips(self, added: pd.DataFrame) -> pd.DataFrame:
        return pd.concat([self.clips_of("base"), added.assign(split="pool")], ignore_index=True)


@dataclass(frozen=True)
class Trial:
    added: pd.DataFrame | None
    """The clips to fine-tune on besides the base set. None evaluates the base planner as it is."""
    eval_clips: pd.DataFrame
    seed: int
    folder: Path | None = None
    """Where a command leaves its files. By default that is in `trials/`, under a digest of the trial."""
    planner: Path | None = None
    """Where Hydra-MDP keeps the fine-tuned planner. By default it is deleted once it is scored."""


def require_scores(results: Iterable[tuple[Key, Result]]) -> dict[Key, pd.DataFrame]:
    """All results. Raises `TrainingError` if any trial failed, or else `PendingError` if any is pending."""
    found = dict(results)
    if reasons := list(dict.fromkeys(str(each) for each in found.values() if isinstance(each, Exception))):
        raise TrainingError("\n".join(["Training failed, and running again retries it:", *reasons]))
    scores = {key: result for key, result in found.items() if isinstance(result, pd.DataFrame)}
    if len(scores) < len(found):
        raise PendingError
    return scores


def read_scores(file: Path, setup: Setup, asked: pd.DataFrame) -> pd.DataFrame:
    """A trainer's result file as a `Result`. `asked` has the clips it was told to evaluate on, if any."""
    result = read_result(file, setup.score_column)
    if not result.index.name:  # a single number
        return result
    rows = read_table(file, "result", ["score"], {"score": setup.score_column})
    if (total := two_stage_total(rows, str(file))) is not None:
        return pd.DataFrame({"score": [total]})
    rows = usable_scores(rows, str(file), setup.score_column).join(rows.filter(["features"]))
    if "clip_id" not in rows:  # A result by token belongs to the clips that have those tokens.
        owners = asked.reindex(columns=["clip_id", "tokens"]).explode("tokens").drop_duplicates("tokens")
        rows["clip_id"] = rows["token"].map(owners.set_index("tokens")["clip_id"]).fillna(rows["token"])
    if len(asked):
        others = rows["clip_id"][~is_in(rows["clip_id"], asked["clip_id"])]
        # Ids that are in no split may be the trainer's own, but a clip of another split is a mistake.
        if len(others) == len(rows) or is_in(others, setup.clips["clip_id"]).any():
            raise InputError(
                f"The result scores {some_of(others.unique())}, which are not among the eval_clips. "
                "Score those alone, each under its clip_id."
            )
    return rows


def with_drives(scores: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """Add each row's `drive_id`. Rows of unknown drives count as one, so that no interval is too narrow."""
    rows = scores.reindex(columns=["clip_id", "drive_id"]).astype("str")
    drives = rows["clip_id"].map(clips.set_index("clip_id")["drive_id"]).astype("str")
    return scores.assign(drive_id=drives.fillna(rows["drive_id"]).fillna(""))


@contextmanager
def logging_failure(folder: Path) -> Iterator[None]:
    """For the user's code, whose traceback goes to a log in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except (Exception, SystemExit) as error:
        with (folder / LOG).open("a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
        raise TrainingError(f"{type(error).__name__}: {error} (see {folder / LOG})") from error


def write_result(scores: Any, setup: Setup, trial: Trial, folder: Path) -> None:
    """Store what `Trainer.evaluate` returns. Nothing is stored unless it can be used."""
    column, clips = setup.score_column, trial.eval_clips
    if isinstance(scores, pd.DataFrame):
        table = scores.reset_index(drop=not scores.index.name or scores.index.name in scores)
    elif isinstance(scores, Mapping) and column in scores:
        table = pd.DataFrame(scores if np.ndim(scores[column]) else [scores])
    elif isinstance(scores, Mapping) or np.ndim(scores):
        values = pd.Series(scores).astype(float)
        if pd.api.types.is_integer_dtype(values.index) and set(values.index) == set(clips.index):
            values.index = clips["clip_id"][values.index]
        table = values.rename_axis("clip_id").reset_index(name=column)
    elif scores is None or not np.isfinite(float(scores)):
        raise InputError(f"The trainer returned {scores}, which is no score.")
    else:
        table = pd.DataFrame({column: [float(scores)]})
    with atomic_write(folder / "result.parquet") as draft:
        write_table(table, draft)
        try:
            read_scores(draft, setup, clips)
        except InputError as error:
            raise InputError(str(error).replace(str(draft), "The result")) from None


def digest_ids(clips: pd.DataFrame | None) -> str:
    return digest(None if clips is None else sorted(clips["clip_id"]))
