"""What `run` and `compare` record in their output folder, which may be the same one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.store import read_manifest

RUN_MANIFEST, COMPARISON_MANIFEST, FORMAT = "run.json", "comparison.json", 1
SPLITS_TABLE = "splits.csv"
_RUN_FILES = {
    "domains",
    "pilots",
    "planner",
    "base-planner",
    "control-planner",
    "random-planner",
    "test",
    "cache",
}
_RUN_FILES |= {SPLITS_TABLE, "scores.parquet", "selection.csv", "report.html"}


@dataclass(frozen=True)
class Outcome:
    """What a run's selection was worth: the test score with it, beside the same training's without it."""

    before: float
    """The control: the base planner after the same extra training, with no new clips."""
    after: float
    low: float | None = None
    high: float | None = None
    """A paired 90% interval for `after` less `before`. It allows for the drives and the noise of training."""
    scenes: int = 0
    """The scenes or clips that all were scored on. 0 if the trainer gave only totals."""
    drives: int = 0
    metric: str = "Test EPDMS"
    random: float | None = None
    """The score after adding as many random clips instead."""
    random_low: float | None = None
    random_high: float | None = None
    """The same kind of interval, for `after` less `random`."""
    lower_is_better: bool = False
    unit: str = "scenes"
    """What `scenes` counts: "scenes" or "clips"."""

    def __str__(self) -> str:
        def difference(other: float, low: float | None, high: float | None) -> str:
            interval = "" if low is None else f", 90% interval {low:+.3f} to {high:+.3f}"
            return f"{self.after - other:+.3f}{interval}"

        scenes = f", on {self.scenes:,} {self.unit}" if self.scenes else ""
        gain = difference(self.before, self.low, self.high)
        metric = f"{self.metric}, where lower is better," if self.lower_is_better else self.metric
        text = f"{metric} before {self.before:.3f}, after {self.after:.3f} ({gain}){scenes}."
        if self.random is None:
            return text
        lead = difference(self.random, self.random_low, self.random_high)
        return f"{text} As many random clips give {self.random:.3f} (the selection is {lead})."


def read_record(folder: Path, manifest: str) -> dict[str, Any]:
    """Empty if the folder has no such manifest."""
    return read_manifest(folder / manifest, FORMAT) if (folder / manifest).exists() else {}


def read_run_result(folder: Path) -> dict[str, Any]:
    """Empty unless the folder has a run that has finished."""
    return read_record(folder, RUN_MANIFEST).get("result", {})


def read_comparison(folder: Path) -> dict[str, Any]:
    return read_record(folder, COMPARISON_MANIFEST)


def check_run_folder(folder: Path) -> None:
    """Refuse a folder in which a run would overwrite files that it did not write."""
    if not (folder / RUN_MANIFEST).exists():
        _refuse_taken(folder, _RUN_FILES)


def claim_comparison_files(folder: Path, trains: bool) -> dict[str, Any]:
    """Refuse to overwrite files that no comparison wrote. Returns the fields that record what is ours."""
    ours = set(read_comparison(folder).get("files", ()))
    ours |= {"report.html"} if (folder / RUN_MANIFEST).exists() else set()
    wanted = {"comparison.csv", "report.html", *(["results.csv"] if trains else [])}
    _refuse_taken(folder, wanted - ours)
    return {"files": sorted(wanted | ours)}


def _refuse_taken(folder: Path, names: set[str]) -> None:
    if taken := sorted(name for name in names if (folder / name).exists()):
        raise InputError(
            f"{folder} already holds {', '.join(taken)}, from something else. Choose a new folder."
        )
