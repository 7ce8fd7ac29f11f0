"""Captions as unit vectors: TF-IDF of their terms, and the published recipe's from scikit-learn."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from .lexicon import SAME_CONDITION

Floats = NDArray[np.floating]
Vectors = csr_array | Floats
"""(captions, features)"""

_MAX_WORDS = 2000
_MIN_DOCUMENT_FREQUENCY = 0.005
# The first snow makes a clip more novel than an unseen street name does.
_NEW_CONDITION_EMPHASIS = 3.0
_PAPER_TERMS = 1024


def normalise(vectors: Floats) -> NDArray[Any]:
    """Scale each row to unit length."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def inverse_document_frequency(counts: Floats, captions: int) -> Floats:
    return 1 + np.log(captions / counts)


def tf_idf(presence: csr_array, idf: Floats) -> tuple[csr_array, Floats]:
    """From a 0/1 matrix (captions, terms): unit vectors, and their lengths before they were scaled."""
    lengths = np.sqrt(presence @ idf**2)
    weights = idf[presence.indices] / np.repeat(lengths, np.diff(presence.indptr))
    return csr_array((weights, presence.indices, presence.indptr), presence.shape), lengths


def fit_vocabulary(terms: list[str], presence: csr_array) -> tuple[list[str], Floats]:
    """From `find_terms`: the vocabulary, and its IDF weights with a last one for all words outside it.

    Single words only: bigrams mostly follow a captioner's turns of phrase, and make domains less stable.
    """
    counts = presence.sum(axis=0)
    usable = max(int(np.count_nonzero(np.diff(presence.indptr))), 1)
    rarest = _MIN_DOCUMENT_FREQUENCY * usable
    common = sorted(np.flatnonzero(counts >= rarest), key=lambda term: (-counts[term], terms[term]))
    kept = common[:_MAX_WORDS]
    vocabulary = [terms[term] for term in kept]
    return vocabulary, inverse_document_frequency(np.append(counts[kept], max(rarest, 1)), usable)


def word_vectors(
    terms: list[str], presence: csr_array, vocabulary: Sequence[str], idf: Floats
) -> tuple[csr_array, Floats]:
    """Unit vectors, and the share of each caption's length that lies in the vocabulary: NaN with no words."""
    columns = pd.Index(vocabulary).get_indexer(pd.Index(terms))
    known = np.flatnonzero(columns >= 0)
    selector = csr_array((np.ones(len(known)), (known, columns[known])), (len(terms), len(vocabulary)))
    vectors, known_length = tf_idf(csr_array(presence @ selector), idf[:-1])
    is_new_condition = (columns < 0) & pd.Index(terms).isin(set(SAME_CONDITION.values()) - {"day"})
    weights = idf[columns] * np.where(is_new_condition, _NEW_CONDITION_EMPHASIS, 1)
    length = np.sqrt(presence @ weights**2)
    return vectors, known_length / np.where(length > 0, length, np.nan)


def _paper_vectorizer(**settings: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(ngram_range=(1, 2), stop_words="english", **settings)


def fit_paper_terms(captions: pa.Array) -> tuple[list[str], Floats, csr_array]:
    """The vocabulary, its IDF weights, and the captions' `paper_vectors`."""
    vectorizer = _paper_vectorizer(max_features=_PAPER_TERMS)
    try:
        vectors = vectorizer.fit_transform(captions.drop_null().to_pylist()).sorted_indices()
    except ValueError:  # scikit-learn's way to say that there are no words
        return [], np.zeros(0), csr_array((len(captions), 0))
    # A missing caption is an empty row.
    pointers = vectors.indptr[np.append(0, np.asarray(captions.is_valid()).cumsum())]
    vectors = csr_array((vectors.data, vectors.indices, pointers), (len(captions), vectors.shape[1]))
    return vectorizer.get_feature_names_out().tolist(), vectorizer.idf_, vectors


def paper_vectors(captions: pa.Array, vocabulary: Sequence[str], idf: Floats) -> csr_array:
    vectorizer = _paper_vectorizer(vocabulary=vocabulary)
    vectorizer.idf_ = idf
    return csr_array(vectorizer.transform([caption or "" for caption in captions.to_pylist()]))
