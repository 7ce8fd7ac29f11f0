"""A ranking of the pool, and the clips that it gives under an allocation, by lazy greedy selection."""

import heapq
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...common.errors import pluralise
from ...drives.domain_table import NEAR_DUPLICATE_GROUP
from ...drives.grouping import Rows, count_within_groups, drive_ids
from .features import Floats, Matrix
from .marginal_gain import MarginalGains, apply_kernel, factor_distances, partition, redundancy_penalty

logger = logging.getLogger(__name__)

_FIRST_STAGE, _GROWTH = 2048, 4
_PAIRS_A_STAGE, _LEAST_BLOCK = 1 << 24, 256


@dataclass(frozen=True)
class Ranking:
    order: Rows
    """Positions in the pool, best first."""
    rank_correlation: float | None = None
    """Of predicted and true scores on held-out drives, if any score had to be predicted."""
    gains: MarginalGains | None = None
    """Given where a pick lowers the marginal gain of similar clips, and so changes the order."""
    reserved: Rows | None = None
    """Rare and novel clips, which keep their places in `order` whatever their gains."""

    def pick(self, orders: Sequence[Rows], allocation: NDArray[np.intp], count: int) -> Rows:
        """The first `count` picks, given `order` split by domain, and the domain of each pick."""
        if not (self.gains and self.gains.points):
            return _take_in_turn(orders, allocation[:count])
        if self.reserved is not None and len(self.reserved):
            # Each reserved clip becomes a domain of its own, so that its near-duplicates are still penalised.
            places = pd.Index(self.reserved).get_indexer(pd.Index(_take_in_turn(orders, allocation)))
            allocation = np.where(places < 0, allocation, len(orders) + places)
            orders = [*(order[~np.isin(order, self.reserved)] for order in orders), *self.reserved[:, None]]
        return _pick_greedily(self.gains, orders, allocation, count)


def _take_in_turn(orders: Sequence[Rows], allocation: NDArray[np.intp]) -> Rows:
    owed = np.bincount(allocation, minlength=len(orders))
    return interleave(allocation, [order[:n] for order, n in zip(orders, owed, strict=True)])


def sort_by_priority(pool: pd.DataFrame, priority: Floats, shuffle: Rows, domain: NDArray[np.intp]) -> Rows:
    """Highest first. Ties go round robin over drives, and within a round over groups of like captions."""
    if unscored := int(np.isnan(priority).sum()):
        logger.warning(f"No score for {pluralise(unscored, 'pool clip')}. They come last in their domains.")
    order, alike = shuffle, [pool[name] for name in (NEAR_DUPLICATE_GROUP, "caption") if name in pool][:1]
    for column in [*alike, *([drive_ids(pool)] if "drive_id" in pool else [])]:
        group = (pd.factorize(column)[0] + 1) * (domain.max() + 1) + domain
        order = order[_radix_argsort(count_within_groups(group[order]))]
    return order[np.argsort(-priority[order], kind="stable")]


def split_by_domain(order: Rows, domain: NDArray[np.intp]) -> list[Rows]:
    return np.split(order[_radix_argsort(domain[order])], np.cumsum(np.bincount(domain))[:-1])


def interleave(allocation: NDArray[np.intp], orders: Sequence[Rows]) -> Rows:
    """One order of the whole pool, given the domain of each pick and each domain's own order."""
    order = np.empty(len(allocation), np.intp)
    order[_radix_argsort(allocation)] = np.concatenate(orders)
    return order


def _radix_argsort(counts: NDArray[np.integer]) -> Rows:
    """Narrow integers are sorted in linear time."""
    return np.argsort(counts.astype(np.min_scalar_type(counts.max(initial=0))), kind="stable")


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def _pick_greedily(
    gains: MarginalGains, orders: Sequence[Rows], allocation: NDArray[np.intp], count: int
) -> Rows:
    """In its turn, each domain gives its clip of largest marginal gain. `orders` has their own orders.

    Picks are made in stages, each among the clips that come early in those orders. No stage depends on
    `count`, so fewer picks are the start of more.
    """
    picks, depths, end = list[int](), np.zeros(len(orders), np.intp), _FIRST_STAGE
    while len(picks) < count:
        owed = np.bincount(allocation[:end], minlength=len(orders))
        depths = np.maximum(depths, _depths(gains.original, orders, owed, end))
        shortlist = _Shortlist(
            gains,
            [order[:depth] for order, depth in zip(orders, depths, strict=True)],
            np.array(picks, np.intp),
            max(_PAIRS_A_STAGE // end, _LEAST_BLOCK),
        )
        picks += map(shortlist.pick, allocation[len(picks) : min(end, count)].tolist())
        end *= _GROWTH
    return np.array(picks, np.intp)


def _depths(original: Rows, orders: Sequence[Rows], owed: NDArray[np.intp], end: int) -> list[int]:
    """How far down its order each domain must look for the picks allocated to it, and as many again.

    A clip counts for less if other domains have a copy, as they may pick theirs first.
    """
    heads = [order[: n + end if n else 0] for order, n in zip(orders, owed, strict=True)]
    distinct = [np.unique(original[head], return_index=True) for head in heads]
    sharers = np.bincount(np.concatenate([originals for originals, _ in distinct]))
    needs, depths = owed + np.maximum(owed, end // np.count_nonzero(owed)), []
    for head, (originals, firsts), need in zip(heads, distinct, needs, strict=True):
        counts = np.ones(len(head))
        counts[firsts] = 1 / sharers[originals]
        depths.append(int((counts.cumsum() <= need).sum()))
    return depths


class _Block:
    """Neighbouring clips, and the marginal gain of each after the picks among them."""

    def __init__(
        self, points: Matrix | None, initial: Matrix, most: Matrix, picked: NDArray[np.bool_]
    ) -> None:
        self._factors = None if points is None else factor_distances(points)
        self._initial = initial
        self._redundancy = np.ones(len(initial), np.float32)
        if self._factors:
            left, right = self._factors
            self._redundancy += redundancy_penalty(apply_kernel(left[picked] @ right)).sum(axis=0)
        self.gain = np.where(picked, -1, np.minimum(self._initial / self._redundancy**2, most))

    def pick(self, clip: int) -> None:
        self.gain[clip] = -1
        if self._factors:
            left, right = self._factors
            self._redundancy += redundancy_penalty(apply_kernel(left[clip].dot(right)))
            np.minimum(self.gain, self._initial / np.square(self._redundancy), out=self.gain)


class _Shortlist:
    """One stage's candidates in blocks, with a heap for each domain of its best clip in each block."""

    def __init__(self, gains: MarginalGains, orders: Sequence[Rows], picked: Rows, block_size: int) -> None:
        self._rows = rows = np.concatenate(orders)
        domain = np.repeat(np.arange(len(orders)), [len(order) for order in orders])
        # Near-duplicates in different blocks do not penalise each other, so cap at the in-domain gain.
        most = gains.in_domain if len(rows) > block_size else gains.initial
        initial, most = np.nan_to_num([gains.initial[rows], most[rows]]).astype(np.float32)
        is_picked = np.isin(rows, picked)
        self._heaps: list[list[tuple[float, int, int, int, Rows, _Block]]] = [[] for _ in orders]
        for places, points in _blocks(gains, rows, block_size):
            block = _Block(points, initial[places], most[places], is_picked[places])
            owners, starts = (part.tolist() for part in np.unique(domain[places], return_index=True))
            for owner, start, stop in zip(owners, starts, [*starts[1:], len(places)], strict=True):
                heapq.heappush(self._heaps[owner], (-np.inf, int(places[start]), start, stop, places, block))

    def pick(self, domain: int) -> int:
        """Gains only fall, so an entry of the heap is brought up to date when it comes to the top."""
        heap = self._heaps[domain]
        while True:
            key, place, start, stop, places, block = heap[0]
            best = start + int(block.gain[start:stop].argmax())
            now = -block.gain.item(best), places.item(best)
            if now == (key, place):
                block.pick(best)
                return self._rows.item(place)
            heapq.heapreplace(heap, (*now, start, stop, places, block))


def _blocks(gains: MarginalGains, rows: Rows, size: int) -> Iterator[tuple[Rows, Matrix | None]]:
    """Sorted positions in `rows`, and their points. Clips without features are like no others."""
    for source in np.unique(gains.source[rows]):
        places = np.flatnonzero(gains.source[rows] == source)
        everything = np.arange(len(places))
        if source < 0:
            yield from ((part, None) for part in np.split(places, everything[size::size]))
            continue
        points, clips = gains.points[source], rows[places]
        # Near-duplicates are placed by their first one's point, so that they share a block.
        for part in partition(points.take(gains.point[gains.original[clips]], axis=0), everything, size):
            yield places[part], points.take(gains.point[clips[part]], axis=0)
