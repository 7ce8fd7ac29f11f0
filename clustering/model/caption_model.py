"""The fitted rule that puts a caption into a cluster, and says how badly it fits."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from ...common.cores import usable_cores
from ...drives.domain_table import LOOKALIKE
from ...drives.sampling import Rows
from ..captions import caption_text
from ..text.terms import find_terms
from ..text.tfidf import paper_vectors, word_vectors
from ..vectors import Floats, Vectors, unit_rows
from .kmeans import nearest, project

NOVEL_SHARE = 0.03
"""The share of ordinary new clips that fit badly enough to count as novel."""

_CAPTIONS_AT_ONCE = 10_000
_FOLDS = 10
_LOOKALIKE_BITS = 12


def _unfitted() -> Floats:
    return np.zeros((0, 0))


@dataclass(frozen=True)
class CaptionModel:
    features: str
    """`words`, `paper_terms` or `embeddings`."""
    embedding_model: str | None = None
    """None where the user brings the embeddings."""
    vocabulary: list[str] = field(default_factory=list)
    idf: Floats = field(default_factory=_unfitted)
    mean: Floats = field(default_factory=_unfitted)
    axes: Floats = field(default_factory=_unfitted)
    """Empty for the published recipe, which clusters the features as they are."""
    centres: Floats = field(default_factory=_unfitted)
    directions: Floats = field(default_factory=_unfitted)
    """Each cluster's mean among the full features, at unit length."""
    typical_similarity: float = 1.0
    novel_similarity: float = 0.0

    def vectors(
        self, clips: pd.DataFrame, embeddings: Floats | None, rows: Rows | slice
    ) -> tuple[Vectors, Floats]:
        """Unit vectors, and the share of each caption that they hold: NaN where it has no usable word."""
        if embeddings is not None:
            return embeddings[rows], np.where(embeddings[rows].any(axis=1), 1.0, np.nan)
        text = caption_text(clips, rows)
        if self.features == "words":
            return word_vectors(*find_terms(text), self.vocabulary, self.idf)
        return paper_vectors(text, self.vocabulary, self.idf), all_or_nothing(text)

    def points(self, vectors: Vectors) -> Vectors:
        return project(vectors, self.mean, self.axes) if self.axes.size else vectors

    def with_centres(self, centres: Floats, vectors: Vectors, held: Floats, drives: Rows) -> Self:
        """Finish a fit: learn how similar to a cluster the captions of a drive that it has not seen are."""
        members = np.equal.outer(nearest(self.points(vectors), centres), np.arange(len(centres))).astype(
            float
        )
        directions = unit_rows((vectors.T @ members).T)
        folds = (drives if drives.max() >= _FOLDS else np.arange(len(drives))) % _FOLDS
        similarity = np.zeros(len(folds))
        for fold in np.unique(folds):
            others = members * (folds != fold)[:, None]
            without = np.where(others.any(axis=0)[:, None], unit_rows((vectors.T @ others).T), directions)
            similarity[folds == fold] = (held * (vectors @ without.T).max(axis=1))[folds == fold]
        typical, novel = np.quantile(similarity, [0.5, NOVEL_SHARE]).tolist()
        return replace(
            self,
            centres=centres,
            directions=directions,
            typical_similarity=typical,
            # Where captions are all alike, one changed word should not be a novelty.
            novel_similarity=min(novel, 0.8 * typical),
        )

    def place(
        self, clips: pd.DataFrame, embeddings: Floats | None, known: tuple[Vectors, Floats] | None = None
    ) -> pd.DataFrame:
        """For each clip: `cluster` (-1 without a usable word), `novelty`, and its group of lookalikes.

        `known` is what `vectors` gives for all the clips, if that is at hand.
        """
        width = self.axes.shape[1] or self.centres.shape[1]
        planes = np.random.RandomState(0).standard_normal((width, _LOOKALIKE_BITS))

        def place_some(rows: slice) -> pd.DataFrame:
            vectors, held = (
                (known[0][rows], known[1][rows]) if known else self.vectors(clips, embeddings, rows)
            )
            points = self.points(vectors)
            similarity = held * (vectors @ self.directions.T).max(axis=1)
            return self._placed(points, similarity, planes)

        chunks = [
            slice(start, start + _CAPTIONS_AT_ONCE) for start in range(0, len(clips), _CAPTIONS_AT_ONCE)
        ]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(usable_cores(), 8)) as workers:
            return pd.concat(workers.map(place_some, chunks)).set_axis(clips.index)

    def _placed(self, points: csr_array | Floats, similarity: Floats, planes: Floats) -> pd.DataFrame:
        misfit = (self.typical_similarity - similarity) / max(
            self.typical_similarity - self.novel_similarity, 1e-6
        )
        return pd.DataFrame(
            {
                "cluster": np.where(np.isnan(similarity), -1, nearest(points, self.centres)),
                "novelty": np.maximum(misfit, 0).round(4),
                # Near-duplicates fall on the same side of a dozen random planes.
                LOOKALIKE: (points @ planes > 0) @ (1 << np.arange(_LOOKALIKE_BITS, dtype=np.int16)),
            }
        )


def all_or_nothing(captions: pa.Array) -> Floats:
    """The share of each caption that the published recipe's vectors count as holding."""
    return np.where(has_letters(captions), 1.0, np.nan)


def has_letters(captions: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(pc.fill_null(pc.match_substring_regex(captions, r"\pL"), pa.scalar(False)))
