"""The fitted model that puts a caption into a cluster, and says how novel it is."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ...common.cores import usable_cores
from ...drives.domain_table import LOOKALIKE
from ...drives.sampling import Rows
from ..captions import caption_text, has_letters
from ..text.terms import find_terms
from ..text.tfidf import Floats, Vectors, normalise, paper_vectors, word_vectors
from .kmeans import nearest_centre
from .projection import project

_NOVEL_QUANTILE = 0.03
"""The share of ordinary new clips that fit badly enough to count as novel."""
_BATCH_SIZE = 10_000
_FOLDS = 10
_SIMHASH_BITS = 12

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
            return word_vectors(*find_terms(text), self.vocabulary, self.idf)
        return paper_vectors(text, self.vocabulary, self.idf), np.where(has_letters(text), 1.0, np.nan)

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
        return pd.DataFrame(
            {
                "cluster": np.where(np.isnan(similarity), -1, nearest_centre(points, self.centres)),
                "novelty": np.maximum((self.typical_similarity - similarity) / scale, 0).round(4),
                LOOKALIKE: (points @ planes > 0) @ (1 << np.arange(_SIMHASH_BITS, dtype=np.int16)),
            }
        )

    def _project(self, vectors: Vectors) -> Vectors:
        return project(vectors, self.mean, self.axes) if self.axes.size else vectors
