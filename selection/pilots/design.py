"""The design of the pilots: their sizes, and how many clips of each domain each one adds."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...common.errors import some_of
from ...tables.rows import numbers
from ..allocation import apportion
from .folder import PILOT_COLUMNS, PILOTS_TABLE, Pilots, is_control

logger = logging.getLogger(__name__)

_SMALL_SHARE = 0.4
_LARGEST_WITHOUT_BUDGET = 250
# With two sizes, the controls take the place of small pilots once there would be more than this.
_MOST_TRAININGS = 14


class Design(NamedTuple):
    added: dict[str, int]
    """Clips of each domain."""
    seed: int
    control: str | None = None
    """For a mixed pilot, its ranking. Empty for a method that has only one."""


def default_sizes(available: Mapping[str, int], budget: int | None) -> list[int]:
    """A large pilot has twice a domain's even share of the budget, which it may well be given."""
    domains, median = len(available), int(np.median(list(available.values())))
    if budget:
        large = min(2 * budget // domains, budget)
    else:
        large = min(sum(available.values()) // (3 * domains), _LARGEST_WITHOUT_BUDGET)
    large = max(2, min(large, median))
    return [max(1, round(_SMALL_SHARE * large)), large]


def control_size(available: Mapping[str, int], sizes: Sequence[int], budget: int | None) -> int:
    """The budget, since a ranking's worth depends on it. Near the whole pool, rankings could not differ."""
    pool = sum(available.values())
    return max(1, min(budget, pool // 2) if budget else min(len(available) * max(sizes), pool // 4))


def missing_designs(
    pilots: Pilots,
    available: dict[str, int],
    sizes: Sequence[int],
    seeds: Sequence[int],
    controls: Sequence[str],
    adds_controls: bool,
) -> list[Design]:
    """The base, each domain's pilots, and the mixed pilots of these rankings, unless `pilots` has them.

    A seed that has a mixed pilot gets no more of them, unless `adds_controls`.
    """
    table = pilots.table.reindex(columns=[*PILOT_COLUMNS, "ranking"])
    table["seed"] = np.nan_to_num(numbers(table, "seed", PILOTS_TABLE))
    is_mixed = is_control(table) & (table["clips"] > 0)

    def seeds_without(rows: pd.Series) -> list[int]:
        return [seed for seed in dict.fromkeys(seeds) if seed not in set(table["seed"][rows])]

    designs = [Design({}, seed) for seed in seeds_without(table["clips"] == 0)]
    alone = table[~is_mixed & (table["clips"] > 0)]
    planned = set(zip(alone["domain"], alone["clips"], alone["seed"], strict=True))
    open_domains = available
    if set(sizes) <= set(pilots.sizes) and set(seeds) <= set(pilots.seeds):
        # A small domain that has grown keeps the shrunken pilots that it has.
        curves = alone.groupby("domain")["clips"].nunique()
        open_domains = {domain: clips for domain, clips in available.items() if curves.get(domain, 0) < 2}
    small = [domain for domain, clips in open_domains.items() if clips < max(sizes)]
    if small and not pilots.has_default_sizes:
        logger.warning(
            f"Shrank the pilots of {some_of(small, 6)}: the pool has under {max(sizes):,} such clips. "
            "Merge domains, ask `cluster` for fewer, or give smaller `sizes=`."
        )
    one_size = _domains_of_one_size(available, sizes, controls, pilots.has_default_sizes)
    singles = dict.fromkeys(
        (domain, max(1, round(size * min(1, clips / max(sizes)))), seed)
        for domain, clips in open_domains.items()
        for size in ([max(sizes)] if domain in one_size else sorted(sizes))
        for seed in seeds
    )
    designs += [Design({d: n}, seed) for d, n, seed in singles if (d, n, seed) not in planned]

    # All controls have one mixture, so that they differ in their ranking alone.
    mixture = {name: max(1, clips) for name, clips in apportion(available, pilots.control_size).items()}
    has_rivals = is_mixed & (table[is_mixed].groupby("seed")["run"].transform("nunique") > 1)
    for seed in seeds_without(has_rivals if adds_controls and len(controls) > 1 else is_mixed):
        designs += [Design(mixture, seed, ranking) for ranking in controls]
    return designs


def _domains_of_one_size(
    available: Mapping[str, int], sizes: Sequence[int], controls: Sequence[str], is_default: bool
) -> list[str]:
    """The smallest, whose curves need extrapolating least. Each frees a training for a control.

    Sizes that were asked for give way only where that is enough to keep to the limit.
    """
    excess, freed = 1 + len(controls) + 2 * len(available) - _MOST_TRAININGS, len(controls) - 1
    if len(set(sizes)) != 2 or (excess > freed and not is_default):
        return []
    return sorted(available, key=available.__getitem__)[: max(0, min(excess, freed))]
