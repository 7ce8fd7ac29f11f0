"""Floors and caps on tags. Unlike domains, tags overlap, so that one clip may count for several bounds."""

import heapq
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array, hstack

from ..common.errors import InputError, pluralise, some_of
from ..drives.grouping import Rows, count_within_groups
from ..tables.rows import flags
from ..tables.schema import find_column
from .allocation import Bounds, Numbers, list_bounds
from .pool import Pool


def make_bounds(floors: Numbers, caps: Numbers, pool: Pool) -> "Bounds | TagBounds":
    """A name is a domain's, else a true-or-false column's, else a built-in tag's."""
    names = [name for bound in (floors, caps) if isinstance(bound, Mapping) for name in bound]
    if tags := [name for name in dict.fromkeys(names) if name not in pool.available]:
        return TagBounds(floors, caps, _read_tags(pool, tags), pool)
    return Bounds(floors, caps, pool.available, pool.budget)


def _read_tags(pool: Pool, names: Iterable[str]) -> pd.DataFrame:
    clips, found = pool.clips, {}
    for name in names:
        if column := find_column(map(str, clips), name):
            found[name] = flags(clips, column, "the clips", if_empty=False)
    if others := [name for name in names if name not in found]:
        found |= _read_from_captions(pool, others)
    return pd.DataFrame(found)


def _read_from_captions(pool: Pool, names: list[str]) -> dict[str, NDArray[np.bool_]]:
    from ..clustering.captions import caption_column_of
    from ..clustering.search.scan import count_mentions
    from ..clustering.tags.taxonomy import Taxonomy, load_taxonomy

    taxonomy = load_taxonomy()
    tags = {name: taxonomy.tags[tag] for name in names if (tag := find_column(taxonomy.tags, name))}
    if unknown := [name for name in names if name not in tags]:
        raise InputError(
            f"There is a floor or cap for {some_of(unknown)}, but the pool's domains are "
            f"{some_of(pool.available, 30)}. Name one of those, a true-or-false column, or a tag."
        )
    if "caption" not in pool.clips:
        raise InputError(
            f"The clips have no captions to read {some_of(tags)} from, and the pool's domains are "
            f"{some_of(pool.available, 30)}. Add captions, or a true-or-false column of that name."
        )
    counts = count_mentions(caption_column_of(pool.clips), Taxonomy(tags, taxonomy.hedges))
    return dict(zip(tags, counts.T > 0, strict=True))


class TagBounds:
    """Floors and caps on domains and tags together.

    Attributes:
        tags: A true-or-false column for each tag that has a bound, with a row for each pool clip.
        strata: A number for each clip. Clips of one stratum have the same domain and tags.
    """

    def __init__(self, floors: Numbers, caps: Numbers, tags: pd.DataFrame, pool: Pool) -> None:
        self.tags, self._budget = tags, pool.budget
        self._names = names = np.array([*pool.available, *tags], object)
        self.strata: Rows = np.asarray(tags.groupby([pool.domain, *tags]).ngroup(), np.intp)
        firsts = np.unique(self.strata, return_index=True)[1]
        in_domain = pool.domain[firsts, None] == np.arange(len(pool.available))
        self._counts_for = np.hstack([in_domain, tags.to_numpy()[firsts]])  # (strata, bounds)
        sizes = np.bincount(self.strata) @ self._counts_for
        self._floors, self._caps = list_bounds(floors, caps, pool.available, tags.columns.tolist())
        for name, floor, size in list(zip(names, self._floors, sizes, strict=True))[len(pool.available) :]:
            if floor > size:
                raise InputError(
                    f"The floor of {name} is {floor:,.0f}, but the pool has {pluralise(size, 'such clip')}. "
                    "Lower it."
                )
        self._floors = np.minimum(self._floors, sizes)

    def count_tags(self, picks: Rows) -> dict[str, int]:
        return {str(tag): int(count) for tag, count in self.tags.take(picks).sum().items()}

    def apply(self, order: Rows) -> Rows:
        """`order` with the floors first, in round robin, and without the clips beyond a cap."""
        greedy = self._fill(order)
        taken = np.bincount(self.strata[greedy[: self._budget]], minlength=len(self._counts_for))
        if taken.sum() == self._budget and (taken @ self._counts_for >= self._floors).all():
            return greedy
        own = self.strata[order]
        allowed = order[count_within_groups(own) < self._solve_quotas(taken)[own]]
        return self._fill(allowed)

    def _fill(self, order: Rows) -> Rows:
        own, counts = self.strata[order], [0] * len(self._names)
        strata, floors, caps = own.tolist(), self._floors.tolist(), self._caps.tolist()
        bounds_of = [np.flatnonzero(row).tolist() for row in self._counts_for]
        is_full = self._counts_for[:, self._caps == 0].sum(axis=1) > 0
        picks: dict[int, None] = {}

        def take(place: int) -> bool:
            if is_full[strata[place]] or place in picks:
                return False
            picks[place] = None
            for bound in bounds_of[strata[place]]:
                counts[bound] += 1
                if counts[bound] == caps[bound]:
                    is_full[self._counts_for[:, bound]] = True
            return True

        owed = np.flatnonzero(self._floors).tolist()
        candidates = {bound: iter(np.flatnonzero(self._counts_for[own, bound]).tolist()) for bound in owed}
        turns = sorted((0.5 / floors[bound], bound) for bound in owed)
        while turns:
            _, bound = heapq.heappop(turns)
            if counts[bound] < floors[bound] and any(map(take, candidates[bound])):
                heapq.heappush(turns, ((counts[bound] + 0.5) / floors[bound], bound))
        for place in range(len(order)):
            take(place)
        return order[list(picks)]

    def _solve_quotas(self, wanted: NDArray[np.intp]) -> NDArray[np.intp]:
        """The clips of each stratum that meet every bound and keep most of `wanted`: an integer program."""
        from scipy.optimize import Bounds as Limits
        from scipy.optimize import LinearConstraint, milp

        # The variables are the clips kept of those wanted, and the clips added to them.
        size = len(wanted)
        both = hstack([eye_array(size), eye_array(size)])
        constraints = [
            LinearConstraint(csr_array(self._counts_for.T, dtype=float) @ both, self._floors, self._caps),  # pyright: ignore[reportArgumentType]
            LinearConstraint(np.ones(2 * size), self._budget, self._budget),
        ]
        limits = Limits(0, np.r_[wanted, np.bincount(self.strata) - wanted])
        found = milp(np.repeat([0, 1], size), integrality=1, bounds=limits, constraints=constraints)
        if not found.success:
            bounded = self._names[(self._floors > 0) | np.isfinite(self._caps)]
            raise InputError(
                f"No {pluralise(self._budget, 'clip')} of the pool meet the floors and caps of "
                f"{some_of(bounded, 8)} together. Lower a floor, raise a cap, or change `budget=`."
            )
        return (both @ found.x).round().astype(np.intp)
