"""Share the pool among domains, one clip at a time. Each function returns the domain of every pick."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .curves import Curve, Floats, saturation


def _candidates(available: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The domain of every clip, and how many of that domain come before it."""
    domain = np.repeat(np.arange(len(available)), available)
    return domain, np.arange(len(domain)) - (
        np.cumsum(available, dtype=np.intp) - np.array(available, np.intp)
    )[domain]


def proportional_picks(available: Sequence[int], weights: Floats | None = None) -> NDArray[np.intp]:
    """Domains take turns, evenly or by their weights. One that runs out leaves its turns to the others."""
    domain, taken = _candidates(available)
    return domain[np.argsort(taken if weights is None else (taken + 0.5) / weights[domain], kind="stable")]


def picks_by_worth(worths: Sequence[Floats]) -> NDArray[np.intp]:
    """Each pick goes to the domain whose next clip is worth most. Domains take turns where they tie."""
    domain, taken = _candidates([len(worth) for worth in worths])
    # A clip is reached only through those before it.
    worth = np.concatenate([np.minimum.accumulate(worth) for worth in worths])
    return domain[np.lexsort((taken, -worth))]


def greedy_picks(curves: Sequence[Curve], available: Sequence[int]) -> NDArray[np.intp]:
    """The same for the published curves.

    A helpful domain's gains only fall, so one sort gives the greedy order. A harmful domain's only rise,
    so once its first clip is the best left, all of its clips follow.
    """
    domain, taken = _candidates(available)
    a, tau = np.array([(curve.a, curve.tau) for curve in curves]).T
    sign = np.sign(a)[domain]
    # Logarithms, because the gains of a saturated domain underflow long before it runs out.
    log_first = np.log(np.where(a == 0, 1, np.abs(a) * saturation(1, tau)))[domain]
    worth = np.select([sign > 0, sign < 0], [log_first - taken / tau[domain], -log_first], -taken)
    return domain[np.lexsort((-worth, -sign))]
