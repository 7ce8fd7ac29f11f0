"""Start a set of pilots, or take up the one that a folder holds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ...common.errors import InputError
from ...common.files import StrPath, check_writable
from ...drives.domain_table import PILOT_SIZES, DomainsSource, read_domain_table
from ...tables.domain_folder import note_pilots
from ...tables.io import TableSource
from ...tables.rows import among
from ..pool import Exclusions, check_picks, pool_marks, pool_of, without_duplicates
from ..ranking.features import PLANNER_FEATURES
from ..ranking.rank import RankingRule, ready_to_rank
from ..scaling.forecaster import check_fit
from .design import with_runs
from .folder import PILOT_COLUMNS, PILOTS_MANIFEST, PILOTS_TABLE, Pilots, refuse_loose_parts
from .given import MADE_WITH, made_with
from .results import collect_results


def plan_pilots(
    domains: DomainsSource,
    output: StrPath | None = None,
    *,
    scores: TableSource | None = None,
    method: str | None = None,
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
        raise InputError("Pilot sizes must be at least 1 and seeds at least 0, such as `sizes=` 100 250.")
    check_fit(method or "default")
    clips = read_domain_table(domains, id_column)
    pilots = _earlier_pilots(Path(output), clips) if output is not None else None
    is_extended = pilots is not None and bool(sizes or seeds)
    was_lost = pilots is not None and pilots.table.empty
    rule = RankingRule(scores is not None, lower_is_better, score_column)
    if pilots is None:
        method = method or "default"
        clips, rule = ready_to_rank(clips, scores, rule, method, id_column)
        marks = pool_marks(clips, splits, exclude, id_column)
        sizes, seeds = sizes or PILOT_SIZES, seeds or [0]
        pilots = Pilots(
            pd.DataFrame(columns=PILOT_COLUMNS), {}, method, rule, list(sizes), list(seeds), clips
        )
    elif method not in (None, pilots.method):
        raise InputError(f"The pilots in {output} are for the method {pilots.method}. Choose a new folder.")
    else:
        clips = pilots.ranking.scored(clips, scores, rule, id_column)
        if scores is not None and not pilots.ranking.has_scores_of(clips):
            raise InputError(
                f"The pilots in {output} took {pilots.rule}, and these scores would rank the clips "
                "differently. Choose a new folder, or leave out `scores=` to keep the folder's ranking."
            )
        marks = pool_marks(clips, splits, exclude, id_column, pilots.made_for)
        if splits is not None:
            pilots.check_splits(clips, marks["split"])
    pool = pool_of(clips, marks)
    pilots.check_drawn_from(pool, clips)
    pool = without_duplicates(pool, pilots.rule)
    if not among(pool["domain"], pilots.table["domain"]).all():
        pilots = with_runs(pilots, pool, pilots.sizes, pilots.seeds)
    if is_extended:
        pilots = with_runs(pilots, pool, sizes or pilots.sizes, seeds or pilots.seeds)
    kept = ["clip_id", "drive_id", "domain", PLANNER_FEATURES, *(["score"] if pilots.rule.by_score else [])]
    table = pilots.table.assign(**{MADE_WITH: made_with(clips, marks, pilots.rule)})
    pilots = replace(pilots, table=table, made_for=clips.filter(kept).join(marks))
    check_picks(pd.concat(pilots.clip_lists.values(), ignore_index=True), clips, marks, what="The pilots")
    if output is not None:
        if was_lost:
            table, failed = collect_results(pilots.table, Path(output), pilots.rule.score_column)
            pilots = replace(pilots, table=table, failed=failed)
        pilots.write(Path(output))
        if isinstance(domains, str | os.PathLike):
            note_pilots(Path(domains), Path(output))
    return pilots


def _earlier_pilots(folder: Path, clips: pd.DataFrame) -> Pilots | None:
    check_writable(folder / PILOTS_TABLE)
    if (folder / PILOTS_MANIFEST).exists():
        return Pilots.load(folder).following(clips)
    refuse_loose_parts(folder)
    return None
