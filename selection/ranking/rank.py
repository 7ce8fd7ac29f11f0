"""A ranking of the pool, and the clips that it gives under an allocation."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import counted
from ...drives.domain_table import LOOKALIKE
from ...drives.links import drive_ids
from ...drives.sampling import Rows, turns
from .features import Floats
from .greedy import pick_in_turn
from .marginal_gain import MarginalGains

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ranking:
    order: Rows
    """Positions in the pool, best first."""
    rank_correlation: float | None = None
    """Of predicted and true scores on held-out drives, if any score had to be predicted."""
    gains: MarginalGains | None = None
    """Given where a pick lowers the marginal gain of similar clips, and so changes the order."""

    def pick(self, orders: Sequence[Rows], allocation: NDArray[np.intp], count: int) -> Rows:
        """The first `count` picks, given `order` split by domain, and the domain of each pick."""
        if self.gains and self.gains.points:
            return pick_in_turn(self.gains, orders, allocation, count)
        owed = np.bincount(allocation[:count], minlength=len(orders))
        return interleave(allocation[:count], [order[:n] for order, n in zip(orders, owed, strict=True)])


def sort_by_priority(pool: pd.DataFrame, priority: Floats, shuffle: Rows, domain: NDArray[np.intp]) -> Rows:
    """Highest first. Ties go round robin over drives, and within a round over groups of like captions."""
    if unscored := int(np.isnan(priority).sum()):
        logger.warning(f"No score for {counted(unscored, 'pool clip')}. They come last in their domains.")
    order, alike = shuffle, [pool[name] for name in (LOOKALIKE, "caption") if name in pool][:1]
    for column in [*alike, *([drive_ids(pool)] if "drive_id" in pool else [])]:
        group = (pd.factorize(column)[0] + 1) * (domain.max() + 1) + domain
        order = order[_radix_argsort(turns(group[order]))]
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
