"""Which pool clips are covered: near-duplicates of clips that are already owned."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...drives.grouping import Rows
from .features import Features, Matrix, feature_columns
from .marginal_gain import NEAR_DUPLICATE, apply_kernel, factor_distances, partition, scale_to_kernel

_PAIRS = 1 << 27
_LEAST_BLOCK = 2048


@threadpool_limits.wrap(limits=1, user_api="blas")
def find_covered(pool: pd.DataFrame, owned: pd.DataFrame, shuffle: Rows) -> NDArray[np.bool_]:
    """Two clips are compared by the best features that both have."""
    covered = np.zeros(len(pool) + len(owned), bool)
    order = np.r_[shuffle, len(pool) : len(covered)]
    is_owned, is_compared = order >= len(pool), np.zeros(len(order), bool)
    for column in (name for name in feature_columns(pool) if name in feature_columns(owned)):
        features = Features(pd.concat([pool[[column]], owned[[column]]], ignore_index=True), column, order)
        # An owned clip is compared again only for the sake of pool clips that lacked the better features.
        is_new = features.known & ~is_compared
        rows = np.flatnonzero(
            features.known if (is_new & is_owned).any() else is_new | features.known & is_owned
        )
        if is_new.any() and (points := scale_to_kernel(features.points(rows), features.is_text)) is not None:
            for ours, theirs in (
                (is_new & ~is_owned, is_owned),
                (is_compared & ~is_owned, is_new & is_owned),
            ):
                near = _find_near(points, np.flatnonzero(ours[rows]), np.flatnonzero(theirs[rows]))
                covered[order[rows[near]]] = True
        is_compared |= features.known
    return covered[: len(pool)]


def _find_near(points: Matrix, rows: Rows, others: Rows) -> Rows:
    """Those of `rows` that are near-duplicates of `others`. Many are compared within blocks of neighbours."""
    if not (len(rows) and len(others)):
        return rows[:0]
    is_other, near = np.isin(np.arange(len(points)), others), [rows[:0]]
    size = len(points) if len(rows) * len(others) <= _PAIRS else _LEAST_BLOCK
    for block in partition(points, np.r_[rows, others], size):
        left, right = factor_distances(points[block])
        own, theirs = np.flatnonzero(~is_other[block]), right[:, is_other[block]]
        for some in np.array_split(own, len(own) // _LEAST_BLOCK + 1):
            closeness = (left[some] @ theirs).max(axis=1, initial=0)
            near.append(block[some[apply_kernel(closeness) > NEAR_DUPLICATE]])
    return np.concatenate(near)
