"""Spend a budget of clips: find the pool, allocate the budget over its domains, rank, and pick."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import PlainValidator

from ..common.config import NumbersByName, Seed
from ..common.errors import InputError, pluralise, some_of
from ..drives.domain_table import read_domain_table
from ..drives.grouping import Rows
from ..tables.io import TableSource
from .allocation import Bound, Bounds
from .choice import choose_ranking
from .forecast import Forecaster
from .methods.method import Method, find_method, share_evenly
from .pilots.folder import Pilots
from .pilots.given import GivenPilots, PilotsSource
from .pool import Exclusions, Pool, PoolConfig, Table, check_picks, filter_pool, make_pool, mark_clips
from .ranking.rank import Ranking, interleave, split_by_domain
from .ranking.scores import RankingInputs, join_scores
from .result import Selection, TargetMatch
from .tag_bounds import TagBounds, make_bounds
from .target import Resemblance, match_target

logger = logging.getLogger(__name__)

_OTHER_SCORES = "These are not the scores that ranked the pilots, so their curves may not hold."


class SelectConfig(PoolConfig):
    budget: int
    pilots: Table
    method: Annotated[Method, PlainValidator(find_method)]
    ranking: str | None
    target_clips: Table
    weights: NumbersByName | None
    floors: NumbersByName | float | None
    caps: NumbersByName | float | None
    seed: Seed

    def model_post_init(self, _context: Any, /) -> None:
        self.method.check_ranking(self.ranking)
        if self.weights and (self.pilots is None or not self.method.uses_pilots):
            raise InputError("Weights need `pilots=` with sub-scores, and a method that uses pilots.")
        if not self.method.takes_bounds and (self.floors or self.caps is not None):
            raise InputError(f"`method={self.method.name!r}` takes no floors or caps. Leave them out.")
        if self.target_clips is not None and not self.method.takes_bounds:
            raise InputError(f"`method={self.method.name!r}` cannot select for a target. Choose another.")
        if self.target_clips is not None and self.weights:
            raise InputError("With a target, the allocation follows its examples. Leave out `weights=`.")


def select(
    domains: TableSource,
    budget: int,
    *,
    pilots: PilotsSource | None = None,
    scores: TableSource | None = None,
    method: str | Method = "default",
    ranking: str | None = None,
    weights: Mapping[str, float] | None = None,
    floors: Bound = None,
    caps: Bound = None,
    seed: int = 0,
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    have: Exclusions = (),
    target_clips: TableSource | None = None,
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> Selection:
    """Pick exactly `budget` distinct pool clips, each from the domain where the next clip gains most.

    `pilots` is `pilot`'s result or folder, or any table with `domain`, `clips` and `score`. Without pilots
    the domains share evenly, as they do where the pilots cannot tell them apart.

    A domain's clips are ranked as the pilots' controls support, unless `ranking` is "hardest", "blend",
    "varied" or "random". Without controls, that is hardest first if `scores` are EPDMS, a blend of hard and
    representative clips for any other scores, and varied clips for none.

    `method` is a name in `METHODS`, or your own `Method`. `weights` names the pilots' columns whose weighted
    sum is to gain, in place of the score. `floors` and `caps` bound the clips of a domain, a true-or-false
    column or a tag. `seed` is for methods that draw at random. `splits` and `exclude` keep clips out of the
    pool. So does `have`, the clips that you own already. Their near-duplicates, and the base set's, are
    picked last.

    `target_clips` are examples of what to pick: ids, a result of `find`, or a table with captions of its own.
    Clips that resemble them come first, the allocation follows them, and there is no forecast.
    """
    if not (isinstance(budget, Real) and budget >= 1 and budget % 1 == 0):
        raise InputError(f"The budget is {budget}. Give a whole number of clips, at least 1.")
    config = SelectConfig(**locals())
    method, budget, clips = config.method, config.budget, read_domain_table(domains, id_column)
    given = None if pilots is None else GivenPilots.open(pilots, clips, score_column)
    folder = given.folder if given else None
    if folder and scores is None:
        folder.check_score_column(score_column)
    clips, rule, _ = inputs = _join_scores(clips, folder, config)
    marks = mark_clips(clips, config, folder.made_for if folder else None)
    if folder and splits is not None:
        folder.check_splits(clips, marks["split"])
    if given and not folder:
        given.check_options(clips, marks, rule)
    pool = make_pool(filter_pool(clips, marks), inputs, marks, config, method.needs)
    if budget > len(pool.clips):
        raise InputError(
            f"The budget of {budget:,} is above the pool's {pluralise(len(pool.clips), 'clip')}. "
            "Lower `budget=`, or add drives."
        )
    pool = replace(pool, budget=budget, seed=config.seed)
    target = None if target_clips is None else match_target(target_clips, pool, inputs, id_column)
    pool = replace(pool, relevance=target.weights) if target else pool
    bounds = make_bounds(config.floors, config.caps, pool)

    forecaster, chosen, reason = _forecaster(pool, given, config), None, None
    if method.chooses_ranking:
        choice = forecaster and forecaster.choice
        chosen, reason = (choice.ranking, choice.reason) if choice else choose_ranking(rule, config.ranking)
        method, rule = method.with_ranking(chosen), rule.with_ranking(chosen)
    if forecaster and not target:
        allocation, follows_curves = forecaster.allocate(pool, config.weights)
    else:
        allocation, follows_curves = None if target else method.allocate(pool), False
    is_even = method.uses_pilots and method.allocation is share_evenly and len(pool.available) > 1
    if target and forecaster:
        if forecaster.all_lose:
            logger.warning("Every pilot lost to the base model, so these clips may lower the score too.")
        forecaster = None  # Its curves are of other clips, and of a score that is not the target's.
    ranked = method.rank(pool)
    order, positions = _pick(pool, ranked, allocation, bounds, target)
    table = pool.take(positions)
    check_picks(table, clips, marks, *([folder.made_for] if folder else []), what="The selection")
    selection = Selection(
        table=table,
        available=pool.available,
        picks=pool.domain[order],
        method=method.name,
        ranking=str(rule),
        rank_correlation=ranked.rank_correlation,
        forecaster=forecaster,
        pilot_ranking=str(folder.rule) if folder and forecaster else None,
        ranking_name=chosen,
        ranking_reason=reason,
        follows_curves=follows_curves,
        lacks_pilots=is_even and not (given or target),
        tags=bounds.count_tags(positions) if isinstance(bounds, TagBounds) else {},
        target_match=target
        and TargetMatch(
            target.examples,
            target.features,
            int(target.is_alike.sum()),
            int(target.is_alike[positions].sum()),
        ),
    )
    if selection.harm:
        logger.warning("The pilots lowered the score.")
    return selection


def _pick(
    pool: Pool,
    ranked: Ranking,
    allocation: NDArray[np.intp] | None,
    bounds: Bounds | TagBounds,
    target: Resemblance | None,
) -> tuple[Rows, Rows]:
    """An order of the pool that meets the bounds, and the picks.

    A pick is the best clip left in the stratum of that place: its domain, its tags and its tier.
    """
    order, tier = target.arrange(pool, ranked) if target else (ranked.order, None)
    if allocation is not None:
        order = interleave(allocation, split_by_domain(order, pool.domain))
    if isinstance(bounds, TagBounds):
        order, strata = bounds.apply(order), bounds.strata
    else:
        order, strata = bounds.apply(order, pool.domain), pool.domain
    if tier is not None:
        strata = strata * (tier.max() + 1) + tier
    if (allocation is None and not target) or not (ranked.gains and ranked.gains.points):
        return order, order[: pool.budget]
    return order, ranked.pick(split_by_domain(ranked.order, strata), strata[order], pool.budget)


def _join_scores(clips: pd.DataFrame, folder: Pilots | None, config: SelectConfig) -> RankingInputs:
    """The clips with `scores=`, and where that has gaps, with the scores that a pilot folder remembers."""
    method, scores, id_column = config.method, config.scores, config.id_column
    asked = config.rule(method.describe())
    if not (folder and method.uses_pilots):
        return join_scores(clips, scores, asked, method.needs, id_column)
    ranking, is_loss = folder.ranking, folder.rule.lower_is_better or asked.lower_is_better

    if folder.method != method.name:
        # Another method ranks by its own rule, but the pilots' scores still serve.
        stored = ranking.join(clips, None, asked, id_column, method.needs)
        rule = replace(
            folder.rule.with_column_of(asked), lower_is_better=is_loss, description=asked.description
        )
        clips, rule, output = join_scores(stored, scores, rule, method.needs, id_column)
        if folder.rule.by_score:
            clips = clips.assign(score=clips["score"].fillna(stored["score"]))
            rule = replace(rule, by_score=True, is_epdms=rule.is_epdms or folder.rule.is_epdms)
            if scores is not None and not ranking.has_scores_of(clips):
                logger.warning(_OTHER_SCORES)
        return RankingInputs(clips, rule, output)

    # The curves describe clips ranked as the pilots' were, so the pilots' rule holds.
    clips = ranking.join(clips, scores, asked, id_column, method.needs)
    if scores is not None and "score" in method.needs and not ranking.has_scores_of(clips):
        logger.warning(
            _OTHER_SCORES
            if folder.rule.by_score
            else f"The pilots took {folder.rule}, so the selection does too. "
            "To take the hardest clips first, run `pilot` in a new folder with `scores=`."
        )
    if lacking := [name for name in folder.rule.features if name not in clips]:
        logger.warning(f"The clips lack the {some_of(lacking)} that ranked the pilots, so rank otherwise.")
    return RankingInputs(clips, replace(folder.rule, lower_is_better=is_loss))


def _forecaster(pool: Pool, pilots: GivenPilots | None, config: SelectConfig) -> Forecaster | None:
    if not (pilots and config.method.uses_pilots):
        if pilots:
            logger.info(f"The method {config.method.name} uses no pilots, and makes no forecast.")
        return None
    trainings = pilots.trainings(pool.available)
    forecaster = Forecaster(trainings, config.method, pool.rule, config.ranking, pool)
    forecaster.trainings.require(pool.available)
    return forecaster
