"""Relevance by BM25, and search by example through relevance feedback (Robertson and Spärck Jones)."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...common.errors import InputError
from ..tags.matching import Counts, TagMatcher
from ..tags.phrases import split_words
from ..tags.taxonomy import Tag, Taxonomy
from ..text.lexicon import plural_of, singulars_of
from ..text.terms import find_terms, parse_captions
from .query import make_literal_tag
from .scan import count_mentions, sample_evenly

Floats = NDArray[np.float64]

_SATURATION, _LENGTH_WEIGHT = 1.2, 0.75
_POOL_SAMPLE = 10_000
_MOST_CANDIDATES, _MOST_FEATURES = 500, 20


def score_bm25(counts: Counts, weights: Floats, captions: pa.ChunkedArray) -> Floats:
    """(captions,) from counts (captions, features). More mentions in a shorter caption score higher."""
    lengths = np.asarray(pc.binary_length(captions).fill_null(0), np.float64)
    half_saturated = _SATURATION * (1 - _LENGTH_WEIGHT + _LENGTH_WEIGHT * lengths / max(lengths.mean(), 1))
    scores = np.zeros(len(counts))
    for weight, count in zip(weights, counts.T, strict=True):
        scores += weight * (_SATURATION + 1) * count / (count + half_saturated)
    return scores


def learn_features(
    examples: pa.ChunkedArray, pool: pa.ChunkedArray, taxonomy: Taxonomy
) -> tuple[dict[str, Tag], Floats]:
    """The tags and words that set the examples apart from the pool, strongest first, and their weights."""
    candidates = _list_features(examples, taxonomy)
    searched = Taxonomy(candidates, taxonomy.hedges)
    inside = (count_mentions(examples, searched) > 0).sum(axis=0)
    sample = pa.chunked_array([sample_evenly(pool, _POOL_SAMPLE)])
    in_pool = ((count_mentions(sample, searched) > 0).sum(axis=0) + 0.5) / (len(sample) + 1)
    share = inside / len(examples)
    # With so few examples, what they all share counts for far more than what is rare in one or two.
    weights = share**3 * np.log(np.maximum(share / in_pool, 1))
    strongest = [at for at in np.argsort(-weights, kind="stable")[:_MOST_FEATURES] if weights[at] > 0]
    if not strongest:
        raise InputError(
            "Nothing in the captions of `like=` sets them apart from the pool. Give other examples."
        )
    names = list(candidates)
    return {names[at]: candidates[names[at]] for at in strongest}, weights[strongest]


def _list_features(examples: pa.ChunkedArray, taxonomy: Taxonomy) -> dict[str, Tag]:
    """The examples' tags and commonest words. A tag stands for its synonyms, and a word for its plural."""
    parsed = parse_captions(examples.combine_chunks())
    is_tagged = TagMatcher(taxonomy).count(parsed).sum(axis=0) > 0
    features = {name: tag for (name, tag), has in zip(taxonomy.tags.items(), is_tagged, strict=True) if has}
    names = (name for tag in features.values() for name in tag.synonyms if len(name) == 1)
    covered = {word for name in names for word in name[0]}
    terms, has_term = find_terms(parsed)
    commonest = (terms[at] for at in np.argsort(-has_term.sum(axis=0), kind="stable")[:_MOST_CANDIDATES])
    # A negated term, such as "no pedestrians", has a space.
    for term in (term for term in commonest if " " not in term):
        if term not in covered and (words := split_words(term)):
            features |= make_literal_tag(words)
            covered |= {term, plural_of(term), *singulars_of(term)}
    return features
