"""The rankings and allocations of the methods that MOSAIC is compared with."""

import logging

import numpy as np
import pandas as pd

from ...common.errors import InputError, pluralise
from ...drives.grouping import Rows
from ...tables.rows import numbers
from ..pool import Pool
from ..ranking.features import Matrix, best_feature_column, known_points
from ..ranking.rank import Ranking

logger = logging.getLogger(__name__)

_CHAMELEON_RIDGE, _CHAMELEON_TEMPERATURE = 10.0, 0.2
_SHORTLIST = 1024
_DISTANCES_AT_ONCE = 1 << 21


def rank_at_random(pool: Pool) -> Ranking:
    return Ranking(np.random.default_rng(pool.seed).permutation(pool.shuffle))


def rank_by_entropy(pool: Pool) -> Ranking:
    """Uncertainty sampling. Ties are broken at random."""
    entropy = numbers(pool.clips, "entropy", "the clips") if "entropy" in pool.clips else np.empty(0)
    if np.isnan(entropy).all():
        raise InputError("`method='uncertainty'` needs `scores=` with an entropy for the pool's clips.")
    _warn_of_missing(int(np.isnan(entropy).sum()), "entropy")
    order = rank_at_random(pool).order
    return Ranking(order[np.argsort(-entropy[order].round(12), kind="stable")])


def rank_by_k_center(pool: Pool) -> Ranking:
    """Coreset selection (Sener and Savarese, 2018). Only the first `pool.budget` clips are ranked."""
    column, order = best_feature_column(pool.clips, "`method='coreset'`"), pool.shuffle
    owned = [table[[column]] for table in (pool.base, pool.have) if column in table and len(table)]
    clips = pd.concat([pool.clips[[column]], *owned], ignore_index=True)
    rows, points = known_points(clips, column, np.r_[order, len(order) : len(clips)])
    in_pool = rows < len(order)
    if in_pool.all():
        logger.warning(
            f"No base clip has {column.replace('_', ' ')}, so coreset starts from the pool's centre. "
            "To start from the base set, give `splits=`, and score its clips too."
        )
    _warn_of_missing(len(order) - int(in_pool.sum()), "features")
    picks = farthest_first(points[in_pool], points[~in_pool], min(pool.budget, int(in_pool.sum())))
    return Ranking(np.concatenate([order[rows[picks]], np.delete(order, rows[in_pool])])[: pool.budget])


def share_by_leverage(pool: Pool) -> dict[str, float]:
    """Chameleon's fine-tuning weights (Xie et al., 2025). A domain without features counts as average."""
    column = best_feature_column(pool.clips, "`method='chameleon'`")
    rows, points = known_points(pool.clips, column, pool.shuffle)
    means = pd.DataFrame(points).groupby(pool.domain[pool.shuffle[rows]]).mean()
    centred = (means - means.mean()).reindex(range(len(pool.available))).fillna(0).to_numpy(float)
    axes, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    leverage = axes**2 @ (lengths**2 / (lengths**2 + len(centred) * _CHAMELEON_RIDGE))
    weights = np.exp(leverage / (leverage.sum() or 1) / _CHAMELEON_TEMPERATURE)
    return dict(zip(pool.available, weights / weights.sum(), strict=True))


def farthest_first(points: Matrix, start: Matrix, count: int) -> Rows:
    """Greedy k-center: each pick is the point farthest from `start` and earlier picks. Ties go to the first.

    Picks are made within a shortlist of the farthest points, until a point outside it could be farther. Only
    then are all distances updated, in one matrix product.
    """
    centre = points.mean(axis=0)
    points, start = points - centre, (start - centre if len(start) else np.zeros_like(centre)[None])
    distance, picks = _squared_distance_to_nearest(points, start), list[int]()
    while len(picks) < count:
        cutoff = np.partition(distance, -_SHORTLIST)[-_SHORTLIST] if len(distance) > _SHORTLIST else -1.0
        listed = np.union1d(
            np.flatnonzero(distance > cutoff), np.flatnonzero(distance == cutoff)[:_SHORTLIST]
        )
        shortlist, own, new = points[listed], distance[listed], list[int]()
        while len(picks) + len(new) < count and own[best := own.argmax()] >= max(cutoff, 0):
            new.append(int(listed[best]))
            own = np.minimum(own, np.square(shortlist - shortlist[best]).sum(axis=1))
            own[best] = -np.inf
        distance = np.minimum(distance, _squared_distance_to_nearest(points, points[new]))
        distance[listed] = own
        picks += new
    return np.array(picks, np.intp)


def _squared_distance_to_nearest(points: Matrix, others: Matrix) -> Matrix:
    step, halves = max(1, _DISTANCES_AT_ONCE // len(others)), 0.5 * np.square(others).sum(axis=1)
    nearest = np.empty(len(points), points.dtype)
    for first in range(0, len(points), step):
        some = points[first : first + step]
        closeness = others @ some.T
        closeness -= halves[:, None]
        nearest[first : first + step] = np.einsum("ij,ij->i", some, some) - 2 * closeness.max(axis=0)
    return np.maximum(nearest, 0)


def _warn_of_missing(clips: int, what: str) -> None:
    if clips:
        logger.warning(f"No {what} for {pluralise(clips, 'pool clip')}. They come last.")
