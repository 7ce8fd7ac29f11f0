"""The order in which a domain gives its clips."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import counted
from ...drives.domain_table import LOOKALIKE
from ...drives.links import drive_ids
from ...drives.sampling import Rows, shuffled, turns
from ...tables.io import TableSource
from .features import PLANNER_FEATURES, feature_columns
from .greedy import pick_in_turn
from .marginal_gain import Worth, worth_of
from .scores import PlannerOutput

logger = logging.getLogger(__name__)

_SCORE_DECIMALS = 12


@dataclass(frozen=True)
class RankingRule:
    by_score: bool
    """Hardest first. Otherwise varied clips first."""
    lower_is_better: bool = False
    score_column: str = "score"
    features: Sequence[str] = ()
    """The columns that tell near-duplicates, and that predict missing scores."""

    def __str__(self) -> str:
        if not self.by_score:
            return "varied clips first"
        hardest = f"{'highest' if self.lower_is_better else 'lowest'} {self.score_column} first"
        if not self.features:
            return hardest
        return f"{hardest}, without near-duplicates by {' or '.join(self.features).replace('_', ' ')}"


@dataclass(frozen=True)
class Ranking:
    by_domain: dict[str, Rows]
    """For each domain, its clips' positions in the pool, in the order that it gives them on its own."""
    rank_correlation: float | None = None
    """Of predicted and true scores on held-out drives, if any score had to be predicted."""
    worth: Worth | None = None
    """None where no pick lowers the worth of another clip."""

    def in_turn(self, turns: NDArray[np.intp], count: int) -> Rows:
        """The first `count` picks, given the domain of each as a position in `by_domain`."""
        orders = list(self.by_domain.values())
        if self.worth and self.worth.points:
            return pick_in_turn(self.worth, orders, turns, count)
        owed = np.bincount(turns[:count], minlength=len(orders))
        return interleaved(turns[:count], [order[:n] for order, n in zip(orders, owed, strict=True)])


def ready_to_rank(
    clips: pd.DataFrame, scores: TableSource | None, asked: RankingRule, method: str, id_column: str
) -> tuple[pd.DataFrame, RankingRule]:
    """`clips` with what the method ranks by, and the rule for that."""
    if scores is not None:
        needs = "score" if method == "paper" else ("score", "features")
        output = PlannerOutput(scores, [needs], asked.score_column, id_column)
        if not output.has("score") and output.has("features"):
            logger.warning("The scores have features but no score column, so no clip counts as harder.")
            clips, asked = output.with_features(clips), replace(asked, by_score=False)
        elif method == "paper":
            clips = output.with_scores(clips)
        else:
            clips = output.with_features_of_failures(output.with_scores(clips), asked.lower_is_better)
    # Without scores, drives and groups of lookalikes vary the clips as well as captions would, and faster.
    features = [name for name in feature_columns(clips) if asked.by_score or name != "caption"]
    return clips, replace(asked, features=() if method == "paper" else tuple(features))


def ranked(pool: pd.DataFrame, rule: RankingRule) -> Ranking:
    """The order of the pool's rows changes nothing."""
    domain, names = pd.factorize(pool["domain"], sort=True)
    at_random, scores, worth, correlation = shuffled(pool), np.zeros(len(pool)), None, None
    if rule.by_score:
        # Rounding keeps a mean's last bit, which depends on row order, from breaking ties.
        scores = pool["score"].to_numpy(float).round(_SCORE_DECIMALS) * (-1 if rule.lower_is_better else 1)
    if rule.features:
        worth, correlation = worth_of(pool, at_random, scores, domain, rule.features)
        scores = -worth.in_domain
    if unscored := int(np.isnan(scores).sum()):
        logger.warning(f"No score for {counted(unscored, 'pool clip')}. They come last in their domains.")
    order = _varied_order(pool, at_random, domain)
    order = order[np.argsort(scores[order], kind="stable")]
    return Ranking(dict(zip(names.tolist(), by_domain(order, domain), strict=True)), correlation, worth)


def by_domain(order: Rows, domain: NDArray[np.intp]) -> list[Rows]:
    return np.split(order[_stable_order(domain[order])], np.cumsum(np.bincount(domain))[:-1])


def interleaved(picks: NDArray[np.intp], orders: Sequence[Rows]) -> Rows:
    """One order of the whole pool, given the domain of each pick and each domain's own order."""
    order = np.empty(len(picks), np.intp)
    order[_stable_order(picks)] = np.concatenate(orders)
    return order


def picked(pool: pd.DataFrame, positions: Sequence[int] | Rows) -> pd.DataFrame:
    """The clips at `positions`, in that order, with `rank` from 1 and the columns that travel with them."""
    clips = pool.drop(columns=[LOOKALIKE, PLANNER_FEATURES], errors="ignore")
    clips = clips.take(np.asarray(positions, np.intp)).reset_index(drop=True)
    clips["rank"] = np.arange(1, len(clips) + 1)
    first = [name for name in ("clip_id", "domain", "rank", "score") if name in clips]
    return clips[first + [name for name in clips if name not in first]]


def _varied_order(pool: pd.DataFrame, order: Rows, domain: NDArray[np.intp]) -> Rows:
    """Take turns among drives, and within each round prefer clips unlike those before them."""
    alike = [pool[name] for name in (LOOKALIKE, "caption") if name in pool][:1]
    for column in [*alike, *([drive_ids(pool)] if "drive_id" in pool else [])]:
        group = (pd.factorize(column)[0] + 1) * (domain.max() + 1) + domain
        order = order[_stable_order(turns(group[order]))]
    return order


def _stable_order(counts: NDArray[np.integer]) -> Rows:
    """Narrow integers are sorted in linear time."""
    return np.argsort(counts.astype(np.min_scalar_type(counts.max(initial=0))), kind="stable")
