"""Design the pilots: which clips each small training adds, and what it is called."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from ...common.config import Counts, Seeds
from ...common.errors import InputError, some_of
from ...common.files import StrPath, check_writable
from ...drives.domain_table import PILOT_SIZES, read_domain_table
from ...tables.domain_folder import note_pilots
from ...tables.io import TableSource
from ...tables.rows import is_in, look_up, numbers
from ..allocation import allocate_by_shares
from ..methods.method import METHODS, Method, find_method
from ..pool import Pool, PoolConfig, check_picks, filter_pool, make_pool, mark_clips
from ..ranking.features import PLANNER_FEATURES
from ..ranking.rank import split_by_domain
from ..ranking.scores import RankingInputs, join_scores
from ..scaling.fit import check_domain_count
from .folder import PILOT_COLUMNS, PILOTS_TABLE, Pilots, in_mixtures, load_if_present
from .given import MADE_WITH, made_with
from .results import collect_results

logger = logging.getLogger(__name__)

_SUFFIX, _MOST_SUFFIXES = "-b", 3
_MOST_PILOTS = 10_000
_POSITION = "ranking_position"

Design = tuple[dict[str, int], int]
"""A pilot's clips of each domain, and its seed."""


class ChangedRankingError(InputError):
    """The pilots in a folder were drawn by another ranking."""


class PilotConfig(PoolConfig):
    """None keeps what the folder has, or takes the default."""

    method: Annotated[Method, PlainValidator(find_method)] | None
    sizes: Counts | None
    seeds: Seeds | None


def plan_pilots(domains: TableSource, output: StrPath | None = None, **options: Any) -> Pilots:
    """The pilots of `pilot`, planned and collected but not run. `options` are those of `PilotConfig`."""
    config = PilotConfig(domains=domains, **options)
    clips = read_domain_table(domains, config.id_column)
    folder, earlier = None if output is None else Path(output), None
    if folder:
        check_writable(folder / PILOTS_TABLE)
        stored = load_if_present(folder)
        earlier = stored.follow_renames(clips) if stored else None
    method = config.method or _method_named(earlier.method if earlier else "default")
    method.require_fit()
    needs, asked = method.needs, config.rule(method.describe())
    if earlier is None:
        clips, rule, _ = inputs = join_scores(clips, config.scores, asked, needs, config.id_column)
        sizes, seeds = list(config.sizes or PILOT_SIZES), list(config.seeds or [0])
        pilots = Pilots(pd.DataFrame(columns=PILOT_COLUMNS), {}, method.name, rule, sizes, seeds, clips)
    elif method.name != earlier.method:
        raise InputError(f"The pilots in {folder} are for the method {earlier.method}. Choose a new folder.")
    else:
        if not earlier.rule.by_score:  # Then the scoring options describe only the pilots' results.
            earlier.check_score_column(asked.score_column)
            is_loss = earlier.rule.lower_is_better or asked.lower_is_better
            earlier = replace(
                earlier, rule=replace(earlier.rule.with_column_of(asked), lower_is_better=is_loss)
            )
        clips = earlier.ranking.join(clips, config.scores, asked, config.id_column, needs)
        pilots, rule, inputs = earlier, earlier.rule, RankingInputs(clips, earlier.rule)
        if config.scores is not None and "score" in needs and not pilots.ranking.has_scores_of(clips):
            raise InputError(
                f"The pilots in {folder} took {rule}, and these scores would rank the clips differently. "
                "Choose a new folder, or leave out `scores=` to keep the folder's ranking."
            )
    marks = mark_clips(clips, config, earlier.made_for if earlier else None)
    if earlier and config.splits is not None:
        earlier.check_splits(clips, marks["split"])
    candidates = filter_pool(clips, marks)
    pilots.check_drawn_from(candidates, clips)
    pool = make_pool(candidates, inputs, marks, config, needs)
    if config.method and method.name not in METHODS:
        marks[_POSITION] = clips["clip_id"].map(_check_same_ranking(pool, method, earlier))
    elif earlier and _POSITION in earlier.made_for:
        marks[_POSITION] = look_up(clips, earlier.made_for, _POSITION)
    if not is_in(pool.clips["domain"], pilots.table["domain"]).all():
        pilots = _add_runs(pilots, pool, method, pilots.sizes, pilots.seeds)
    if earlier and (config.sizes or config.seeds):
        pilots = _add_runs(pilots, pool, method, config.sizes or pilots.sizes, config.seeds or pilots.seeds)

    kept = ["clip_id", "drive_id", "domain", PLANNER_FEATURES, *(["score"] if rule.by_score else [])]
    table = pilots.table.assign(**{MADE_WITH: made_with(clips, marks, rule)})
    pilots = replace(pilots, table=table, made_for=clips.filter(kept).join(marks))
    check_picks(pd.concat(pilots.clip_lists.values(), ignore_index=True), clips, marks, what="The pilots")
    if folder:
        if earlier and earlier.table.empty:  # The table was lost, but results may lie beside the lists.
            table, failed = collect_results(pilots.table, folder, rule.score_column)
            pilots = replace(pilots, table=table, failed=failed)
        pilots.write(folder)
        if isinstance(domains, str | os.PathLike):
            note_pilots(Path(domains), folder)
    return pilots


def _check_same_ranking(pool: Pool, method: Method, earlier: Pilots | None) -> pd.Series:
    """Each clip's position in the ranking. An outside method may have been edited under the same name."""

    def positions(pool: Pool) -> pd.Series:
        return pd.Series(np.argsort(method.rank(pool).order), pool.clips["clip_id"])

    if earlier and _POSITION in earlier.made_for:
        before = look_up(pool.clips, earlier.made_for, _POSITION).dropna()
        known = replace(pool, clips=pool.clips.loc[before.index].reset_index(drop=True))
        if not np.array_equal(positions(known).rank(), before.rank()):
            raise ChangedRankingError(
                f"The method {method.name!r} no longer ranks the clips as it did for these pilots. "
                "Choose a new folder. If it draws at random, seed it with `pool.seed`."
            )
    return positions(pool)


def _method_named(name: str) -> Method:
    """A folder of an outside method can collect its results without that method, but cannot rank."""

    def refuse(_pool: Pool) -> NoReturn:
        raise InputError(f"The method {name!r} is not built in. To add pilots, give it as `method=`.")

    return METHODS.get(name) or Method(name, refuse)


def _add_runs(
    pilots: Pilots, pool: Pool, method: Method, sizes: Sequence[int], seeds: Sequence[int]
) -> Pilots:
    """`pilots`, and those of these sizes and seeds that it lacks."""
    available = pool.available
    check_domain_count(len(available))
    if len(available) * len(sizes) * len(seeds) > _MOST_PILOTS:
        raise InputError(
            f"{len(available):,} domains would need more than {_MOST_PILOTS:,} pilots. "
            "Use fewer domains, sizes or seeds."
        )
    if len({*sizes, *pilots.sizes}) < 2:
        logger.warning("One size says nothing of a curve's shape. Add another with `sizes=`.")
    designs = _missing_designs(pilots, available, sizes, seeds, method.require_fit().uses_mixtures)
    lists, rows = dict(pilots.clip_lists), []
    for (added, seed), listed in zip(designs, _clip_lists(designs, pool, method), strict=True):
        run = _run_name(added, seed, listed, lists)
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


def _clip_lists(designs: Sequence[Design], pool: Pool, method: Method) -> Iterator[pd.DataFrame]:
    """For each design, what a selection from its domains alone would start with."""
    if not designs:
        return
    ranking, names = method.rank(pool), pd.Index(pool.available)
    orders = split_by_domain(ranking.order, pool.domain)
    for added, _ in designs:
        # One domain's allocation runs past the pilot, so that its small pilot is a prefix of its large one.
        sizes = list(added.values()) if len(added) > 1 else [pool.available[domain] for domain in added]
        allocation = names.get_indexer(pd.Index(added))[allocate_by_shares(sizes)]
        yield pool.take(ranking.pick(orders, allocation, sum(added.values())))


def _missing_designs(
    pilots: Pilots, available: dict[str, int], sizes: Sequence[int], seeds: Sequence[int], with_mixture: bool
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
    if with_mixture and len(available) > 1:
        # Every domain's largest pilot at once, so that their sum can be set against it.
        mixture = {domain: min(clips, max(*sizes, *pilots.sizes)) for domain, clips in available.items()}
        designs += [(mixture, seed) for seed in seeds_without(is_mixed)]
    return designs


def _run_name(
    added: Mapping[str, int], seed: int, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]
) -> str:
    """A new name among `lists`, or the one under which they hold these very clips.

    So a list that the table has lost is taken up again, with its result.
    """
    if len(added) != 1:
        return _unique_name(f"{'mixed' if added else 'base'}-seed{seed}", clips, lists)
    ((domain, size),) = added.items()
    slug = re.sub(r"[^a-z0-9]+", "-", domain.lower())[:40].strip("-") or "domain"
    plain = f"{slug}-{size}-seed{seed}"
    run = _unique_name(plain, clips, lists)
    if run in lists or (domain.isascii() and len(run) <= len(plain + _SUFFIX * _MOST_SUFFIXES)):
        return run
    # The slug does not tell this domain from the others, so add a digest of its full name.
    digest = hashlib.sha256(domain.encode(errors="surrogatepass")).hexdigest()[:8]
    return _unique_name(f"{slug}-{digest}-{size}-seed{seed}", clips, lists)


def _unique_name(run: str, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame]) -> str:
    """`run`, with suffixes until no list of other clips has that name."""
    while run in lists and lists[run]["clip_id"].tolist() != clips["clip_id"].tolist():
        run += _SUFFIX
    return run
