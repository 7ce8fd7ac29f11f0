"""Plan the pilots: which clips each small training adds, and what it is called."""

import hashlib
import logging
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, NoReturn

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from ...common.config import Count, Counts, Seeds
from ...common.errors import InputError, pluralise
from ...common.files import StrPath, check_writable
from ...drives.domain_table import read_domain_table
from ...drives.grouping import Rows
from ...tables.domain_folder import note_pilots
from ...tables.io import TableSource
from ...tables.rows import is_in, look_up
from ..allocation import allocate_by_shares
from ..methods.method import METHODS, Method, find_method
from ..pool import Pool, PoolConfig, check_picks, filter_pool, make_pool, mark_clips
from ..ranking.features import PLANNER_FEATURES
from ..ranking.rank import Ranking, split_by_domain
from ..ranking.scores import RankingInputs, join_scores
from ..scaling.fit import check_domain_count
from .design import Design, control_size, default_sizes, missing_designs
from .folder import PILOT_COLUMNS, PILOTS_TABLE, Pilots, load_if_present
from .given import MADE_WITH, made_with
from .results import collect_results, job_of

logger = logging.getLogger(__name__)

_SUFFIX, _MOST_SUFFIXES = "-b", 3
_MOST_PILOTS = 10_000
_POSITION = "ranking_position"


class ChangedRankingError(InputError):
    """The pilots in a folder were drawn by another ranking."""


class PilotConfig(PoolConfig):
    """None keeps what the folder has, or takes the default."""

    method: Annotated[Method, PlainValidator(find_method)] | None
    ranking: str | None = None
    budget: Count | None = None
    sizes: Counts | None = None
    seeds: Seeds | None = None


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
    method.check_ranking(config.ranking)
    needs, asked = method.needs, config.rule(method.describe())
    if earlier is None:
        clips, rule, _ = inputs = join_scores(clips, config.scores, asked, needs, config.id_column)
        rule = rule.with_ranking(config.ranking or rule.candidates[0]) if method.chooses_ranking else rule
        sizes, seeds = list(config.sizes or []), list(config.seeds or [0])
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
    reranked: list[str] = []
    if folder and config.ranking and config.ranking != rule.name:
        pilots, reranked = _rerank(pilots, pool, method, config.ranking, folder)
    pilots = _with_sizes(pilots, pool, config)
    if not is_in(pool.clips["domain"], pilots.table["domain"]).all():
        pilots = _add_runs(pilots, pool, method, pilots.sizes, pilots.seeds)
    if earlier and (config.sizes or config.seeds or config.budget):
        sizes, seeds = config.sizes or pilots.sizes, config.seeds or pilots.seeds
        pilots = _add_runs(pilots, pool, method, sizes, seeds, adds_controls=bool(config.budget))

    kept = ["clip_id", "drive_id", "domain", PLANNER_FEATURES, *(["score"] if rule.by_score else [])]
    table = pilots.table.assign(**{MADE_WITH: made_with(clips, marks, rule)})
    pilots = replace(pilots, table=table, made_for=clips.filter(kept).join(marks))
    check_picks(pd.concat(pilots.clip_lists.values(), ignore_index=True), clips, marks, what="The pilots")
    if folder:
        if earlier and earlier.table.empty:  # The table was lost, but results may lie beside the lists.
            table, failed = collect_results(pilots.table, folder, rule.score_column)
            pilots = replace(pilots, table=table, failed=failed)
        pilots.write(folder, reranked)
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


def _with_sizes(pilots: Pilots, pool: Pool, config: PilotConfig) -> Pilots:
    """Sizes that a folder has are kept, whatever the budget."""
    sizes = pilots.sizes or default_sizes(pool.available, config.budget)
    kept_size = 0 if config.budget and not pilots.tests_ranking else pilots.control_size
    wanted = control_size(pool.available, sizes, config.budget)
    if config.budget and config.budget > len(pool.clips):
        logger.warning(
            f"The budget of {config.budget:,} is above the pool's {pluralise(len(pool.clips), 'clip')}, "
            "so `select` will refuse it. Lower `budget=`, or add drives."
        )
    elif config.budget and kept_size and kept_size != wanted:
        logger.info(f"Kept the controls of {kept_size:,} clips. A new folder's would have {wanted:,}.")
    return replace(
        pilots,
        sizes=sizes,
        control_size=kept_size or wanted,
        has_default_sizes=not config.sizes and (pilots.has_default_sizes or not pilots.sizes),
    )


def unstarted_domain_pilots(pilots: Pilots, folder: Path | None) -> list[str]:
    """All of the domains' pilots, or none if any has begun: they must all have one ranking."""
    rows = pilots.table[~pilots.table["run"].isin(pilots.controls)]
    runs = [run for run in rows["run"].unique() if run in pilots.clip_lists]
    states = {job_of(folder / run).get("state") for run in runs} if folder else set()
    return [] if rows["score"].notna().any() or states & {"running", "submitted"} else runs


def _rerank(
    pilots: Pilots, pool: Pool, method: Method, ranking: str, folder: Path
) -> tuple[Pilots, list[str]]:
    """The domains' pilots with the clips of another ranking, and their runs."""
    if not (runs := unstarted_domain_pilots(pilots, folder)):
        raise InputError(
            f"The pilots in {folder} took {pilots.rule}, and some have run. "
            f"Choose a new folder for `ranking={ranking!r}`."
        )
    rule, table = pilots.rule.with_ranking(ranking), pilots.table.copy()
    rows = table[table["run"].isin(runs)].drop_duplicates("run")
    designs = [Design({domain: size}, 0) for domain, size in zip(rows["domain"], rows["clips"], strict=True)]
    lists = dict(zip(rows["run"], _clip_lists(designs, pool, method, ranking), strict=True))
    table.loc[table["run"].isin(runs), "ranking"] = ranking
    return replace(pilots, table=table, clip_lists={**pilots.clip_lists, **lists}, rule=rule), runs


def _add_runs(
    pilots: Pilots,
    pool: Pool,
    method: Method,
    sizes: Sequence[int],
    seeds: Sequence[int],
    adds_controls: bool = False,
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
    if method.chooses_ranking:
        ranking = pilots.rule.name or ""
        controls = list(dict.fromkeys([*pilots.rule.candidates, ranking]))
    else:
        ranking, controls = "", [""] * (method.require_fit().uses_mixtures and len(available) > 1)
    designs = missing_designs(pilots, available, sizes, seeds, controls, adds_controls)
    lists, rows = dict(pilots.clip_lists), []
    for design, listed in zip(designs, _clip_lists(designs, pool, method, ranking), strict=True):
        run = _run_name(design, listed, lists, pilots.rule.candidates[0])
        lists[run], own = listed, (design.control or ranking) if design.added else None
        for domain, size in (design.added or {"base": 0}).items():
            rows.append((run, domain, size, design.seed, np.nan, own))
    new = pd.DataFrame(rows, columns=[*PILOT_COLUMNS, "ranking"])
    if ranking and "ranking" not in pilots.table:
        earlier = pd.Series(ranking, pilots.table.index).where(pilots.table["clips"] > 0)
        pilots = replace(pilots, table=pilots.table.assign(ranking=earlier))
    parts = [part for part in (pilots.table, new if ranking else new[PILOT_COLUMNS]) if not part.empty]
    return replace(
        pilots,
        table=pd.concat(parts, ignore_index=True),
        clip_lists=lists,
        sizes=sorted({*sizes, *pilots.sizes}),
        seeds=sorted({*seeds, *pilots.seeds}),
    )


def _clip_lists(designs: Sequence[Design], pool: Pool, method: Method, ranking: str) -> list[pd.DataFrame]:
    """For each design, what a selection from its domains alone would start with.

    `ranking` is that of the domains' pilots, or empty for the method's own.
    """

    @cache
    def rank(name: str) -> tuple[Ranking, list[Rows]]:
        ranked = (method.with_ranking(name) if name else method).rank(pool)
        return ranked, split_by_domain(ranked.order, pool.domain)

    names, lists = pd.Index(pool.available), []
    for added, _, control in designs:
        ranked, orders = rank(control or ranking)
        # One domain's allocation runs past the pilot, so that its small pilot is a prefix of its large one.
        sizes = list(added.values()) if len(added) > 1 else [pool.available[domain] for domain in added]
        allocation = names.get_indexer(pd.Index(added))[allocate_by_shares(sizes, sizes)]
        lists.append(pool.take(ranked.pick(orders, allocation, sum(added.values()))))
    return lists


def _run_name(design: Design, clips: pd.DataFrame, lists: Mapping[str, pd.DataFrame], usual: str) -> str:
    """A new name among `lists`, or the one under which they hold these very clips.

    So a list that the table has lost is taken up again, with its result. `usual` is the ranking that a
    mixed pilot's name leaves out.
    """
    added, seed, control = design
    if control is not None or not added:
        name = "base" if not added else "mixed" if control in ("", usual) else f"mixed-{control}"
        return _unique_name(f"{name}-seed{seed}", clips, lists)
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
