"""Orders and samples of clips that are the same on every run, whatever the order of the rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Rows = NDArray[np.intp]


def shuffled(clips: pd.DataFrame) -> Rows:
    """Positions in an order that depends on the clips' ids alone. Any start of it is a fair sample."""
    return np.argsort(pd.util.hash_array(clips["clip_id"].to_numpy(object), categorize=False))


def turns(groups: NDArray[np.integer]) -> NDArray[np.integer]:
    """For each element, how many of its group come before it."""
    return pd.Series(groups).groupby(groups, sort=False).cumcount().to_numpy()


def sample_of_each(groups: NDArray[np.integer], order: Rows, most: int) -> Rows:
    """Up to `most` positions from each group, taken in `order`. Groups below 0 are left out."""
    return order[(turns(groups[order]) < most) & (groups[order] >= 0)]
