"""The methods that MOSAIC is compared with. None uses pilots. Each orders the pool, best first."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import InputError, counted
from ...drives.sampling import Rows, shuffled
from ...tables.rows import numbers
from ..ranking.features import Features, Matrix, feature_columns
from ..ranking.rank import by_domain, interleaved
from ..ranking.scores import PlannerOutput
from ..scaling.allocation import proportional_picks
from ..scaling.curves import Floats
from .coreset import farthest_first

logger = logging.getLogger(__name__)

BASELINES = {
    "random": "clips at random",
    "uncertainty": "highest entropy first",
    "coreset": "the clip farthest from all before it first",
    "chameleon": "domains by their leverage, clips at random",
    "balanced": "domains evenly, clips at random",
}
_RIDGE, _TEMPERATURE = 10.0, 0.2


def with_baseline_inputs(method: str, clips: pd.DataFrame, output: PlannerOutput | None) -> pd.DataFrame:
    if output is None:
        return clips
    clips = output.with_scores(clips) if output.has("score") else clips
    if method == "uncertainty":
        return output.with_entropy(clips)
    return output.with_features(clips) if method in ("coreset", "chameleon") else clips


def baseline_order(method: str, pool: pd.DataFrame, base: pd.DataFrame, budget: int, seed: int) -> Rows:
    """At least `budget` positions in `pool`. `base` has the clips of the base set."""
    at_random = np.random.default_rng(seed).permutation(shuffled(pool))
    if method == "random":
        return at_random
    if method == "uncertainty":
        return _by_entropy(pool, at_random)
    if method == "coreset":
        return _coreset(pool, base, budget)
    domain = pd.factorize(pool["domain"], sort=True)[0]
    weights = _leverage_weights(pool, domain) if method == "chameleon" else None
    return interleaved(
        proportional_picks(np.bincount(domain).tolist(), weights), by_domain(at_random, domain)
    )


def _by_entropy(pool: pd.DataFrame, at_random: Rows) -> Rows:
    entropy = numbers(pool, "entropy", "the clips") if "entropy" in pool else np.full(len(pool), np.nan)
    if np.isnan(entropy).all():
        raise InputError(
            "`method='uncertainty'` needs `scores=` with an entropy for the pool's clips. Add it."
        )
    _warn_of_missing(int(np.isnan(entropy).sum()), "entropy")
    return at_random[np.argsort(-entropy[at_random].round(12), kind="stable")]


def _coreset(pool: pd.DataFrame, base: pd.DataFrame, budget: int) -> Rows:
    column, order = _best_column(pool, "coreset"), shuffled(pool)
    both = [pool[[column]], *([base[[column]]] if column in base and len(base) else [])]
    clips = pd.concat(both, ignore_index=True)
    rows, points = _points(clips, column, np.r_[order, len(pool) : len(clips)])
    in_pool = rows < len(pool)
    if in_pool.all():
        logger.warning(
            f"No base clip has {column.replace('_', ' ')}, so coreset starts from the pool's centre. "
            "To start from the base set, give `splits=`, and score its clips too."
        )
    _warn_of_missing(len(pool) - int(in_pool.sum()), "features")
    picks = farthest_first(points[in_pool], points[~in_pool], min(budget, int(in_pool.sum())))
    return np.concatenate([order[rows[picks]], np.delete(order, rows[in_pool])])[:budget]


def _leverage_weights(pool: pd.DataFrame, domain: NDArray[np.intp]) -> Floats:
    """Chameleon's fine-tuning weights (Xie et al., 2025). A domain without features counts as average."""
    column, order = _best_column(pool, "chameleon"), shuffled(pool)
    rows, points = _points(pool, column, order)
    means = pd.DataFrame(points).groupby(domain[order[rows]]).mean().reindex(range(domain.max() + 1))
    centred = (means - means.mean()).fillna(0).to_numpy(float)
    axes, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    leverage = axes**2 @ (lengths**2 / (lengths**2 + len(centred) * _RIDGE))
    weights = np.exp(leverage / (leverage.sum() or 1) / _TEMPERATURE)
    return weights / weights.sum()


def _best_column(pool: pd.DataFrame, method: str) -> str:
    if not (columns := feature_columns(pool)):
        raise InputError(
            f"`method={method!r}` needs `scores=` with features for the pool's clips, or clips with captions."
        )
    return columns[0]


def _points(clips: pd.DataFrame, column: str, order: Rows) -> tuple[Rows, Matrix]:
    features = Features(clips, column, order)
    rows = np.flatnonzero(features.known)
    if not len(rows):
        raise InputError(f"No pool clip has a usable {column.replace('_', ' ')}. Fill them in.")
    return rows, features.points(rows)


def _warn_of_missing(clips: int, what: str) -> None:
    if clips:
        logger.warning(f"No {what} for {counted(clips, 'pool clip')}. They come last.")
