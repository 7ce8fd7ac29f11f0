"""The difference between two ways of training, with an interval over seeds and test drives."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit


class Difference(NamedTuple):
    mean: float
    low: float
    high: float
    """A 90% interval. NaN with one seed and no drives."""


def paired_difference(pairs: pd.DataFrame) -> Difference:
    """`pairs` has a `difference` for each `seed` and `drive_id`, measured on so many `scenes`."""
    mean = float(np.average(pairs["difference"], weights=pairs["scenes"]))
    shares = (pairs["difference"] - mean) * pairs["scenes"] / pairs["scenes"].sum()
    # Scenes of one drive are alike, and so are the results of one seed. Their errors add.
    groups = [shares.groupby(pairs[name]).sum().to_numpy() for name in ("seed", "drive_id")]
    errors = [
        ((sums**2).sum() * len(sums) / (len(sums) - 1), len(sums) - 1) for sums in groups if len(sums) > 1
    ]
    if not errors:
        return Difference(mean, np.nan, np.nan)
    variance = sum(error for error, _ in errors)
    if not variance:
        return Difference(mean, mean, mean)
    freedom = 1 / sum((error / variance) ** 2 / own for error, own in errors)  # Satterthwaite's
    margin = float(stdtrit(freedom, 0.95) * np.sqrt(variance))
    return Difference(mean, mean - margin, mean + margin)
