"""Predict the scores of clips that have none, such as those without annotations, from their features."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...drives.sampling import Rows
from ..scaling.curves import Floats
from .features import Features, in_parts

LEAST_SCORED = 20
_MOST_FITTED = 20_000
_FOLDS = 5
_PENALTIES = (0.02, 0.4, 6.0)


class Prediction(NamedTuple):
    scores: Floats
    rank_correlation: float
    """Spearman's, on scored clips of drives that the model had not seen."""


def predict_scores(
    features: Features, scored: Rows, scores: Floats, drives: NDArray[np.intp], unscored: Rows
) -> Prediction:
    """Ridge regression. `scored`, `scores` and `drives` go together, and start with a fair sample."""
    from sklearn.linear_model import Ridge

    predictors, scores = features.predictors(scored[:_MOST_FITTED]), scores[:_MOST_FITTED]
    groups = pd.factorize(drives[:_MOST_FITTED])[0]
    folds = (groups if groups.max() >= _FOLDS else np.arange(len(groups))) % _FOLDS

    def fitted(rows: NDArray[np.bool_], penalty: float) -> Ridge:
        return Ridge(penalty, solver="lsqr").fit(predictors[rows], scores[rows])

    def without(fold: int, penalty: float) -> Floats:
        return fitted(folds != fold, penalty).predict(predictors[folds == fold])

    penalty = min(_PENALTIES, key=lambda each: np.square(without(0, each) - scores[folds == 0]).sum())
    held_out = np.empty(len(scores))
    for fold in range(_FOLDS):
        held_out[folds == fold] = without(fold, penalty) - scores[folds != fold].mean()

    model = fitted(folds >= 0, penalty)
    found = (
        np.concatenate([model.predict(features.predictors(rows)) for rows in in_parts(unscored)])
        - scores.mean()
    )
    # Predictions stray from the mean only as far as the held-out ones were right to.
    trust = np.clip(held_out @ (scores - scores.mean()) / max(held_out @ held_out, 1e-30), 0.05, 1.5)
    ranks = pd.DataFrame({"true": scores, "predicted": held_out}).rank()
    return Prediction(scores.mean() + trust * found, float(np.nan_to_num(ranks.corr().to_numpy()[0, 1])))
