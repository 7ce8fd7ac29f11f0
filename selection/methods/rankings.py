"""The rankings that the default method chooses among, and the published one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..pool import Pool
from ..ranking.difficulty import draw_blend, to_difficulty
from ..ranking.features import Floats, feature_columns
from ..ranking.marginal_gain import compute_gains
from ..ranking.rank import Ranking, sort_by_priority
from ..ranking.rarity import reserve_places
from ..ranking.scores import BLEND, HARDEST, RANDOM, VARIED

_COVERED_VALUE = 1e-6  # About what the redundancy penalty leaves of a picked clip's copy.


def rank_by_score(pool: Pool) -> Floats:
    """Hardest first, as published."""
    return -pool.scores


def rank_hardest_first(pool: Pool) -> Ranking | Floats:
    """With a redundancy penalty for clips like those already picked."""
    if pool.rule.features:
        return _rank_by_marginal_gain(pool, to_difficulty)
    return rank_by_score(pool) if pool.rule.by_score else -pool.covered.astype(float)


def rank_blend(pool: Pool) -> Ranking:
    """A weighted sample that leans to hard clips, with the same redundancy penalty."""
    return _rank_by_marginal_gain(pool, draw_blend)


def rank_varied_first(pool: Pool) -> Ranking | Floats:
    """All clips count as equally hard. Without scores or a target, rare and novel ones get some places."""
    has_target = pool.relevance is not None
    features = tuple(name for name in pool.rule.features if name != "caption")
    features = feature_columns(pool.clips) if has_target else features
    unscored = replace(pool, rule=replace(pool.rule, by_score=False, features=features))
    ranked = rank_hardest_first(unscored)
    if pool.rule.by_score or has_target:
        return ranked
    if not isinstance(ranked, Ranking):
        ranked = Ranking(sort_by_priority(pool.clips, ranked, unscored.shuffle, unscored.domain))
    order, reserved = reserve_places(
        pool.clips, ranked.order, unscored.shuffle, unscored.domain, unscored.covered
    )
    return replace(ranked, order=order, reserved=reserved)


def rank_by_hash(pool: Pool) -> Ranking:
    """A random order that no seed changes, so that a selection starts with its pilots' clips.

    It stays representative, however many clips the base set covers.
    """
    is_covered = replace(pool, base=pool.base[:0]).covered[pool.shuffle]
    return Ranking(pool.shuffle[np.argsort(is_covered, stable=True)])


def _rank_by_marginal_gain(pool: Pool, to_value: Callable[[Floats], Floats]) -> Ranking:
    def value(scores: Floats) -> Floats:
        weights = np.where(pool.covered, _COVERED_VALUE, 1 if pool.relevance is None else pool.relevance)
        return to_value(scores) * weights[pool.shuffle]

    clips, features = pool.clips, pool.rule.features
    gains, correlation = compute_gains(clips, pool.shuffle, pool.scores, pool.domain, features, value)
    return Ranking(sort_by_priority(clips, gains.in_domain, pool.shuffle, pool.domain), correlation, gains)


RANKINGS = {HARDEST: rank_hardest_first, BLEND: rank_blend, VARIED: rank_varied_first, RANDOM: rank_by_hash}
