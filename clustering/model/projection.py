"""The report's map of captions: t-SNE of the features that the default recipe clusters."""

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ...common.errors import InputError
from ..tags.taxonomy import load_taxonomy
from ..text.tfidf import Floats
from .recipes import Sample

_LANDMARKS, _NEIGHBOURS = 1200, 3


def map_captions(captions: pa.Array) -> Floats | None:
    """(captions, 2) within a unit square, or None where there are too few words. Give them in random order.

    t-SNE places the first distinct captions, and the rest go beside their nearest ones among those.
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    with threadpool_limits(1):
        try:
            sample = Sample.from_captions(captions, load_taxonomy(), (), 0)
        except InputError:
            return None
        if len(sample.model.vocabulary) < 2:
            return None
        points = np.asarray(sample.fit_model(np.arange(len(captions)), 0).project(sample.features))
        landmarks = points[np.sort(np.unique(points.round(5), axis=0, return_index=True)[1])[:_LANDMARKS]]
        if len(landmarks) <= _NEIGHBOURS:
            plane = points[:, :2]
        else:
            layout = TSNE(perplexity=min(30, (len(landmarks) - 1) / 3), max_iter=500, random_state=0)
            neighbours = KNeighborsRegressor(_NEIGHBOURS).set_params(weights=lambda gap: (gap + 1e-6) ** -4)
            plane = neighbours.fit(landmarks, layout.fit_transform(landmarks)).predict(points)
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    # Equal captions would hide each other.
    return plane + np.random.default_rng(0).normal(0, 0.005, plane.shape)
