"""How much a clip adds to those picked before it: its difficulty, lessened by each pick that is like it."""

import math

import numpy as np
from numpy.typing import NDArray

from ...drives.sampling import Rows
from ..scaling.curves import Floats
from .features import Matrix

_BLOCK = 256
_LAST_BLOCK = 2048
_PAIRS_AT_ONCE = 1 << 22
_FINALISTS = 1 / 16
_AXIS_SAMPLE = 96
_WIDEST_COLUMN = 4
_COPY = 0.7
_NONE, _ALL, _PAST_ALL = np.float32(0), np.float32(1), np.float32(1.001)
# Clips that are driven perfectly still differ in how alike they are.
_LEAST_DIFFICULTY = 0.015


def tamed(scores: Floats) -> Floats:
    """The outer hundredths drawn in, in their order: one wild loss must not flatten the rest."""
    low, high = np.nanquantile(scores, 0.01, method="higher"), np.nanquantile(scores, 0.99, method="lower")
    if not high > low:
        return scores
    inner = scores.clip(low, high)
    return inner + (scores - inner) / (1 + 4 * np.abs(scores - inner) / (high - low))


def difficulty_of(scores: Floats) -> Floats:
    """From about 0 for the best score to about 1 for the worst."""
    scores = tamed(scores)
    shortfall = np.nanmax(scores) - scores
    # Rounding removes the last bits, in which scores of 0 to 1 and of 0 to 100 differ.
    return (shortfall / (np.nanmax(shortfall) or 1)).round(6) + _LEAST_DIFFICULTY


def scaled(points: Matrix, reach: float) -> Matrix | None:
    """In place, so that clips are alike within a distance of 1. None if the points do not differ.

    `reach` is that distance squared, as a share of the mean squared distance between any two.
    """
    points -= points.mean(axis=0, dtype=float).astype(np.float32)
    spreads = np.sqrt(np.einsum("ij,ij->j", points, points, dtype=float) / len(points))
    if not spreads.any():
        return None
    # A column in other units, such as a speed beside an embedding, must not drown the rest.
    allowed = np.minimum(spreads, _WIDEST_COLUMN * np.median(spreads[spreads > 0]))
    points *= np.float32(allowed / np.where(spreads, spreads, 1) / np.sqrt(reach * 2 * (allowed**2).sum()))
    return points


def worth_in_domain(
    points: Matrix, difficulty: Floats, domain: NDArray[np.intp]
) -> tuple[Floats, Floats, Rows]:
    """Each clip's worth alone, its worth in its domain's own greedy order, and its first near-duplicate.

    A large pool is cut into blocks of neighbours. The best of all blocks then meet again, as their
    likeness spans blocks.
    """
    alone, worth, original = _greedy(points, difficulty, domain, np.arange(len(points)), is_first_round=True)
    rivals = len(points)
    while rivals > _LAST_BLOCK:
        rivals = max(int(rivals * _FINALISTS), _LAST_BLOCK)
        rows = np.sort(np.argpartition(-worth, rivals)[:rivals])
        again = _greedy(points, alone, domain, rows, is_first_round=False)[1]
        worth[rows] = np.minimum(worth[rows], again[rows])
    return alone, worth, original


def neighbourhoods(points: Matrix, rows: Rows, size: int) -> list[Rows]:
    """`rows` in sorted parts of at most `size`, by halving along the widest direction."""
    parts = [rows]
    while len(parts[-1]) > size:
        parts = [half for part in parts for half in _halves(points, part)]
    return [np.sort(part) for part in parts]


def nearness_factors(points: Matrix) -> tuple[Matrix, Matrix]:
    """For (..., size, width) points, two matrices whose product is 1 less the squared distances."""
    points = points - points[..., :1, :]
    lengths = np.einsum("...j,...j->...", points, points)[..., None]
    ones = np.ones_like(lengths)
    left, right = (2 * points, 1 - lengths, ones), (points, ones, -lengths)
    return np.concatenate(left, axis=-1), np.concatenate(right, axis=-1).mT


def likeness_of(nearness: Matrix) -> Matrix:
    """In place: 1 between copies, falling to 0 at a distance of 1."""
    return np.square(nearness.clip(_NONE, _ALL, out=nearness), out=nearness)


def crowding_by(likeness: Matrix) -> Matrix:
    """What a pick adds to the crowding of a clip. Worth is divided by the square of the crowding."""
    return likeness / (_PAST_ALL - likeness)


def _blocks(points: Matrix, rows: Rows) -> NDArray[np.intp]:
    """(blocks, size) rows, padded with -1."""
    parts = neighbourhoods(points, rows, _BLOCK if len(rows) > _LAST_BLOCK else _LAST_BLOCK)
    blocks = np.full((len(parts), max(map(len, parts))), -1)
    for block, part in zip(blocks, parts, strict=True):
        block[: len(part)] = part
    return blocks


def _halves(points: Matrix, rows: Rows) -> tuple[Rows, Rows]:
    sample = points[rows[:: max(1, len(rows) // _AXIS_SAMPLE)]]
    sample -= sample.mean(axis=0)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(3):
        axis = sample.dot(axis).dot(sample)
        axis /= max(math.sqrt(axis.dot(axis)), 1e-30)
    order = np.argpartition(points.take(rows, axis=0) @ axis, len(rows) // 2)
    return rows[order[: len(rows) // 2]], rows[order[len(rows) // 2 :]]


def _greedy(
    points: Matrix, value: Floats, domain: NDArray[np.intp], among: Rows, is_first_round: bool
) -> tuple[Floats, Floats, Rows]:
    """One round of `worth_in_domain`. Many blocks take their steps together."""
    alone, worth = np.zeros((2, len(points) + 1))
    blocks, original = _blocks(points, among), np.arange(len(points) + 1)
    together = max(1, _PAIRS_AT_ONCE // blocks.shape[1] ** 2)
    for rows in np.split(blocks, range(together, len(blocks), together)):
        likeness = likeness_of(np.matmul(*nearness_factors(points.take(rows, axis=0))))
        left, own = np.where(rows >= 0, value[rows], 0).astype(np.float32), domain[rows].astype(np.int32)
        if is_first_round:
            # A failure that recurs is worth more than a freak.
            left *= np.sqrt((likeness @ left[..., None])[..., 0])
            original[rows] = np.take_along_axis(rows, (likeness > _COPY).argmax(axis=2), axis=1)
        alone[rows] = left
        each, crowding = np.arange(len(rows)), np.ones_like(left)
        for _ in range(rows.shape[1]):
            now = left / np.square(crowding)
            best = now.argmax(axis=1)
            worth[rows[each, best]], left[each, best] = now[each, best], -1
            crowding += crowding_by(likeness[each, best] * (own == own[each, best, None]))
    return alone[:-1], worth[:-1], original[:-1]
