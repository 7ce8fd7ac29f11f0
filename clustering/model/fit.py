"""Fit the caption model: our recipe, and the published one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ...common.errors import InputError, counted
from ...drives.links import drive_ids
from ...drives.sampling import Rows, shuffled, turns
from ..captions import caption_text
from ..text.embeddings import EmbeddingSource, embed, given_embeddings
from ..text.terms import find_terms
from ..text.tfidf import learn_paper_terms, learn_words, word_vectors
from ..vectors import Floats, Vectors
from .caption_model import CaptionModel, all_or_nothing, has_letters
from .kmeans import MOST_AUTO_K, distinct_count, k_means, main_axes, project, stability_by_k, steadiest_k

_MOST_DRAWN, _MOST_FITTED, _MOST_COPIES = 60_000, 20_000, 20


def embeddings_of(
    clips: pd.DataFrame,
    source_rows: int,
    given: EmbeddingSource | None,
    model: str | None,
    on_progress: Callable[[int, int], None] | None,
) -> Floats | None:
    """The user's embeddings, else the model's with zeros for captions without words, else None."""
    if given is not None:
        return given_embeddings(given, clips["clip_id"], source_rows)
    if model is None:
        return None
    usable = has_letters(caption_text(clips, slice(None)))
    if not usable.any():
        raise _no_words()
    vectors = embed(clips["caption"][usable].tolist(), model, on_progress)
    embeddings = np.zeros((len(clips), vectors.shape[1]), np.float32)
    embeddings[usable] = vectors
    return embeddings


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_stable(
    clips: pd.DataFrame, embeddings: Floats | None, k: int | None, seed: int
) -> tuple[CaptionModel, pd.DataFrame | None]:
    """Our recipe, on a sample. Without `k`, it is chosen, and the evidence is returned too."""
    rows = _fitted_rows(clips, embeddings)
    if embeddings is None:
        found = find_terms(caption_text(clips, rows))
        vocabulary, idf = learn_words(*found)
        model = CaptionModel("words", vocabulary=_required(vocabulary), idf=idf)
        rows, vectors, held = _usable(rows, *word_vectors(*found, vocabulary, idf))
    else:
        model = CaptionModel("embeddings")
        rows, vectors, held = _usable(rows, *model.vectors(clips, embeddings, rows))

    mean, axes = main_axes(vectors, k or MOST_AUTO_K)
    points = project(vectors, mean, axes)
    distinct = _require_distinct(distinct_count(points), k or 2)
    drives, evidence = pd.factorize(drive_ids(clips).iloc[rows])[0], None
    if k is None:
        evidence = stability_by_k(vectors, drives, min(MOST_AUTO_K, distinct), seed)
        k = steadiest_k(evidence)
    model = replace(model, mean=mean, axes=axes)
    return model.with_centres(k_means(points, k, seed), vectors, held, drives), evidence


def _fitted_rows(clips: pd.DataFrame, embeddings: Floats | None) -> Rows:
    """A fair sample, but with few copies of any one caption: a parked car must not bend the domains."""
    rows = shuffled(clips)[:_MOST_DRAWN]
    if embeddings is None:
        rows = rows[has_letters(caption_text(clips, rows))]
        same = pd.factorize(clips["caption"].iloc[rows])[0]
    else:
        same = pd.factorize(_sketch(embeddings[rows], embeddings.shape[1])[:, 0].round(9))[0]
    allowed = np.minimum(np.sqrt(np.bincount(same)), _MOST_COPIES)[same]
    return rows[turns(same) < allowed][:_MOST_FITTED]


def _sketch(vectors: Vectors, width: int) -> Floats:
    """A few numbers a row, equal only for equal rows."""
    return vectors @ np.random.default_rng(0).standard_normal((width, 4))


def fit_paper(
    clips: pd.DataFrame, embeddings: Floats | None, k: int, seed: int
) -> tuple[CaptionModel, tuple[Vectors, Floats]]:
    """TF-IDF of the top 1,024 unigrams and bigrams, or the embeddings, then k-means once on all clips.

    Also returns the clips' `CaptionModel.vectors`, which took most of the time.
    """
    from sklearn.cluster import KMeans

    if embeddings is None:
        text = caption_text(clips, slice(None))
        vocabulary, idf, terms = learn_paper_terms(text)
        model = CaptionModel("paper_terms", vocabulary=_required(vocabulary), idf=idf)
        known = terms, all_or_nothing(text)
    else:
        model = CaptionModel("embeddings")
        known = model.vectors(clips, embeddings, slice(None))
    rows, vectors, held = _usable(np.arange(len(clips)), *known)
    width = len(model.vocabulary) if embeddings is None else embeddings.shape[1]
    _require_distinct(distinct_count(_sketch(vectors, width)), k)
    centres = KMeans(k, random_state=seed).fit(vectors).cluster_centers_
    return model.with_centres(centres, vectors, held, pd.factorize(drive_ids(clips).iloc[rows])[0]), known


def _required(vocabulary: list[str]) -> list[str]:
    if not vocabulary:
        raise _no_words()
    return vocabulary


def _usable(rows: Rows, vectors: Vectors, held: Floats) -> tuple[Rows, Vectors, Floats]:
    usable = np.flatnonzero(held > 0)
    if not len(usable):
        raise _no_words()
    return rows[usable], vectors[usable], held[usable]


def _no_words() -> InputError:
    return InputError(
        "The captions have no usable words: they are empty, or hold only numbers, common words and words "
        "that hardly recur. Check `caption_column=`, or caption the clips again."
    )


def _require_distinct(distinct: int, k: int) -> int:
    if distinct < k:
        raise InputError(
            f"There {'is' if distinct == 1 else 'are'} only {counted(distinct, 'distinct caption')}, "
            f"too few for {k} domains. Lower `k=`, or caption more drives."
        )
    return distinct
