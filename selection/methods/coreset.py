"""Farthest-first selection (Sener and Savarese, 2018), without a matrix of all distances."""

import numpy as np
from numpy.typing import NDArray

from ...drives.sampling import Rows

Points = NDArray[np.floating]

_SHORTLIST = 1024
_DISTANCES_AT_ONCE = 1 << 21


def farthest_first(points: Points, start: Points, count: int) -> Rows:
    """Each of `count` picks is the point farthest from `start` and the picks so far. Ties go to the first.

    The farthest points compete among themselves until one outside their list could win. Only then do the
    others learn of the picks, in one matrix product.
    """
    centre = points.mean(axis=0)
    points, start = points - centre, (start - centre if len(start) else np.zeros_like(centre)[None])
    far, picks = _to_nearest(points, start), list[int]()
    while len(picks) < count:
        bar = np.partition(far, -_SHORTLIST)[-_SHORTLIST] if len(far) > _SHORTLIST else -1.0
        listed = np.union1d(np.flatnonzero(far > bar), np.flatnonzero(far == bar)[:_SHORTLIST])
        rivals, own, new = points[listed], far[listed], list[int]()
        while len(picks) + len(new) < count and own[best := own.argmax()] >= max(bar, 0):
            new.append(int(listed[best]))
            own = np.minimum(own, np.square(rivals - rivals[best]).sum(axis=1))
            own[best] = -np.inf
        far = np.minimum(far, _to_nearest(points, points[new]))
        far[listed] = own
        picks += new
    return np.array(picks, np.intp)


def _to_nearest(points: Points, others: Points) -> Points:
    """Squared distances."""
    step, halves = max(1, _DISTANCES_AT_ONCE // len(others)), 0.5 * np.square(others).sum(axis=1)
    nearest = np.empty(len(points), points.dtype)
    for first in range(0, len(points), step):
        some = points[first : first + step]
        closeness = others @ some.T
        closeness -= halves[:, None]
        nearest[first : first + step] = np.einsum("ij,ij->i", some, some) - 2 * closeness.max(axis=0)
    return np.maximum(nearest, 0)
