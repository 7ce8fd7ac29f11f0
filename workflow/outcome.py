"""What a selection was worth: test EPDMS with it, beside that of the same training without it."""

import math
from dataclasses import dataclass

import pandas as pd

from ..common.errors import InputError
from ..selection.evaluation.paired import paired_difference


@dataclass(frozen=True)
class Outcome:
    before: float
    """The control: the base planner after the same extra training, with no new clips."""
    after: float
    low: float | None
    high: float | None
    """A 90% interval for the difference, over test drives. It leaves out the noise of training."""
    scenes: int
    drives: int

    def __str__(self) -> str:
        interval = (
            "" if self.low is None else f", 90% interval over drives {self.low:+.3f} to {self.high:+.3f}"
        )
        return (
            f"Test EPDMS before {self.before:.3f}, after {self.after:.3f} "
            f"({self.after - self.before:+.3f}{interval}), on {self.scenes:,} scenes."
        )


def compare_on_test(before: pd.DataFrame, after: pd.DataFrame, splits: pd.DataFrame) -> Outcome:
    """`before` and `after` have a row a scene. Only scenes that both could score count."""
    paired = before.merge(after[["token", "score"]], on="token", suffixes=("_before", "_after"))
    paired = paired.dropna(subset=["score_before", "score_after"]).merge(splits[["clip_id", "drive_id"]])
    if paired.empty:
        raise InputError("No test scene could be scored. See the reasons in test/after.parquet.")
    gains = paired["score_after"] - paired["score_before"]
    _, low, high = paired_difference(paired.assign(difference=gains, seed=0, scenes=1))
    ends = (None, None) if math.isnan(low) else (low, high)
    means = float(paired["score_before"].mean()), float(paired["score_after"].mean())
    return Outcome(*means, *ends, len(gains), paired["drive_id"].nunique())
