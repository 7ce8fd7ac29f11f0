"""What a selection was worth: test EPDMS with it, beside that of the same training without it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..drives.errors import InputError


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
    # Scenes of one drive are alike, so the error is that of drives.
    residuals = (gains - gains.mean()).groupby(paired["drive_id"]).sum().to_numpy()
    drives, low, high = len(residuals), None, None
    if drives > 1:
        margin = (
            stdtrit(drives - 1, 0.95) * np.sqrt((residuals**2).sum() * drives / (drives - 1)) / len(gains)
        )
        low, high = float(gains.mean() - margin), float(gains.mean() + margin)
    return Outcome(
        float(paired["score_before"].mean()),
        float(paired["score_after"].mean()),
        low,
        high,
        len(gains),
        drives,
    )
