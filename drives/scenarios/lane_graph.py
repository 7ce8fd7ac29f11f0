"""What the formats leave unsaid about lanes: which run side by side, form a block or lie in a junction.

It is all derived from the centrelines. Only Waymo lists neighbours, and those include cross traffic.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import scipy  # It loads a submodule on first use, so commands on other drives do not wait for these.
from numpy.typing import NDArray

from ..scene import Floats
from .scenario import wrap

Indices = NDArray[np.int64]

_SIDE_BY_SIDE_METRES = 5.0
_SAME_DIRECTION = np.radians(20)
_CROSSING_METRES = 1.0
_CROSSING_ANGLE = np.radians(30)
_TURN = np.radians(30)
_LONGEST_CONNECTOR_METRES = 60.0
_BLOCK_SHARE = 0.8


class Segments(NamedTuple):
    """The S segments of all centrelines, each at most a metre long."""

    lanes: Indices
    middles: Floats
    """(S, 2)."""
    headings: Floats
    lengths: Floats


def split_into_segments(centrelines: Sequence[Floats]) -> Segments:
    starts, ends = (np.concatenate([line[part] for line in centrelines]) for part in (np.s_[:-1], np.s_[1:]))
    lanes = np.repeat(np.arange(len(centrelines)), [len(line) - 1 for line in centrelines])
    dx, dy = (ends - starts).T
    return Segments(lanes, (starts + ends) / 2, np.arctan2(dy, dx), np.hypot(dx, dy))


def measure_alongside(segments: Segments) -> "scipy.sparse.csr_array":
    """[i, j] is how many metres of lane i have lane j next to them, running in the same direction."""
    lanes, middles, headings, lengths = segments
    pairs = scipy.spatial.KDTree(middles).query_pairs(_SIDE_BY_SIDE_METRES, output_type="ndarray")
    pairs = pairs[lanes[pairs[:, 0]] != lanes[pairs[:, 1]]]
    pairs = pairs[np.abs(wrap(headings[pairs[:, 0]] - headings[pairs[:, 1]])) < _SAME_DIRECTION]
    own, other = np.concatenate([pairs, pairs[:, ::-1]]).T
    dx, dy = (middles[other] - middles[own]).T
    is_abreast = np.abs(dx * np.cos(headings[own]) + dy * np.sin(headings[own])) <= 0.55 * lengths[other]
    count = int(lanes[-1]) + 1
    own, other_lanes = np.divmod(np.unique((own * count + lanes[other])[is_abreast]), count)
    return scipy.sparse.coo_array((lengths[own], (lanes[own], other_lanes)), shape=(count, count)).tocsr()


def infer_connectors(
    segments: Segments, successors: Sequence[list[int]], signalled: Collection[int]
) -> NDArray[np.bool_]:
    """The lanes with a light, and the short ones that cross a lane, or fork from or merge with a turn."""
    lanes, middles, headings, lengths = segments
    count = len(successors)
    first, second = scipy.spatial.KDTree(middles).query_pairs(_CROSSING_METRES, output_type="ndarray").T
    crosses = np.abs(np.sin(headings[first] - headings[second])) > np.sin(_CROSSING_ANGLE)
    crosses &= lanes[first] != lanes[second]
    is_connector = np.isin(np.arange(count), lanes[np.concatenate([first[crosses], second[crosses]])])

    bends = np.where(lanes[1:] == lanes[:-1], wrap(np.diff(headings)), 0.0)
    is_turn = np.abs(np.bincount(lanes[1:], bends, count)) > _TURN
    predecessors: list[list[int]] = [[] for _ in range(count)]
    for lane, following in enumerate(successors):
        for successor in following:
            predecessors[successor].append(lane)
    for siblings in (*successors, *predecessors):
        if len(siblings) > 1 and is_turn[siblings].any():
            is_connector[siblings] = True

    is_connector &= np.bincount(lanes, lengths) < _LONGEST_CONNECTOR_METRES
    is_connector[list(signalled)] = True
    return is_connector


def group_into_blocks(
    alongside: "scipy.sparse.csr_array", lengths: Floats, is_connector: NDArray[np.bool_]
) -> Indices:
    """Each lane's block: the lanes of its kind that run side by side for most of both their lengths."""
    pairs = alongside.tocoo()
    own, other = pairs.row, pairs.col
    joins = pairs.data > _BLOCK_SHARE * np.maximum(lengths[own], lengths[other])
    joins &= is_connector[own] == is_connector[other]
    links = scipy.sparse.coo_array((np.ones(joins.sum()), (own[joins], other[joins])), shape=pairs.shape)
    return scipy.sparse.csgraph.connected_components(links, directed=False)[1]
