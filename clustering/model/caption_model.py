"""The model that puts a caption into a cluster and says how novel it is, and the two recipes that fit it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ...common.cores import usable_cores
from ...common.errors import InputError, pluralise
from ...drives.domain_table import NEAR_DUPLICATE_GROUP
from ...drives.grouping import Rows, count_within_groups, drive_ids, shuffle_by_id
from ..captions import NO_WORDS, caption_text, group_equal_captions, has_letters
from ..text import tfidf
from ..text.terms import find_terms
from ..text.tfidf import Floats, Vectors, normalise
from .kmeans import MAX_AUTO_K, Stability, choose_k, fit_k_means, measure_stability, nearest_centre
from .projection import fit_pca, project

_MAX_DRAWN, _MAX_FITTED, _MAX_COPIES = 60_000, 20_000, 20
_NOVEL_QUANTILE = 0.03
"""The share of ordinary new clips that fit badly enough to count as novel."""
_BATCH_SIZE, _FOLDS, _SIMHASH_BITS = 10_000, 10, 12
_empty = partial(np.zeros, (0, 0))


@dataclass(frozen=True)
class CaptionModel:
    """A domains folder stores the names of this class and of its fields."""

    features: str
    """`words`, `paper_terms` or `embeddings`."""
    embedding_model: str | None = None
    """None where the user brings the embeddings."""
    vocabulary: list[str] = field(default_factory=list)
    idf: Floats = field(default_factory=_empty)
    mean: Floats = field(default_factory=_empty)
    axes: Floats = field(default_factory=_empty)
    """(features, components) from PCA. Empty for the published recipe, which clusters the features."""
    centres: Floats = field(default_factory=_empty)
    directions: Floats = field(default_factory=_empty)
    """(clusters, features) Each cluster's mean before PCA, at unit length."""
    typical_similarity: float = 1.0
    novel_similarity: float = 0.0
    """The cosines to the nearest direction at which novelty is 0 and 1."""

    def vectorise(
        self, clips: pd.DataFrame, embeddings: Floats | None, rows: Rows | slice
    ) -> tuple[Vectors, Floats]:
        """Unit vectors, and their coverage: the share of each caption that they hold, NaN with no words."""
        if embeddings is not None:
            return embeddings[rows], np.where(embeddings[rows].any(axis=1), 1.0, np.nan)
        text = caption_text(clips, rows)
        if self.features == "words":
            return tfidf.word_vectors(*find_terms(text), self.vocabulary, self.idf)
        return tfidf.paper_vectors(text, self.vocabulary, self.idf), np.where(has_letters(text), 1.0, np.nan)

    def calibrate(self, vectors: Vectors, coverage: Floats, drives: Rows) -> Self:
        """Set the scale of novelty, by cross-validation over drives on the captions that were fitted."""
        clusters = nearest_centre(self._project(vectors), self.centres)
        members = np.eye(len(self.centres))[clusters]
        directions = normalise((vectors.T @ members).T)
        folds = (drives if drives.max() >= _FOLDS else np.arange(len(drives))) % _FOLDS
        similarity = np.zeros(len(folds))
        for fold in np.unique(folds):
            others = members * (folds != fold)[:, None]
            without = np.where(others.any(axis=0)[:, None], normalise((vectors.T @ others).T), directions)
            similarity[folds == fold] = (coverage * (vectors @ without.T).max(axis=1))[folds == fold]
        typical, novel = np.quantile(similarity, [0.5, _NOVEL_QUANTILE]).tolist()
        # Where captions are all alike, one changed word should not be a novelty.
        novel = min(novel, 0.8 * typical)
        return replace(self, directions=directions, typical_similarity=typical, novel_similarity=novel)

    def predict(self, clips: pd.DataFrame, embeddings: Floats | None) -> pd.DataFrame:
        """For each clip: `cluster` (-1 without a usable word), `novelty`, and its near-duplicate group."""

        def predict_batch(start: int) -> pd.DataFrame:
            return self.predict_vectors(*self.vectorise(clips, embeddings, slice(start, start + _BATCH_SIZE)))

        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(usable_cores(), 8)) as workers:
            batches = workers.map(predict_batch, range(0, len(clips), _BATCH_SIZE))
            return pd.concat(batches).set_axis(clips.index)

    def predict_vectors(self, vectors: Vectors, coverage: Floats) -> pd.DataFrame:
        """`predict`, from what `vectorise` gives."""
        points = self._project(vectors)
        similarity = coverage * (vectors @ self.directions.T).max(axis=1)
        scale = max(self.typical_similarity - self.novel_similarity, 1e-6)
        # SimHash: near-duplicates fall on the same side of each of a few random hyperplanes.
        planes = np.random.RandomState(0).standard_normal((self.centres.shape[1], _SIMHASH_BITS))
        simhash = (points @ planes > 0) @ (1 << np.arange(_SIMHASH_BITS, dtype=np.int16))
        cluster = np.where(np.isnan(similarity), -1, nearest_centre(points, self.centres))
        novelty = np.maximum((self.typical_similarity - similarity) / scale, 0).round(4)
        return pd.DataFrame({"cluster": cluster, "novelty": novelty, NEAR_DUPLICATE_GROUP: simhash})

    def _project(self, vectors: Vectors) -> Vectors:
        return project(vectors, self.mean, self.axes) if self.axes.size else vectors


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_stable(
    clips: pd.DataFrame, embeddings: Floats | None, k: int | None, seed: int
) -> tuple[CaptionModel, Stability | None]:
    """PCA, then k-means, on a sample. Without `k`, it is chosen, and the evidence is returned too."""
    rows = _sample_rows(clips, embeddings)
    if embeddings is None:
        terms, presence = find_terms(caption_text(clips, rows))
        vocabulary, idf = tfidf.fit_vocabulary(terms, presence)
        model = CaptionModel("words", vocabulary=vocabulary, idf=idf)
        vectors, coverage = tfidf.word_vectors(terms, presence, vocabulary, idf)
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
    rows = shuffle_by_id(clips)[:_MAX_DRAWN]
    if embeddings is None:
        same = group_equal_captions(clips, rows)
        rows, same = rows[same > 0], same[same > 0]
    else:
        same = pd.factorize(_random_projection(embeddings[rows])[:, 0].round(9))[0]
    allowed = np.minimum(np.sqrt(np.bincount(same)), _MAX_COPIES)[same]
    return rows[count_within_groups(same) < allowed][:_MAX_FITTED]


def fit_paper(
    clips: pd.DataFrame, embeddings: Floats | None, k: int, seed: int
) -> tuple[CaptionModel, pd.DataFrame]:
    """TF-IDF of the top 1,024 unigrams and bigrams, or the embeddings, then k-means once on all clips.

    Also returns the model's `predict` of the clips, since making their vectors takes most of the time.
    """
    from sklearn.cluster import KMeans

    if embeddings is None:
        text = caption_text(clips)
        vocabulary, idf, vectors = tfidf.fit_paper_terms(text)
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


def _random_projection(vectors: Any) -> Floats:
    """(rows, 4), equal only for equal rows."""
    return vectors @ np.random.default_rng(0).standard_normal((vectors.shape[1], 4))


def _usable_rows(coverage: Floats) -> Rows:
    if not (coverage > 0).any():
        raise InputError(NO_WORDS)
    return np.flatnonzero(coverage > 0)


def _count_distinct(points: Floats, at_least: int) -> int:
    distinct = len(pd.DataFrame(points.round(5) + 0.0).drop_duplicates())
    if distinct < at_least:
        raise InputError(
            f"There {'is' if distinct == 1 else 'are'} only {pluralise(distinct, 'distinct caption')}, "
            f"too few for {at_least} domains. Lower `k=`, or caption more drives."
        )
    return distinct
