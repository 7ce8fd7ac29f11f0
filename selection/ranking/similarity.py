"""How like each of some examples the pool's clips are, by what sets those examples apart from the pool."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...common.errors import InputError
from ...drives.grouping import Rows
from ...tables.rows import vectors
from .features import Matrix, feature_columns

ALIKE = 0.5  # a similarity
MISMATCH = 0.45  # What is left of it to a clip that lacks something that the examples agree on.
AGREEMENT = 0.9  # a share of the examples
_LEAST_MINORITY = 0.15  # another
_MOST_EXAMPLES, _SAMPLE = 256, 10_000
_LEAST_LIFT, _LEAST_WEIGHT, _KEYWORD_WEIGHT, _BY_CHANCE = 2, 0.25, 2, 0.01
_OTHER_WORDING = 0.1  # Another captioner's words set its captions apart, whatever they show.


class Comparison(NamedTuple):
    features: list[str]
    """What sets the examples apart, strongest first."""
    compare: Callable[[Rows], Matrix]
    """From rows of the pool to (rows, examples) similarities, from 0 to 1."""


def compare_captions(examples: pd.DataFrame, clips: pd.DataFrame, shuffle: Rows) -> Comparison | None:
    """The weighted share of an example's tags and words that a caption affirms."""
    if not all("caption" in feature_columns(table) for table in (examples, clips)):
        return None
    from ...clustering.captions import caption_column_of
    from ...clustering.search.ranking import learn_features
    from ...clustering.search.scan import count_mentions
    from ...clustering.tags.taxonomy import Taxonomy, load_taxonomy

    taxonomy, examples = load_taxonomy(), examples.dropna(subset="caption")[:_MOST_EXAMPLES]
    sample, known = clips[["caption"]].take(shuffle[:_SAMPLE]), dict(taxonomy.tags)

    def find_in(table: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
        searched = Taxonomy({name: known[name] for name in names}, taxonomy.hedges)
        return pd.DataFrame(count_mentions(caption_column_of(table), searched) > 0, columns=names)

    words = pd.Series(dtype=float)
    with suppress(InputError):  # No word sets them apart, but a tag or a column may.
        learned, strengths = learn_features(caption_column_of(examples), caption_column_of(sample), taxonomy)
        words = pd.Series(strengths, list(learned)).drop(list(known), errors="ignore")
        known |= learned
    has, in_pool = find_in(examples, pd.Index(list(known))), find_in(sample, pd.Index(list(taxonomy.tags)))
    share, rate = has.mean(), (in_pool.sum() + 0.5) / (len(sample) + 1)
    # `learn_features` favours what all examples share. A target of several kinds needs each kind's tags too.
    lift = share[rate.index] / rate
    tags = share[rate.index] * np.log(lift.where(lift >= _LEAST_LIFT, 1))
    if examples["domain"].isna().mean() > 0.5 and tags.max() > _LEAST_WEIGHT:
        words *= _OTHER_WORDING
    weights = pd.concat([tags, words]).sort_values(ascending=False, kind="stable")
    weights = weights[weights > min(_LEAST_WEIGHT, weights.max() / 4)]
    if weights.empty:
        return None
    is_certain = pd.concat([rate ** len(has) < _BY_CHANCE, (words > _KEYWORD_WEIGHT) & (len(has) > 2)])
    agreed = [name for name in weights.index if share[name] >= AGREEMENT and is_certain[name]]

    wanted = _weigh_features(has, weights, -np.log(rate))
    found, matrix = find_in(clips, wanted.columns), wanted.to_numpy(np.float32)
    affirmed, has_agreed = found.to_numpy(), found[agreed].all(axis=1).to_numpy()[:, None]

    def compare(rows: Rows) -> Matrix:
        each = affirmed[rows] @ matrix.T
        return np.where(has_agreed[rows], ALIKE + (1 - ALIKE) * each, MISMATCH * each) if agreed else each

    return Comparison(list(weights.index), compare)


def _weigh_features(has: pd.DataFrame, weights: pd.Series, idf: pd.Series) -> pd.DataFrame:
    """(examples, features): each example's weights, which sum to at most 1."""
    wanted = has * weights.reindex(has.columns, fill_value=0)
    totals = wanted.sum(axis=1)
    # An example with little to set it apart must not match every clip.
    wanted = wanted.div(totals.clip(lower=max(totals.median() / 2, 1e-9)), axis=0)
    if (is_ordinary := totals == 0).mean() >= _LEAST_MINORITY:
        # That part of the target is no more common there than in the pool. It goes by its tags' IDF.
        plain = has[is_ordinary] * idf.reindex(has.columns, fill_value=0)
        wanted[is_ordinary] = plain.div(plain.sum(axis=1).clip(lower=1), axis=0)
    return wanted.loc[:, (wanted > 0).any()]


def compare_vectors(examples: pd.DataFrame, clips: pd.DataFrame, shuffle: Rows) -> Comparison | None:
    """Cosines about the pool's mean, relative to the examples' own cosines to their nearest neighbours."""
    ours, theirs = ([name for name in feature_columns(t) if name != "caption"] for t in (clips, examples))
    if not (ours and theirs):
        return None
    column = next((name for name in ours if name in theirs), None)
    points = vectors(clips, column or ours[0], "the clips")
    own = vectors(examples, column or theirs[0], "the target")
    if own.shape[1] != points.shape[1]:
        raise InputError(
            f"The target has vectors of {own.shape[1]:,} numbers, and the pool of {points.shape[1]:,}. "
            "Make them all with one model."
        )
    own = own[np.isfinite(own).all(axis=1)][:_MOST_EXAMPLES]
    sample = points[shuffle[np.isfinite(points.sum(axis=1))[shuffle]][:_SAMPLE]]
    if not (len(own) and len(sample)):
        return None
    centre, spread = sample.mean(axis=0), sample.std(axis=0)

    def to_unit(some: Matrix) -> Matrix:
        some = np.nan_to_num((some - centre) / np.where(spread > 0, spread, np.inf), posinf=0, neginf=0)
        return some / np.maximum(np.linalg.norm(some, axis=1, keepdims=True), 1e-9)

    own = to_unit(own)
    nearest = (own @ own.T - 2 * np.eye(len(own))).max(axis=1)
    typical = max(float(np.median(nearest)), 0.5)
    name = (column or ours[0]).replace("_", " ")
    return Comparison(
        [f"their {name}"], lambda rows: (to_unit(points[rows]) @ own.T / typical).clip(0, 1) ** 2
    )


def compare_domains(examples: pd.DataFrame, clips: pd.DataFrame) -> Comparison | None:
    domain, names = pd.factorize(clips["domain"])
    own = names.get_indexer(pd.Index(examples["domain"]))
    if not len(own := own[own >= 0][:_MOST_EXAMPLES]):
        return None
    return Comparison(["their domains"], lambda rows: (domain[rows, None] == own).astype(np.float32))
