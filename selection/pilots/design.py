"""Design the pilots: which clips each small training adds, and what it is called."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...common.errors import InputError, some_of
from ...drives.sampling import Rows
from ...tables.rows import numbers
from ..ranking.rank import Ranking, picked, ranked
from ..scaling.allocation import proportional_picks
from ..scaling.trainings import check_domain_count
from .folder import PILOT_COLUMNS, PILOTS_TABLE, Pilots, in_mixtures

logger = logging.getLogger(__name__)

_AGAIN = "-b"
_MOST_AGAIN = 3

_MOST_PILOTS = 10_000

Design = tuple[dict[str, int], int]
"""A pilot's clips of each domain, and its seed."""


def run_name(
    added: Mapping[str, int], seed: int, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]
) -> str:
    """A new name among `lists`, or the one under which they hold these very clips.

    So a list that the table has lost is taken up again, with its result.
    """
    if len(added) != 1:
        return _free_or_own(f"{'mixed' if added else 'base'}-seed{seed}", clips, lists)
    ((domain, size),) = added.items()
    slug = re.sub(r"[^a-z0-9]+", "-", domain.lower())[:40].strip("-") or "domain"
    plain = f"{slug}-{size}-seed{seed}"
    run = _free_or_own(plain, clips, lists)
    if run in lists or (domain.isascii() and len(run) <= len(plain + _AGAIN * _MOST_AGAIN)):
        return run
    # The slug has lost what tells this domain from the others.
    digest = hashlib.sha256(domain.encode(errors="surrogatepass")).hexdigest()[:8]
    return _free_or_own(f"{slug}-{digest}-{size}-seed{seed}", clips, lists)


def _free_or_own(run: str, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]) -> str:
    while run in lists and lists[run]["clip_id"].tolist() != clips["clip_id"].tolist():
        run += _AGAIN
    return run


def with_runs(pilots: Pilots, pool: pd.DataFrame, sizes: Sequence[int], seeds: Sequence[int]) -> Pilots:
    """`pilots`, and those of these sizes and seeds that it lacks."""
    available = pool["domain"].value_counts().sort_index().to_dict()
    check_domain_count(len(available))
    if len(available) * len(sizes) * len(seeds) > _MOST_PILOTS:
        raise InputError(
            f"{len(available):,} domains would need more than {_MOST_PILOTS:,} pilots. "
            "Use fewer domains, sizes or seeds."
        )
    if len({*sizes, *pilots.sizes}) < 2:
        logger.warning("One size says nothing of a curve's shape. Add another with `sizes=`.")
    designs = _lacking(pilots, {str(name): clips for name, clips in available.items()}, sizes, seeds)
    ranking = ranked(pool, pilots.rule) if designs else Ranking({})
    lists, rows = dict(pilots.clip_lists), []
    for added, seed in designs:
        listed = picked(pool, _clips_of(added, ranking) if added else [])
        run = run_name(added, seed, listed, lists)
        lists[run] = listed
        rows += [(run, domain, size, seed, np.nan) for domain, size in (added or {"base": 0}).items()]
    parts = [part for part in (pilots.table, pd.DataFrame(rows, columns=PILOT_COLUMNS)) if not part.empty]
    return replace(
        pilots,
        table=pd.concat(parts, ignore_index=True),
        clip_lists=lists,
        sizes=sorted({*sizes, *pilots.sizes}),
        seeds=sorted({*seeds, *pilots.seeds}),
    )


def _clips_of(added: dict[str, int], ranking: Ranking) -> Rows:
    """What a selection from these domains alone would start with."""
    places = pd.Index(ranking.by_domain).get_indexer(pd.Index(added))
    # One domain's turns go on beyond the pilot, so that its small pilot is the start of its large one.
    sizes = list(added.values()) if len(added) > 1 else [len(ranking.by_domain[domain]) for domain in added]
    return ranking.in_turn(places[proportional_picks(sizes)], sum(added.values()))


def _lacking(
    pilots: Pilots, available: dict[str, int], sizes: Sequence[int], seeds: Sequence[int]
) -> list[Design]:
    table = pilots.table.reindex(columns=PILOT_COLUMNS)
    table["seed"] = np.nan_to_num(numbers(table, "seed", PILOTS_TABLE))
    is_mixed = in_mixtures(table)
    alone = table[~is_mixed & (table["clips"] > 0)]
    planned = set(zip(alone["domain"], alone["clips"], alone["seed"], strict=True))
    open_domains = available
    if set(sizes) <= set(pilots.sizes) and set(seeds) <= set(pilots.seeds):
        # A small domain that has grown keeps the shrunken pilots that it has.
        curves = alone.groupby("domain")["clips"].nunique()
        open_domains = {domain: clips for domain, clips in available.items() if curves.get(domain, 0) < 2}
    if small := [domain for domain, clips in open_domains.items() if clips < max(sizes)]:
        logger.warning(
            f"Shrank the pilots of {some_of(small, 6)}: the pool has under {max(sizes):,} such clips."
        )

    def seeds_without(rows: pd.Series) -> list[int]:
        return [seed for seed in dict.fromkeys(seeds) if seed not in set(table["seed"][rows])]

    singles = dict.fromkeys(
        (domain, max(1, round(size * min(1, clips / max(sizes)))), seed)
        for domain, clips in open_domains.items()
        for size in sorted(sizes)
        for seed in seeds
    )
    designs: list[Design] = [({}, seed) for seed in seeds_without(table["clips"] == 0)]
    designs += [({d: n}, seed) for d, n, seed in singles if (d, n, seed) not in planned]
    if pilots.method != "paper" and len(available) > 1:
        # Every domain's largest pilot at once, so that their sum can be set against it.
        mixture = {domain: min(clips, max(*sizes, *pilots.sizes)) for domain, clips in available.items()}
        designs += [(mixture, seed) for seed in seeds_without(is_mixed)]
    return designs
