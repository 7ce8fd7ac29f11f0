"""Fit the caption model, by the default recipe or by the published one."""

from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ...common.errors import InputError, counted
from ...drives.links import drive_ids
from ...drives.sampling import Rows, shuffled, turns
from ..captions import NO_WORDS, caption_text, group_equal_captions, has_letters
from ..text.terms import find_terms
from ..text.tfidf import Floats, Vectors, fit_paper_terms, fit_vocabulary, word_vectors
from .caption_model import CaptionModel
from .kmeans import MAX_AUTO_K, Stability, choose_k, fit_k_means, measure_stability
from .projection import fit_pca, project

_MAX_DRAWN, _MAX_FITTED, _MAX_COPIES = 60_000, 20_000, 20


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_stable(
    clips: pd.DataFrame, embeddings: Floats | None, k: int | None, seed: int
) -> tuple[CaptionModel, Stability | None]:
    """PCA, then k-means, on a sample. Without `k`, it is chosen, and the evidence is returned too."""
    rows = _sample_rows(clips, embeddings)
    if embeddings is None:
        terms, presence = find_terms(caption_text(clips, rows))
        vocabulary, idf = fit_vocabulary(terms, presence)
        model = CaptionModel("words", vocabulary=vocabulary, idf=idf)
        vectors, coverage = word_vectors(terms, presence, vocabulary, idf)
    else:
        model = CaptionModel("embeddings")
        vectors, coverage = model.vectorise(clips, embeddings, rows)
    usable = _usable_rows(coverage)
    vectors, coverage = vectors[usable], coverage[usable]
    drives = pd.factorize(drive_ids(clips).iloc[rows[usable]])[0]

    mean, axes = fit_pca(vectors, k or MAX_AUTO_K)
    points = project(vectors, mean, axes)
    distinct = _count_distinct(points, at_least=k or 2)
    stability = None
    if k is None:
        stability = measure_stability(vectors, drives, min(MAX_AUTO_K, distinct), seed)
        k = choose_k(stability)
    model = replace(model, mean=mean, axes=axes, centres=fit_k_means(points, k, seed))
    return model.calibrate(vectors, coverage, drives), stability


def _sample_rows(clips: pd.DataFrame, embeddings: Floats | None) -> Rows:
    """A random sample, but with few copies of any one caption: a parked car must not skew the domains."""
    rows = shuffled(clips)[:_MAX_DRAWN]
    if embeddings is None:
        same = group_equal_captions(clips, rows)
        rows, same = rows[same > 0], same[same > 0]
    else:
        same = pd.factorize(_random_projection(embeddings[rows])[:, 0].round(9))[0]
    allowed = np.minimum(np.sqrt(np.bincount(same)), _MAX_COPIES)[same]
    return rows[turns(same) < allowed][:_MAX_FITTED]


def fit_paper(
    clips: pd.DataFrame, embeddings: Floats | None, k: int, seed: int
) -> tuple[CaptionModel, pd.DataFrame]:
    """TF-IDF of the top 1,024 unigrams and bigrams, or the embeddings, then k-means once on all clips.

    Also returns the model's `predict` of the clips, since making their vectors takes most of the time.
    """
    from sklearn.cluster import KMeans

    if embeddings is None:
        text = caption_text(clips)
        vocabulary, idf, vectors = fit_paper_terms(text)
        model = CaptionModel("paper_terms", vocabulary=vocabulary, idf=idf)
        coverage = np.where(has_letters(text) & bool(vocabulary), 1.0, np.nan)
    else:
        model = CaptionModel("embeddings")
        vectors, coverage = model.vectorise(clips, embeddings, slice(None))
    usable = _usable_rows(coverage)
    fitted = vectors[usable]
    _count_distinct(_random_projection(fitted), at_least=k)
    model = replace(model, centres=KMeans(k, random_state=seed).fit(fitted).cluster_centers_)
    model = model.calibrate(fitted, coverage[usable], pd.factorize(drive_ids(clips).iloc[usable])[0])
    return model, model.predict_vectors(vectors, coverage).set_axis(clips.index)


def _random_projection(vectors: Vectors) -> Floats:
    """(rows, 4), equal only for equal rows."""
    return vectors @ np.random.default_rng(0).standard_normal((np.shape(vectors)[1], 4))


def _usable_rows(coverage: Floats) -> Rows:
    if not (coverage > 0).any():
        raise InputError(NO_WORDS)
    return np.flatnonzero(coverage > 0)


def _count_distinct(points: Floats, at_least: int) -> int:
    distinct = len(pd.DataFrame(points.round(5) + 0.0).drop_duplicates())
    if distinct < at_least:
        raise InputError(
            f"There {'is' if distinct == 1 else 'are'} only {counted(distinct, 'distinct caption')}, "
            f"too few for {at_least} domains. Lower `k=`, or caption more drives."
        )
    return distinct
