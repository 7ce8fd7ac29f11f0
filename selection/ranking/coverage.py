"""Which pool clips are covered: near-duplicates of clips that are already owned."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...drives.domain_table import NEAR_DUPLICATE_GROUP
from ...drives.grouping import Rows
from ...tables.rows import is_in
from .features import Features, Matrix, feature_columns
from .marginal_gain import NEAR_DUPLICATE, factor_distances, partition, scale_to_kernel

_PAIRS = 1 << 27
_BLOCK = 2048

_Flags = NDArray[np.bool_]


@threadpool_limits.wrap(limits=1, user_api="blas")
def find_covered(pool: pd.DataFrame, owned: pd.DataFrame, shuffle: Rows, reads_captions: bool) -> _Flags:
    """Two clips are compared by the best features that both have.

    Unless `reads_captions`, captions only match if they are equal, or of one group of near-duplicates.
    """
    columns = [name for name in feature_columns(owned) if name in feature_columns(pool)]
    order = np.r_[shuffle, len(pool) : len(pool) + len(owned)]
    is_owned, (is_compared, covered) = order >= len(pool), np.zeros((2, len(order)), bool)
    for column in (name for name in columns if reads_captions or name != "caption"):
        features = Features(pd.concat([pool[[column]], owned[[column]]], ignore_index=True), column, order)
        covered[order] |= _compare(features, is_owned, is_compared)
        is_compared |= features.known
    covered = covered[: len(pool)]
    if "caption" in columns and not reads_captions and not is_compared.all():
        key = NEAR_DUPLICATE_GROUP if NEAR_DUPLICATE_GROUP in pool else "caption"
        covered |= is_in(pool[key].astype("str"), owned[key].dropna().astype("str")).to_numpy()
    return covered


def _compare(features: Features, is_owned: _Flags, is_compared: _Flags) -> _Flags:
    """The pool clips near an owned one. A pair is skipped if both clips had better features."""
    is_new, covered = features.known & ~is_compared, np.zeros(len(is_owned), bool)
    searches = [(is_new & ~is_owned, features.known & is_owned)]
    if (is_new & is_owned).any():
        searches.append((features.known & is_compared & ~is_owned, is_new & is_owned))
    rows = np.flatnonzero(np.any(searches, axis=(0, 1)))
    if is_new.any() and (points := scale_to_kernel(features.points(rows), features.is_text)) is not None:
        for ours, theirs in searches:
            covered[rows] |= _find_near(points, ours[rows], theirs[rows])
    return covered


def _find_near(points: Matrix, ours: _Flags, theirs: _Flags) -> _Flags:
    """Which of `ours` are near-duplicates of `theirs`. Many are compared within blocks of neighbours."""
    is_near = np.zeros(len(points), bool)
    if not (pairs := ours.sum() * theirs.sum()):
        return is_near
    rows = np.r_[np.flatnonzero(ours), np.flatnonzero(theirs)]
    for block in partition(points, rows, len(points) if pairs <= _PAIRS else _BLOCK):
        left, right = factor_distances(points[block])
        own, others = np.flatnonzero(ours[block]), right[:, theirs[block]]
        for some in np.array_split(own, len(own) // _BLOCK + 1):
            is_near[block[some]] = (left[some] @ others).max(axis=1, initial=0) ** 2 > NEAR_DUPLICATE
    return is_near
