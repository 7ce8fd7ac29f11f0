"""Share a budget among domains, one clip at a time. Each function returns the domain of every pick."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .curves import Curve, saturation


def _candidates(available: Sequence[int], budget: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The domain of every clip that could be picked, and how many of that domain come before it."""
    counts = np.minimum(available, budget)
    domain = np.repeat(np.arange(len(counts)), counts)
    return domain, np.arange(len(domain)) - (np.cumsum(counts) - counts)[domain]


def even_picks(available: Sequence[int], budget: int) -> NDArray[np.intp]:
    """Domains take turns. One that runs out leaves its turns to the others."""
    domain, taken = _candidates(available, budget)
    return domain[np.argsort(taken, kind="stable")[:budget]]


def greedy_picks(curves: Sequence[Curve], available: Sequence[int], budget: int) -> NDArray[np.intp]:
    """Each pick goes to the domain whose next clip gains most.

    A helpful domain's gains only fall, so one sort gives the greedy order. A harmful domain's only rise,
    so once its first clip is the best left, all of its clips follow.
    """
    domain, taken = _candidates(available, budget)
    a, tau = np.array([(curve.a, curve.tau) for curve in curves]).T
    sign = np.sign(a)[domain]
    # Logarithms, because the gains of a saturated domain underflow long before it runs out.
    log_first = np.log(np.where(a == 0, 1, np.abs(a) * saturation(1, tau)))[domain]
    worth = np.select([sign > 0, sign < 0], [log_first - taken / tau[domain], -log_first], -taken)
    return domain[np.lexsort((-worth, -sign))[:budget]]
