"""Predict the scores of clips that have none, such as those without annotations, from their features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, lsqr

from ..drives.sampling import Rows
from .caption_words import CAPTIONS_AT_ONCE
from .curves import Floats
from .features import Features, Matrix

LEAST_SCORED = 20
_MOST_FITTED = 20_000
_FOLDS = 5
_DAMPINGS = (0.15, 0.6, 2.5)


class Prediction(NamedTuple):
    scores: Floats
    rank_correlation: float
    """Spearman's, on scored clips of drives that the model had not seen."""


def predict_scores(
    features: Features, scored: Rows, scores: Floats, drives: NDArray[np.intp], unscored: Rows
) -> Prediction:
    """Ridge regression. `scored`, `scores` and `drives` go together, and start with a fair sample."""
    predictors, scores = features.predictors(scored[:_MOST_FITTED]), scores[:_MOST_FITTED]
    groups = pd.factorize(drives[:_MOST_FITTED])[0]
    folds = (groups if groups.max() >= _FOLDS else np.arange(len(groups))) % _FOLDS

    def without(fold: int, damping: float) -> Floats:
        return _ridge(predictors[folds != fold], scores[folds != fold], damping)(predictors[folds == fold])

    level = scores[folds != 0].mean()
    damping = min(_DAMPINGS, key=lambda each: np.square(level + without(0, each) - scores[folds == 0]).sum())
    held_out = np.empty(len(scores))
    for fold in range(_FOLDS):
        held_out[folds == fold] = without(fold, damping)

    model, starts = _ridge(predictors, scores, damping), range(0, len(unscored), CAPTIONS_AT_ONCE)
    found = np.concatenate(
        [model(features.predictors(unscored[at : at + CAPTIONS_AT_ONCE])) for at in starts]
    )
    # Predictions stray from the mean only as far as the held-out ones were right to.
    trust = np.clip(held_out @ (scores - scores.mean()) / max(held_out @ held_out, 1e-30), 0.05, 1.5)
    ranks = pd.DataFrame({"true": scores, "predicted": held_out}).rank()
    return Prediction(scores.mean() + trust * found, float(np.nan_to_num(ranks.corr().to_numpy()[0, 1])))


def _ridge(
    predictors: csr_array | Matrix, scores: Floats, damping: float
) -> Callable[[csr_array | Matrix], Floats]:
    """A model of the difference from the mean score."""
    predictors = predictors.astype(float)
    centre = np.asarray(predictors.mean(axis=0))
    centred = LinearOperator(
        predictors.shape,
        lambda weights: predictors @ weights - centre @ weights,
        lambda misses: predictors.T @ misses - centre * misses.sum(),
    )
    weights = lsqr(centred, scores - scores.mean(), damp=damping, atol=1e-4, btol=1e-4)[0]
    return lambda others: others @ weights - centre @ weights
