"""The two recipes that fit a `CaptionModel` and measure its stability: the default, and the published one."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ...common.errors import InputError, pluralise
from ...drives.grouping import Rows, count_within_groups, drive_ids, shuffle_by_id
from ..captions import NO_WORDS, caption_text, group_equal_captions, has_letters
from ..tags.matching import TagMatcher
from ..tags.taxonomy import Taxonomy, load_taxonomy
from ..text import tfidf
from ..text.terms import find_terms
from ..text.tfidf import Floats
from ..text.wording import expand_stop_words, find_narration, parse_content
from .caption_model import CaptionModel, Features
from .conditions import merge_tags, store_tags, weigh_tags
from .kmeans import Labels, fit_k_means, nearest_centre
from .pca import compress_lengths, count_components, fit_pca
from .scene_features import fit_scene_axes
from .stability import MAX_AUTO_K, REFIT_CLIPS, Stability, choose_k, measure_stability, resample_drives

_MAX_DRAWN, _MAX_FITTED, _MAX_COPIES = 60_000, 4000, 20
_FITTED_PER_DOMAIN = 100
_REDUCED_WIDTH = 64
_RESAMPLES, _AUTO_RESAMPLES = 4, 8


@dataclass(frozen=True)
class Sample:
    """The captions that the default recipe is fitted on, reduced by PCA so that a refit is cheap.

    Attributes:
        model: The vocabulary and tags, as yet with no axes or centres.
        features: What the model reads from the captions.
        basis: (features, n) The leading principal axes of the vectors, with their `variances` (n,).
        inputs: (captions, n + tags) The vectors along those axes, then the tags.
        weights: (tags,) How much each tag matters.
        narration: (captions, words of narration), or None for embeddings.
    """

    model: CaptionModel
    features: Features
    basis: Floats
    variances: Floats
    inputs: Floats
    weights: Floats
    narration: Floats | None

    @classmethod
    def from_captions(cls, captions: pa.Array, taxonomy: Taxonomy, stop_words: Sequence[str], k: int) -> Self:
        parsed = parse_content(captions, stop_words)
        terms, presence = find_terms(parsed)
        vocabulary, idf = tfidf.fit_vocabulary(terms, presence)
        if not vocabulary:
            raise InputError(NO_WORDS)
        taxonomy = merge_tags(taxonomy, expand_stop_words(stop_words))
        tags = TagMatcher(taxonomy).match(parsed)
        # The user's own tags are stored even if they do not occur yet, so that `assign` reports them.
        names = np.array(list(taxonomy.tags), object)
        is_kept = tags.any(axis=0) | ~np.isin(names, list(load_taxonomy().tags))
        stored = store_tags(taxonomy, names[is_kept])
        model = CaptionModel("scene", None, vocabulary, idf, taxonomy=stored, stop_words=list(stop_words))
        features = Features(*tfidf.word_vectors(terms, presence, vocabulary, idf), tags[:, is_kept])
        weights = np.array(weigh_tags(taxonomy))[is_kept]
        return cls.reduce(model, features, k, weights, find_narration(parsed).astype(np.float32))

    @classmethod
    def reduce(
        cls, model: CaptionModel, features: Features, k: int, weights: Floats, narration: Floats | None
    ) -> Self:
        mean, basis, variances = fit_pca(features.vectors, max(_REDUCED_WIDTH, count_components(k)))
        inputs = np.hstack([features.vectors @ basis, *([] if features.tags is None else [features.tags])])
        model = replace(model, mean=mean)
        return cls(model, features, basis, variances, inputs.astype(np.float32), weights, narration)

    def fit_axes(self, rows: Rows, k: int) -> tuple[Floats, Floats]:
        """From these captions alone: the axes (n + tags, components), and their points' mean."""
        inputs, width = self.inputs[rows], len(self.variances)
        if self.narration is None:
            _, axes, variances = fit_pca(inputs, count_components(k))
            axes = axes * variances**0.25  # Stronger axes count for more.
        else:
            words, tags = inputs[:, :width], inputs[:, width:]
            axes = fit_scene_axes(words, self.basis, tags, self.weights, self.narration[rows], k)
        return axes, inputs.mean(axis=0) @ axes

    def fit_model(self, rows: Rows, k: int) -> CaptionModel:
        """The model with axes for `k` clusters, and no centres yet."""
        axes, offset = self.fit_axes(rows, k)
        width = len(self.variances)
        model = replace(self.model, axes=self.basis @ axes[:width])
        if self.narration is None:
            return model
        word_axes = (self.basis * self.variances**0.25)[:, : count_components(0)]
        return replace(model, tag_axes=axes[width:], offset=offset, word_axes=word_axes)

    def refit(self, rows: Rows, kept: Rows, counts: Sequence[int], seed: int) -> list[Labels]:
        """For each number of clusters, the labels of `rows` by a fit to those at the positions `kept`."""
        axes, offset = self.fit_axes(rows[kept], max(counts))
        points = compress_lengths(self.inputs[rows] @ axes - offset)
        return [nearest_centre(points, fit_k_means(points[kept], k, seed, quick=True)) for k in counts]


# These matrices are too small to gain from threads, and with one, sums do not depend on the machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_stable(
    clips: pd.DataFrame,
    embeddings: Floats | None,
    k: int | None,
    seed: int,
    taxonomy: Taxonomy,
    stop_words: Sequence[str],
) -> tuple[CaptionModel, Stability, pd.DataFrame]:
    """k-means on the scene features, or the embeddings, of a sample. Without `k`, stability chooses it.

    Also returns the model's `predict` of the clips, so that the sample is not read twice.
    """
    most = k or MAX_AUTO_K
    rows = _sample_rows(clips, embeddings, max(_MAX_FITTED, _FITTED_PER_DOMAIN * most))
    if embeddings is None:
        sample = Sample.from_captions(caption_text(clips, rows), taxonomy, stop_words, most)
    else:
        model = CaptionModel("embeddings")
        sample = Sample.reduce(model, model.vectorise(clips, embeddings, rows), most, np.zeros(0), None)
    usable = _find_usable_rows(sample.features.coverage)
    features, drives = sample.features.take(usable), pd.factorize(drive_ids(clips).iloc[rows[usable]])[0]
    model = sample.fit_model(usable, most)
    points = np.asarray(model.project(features))
    distinct = _count_distinct(points, at_least=k or 2)

    counts = [k] if k else range(2, min(MAX_AUTO_K, distinct) + 1)
    centres = {count: fit_k_means(points, count, seed) for count in counts}
    resamples = resample_drives(drives[:REFIT_CLIPS], _RESAMPLES if k else _AUTO_RESAMPLES, seed)
    refits = [
        sample.refit(usable[:REFIT_CLIPS], kept, counts, seed + n) for n, kept in enumerate(resamples, 1)
    ]
    stability = [
        measure_stability(points, nearest_centre(points[:REFIT_CLIPS], centres[count]), labels, count)
        for count, labels in zip(counts, zip(*refits, strict=True), strict=True)
    ]
    model = replace(model, centres=centres[k or choose_k(stability)]).calibrate(features, drives)
    known = model.predict_features(sample.features).set_axis(rows)
    return model, stability, model.predict(clips, embeddings, known)


def _sample_rows(clips: pd.DataFrame, embeddings: Floats | None, size: int) -> Rows:
    """A random sample, but with few copies of any one caption: a parked car must not skew the domains."""
    order, kept = shuffle_by_id(clips), np.zeros(0, np.intp)
    # Most pools have few copies, and then the first draw is enough.
    for drawn in (size * 5 // 4, _MAX_DRAWN):
        rows = order[:drawn]
        if embeddings is None:
            same = group_equal_captions(clips, rows)
            rows, same = rows[same > 0], same[same > 0]
        else:
            same = pd.factorize(_project_randomly(embeddings[rows])[:, 0].round(9))[0]
        copies_allowed = np.minimum(np.sqrt(np.bincount(same)), _MAX_COPIES)
        kept = rows[count_within_groups(same) < copies_allowed[same]]
        if len(kept) >= size or drawn >= len(order):
            break
    return kept[:size]


def fit_paper(
    clips: pd.DataFrame, embeddings: Floats | None, k: int, seed: int
) -> tuple[CaptionModel, Stability, pd.DataFrame]:
    """TF-IDF of the top 1,024 unigrams and bigrams, or the embeddings, then k-means once on all clips.

    Also returns the model's `predict` of the clips, since making their vectors takes most of the time.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if embeddings is None:
        text = caption_text(clips)
        vocabulary, idf, vectors = tfidf.fit_paper_terms(text)
        model = CaptionModel("paper_terms", vocabulary=vocabulary, idf=idf)
        features = Features(vectors, np.where(has_letters(text) & bool(vocabulary), 1.0, np.nan))
    else:
        model = CaptionModel("embeddings")
        features = model.vectorise(clips, embeddings, slice(None))
    usable = _find_usable_rows(features.coverage)
    fitted, drives = features.take(usable), pd.factorize(drive_ids(clips).iloc[usable])[0]
    _count_distinct(_project_randomly(fitted.vectors), at_least=k)
    model = replace(model, centres=KMeans(k, random_state=seed).fit(fitted.vectors).cluster_centers_)
    model = model.calibrate(fitted, drives)

    some = shuffle_by_id(clips.iloc[usable])[:REFIT_CLIPS]
    sample, refits = fitted.vectors[some], []
    # A resample may have fewer than k distinct captions.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for number, kept in enumerate(resample_drives(drives[some], _RESAMPLES, seed)):
            refits.append(KMeans(min(k, len(kept)), random_state=number).fit(sample[kept]).predict(sample))
    points = sample.toarray() if isinstance(sample, csr_array) else sample
    stability = [measure_stability(points, nearest_centre(sample, model.centres), refits, k)]
    return model, stability, model.predict_features(features).set_axis(clips.index)


def _project_randomly(vectors: Any) -> Floats:
    """(rows, 4), equal only for equal rows."""
    return vectors @ np.random.default_rng(0).standard_normal((vectors.shape[1], 4))


def _find_usable_rows(coverage: Floats) -> Rows:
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
