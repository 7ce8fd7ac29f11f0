"""How much a clip adds to those picked before it: its difficulty, lessened by each pick that is like it."""

import numpy as np
from numpy.typing import NDArray

from ..drives.sampling import Rows
from .curves import Floats
from .features import Matrix

_BLOCK = 512
_LAST_BLOCK = 2048
_PAIRS_AT_ONCE = 1 << 24
_FINALISTS = 1 / 6
_AXIS_SAMPLE = 256
_WIDEST_COLUMN = 4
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


def worth_in_turn(points: Matrix, difficulty: Floats, reach: float) -> Floats:
    """Each clip's worth when its turn comes, so that sorting by it gives the greedy order.

    Clips count as alike within `reach`, a share of the mean squared distance between any two. A large pool
    is cut into blocks of neighbours. The best of all blocks then meet again, as their likeness spans blocks.
    """
    points = points - points.mean(axis=0, dtype=float).astype(np.float32)
    spreads = np.sqrt(np.einsum("ij,ij->j", points, points, dtype=float) / len(points))
    if not spreads.any():
        return difficulty**1.5
    # A column in other units, such as a speed beside an embedding, must not drown the rest.
    allowed = np.minimum(spreads, _WIDEST_COLUMN * np.median(spreads[spreads > 0]))
    points *= np.float32(allowed / np.where(spreads, spreads, 1) / np.sqrt(reach * 2 * (allowed**2).sum()))
    alone, worth = _greedy(points, difficulty, _blocks(points, np.arange(len(points))), is_first_round=True)
    rivals = len(points)
    while rivals > _LAST_BLOCK:
        rivals = max(int(rivals * _FINALISTS), _LAST_BLOCK)
        rows = np.sort(np.argsort(-worth, kind="stable")[:rivals])
        again = _greedy(points, alone, _blocks(points, rows), is_first_round=False)[1]
        worth[rows] = np.minimum(worth[rows], again[rows])
    return worth


def _blocks(points: Matrix, rows: Rows) -> NDArray[np.intp]:
    """(blocks, size) rows, padded with -1. Halving along the widest direction keeps neighbours together."""
    parts = [rows]
    while len(rows) > _LAST_BLOCK and len(parts[-1]) > _BLOCK:
        parts = [half for part in parts for half in _halves(points, part)]
    blocks = np.full((len(parts), max(map(len, parts))), -1)
    for block, part in zip(blocks, parts, strict=True):
        block[: len(part)] = np.sort(part)
    return blocks


def _halves(points: Matrix, rows: Rows) -> tuple[Rows, Rows]:
    sample = points[rows[:: max(1, len(rows) // _AXIS_SAMPLE)]]
    sample = sample - sample.mean(axis=0)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(3):
        axis = (sample @ axis) @ sample
        axis /= max(np.linalg.norm(axis), 1e-30)
    order = np.argpartition(points[rows] @ axis, len(rows) // 2)
    return rows[order[: len(rows) // 2]], rows[order[len(rows) // 2 :]]


def _greedy(
    points: Matrix, value: Floats, blocks: NDArray[np.intp], is_first_round: bool
) -> tuple[Floats, Floats]:
    """Each clip's worth alone and in its turn. Many blocks take their steps together."""
    alone, worth = np.zeros((2, len(points) + 1))
    together = max(1, _PAIRS_AT_ONCE // blocks.shape[1] ** 2)
    for rows in np.split(blocks, range(together, len(blocks), together)):
        likeness, left = _likeness(points[rows]), np.where(rows >= 0, value[rows], 0).astype(np.float32)
        if is_first_round:
            # A failure that recurs is worth more than a freak.
            left *= np.sqrt((likeness @ left[..., None])[..., 0])
        alone[rows] = left
        each, crowding = np.arange(len(rows)), np.ones_like(left)
        for _ in range(rows.shape[1]):
            now = left / crowding**2
            best = now.argmax(axis=1)
            worth[rows[each, best]], left[each, best] = now[each, best], -1
            alike = likeness[each, best]
            crowding += alike / (1.001 - alike)
    return alone[:-1], worth[:-1]


def _likeness(points: Matrix) -> Matrix:
    """For (blocks, size, width) points: 1 between copies, falling to 0 at a distance of 1."""
    points = points - points[:, :1]
    lengths = np.einsum("bij,bij->bi", points, points)[..., None]
    ones = np.ones_like(lengths)
    nearness = np.dstack([2 * points, 1 - lengths, ones]) @ np.dstack([points, ones, -lengths]).mT
    return np.square(nearness.clip(0, 1, out=nearness), out=nearness)
