"""Share the budget among domains, one clip at a time.

An allocation is the domain of every pick, in order, until the pool is empty. Any budget is a prefix of it.
"""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.errors import InputError, some_of
from ..drives.grouping import Rows, count_within_groups

logger = logging.getLogger(__name__)

Bound = Mapping[str, int] | int | None
"""Clips for some domains or tags, or one number for every domain."""
Numbers = Mapping[str, float] | float | None


def allocate_by_shares(available: Sequence[int], shares: ArrayLike = 1.0) -> NDArray[np.intp]:
    """Weighted round robin (the Sainte-Laguë method). A domain that runs out leaves its turns to the rest."""
    domain, taken = enumerate_clips(available)
    with np.errstate(divide="ignore"):
        due = (taken + 0.5) / np.broadcast_to(shares, len(available))[domain]
    return domain[np.argsort(due, stable=True)]


def apportion(available: Mapping[str, int], clips: int) -> dict[str, int]:
    """So many clips in proportion to the domains' sizes, by the largest remainder method."""
    quotas = np.array(list(available.values())) * clips / sum(available.values())
    counts = np.floor(quotas).astype(int)
    counts[np.argsort(counts - quotas, stable=True)[: clips - counts.sum()]] += 1
    return dict(zip(available, counts.tolist(), strict=True))


def allocate_greedily(gains: Sequence[NDArray[np.float64]]) -> NDArray[np.intp]:
    """Each pick goes to the domain whose next clip has the largest marginal gain. Tied domains alternate."""
    domain, taken = enumerate_clips([len(own) for own in gains])
    # A clip is reached only through those before it.
    reachable = np.concatenate([np.minimum.accumulate(own) for own in gains])
    return domain[np.lexsort((taken, -reachable))]


def enumerate_clips(available: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The domain of every clip, and how many of that domain come before it."""
    domain = np.repeat(np.arange(len(available)), available)
    starts = np.cumsum(available, dtype=np.intp) - np.array(available, np.intp)
    return domain, np.arange(len(domain)) - starts[domain]


class Bounds:
    """Floors and caps on the clips that each domain gives."""

    def __init__(self, floors: Numbers, caps: Numbers, available: Mapping[str, int], budget: int) -> None:
        sizes, (floor, cap) = np.array(list(available.values())), list_bounds(floors, caps, available)
        self._floors, self._caps = np.minimum(floor, sizes), np.minimum(cap, sizes)
        self._are_binding = bool(floor.any() or (cap < sizes).any())
        if budget > (most := self._caps.sum()):
            raise InputError(f"The caps allow {most:,.0f} clips, under the budget of {budget:,}. Raise one.")
        if budget < (least := self._floors.sum()):
            logger.warning(f"The floors come to {least:,.0f} clips, above the budget of {budget:,}.")

    def apply(self, order: Rows, domain: NDArray[np.intp]) -> Rows:
        """`order` with the floors first, in round robin, and without the clips beyond a cap."""
        if not self._are_binding:
            return order
        own = domain[order]
        turn = count_within_groups(own)
        is_owed = turn < self._floors[own]
        owed = order[is_owed][np.argsort((turn[is_owed] + 0.5) / self._floors[own[is_owed]], kind="stable")]
        return np.concatenate([owed, order[~is_owed & (turn < self._caps[own])]])


def list_bounds(
    floors: Numbers, caps: Numbers, available: Mapping[str, int], tags: Sequence[str] = ()
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The floor and the cap of each domain, and then of each tag."""
    names = np.array([*available, *tags], object)

    def list_one(bound: Numbers, kind: str, default: float) -> NDArray[np.float64]:
        given = (
            bound if isinstance(bound, Mapping) else {} if bound is None else dict.fromkeys(available, bound)
        )
        if wrong := [clips for clips in given.values() if not (clips >= 0 and clips % 1 == 0)]:
            raise InputError(f"A {kind} is {wrong[0]:g}. Give a whole number of clips, at least 0.")
        return np.array([given.get(name, default) for name in names], float)

    floor, cap = list_one(floors, "floor", 0), list_one(caps, "cap", np.inf)
    if (floor > cap).any():
        raise InputError(f"The floor of {some_of(names[floor > cap])} is above its cap. Change one.")
    if short := [name for (name, size), least in zip(available.items(), floor, strict=False) if least > size]:
        logger.warning(f"The pool has fewer clips of {some_of(short)} than the floor.")
    return floor, cap
