"""The order in which a domain gives its clips."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..drives.domain_table import LOOKALIKE
from ..drives.errors import counted
from ..drives.sampling import shuffled, turns
from ..drives.scores import clip_scores, read_scores
from ..drives.splits import drive_ids
from ..drives.tables import TableSource, describe

logger = logging.getLogger(__name__)

_SCORE_DECIMALS = 12


@dataclass(frozen=True)
class RankingRule:
    by_score: bool
    """Hardest first. Otherwise varied clips first."""
    lower_is_better: bool = False
    score_column: str = "score"

    def __str__(self) -> str:
        if not self.by_score:
            return "varied clips first"
        return f"{'highest' if self.lower_is_better else 'lowest'} {self.score_column} first"


def with_scores(clips: pd.DataFrame, scores: TableSource, score_column: str, id_column: str) -> pd.DataFrame:
    table = read_scores(scores, score_column, id_column)
    return clips.assign(score=clip_scores(clips, table, describe(scores, "scores")))


def ranked(pool: pd.DataFrame, rule: RankingRule) -> dict[str, NDArray[np.intp]]:
    """For each domain, the positions of its clips in `pool`, best first, whatever the order of the rows."""
    domain, names = pd.factorize(pool["domain"], sort=True)
    order = _varied_order(pool, domain)
    if rule.by_score:
        # Rounding keeps a mean's last bit, which depends on row order, from breaking ties.
        scores = pool["score"].to_numpy(float).round(_SCORE_DECIMALS)
        if unscored := int(np.isnan(scores).sum()):
            logger.warning(f"No score for {counted(unscored, 'pool clip')}. They come last in their domains.")
        order = _sorted_by(order, -scores if rule.lower_is_better else scores)
    parts = np.split(_sorted_by(order, domain), np.cumsum(np.bincount(domain))[:-1])
    return dict(zip(names.tolist(), parts, strict=True))


def picked(pool: pd.DataFrame, positions: Sequence[int] | NDArray[np.intp]) -> pd.DataFrame:
    """The clips at `positions`, in that order, with `rank` from 1 and the columns that travel with them."""
    clips = pool.take(np.asarray(positions, np.intp)).reset_index(drop=True)
    clips["rank"] = np.arange(1, len(clips) + 1)
    first = [name for name in ("clip_id", "domain", "rank", "score") if name in clips]
    return clips[first + [name for name in clips if name not in (*first, LOOKALIKE)]]


def _varied_order(pool: pd.DataFrame, domain: NDArray[np.intp]) -> NDArray[np.intp]:
    """Take turns among drives, and within each round prefer clips unlike those before them."""
    order = shuffled(pool)
    alike = [pool[name] for name in (LOOKALIKE, "caption") if name in pool][:1]
    for column in [*alike, *([drive_ids(pool)] if "drive_id" in pool else [])]:
        group = (pd.factorize(column)[0] + 1) * (domain.max() + 1) + domain
        order = order[np.argsort(turns(group[order]), kind="stable")]
    return order


def _sorted_by(order: NDArray[np.intp], key: NDArray[np.number]) -> NDArray[np.intp]:
    return order[np.argsort(key[order], kind="stable")]
