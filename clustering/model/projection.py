"""Lay captions out on a plane, so that similar ones lie together."""

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ..text.terms import find_terms
from ..text.tfidf import learn_words, word_vectors
from ..vectors import Floats
from .kmeans import main_axes, project

_LANDMARKS, _NEIGHBOURS = 1200, 3


def caption_map(captions: pa.Array) -> Floats | None:
    """(captions, 2) within a unit square, or None where there are too few words. Give them in random order.

    t-SNE places the first distinct captions, and the rest go beside their nearest ones among those.
    """
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    found = find_terms(captions)
    vocabulary, idf = learn_words(*found)
    if len(vocabulary) < 2:
        return None
    with threadpool_limits(1):
        vectors, _ = word_vectors(*found, vocabulary, idf)
        points = project(vectors, *main_axes(vectors, 0))
        landmarks = points[np.sort(np.unique(points.round(5), axis=0, return_index=True)[1])[:_LANDMARKS]]
        if len(landmarks) <= _NEIGHBOURS:
            plane = points[:, :2]
        else:
            layout = TSNE(perplexity=min(30, (len(landmarks) - 1) / 3), max_iter=500, random_state=0)
            neighbours = KNeighborsRegressor(_NEIGHBOURS, weights=_closeness)  # pyright: ignore[reportArgumentType]
            plane = neighbours.fit(landmarks, layout.fit_transform(landmarks)).predict(points)
    plane = (plane - plane.min(axis=0)) / np.maximum(np.ptp(plane, axis=0), 1e-9)
    # Equal captions would hide each other.
    return plane + np.random.default_rng(0).normal(0, 0.005, plane.shape)


def _closeness(distances: Floats) -> Floats:
    return 1 / (distances + 1e-6) ** 4
