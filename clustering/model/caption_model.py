"""The model that puts a caption into a cluster and says how novel it is."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...common.cores import usable_cores
from ...drives.domain_table import NEAR_DUPLICATE_GROUP
from ...drives.grouping import Rows
from ..captions import caption_column_of, caption_text, has_letters
from ..tags.matching import TagMatcher
from ..text import tfidf
from ..text.terms import ParsedCaptions, find_terms, parse_captions
from ..text.tfidf import Floats, Vectors, normalise
from ..text.wording import parse_content
from .conditions import restore_tags
from .kmeans import nearest_centre
from .pca import compress_lengths, project

_NOVEL_QUANTILE = 0.03
"""The share of ordinary new clips that fit badly enough to count as novel."""
_FOLDS, _SIMHASH_BITS = 10, 12
# Python reads each batch's vocabulary anew, so larger batches are quicker. One needs ten times its bytes.
_BYTES_PER_BATCH, _MOST_CLIPS_PER_BATCH = 8 << 20, 16_000
_CLIPS_PER_THREAD, _MOST_THREADS = 50_000, 8
_empty = partial(np.zeros, (0, 0))


class Features(NamedTuple):
    """What a model reads from captions.

    Attributes:
        vectors: (captions, features) TF-IDF or embeddings, at unit length.
        coverage: (captions,) The share of each caption that its vector holds, NaN where it has no words.
        tags: (captions, tags) Which of the model's tags each caption has, or None where it reads none.
    """

    vectors: Vectors
    coverage: Floats
    tags: NDArray[np.bool_] | None = None

    def take(self, rows: Rows) -> "Features":
        return Features(
            self.vectors[rows], self.coverage[rows], None if self.tags is None else self.tags[rows]
        )


@dataclass(frozen=True)
class CaptionModel:
    """A domains folder stores the names of this class and of its fields."""

    features: str
    """`scene`, `paper_terms` or `embeddings`, or `words` for the default recipe of version 0.1.0."""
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
    taxonomy: dict[str, Any] = field(default_factory=dict)
    """The tags that `scene` reads, from `store_tags`."""
    tag_axes: Floats = field(default_factory=_empty)
    """(tags, components) What each tag adds to a caption's point."""
    offset: Floats = field(default_factory=_empty)
    """(components,) The mean of the fitted captions' points, for `scene`."""
    word_axes: Floats = field(default_factory=_empty)
    """(features, 16) Axes of the words alone, in which `scene` finds near-duplicates."""
    stop_words: list[str] = field(default_factory=list)

    def vectorise(
        self,
        clips: pd.DataFrame,
        embeddings: Floats | None,
        rows: Rows | slice,
        on_parsed: Callable[[ParsedCaptions], None] | None = None,
    ) -> Features:
        if embeddings is not None:
            return Features(embeddings[rows], np.where(embeddings[rows].any(axis=1), 1.0, np.nan))
        text = caption_text(clips, rows)
        if self.features == "paper_terms":
            vectors = tfidf.paper_vectors(text, self.vocabulary, self.idf)
            return Features(vectors, np.where(has_letters(text), 1.0, np.nan))
        is_scene = self.features == "scene"
        parsed = parse_content(text, self.stop_words) if is_scene else parse_captions(text, verbatim=True)
        if is_scene and on_parsed:
            on_parsed(parsed)
        vectors, coverage = tfidf.word_vectors(*find_terms(parsed), self.vocabulary, self.idf)
        return Features(vectors, coverage, self._matcher.match(parsed) if is_scene else None)

    def project(self, features: Features) -> Vectors:
        """The captions as points in the space of the centres."""
        if features.tags is not None:
            return compress_lengths(
                features.vectors @ self.axes + features.tags @ self.tag_axes - self.offset
            )
        return project(features.vectors, self.mean, self.axes) if self.axes.size else features.vectors

    def calibrate(self, features: Features, drives: Rows) -> Self:
        """Set the scale of novelty, by cross-validation over drives on the captions that were fitted."""
        vectors, coverage, _ = features
        clusters = nearest_centre(self.project(features), self.centres)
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

    def predict(
        self,
        clips: pd.DataFrame,
        embeddings: Floats | None,
        known: pd.DataFrame | None = None,
        on_parsed: Callable[[Rows, ParsedCaptions], None] | None = None,
    ) -> pd.DataFrame:
        """For each clip: `cluster` (-1 without a usable word), `novelty`, and its near-duplicate group.

        `known` holds those that were predicted before, indexed by their positions. `on_parsed` gets each
        batch that `scene` parses, with its positions, so that other readers need not parse it again.
        """
        is_left = np.ones(len(clips), bool)
        is_left[[] if known is None else known.index] = False
        left = np.flatnonzero(is_left)
        clips_per_byte = len(clips) / max(caption_column_of(clips).nbytes, 1)
        batch_size = min(math.ceil(_BYTES_PER_BATCH * clips_per_byte), _MOST_CLIPS_PER_BATCH)

        def predict_batch(start: int) -> pd.DataFrame:
            rows = left[start : start + batch_size]
            span = slice(rows[0], rows[-1] + 1)
            vectors = None if embeddings is None else embeddings[span]
            share_parse = on_parsed and partial(on_parsed, rows)
            features = self.vectorise(clips.iloc[span], vectors, rows - rows[0], share_parse)
            return self.predict_features(features).set_axis(rows)

        # On a few batches, threads spend more on waiting for the GIL than they save.
        threads = min(usable_cores(), _MOST_THREADS, 1 + len(left) // _CLIPS_PER_THREAD)
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as workers:
            # Even one worker would grow a heap of its own, where this thread has memory to reuse.
            map_batches = workers.map if threads > 1 else map
            batches = [known, *map_batches(predict_batch, range(0, len(left), batch_size))]
        return pd.concat([batch for batch in batches if batch is not None]).sort_index().set_axis(clips.index)

    def predict_features(self, features: Features) -> pd.DataFrame:
        """`predict`, from what `vectorise` gives."""
        vectors, coverage, _ = features
        points = self.project(features)
        similarity = coverage * (vectors @ self.directions.T).max(axis=1)
        scale = max(self.typical_similarity - self.novel_similarity, 1e-6)
        # SimHash: near-duplicates fall on the same side of each of a few random hyperplanes.
        hashed = project(vectors, self.mean, self.word_axes) if self.word_axes.size else points
        planes = np.random.RandomState(0).standard_normal(((hashed.shape or (0, 0))[1], _SIMHASH_BITS))
        simhash = (hashed @ planes > 0) @ (1 << np.arange(_SIMHASH_BITS, dtype=np.int16))
        cluster = np.where(np.isnan(similarity), -1, nearest_centre(points, self.centres))
        novelty = np.maximum((self.typical_similarity - similarity) / scale, 0).round(4)
        return pd.DataFrame({"cluster": cluster, "novelty": novelty, NEAR_DUPLICATE_GROUP: simhash})

    @cached_property
    def _matcher(self) -> TagMatcher:
        return TagMatcher(restore_tags(self.taxonomy))
