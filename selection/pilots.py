"""Design the pilots: which clips each small training adds."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..drives.domain_table import PILOT_SIZES, DomainsSource, read_domain_table
from ..drives.errors import InputError, some_of
from ..drives.files import StrPath, check_writable
from ..drives.rows import numbers
from ..drives.tables import TableSource
from .pilot_folder import PILOT_COLUMNS, PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from .pilot_results import CLIP_LIST, collect_results
from .pool import Exclusions, pool_marks, pool_of
from .ranking import RankingRule, picked, ranked, with_scores

logger = logging.getLogger(__name__)

_BASE = "base"
_MOST_PILOTS = 10_000


def plan_pilots(
    domains: DomainsSource,
    output: StrPath | None = None,
    *,
    scores: TableSource | None = None,
    sizes: Sequence[int] | None = None,
    seeds: Sequence[int] | None = None,
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> Pilots:
    """The pilots of `workflow.piloting.pilot`, planned and collected but not run."""
    if min(sizes or [1]) < 1 or min(seeds or [0]) < 0:
        raise InputError("Pilot sizes must be at least 1 and seeds at least 0, such as --sizes 100 250.")
    clips = read_domain_table(domains, id_column)
    pilots = _earlier_pilots(Path(output), clips) if output is not None else None
    was_lost = pilots is not None and pilots.table.empty
    rule = RankingRule(scores is not None, lower_is_better, score_column)
    if pilots is None:
        clips = clips if scores is None else with_scores(clips, scores, score_column, id_column)
        marks = pool_marks(clips, splits, exclude, id_column)
        sizes, seeds = sizes or PILOT_SIZES, seeds or [0]
        pilots = Pilots(pd.DataFrame(columns=PILOT_COLUMNS), {}, rule, list(sizes), list(seeds), clips)
    else:
        clips = pilots.scored(clips, scores, rule, id_column)
        if scores is not None and not (pilots.rule.by_score and pilots.has_scores_of(clips)):
            raise InputError(
                f"The pilots in {output} took {pilots.rule}, and these scores would rank the clips "
                "differently. Choose a new folder, or leave out --scores to keep the folder's ranking."
            )
        marks = pool_marks(clips, splits, exclude, id_column, pilots.made_for)
    pool = pool_of(clips, marks)
    pilots.check_drawn_from(pool, clips)
    if sizes or seeds or pilots.table.empty:
        pilots = _with_runs(pilots, pool, sizes or pilots.sizes, seeds or pilots.seeds)
    kept = ["clip_id", "drive_id", "domain", *(["score"] if pilots.rule.by_score else [])]
    pilots = replace(pilots, made_for=clips.filter(kept).join(marks))
    if output is not None:
        if was_lost:
            table, failed = collect_results(pilots.table, Path(output), pilots.rule.score_column)
            pilots = replace(pilots, table=table, failed=failed)
        pilots.save(output)
    return pilots


def _earlier_pilots(folder: Path, clips: pd.DataFrame) -> Pilots | None:
    check_writable(folder / PILOTS_TABLE)
    if (folder / PILOTS_MANIFEST).exists():
        return Pilots.load(folder).following(clips)
    if (folder / PILOTS_TABLE).exists() or any(folder.glob(f"*/{CLIP_LIST}")):
        raise InputError(f"{folder} holds parts of other pilots. Choose a new folder, or empty this one.")
    return None


def _with_runs(pilots: Pilots, pool: pd.DataFrame, sizes: Sequence[int], seeds: Sequence[int]) -> Pilots:
    ranking = ranked(pool, pilots.rule)
    if len(ranking) * len(sizes) * len(seeds) > _MOST_PILOTS:
        raise InputError(
            f"{len(ranking):,} domains would need more than {_MOST_PILOTS:,} pilots. "
            "Use fewer domains, sizes or seeds."
        )
    if len({*sizes, *pilots.sizes}) < 2:
        logger.warning("`select` needs two sizes to fit a curve. Add another with --sizes.")
    table = pilots.table
    table_seeds = numbers(table, "seed", PILOTS_TABLE) if "seed" in table else [0] * len(table)
    planned = set(
        zip(table["domain"].where(table["clips"] > 0, _BASE), table["clips"], table_seeds, strict=True)
    )
    if set(sizes) <= set(pilots.sizes) and set(seeds) <= set(pilots.seeds):
        # A small domain that has grown keeps the shrunken pilots that it has.
        curves = table[table["clips"] > 0].groupby("domain")["clips"].nunique()
        ranking = {domain: order for domain, order in ranking.items() if curves.get(domain, 0) < 2}

    wanted = [(_BASE, 0, seed) for seed in seeds]
    for domain, order in ranking.items():
        shrink = min(1, len(order) / max(sizes))
        wanted += [(domain, max(1, round(size * shrink)), seed) for size in sorted(sizes) for seed in seeds]
    if small := [domain for domain, order in ranking.items() if len(order) < max(sizes)]:
        logger.warning(
            f"Shrank the pilots of {some_of(small, 6)}: the pool has under {max(sizes):,} such clips."
        )
    lists, rows = dict(pilots.clip_lists), []
    for domain, size, seed in dict.fromkeys(pilot for pilot in wanted if pilot not in planned):
        listed = picked(pool, ranking[domain][:size] if size else [])
        # A list that the table has lost is taken up again, with its result, if it is this very list.
        run = _run_name(domain, size, seed)
        while run in lists and lists[run]["clip_id"].tolist() != listed["clip_id"].tolist():
            run = f"{run}-b"
        lists[run] = listed
        rows.append((run, domain, size, seed, float("nan")))
    parts = [part for part in (table, pd.DataFrame(rows, columns=PILOT_COLUMNS)) if not part.empty]
    return replace(
        pilots,
        table=pd.concat(parts, ignore_index=True),
        clip_lists=lists,
        sizes=sorted({*sizes, *pilots.sizes}),
        seeds=sorted({*seeds, *pilots.seeds}),
    )


def _run_name(domain: str, size: int, seed: int) -> str:
    """A folder name that is safe on every file system and in every shell."""
    slug = re.sub(r"[^a-z0-9]+", "-", domain.lower())[:40].strip("-") or "domain"
    return f"{slug}-{size}-seed{seed}" if size else f"{_BASE}-seed{seed}"
