"""A clip's marginal gain: its difficulty, with a redundancy penalty for each similar clip already picked.

Gains only fall as picks are added, as in submodular selection. docs/method.md has the equations.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ...drives.grouping import Rows, drive_ids
from .difficulty import impute_scores
from .features import Features, Floats, Matrix

# The kernel's squared bandwidth, as a share of the mean squared distance between clips. Two captions of one
# scene differ far more than a planner's features of it do.
_CAPTION_BANDWIDTH, _VECTOR_BANDWIDTH = 0.6, 0.25
_WIDEST_COLUMN = 4  # in median standard deviations
NEAR_DUPLICATE = 0.7  # a similarity
_ZERO, _ONE, _JUST_OVER_ONE = np.float32(0), np.float32(1), np.float32(1.001)

_BLOCK, _LAST_BLOCK = 256, 2048
_FINALISTS = 1 / 16
_PAIRS_AT_ONCE = 1 << 22
_AXIS_SAMPLE = 96


class MarginalGains(NamedTuple):
    """Each array has a row for each pool clip. A gain is NaN if the clip's score is unknown."""

    initial: Floats
    """Before any pick."""
    in_domain: Floats
    """When its turn comes, if only its own domain is picked from."""
    points: list[Matrix]
    """For each kind of features, the clips that are compared by it."""
    source: NDArray[np.intp]
    """Which of `points` has the clip, or -1."""
    point: Rows
    """Its row there."""
    original: Rows
    """The first of its near-duplicates, which may be itself."""


# These matrices are too small to gain from threads, which stall badly on a busy machine.
@threadpool_limits.wrap(limits=1, user_api="blas")
def compute_gains(
    pool: pd.DataFrame,
    order: Rows,
    scores: Floats,
    domain: NDArray[np.intp],
    columns: Sequence[str],
    to_difficulty: Callable[[Floats], Floats],
) -> tuple[MarginalGains, float | None]:
    """Each clip's gains, and the rank correlation of most predicted scores. `order` is shuffled."""
    sources = {name: Features(pool, name, order) for name in columns if name in pool}
    scores, correlation = impute_scores(scores[order], sources, pd.factorize(drive_ids(pool))[0][order])
    initial, in_domain = np.full((2, len(pool)), np.nan)
    source, point = np.full((2, len(pool)), -1)
    original = np.arange(len(pool))
    gains, waiting = MarginalGains(initial, in_domain, [], source, point, original), ~np.isnan(scores)
    if not waiting.any():
        return gains, None
    difficulty = to_difficulty(scores)
    initial[order] = in_domain[order] = difficulty**1.5  # as for a clip that is like no other
    for features in sources.values():
        if len(rows := np.flatnonzero(waiting & features.known)):
            waiting[rows], clips = False, order[rows]
            if (points := scale_to_kernel(features.points(rows), features.is_text)) is not None:
                found = _greedy_in_domains(points, difficulty[rows], domain[clips])
                initial[clips], in_domain[clips], first = found
                original[clips] = clips[first]
                source[clips], point[clips] = len(gains.points), np.arange(len(rows))
                gains.points.append(points)
    return gains, correlation


def scale_to_kernel(points: Matrix, is_text: bool) -> Matrix | None:
    """In place, so that the kernel's support has a radius of 1. None if the points do not differ."""
    bandwidth = _CAPTION_BANDWIDTH if is_text else _VECTOR_BANDWIDTH
    points -= points.mean(axis=0, dtype=float).astype(np.float32)
    spreads = np.sqrt(np.einsum("ij,ij->j", points, points, dtype=float) / len(points))
    if not spreads.any():
        return None
    # A column in other units, such as a speed beside an embedding, must not drown the rest.
    allowed = np.minimum(spreads, _WIDEST_COLUMN * np.median(spreads[spreads > 0]))
    points *= np.float32(
        allowed / np.where(spreads, spreads, 1) / np.sqrt(bandwidth * 2 * (allowed**2).sum())
    )
    return points


def _greedy_in_domains(
    points: Matrix, difficulty: Floats, domain: NDArray[np.intp]
) -> tuple[Floats, Floats, Rows]:
    """Each clip's initial gain, its gain in its domain's own greedy order, and its first near-duplicate.

    A large pool is cut into blocks of neighbours. As in distributed greedy selection, the best of all blocks
    then go through another round, since similarity spans blocks.
    """
    initial, gain, original = _greedy(points, difficulty, domain, np.arange(len(points)), is_first_round=True)
    finalists = len(points)
    while finalists > _LAST_BLOCK:
        finalists = max(int(finalists * _FINALISTS), _LAST_BLOCK)
        rows = np.sort(np.argpartition(-gain, finalists)[:finalists])
        again = _greedy(points, initial, domain, rows, is_first_round=False)[1]
        gain[rows] = np.minimum(gain[rows], again[rows])
    return initial, gain, original


def partition(points: Matrix, rows: Rows, size: int) -> list[Rows]:
    """`rows` in sorted parts of at most `size`, by median splits on the principal axis (a PCA tree)."""
    parts = [rows]
    while len(parts[-1]) > size:
        parts = [half for part in parts for half in _bisect(points, part)]
    return [np.sort(part) for part in parts]


def factor_distances(points: Matrix) -> tuple[Matrix, Matrix]:
    """For (..., size, width) points, two matrices whose product is 1 less the squared distances."""
    points = points - points[..., :1, :]
    lengths = np.einsum("...j,...j->...", points, points)[..., None]
    ones = np.ones_like(lengths)
    left, right = (2 * points, 1 - lengths, ones), (points, ones, -lengths)
    return np.concatenate(left, axis=-1), np.concatenate(right, axis=-1).mT


def apply_kernel(closeness: Matrix) -> Matrix:
    """The biweight kernel, in place: 1 between copies, falling to 0 at a distance of 1."""
    return np.square(closeness.clip(_ZERO, _ONE, out=closeness), out=closeness)


def redundancy_penalty(similarity: Matrix) -> Matrix:
    """What a pick adds to a clip's redundancy. That starts at 1, and its square divides the gain."""
    return similarity / (_JUST_OVER_ONE - similarity)


def _blocks(points: Matrix, rows: Rows) -> NDArray[np.intp]:
    """(blocks, size) rows, padded with -1."""
    parts = partition(points, rows, _BLOCK if len(rows) > _LAST_BLOCK else _LAST_BLOCK)
    blocks = np.full((len(parts), max(map(len, parts))), -1)
    for block, part in zip(blocks, parts, strict=True):
        block[: len(part)] = part
    return blocks


def _bisect(points: Matrix, rows: Rows) -> tuple[Rows, Rows]:
    sample = points[rows[:: max(1, len(rows) // _AXIS_SAMPLE)]]
    sample -= sample.mean(axis=0)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(3):  # power iteration
        axis = sample.dot(axis).dot(sample)
        axis /= max(math.sqrt(axis.dot(axis)), 1e-30)
    order = np.argpartition(points.take(rows, axis=0) @ axis, len(rows) // 2)
    return rows[order[: len(rows) // 2]], rows[order[len(rows) // 2 :]]


def _greedy(
    points: Matrix, value: Floats, domain: NDArray[np.intp], among: Rows, is_first_round: bool
) -> tuple[Floats, Floats, Rows]:
    """One round of `_greedy_in_domains`. Many blocks take their steps together."""
    initial, gain = np.zeros((2, len(points) + 1))
    blocks, original = _blocks(points, among), np.arange(len(points) + 1)
    together = max(1, _PAIRS_AT_ONCE // blocks.shape[1] ** 2)
    for rows in np.split(blocks, range(together, len(blocks), together)):
        similarity = apply_kernel(np.matmul(*factor_distances(points.take(rows, axis=0))))
        left, own = np.where(rows >= 0, value[rows], 0).astype(np.float32), domain[rows].astype(np.int32)
        if is_first_round:
            # Density weighting: a hard clip among other hard clips gains more than an isolated one.
            left *= np.sqrt((similarity @ left[..., None])[..., 0])
            original[rows] = np.take_along_axis(rows, (similarity > NEAR_DUPLICATE).argmax(axis=2), axis=1)
        initial[rows] = left
        each, redundancy = np.arange(len(rows)), np.ones_like(left)
        for _ in range(rows.shape[1]):
            now = left / np.square(redundancy)
            best = now.argmax(axis=1)
            gain[rows[each, best]], left[each, best] = now[each, best], -1
            redundancy += redundancy_penalty(similarity[each, best] * (own == own[each, best, None]))
    return initial[:-1], gain[:-1], original[:-1]
