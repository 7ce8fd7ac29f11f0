"""Spend a budget of clips: fit the pilots, allocate, and pick."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..common.errors import InputError, counted
from ..drives.domain_table import DomainsSource, read_domain_table
from ..tables.io import TableSource
from .bounds import Bound, Bounds
from .methods.baselines import BASELINES, baseline_order, with_baseline_inputs
from .pilots.given import GivenPilots, PilotsSource
from .pool import Exclusions, base_of, check_picks, pool_marks, pool_of, without_duplicates
from .ranking.rank import RankingRule, interleaved, picked, ranked, ready_to_rank
from .ranking.scores import PlannerOutput
from .result import Selection
from .scaling.allocation import proportional_picks
from .scaling.forecaster import FITS, Outlook

logger = logging.getLogger(__name__)

METHODS = (*FITS, *BASELINES)


def select(
    domains: DomainsSource,
    budget: int,
    *,
    pilots: PilotsSource | None = None,
    scores: TableSource | None = None,
    method: str = "default",
    weights: Mapping[str, float] | None = None,
    floors: Bound = None,
    caps: Bound = None,
    seed: int = 0,
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> Selection:
    """Pick exactly `budget` distinct pool clips, each from the domain where the next clip gains most.

    `pilots` is `pilot`'s result or folder, or any table with `domain`, `clips` and `score`. Without pilots
    the domains share evenly. A domain gives its hardest clips by `scores`, or varied clips without them.

    `weights` names the pilots' columns whose weighted sum is to gain, in place of the score. `floors` and
    `caps` bound the clips of each domain. `seed` is for the baselines that draw at random.
    """
    check_request(budget, method)
    if weights and (pilots is None or method in BASELINES):
        raise InputError("Weights need `pilots=` with sub-scores, and the default or the paper method.")
    if method == "coreset" and (floors or caps is not None):
        raise InputError("Coreset knows no domains, so it takes no floors or caps. Leave them out.")
    budget, clips = int(budget), read_domain_table(domains, id_column)
    given = None if pilots is None else GivenPilots.open(pilots, clips, score_column)
    folder = given.folder if given else None
    rule, output = RankingRule(scores is not None, lower_is_better, score_column), None
    if method in BASELINES:
        output = None if scores is None else PlannerOutput(scores, [], score_column, id_column)
        clips = with_baseline_inputs(method, clips, output)
        if seed < 0:
            raise InputError(f"The seed is {seed}. Give 0 or more.")
    elif folder and folder.method != method:
        clips, rule = folder.ranking.for_other_method(clips, scores, rule, method, id_column)
    elif folder:
        clips = folder.ranking.scored(clips, scores, rule, id_column)
        folder.ranking.warn_of_differences(clips, has_own_scores=scores is not None)
        rule = replace(folder.rule, lower_is_better=folder.rule.lower_is_better or lower_is_better)
    else:
        clips, rule = ready_to_rank(clips, scores, rule, method, id_column)

    marks = pool_marks(clips, splits, exclude, id_column, folder.made_for if folder else None)
    if given:
        given.check_pool(clips, marks, rule, has_splits=splits is not None)
    pool = without_duplicates(pool_of(clips, marks), None if method in BASELINES else rule)
    if budget > len(pool):
        raise InputError(
            f"The budget of {budget:,} is above the pool's {counted(len(pool), 'clip')}. "
            "Lower `budget=`, or add drives."
        )
    domain, names = pd.factorize(pool["domain"], sort=True)
    available = dict(zip(names.tolist(), np.bincount(domain).tolist(), strict=True))
    bounds = Bounds(floors, caps, available)
    bounds.check(budget)

    outlook = ranking = None
    if method in BASELINES:
        if given:
            logger.info(f"The method {method} uses no pilots, and makes no forecast.")
        base = base_of(clips, marks, splits, id_column) if method == "coreset" else clips[:0]
        if output and len(base):
            base = output.with_features(base)
        order, how = baseline_order(method, pool, base, budget, seed), BASELINES[method]
    else:
        if given:
            outlook = Outlook(given.trainings(available), method, rule.lower_is_better, rule.score_column)
            outlook.trainings.require(available)
            weights = {
                "score" if name == rule.score_column else name: w for name, w in (weights or {}).items()
            }
            picks = (outlook.fit_of(weights) if weights else outlook.fit()).picks(available)
        else:
            if len(available) > 1:
                logger.info(f"No pilots, so the budget is split evenly over the domains, with {rule}.")
            picks = proportional_picks(list(available.values()))
        ranking, how = ranked(pool, rule), str(rule)
        order = interleaved(picks, list(ranking.by_domain.values()))
    order = bounds.applied_to(order, domain)
    turns = domain[order]
    table = picked(pool, ranking.in_turn(turns, budget) if ranking else order[:budget])
    check_picks(table, clips, marks, *([folder.made_for] if folder else []), what="The selection")
    correlation = ranking.rank_correlation if ranking else None
    piloted = str(folder.rule) if folder and outlook else None
    return Selection(table, available, turns, method, how, correlation, outlook, piloted)


def check_request(budget: int, method: str = METHODS[0]) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(METHODS)}.")
    if not (budget >= 1 and budget % 1 == 0):
        raise InputError(f"The budget is {budget}. Give a whole number of clips, at least 1.")
