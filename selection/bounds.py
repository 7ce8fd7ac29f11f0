"""Floors and caps on the clips that a domain gives."""

import logging
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError, some_of
from ..drives.sampling import Rows, turns

logger = logging.getLogger(__name__)

Bound = Mapping[str, int] | int | None
"""Clips for some domains, or one number for all."""


class Bounds:
    def __init__(self, floors: Bound, caps: Bound, available: Mapping[str, int]) -> None:
        sizes, names = np.array(list(available.values())), np.array(list(available), object)
        floor, cap = _for_each(floors, "floor", available, 0), _for_each(caps, "cap", available, np.inf)
        if (floor > cap).any():
            raise InputError(f"The floor of {some_of(names[floor > cap])} is above its cap. Change one.")
        if (floor > sizes).any():
            logger.warning(f"The pool has fewer clips of {some_of(names[floor > sizes])} than the floor.")
        self._floors, self._caps = np.minimum(floor, sizes), np.minimum(cap, sizes)
        self._are_binding = bool(floor.any() or (cap < sizes).any())

    def check(self, budget: int) -> None:
        if budget > (most := self._caps.sum()):
            raise InputError(f"The caps allow {most:,.0f} clips, under the budget of {budget:,}. Raise one.")
        if budget < (least := self._floors.sum()):
            logger.warning(
                f"The floors come to {least:,.0f} clips, so a budget of {budget:,} cannot meet them."
            )

    def applied_to(self, order: Rows, domain: NDArray[np.intp]) -> Rows:
        """`order` with the floors first, which take turns, and without the clips beyond a cap."""
        if not self._are_binding:
            return order
        own = domain[order]
        turn = turns(own)
        is_owed = turn < self._floors[own]
        owed = order[is_owed][np.argsort((turn[is_owed] + 0.5) / self._floors[own[is_owed]], kind="stable")]
        return np.concatenate([owed, order[~is_owed & (turn < self._caps[own])]])


def _for_each(bound: Bound, name: str, available: Mapping[str, int], otherwise: float) -> NDArray[np.float64]:
    given = bound if isinstance(bound, Mapping) else {} if bound is None else dict.fromkeys(available, bound)
    given = {str(domain): clips for domain, clips in given.items()}
    if unknown := [domain for domain in given if domain not in available]:
        raise InputError(
            f"There is a {name} for {some_of(unknown)}, but the pool's domains are {some_of(available, 30)}."
        )
    if wrong := [clips for clips in given.values() if not (clips >= 0 and clips % 1 == 0)]:
        raise InputError(f"A {name} is {wrong[0]}. Give a whole number of clips, at least 0.")
    return np.array([given.get(domain, otherwise) for domain in available], float)
