"""How hard each clip is. The score of a clip that has none is predicted from its features."""

import logging

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import pluralise
from ...drives.grouping import Rows
from .features import Features, Floats, in_batches

logger = logging.getLogger(__name__)

_LEAST_DIFFICULTY = 0.015  # Clips that are driven perfectly still differ in how alike they are.
_LEAST_SCORED, _MOST_FITTED = 20, 20_000
_FOLDS, _PENALTIES = 5, (0.02, 0.4, 6.0)


def _winsorise(scores: Floats) -> Floats:
    """Soft winsorising at 1% and 99%, which keeps the order. One wild loss must not flatten the rest."""
    low, high = np.nanquantile(scores, 0.01, method="higher"), np.nanquantile(scores, 0.99, method="lower")
    if not high > low:
        return scores
    inner = scores.clip(low, high)
    return inner + (scores - inner) / (1 + 4 * np.abs(scores - inner) / (high - low))


def to_difficulty(scores: Floats) -> Floats:
    """From about 0 for the best score to about 1 for the worst."""
    scores = _winsorise(scores)
    shortfall = np.nanmax(scores) - scores
    # Rounding removes the last bits, in which scores of 0 to 1 and of 0 to 100 differ.
    return (shortfall / (np.nanmax(shortfall) or 1)).round(6) + _LEAST_DIFFICULTY


def draw_blend(scores: Floats) -> Floats:
    """From about 1 for the first clip drawn to about 0 for the last. `scores` must be in a random order.

    This is weighted sampling without replacement (Efraimidis and Spirakis, 2006). The weight is the density
    of Beta(2, 1.5) at a clip's rank of difficulty. It rises with difficulty, but falls to 0 at the very
    hardest, where wrong labels and unpredictable clips gather.
    """
    rank = pd.Series(-scores).rank().to_numpy() / (np.isfinite(scores).sum() + 1)
    uniform = (np.arange(len(scores)) + 0.5) / len(scores)
    keys = -np.log1p(-uniform) / (rank * np.sqrt(1 - rank))
    return np.asarray(pd.Series(-keys).rank(pct=True), float)


def impute_scores(
    scores: Floats, sources: dict[str, Features], drives: NDArray[np.intp]
) -> tuple[Floats, float | None]:
    """The scores with gaps filled from the first source that can, and the main model's rank correlation."""
    filled, correlations = scores.copy(), list[tuple[int, float]]()
    for name, features in sources.items():
        scored = np.flatnonzero(features.known & ~np.isnan(scores))
        unscored = np.flatnonzero(features.known & np.isnan(filled))
        if len(unscored) and len(scored) >= _LEAST_SCORED:
            filled[unscored], correlation = _predict_scores(
                features, scored, _winsorise(scores[scored]), drives[scored], unscored
            )
            correlations.append((len(unscored), correlation))
            logger.info(
                f"Predicted the difficulty of {pluralise(len(unscored), 'unscored clip')} from the "
                f"{name.replace('_', ' ')}, with a held-out rank correlation of {correlation:.2f}."
            )
    return filled, max(correlations)[1] if correlations else None


def _predict_scores(
    features: Features, scored: Rows, scores: Floats, drives: NDArray[np.intp], unscored: Rows
) -> tuple[Floats, float]:
    """Ridge regression's predictions, and Spearman's correlation on held-out drives.

    `scored`, `scores` and `drives` have a row for each scored clip, in shuffled order.
    """
    from sklearn.linear_model import Ridge

    predictors, scores = features.predictors(scored[:_MOST_FITTED]), scores[:_MOST_FITTED]
    groups = pd.factorize(drives[:_MOST_FITTED])[0]
    folds = (groups if groups.max() >= _FOLDS else np.arange(len(groups))) % _FOLDS

    def fit(rows: NDArray[np.bool_], penalty: float) -> Ridge:
        return Ridge(penalty, solver="lsqr").fit(predictors[rows], scores[rows])

    def predict_fold(fold: int, penalty: float) -> Floats:
        return fit(folds != fold, penalty).predict(predictors[folds == fold])

    penalty = min(_PENALTIES, key=lambda each: np.square(predict_fold(0, each) - scores[folds == 0]).sum())
    held_out = np.empty(len(scores))
    for fold in range(_FOLDS):
        held_out[folds == fold] = predict_fold(fold, penalty) - scores[folds != fold].mean()

    model = fit(folds >= 0, penalty)
    found = np.concatenate([model.predict(features.predictors(rows)) for rows in in_batches(unscored)])
    # The calibration slope of the held-out predictions shrinks weak ones towards the mean.
    shrinkage = np.clip(held_out @ (scores - scores.mean()) / max(held_out @ held_out, 1e-30), 0.05, 1.5)
    ranks = pd.DataFrame({"true": scores, "predicted": held_out}).rank()
    correlation = float(np.nan_to_num(ranks.corr().to_numpy()[0, 1]))
    return scores.mean() + shrinkage * (found - scores.mean()), correlation
