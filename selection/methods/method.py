"""A selection method is a ranking of clips and an allocation over domains. See `METHODS`."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ...common.errors import InputError, some_of
from ..allocation import allocate_by_shares
from ..pool import Pool
from ..ranking.rank import Ranking, sort_by_priority
from ..ranking.scores import DESCRIPTIONS, RANDOM, Needs
from ..scaling.fit import Fit
from ..scaling.hierarchical import HierarchicalFit
from ..scaling.least_squares import LeastSquaresFit
from .baselines import rank_at_random, rank_by_entropy, rank_by_k_center, share_by_leverage
from .rankings import RANKINGS, rank_by_score, rank_hardest_first


def share_evenly(pool: Pool) -> dict[str, float]:
    return dict.fromkeys(pool.available, 1.0)


def share_by_size(pool: Pool) -> Mapping[str, float]:
    return pool.available


@dataclass(frozen=True)
class Method:
    """A way to select clips, for the `method=` of `select`, `pilot` and `forecast`.

    `Method("easiest", lambda pool: pool.scores)` is a whole method. It allocates as the default does.
    """

    name: str
    """Results and pilot folders know the method by it."""
    ranking: Callable[[Pool], ArrayLike | Ranking]
    """Gives each row of `pool.clips` a priority, a Series by its index. The highest is first, NaN last."""
    _: KW_ONLY
    allocation: Callable[[Pool], Mapping[str, float]] | None = share_evenly
    """Gives each domain's share of the budget where there are no pilots. None ignores domains and pilots."""
    fit: type[Fit] | None = HierarchicalFit
    """Fits scaling curves to the pilots, which then decide the allocation. None ignores pilots."""
    needs: Needs = ("score", "features")
    """What to read from `scores=`, if given: "score", "features", "entropy". "base" fills `pool.base`."""
    takes_bounds: bool = True
    """Whether floors and caps apply. They need a ranking of the whole pool."""
    description: str = ""
    """Completes "100 clips, …" in results."""

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name and callable(self.ranking)):
            raise InputError("A method needs a name, and a function that ranks the pool.")
        if not (self.allocation is None or callable(self.allocation)):
            raise InputError("`allocation=` takes a function of the pool that returns shares, or None.")
        if not isinstance(self.fit, type | None):
            raise InputError("`fit=` takes None, to ignore pilots. Leave it out for the hierarchical fit.")
        if isinstance(self.needs, str):
            object.__setattr__(self, "needs", (self.needs,))
        if unknown := set(self.needs) - {"score", "features", "entropy", "base"}:
            raise InputError(
                f"A method cannot need {some_of(unknown)}. List score, features, entropy or base."
            )

    @property
    def uses_domains(self) -> bool:
        return self.allocation is not None

    @property
    def uses_pilots(self) -> bool:
        return self.uses_domains and self.fit is not None

    @property
    def chooses_ranking(self) -> bool:
        """The default method takes whichever of `RANKINGS` the pilots support."""
        return self.name == "default"

    def check_ranking(self, name: str | None) -> None:
        if name is not None and name not in RANKINGS:
            raise InputError(f"There is no ranking {name!r}. Choose {', '.join(RANKINGS)}.")
        if name and not self.chooses_ranking:
            raise InputError(f"`method={self.name!r}` has a ranking of its own. Leave out `ranking=`.")

    def with_ranking(self, name: str) -> Self:
        """A sample is representative only if each domain has its share of the pool."""
        allocation = share_by_size if name == RANDOM else self.allocation
        return replace(self, ranking=RANKINGS[name], allocation=allocation, description=DESCRIPTIONS[name])

    def require_fit(self) -> type[Fit]:
        if self.fit is None or not self.uses_domains:
            others = " or ".join(name for name, method in METHODS.items() if method.uses_pilots)
            raise InputError(f"The method {self.name!r} uses no pilots. Choose {others}.")
        return self.fit

    def describe(self) -> str:
        """Empty for hardest first, which `RankingRule` describes by the columns that there are."""
        is_hardest_first = self.ranking in (rank_by_score, rank_hardest_first)
        return self.description or ("" if is_hardest_first else f"clips ranked by {self.name}")

    def rank(self, pool: Pool) -> Ranking:
        rows = pool.clips.index
        ranking = self.ranking(pool)
        if isinstance(ranking, Ranking):
            return ranking
        if not pool.clips.index.equals(rows):
            raise InputError(f"The ranking of {self.name!r} changed `pool.clips` in place. Work on a copy.")
        if isinstance(ranking, pd.Series) and ranking.index.is_unique:
            for labels in (pool.clips["clip_id"], rows):
                if len(ranking) and ranking.index.isin(labels).all():
                    ranking = ranking.reindex(labels)
                    break
        priority = np.asarray(ranking)
        if priority.shape != (len(pool.clips),) or priority.dtype.kind not in "biuf":
            raise InputError(
                f"The ranking of {self.name!r} must return a number for each of the pool's clips."
            )
        return Ranking(sort_by_priority(pool.clips, priority.astype(float), pool.shuffle, pool.domain))

    def allocate(self, pool: Pool) -> NDArray[np.intp] | None:
        """The domain of every pick, without pilots. None if the method ignores domains."""
        if self.allocation is None:
            return None
        given = self.allocation(pool)
        given = given if hasattr(given, "get") else {}
        shares = np.array([given.get(domain, np.nan) for domain in pool.available], float)
        if not (np.isfinite(shares) & (shares >= 0)).all():
            raise InputError(f"The allocation of {self.name!r} must give every domain a share, by its name.")
        return allocate_by_shares(list(pool.available.values()), shares)


_BUILT_IN = (
    Method("default", rank_hardest_first, needs=("score", "features", "base")),
    Method("paper", rank_by_score, fit=LeastSquaresFit, needs=("score",)),
    Method("random", rank_at_random, allocation=None, needs=(), description="clips at random"),
    Method(
        "uncertainty",
        rank_by_entropy,
        allocation=None,
        needs=("entropy",),
        description="highest entropy first",
    ),
    Method(
        "coreset",
        rank_by_k_center,
        allocation=None,
        needs=("features", "base"),
        takes_bounds=False,
        description="the clip farthest from all before it first",
    ),
    Method(
        "chameleon",
        rank_at_random,
        allocation=share_by_leverage,
        fit=None,
        needs=("features",),
        description="domains by their leverage, clips at random",
    ),
    Method("balanced", rank_at_random, fit=None, needs=(), description="domains evenly, clips at random"),
)
METHODS = {method.name: method for method in _BUILT_IN}


def find_method(method: str | Method) -> Method:
    """The registered method of this name, or a `Method` from outside."""
    if isinstance(method, Method):
        if METHODS.get(method.name, method) != method:
            raise InputError(f"There is already a method {method.name!r}. Give yours another name.")
        return method
    if callable(method):
        raise InputError("A function alone is no method. Give it a name, as in Method('mine', function).")
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(METHODS)}.")
    return METHODS[method]
