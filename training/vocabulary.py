"""The candidate trajectories: (K, 40, 3) rear-axle poses in the ego frame, at 0.1, 0.2, ..., 4.0 s."""

import logging
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from ..drives.scene import FUTURE_FRAMES, Floats

logger = logging.getLogger(__name__)

Vocabulary = NDArray[np.float32]
POSES = 40
AT_FRAMES = slice(POSES // FUTURE_FRAMES - 1, None, POSES // FUTURE_FRAMES)
"""The poses that fall on a log's frames: 0.5, 1.0, ..., 4.0 s."""
_LENGTH_SCALES = np.array([0.6, 0.8, 1.0, 1.2])
_TURN_SCALES = np.array([0.6, 1.0, 1.6, -0.6, -1.0, -1.6])
# A metre to the side leaves the lane, and a metre ahead hardly matters.
_AXIS_WEIGHTS = np.array([1.0, 2.0, 5.0])
_POINTS_PER_CLUSTER, _MIN_POINTS = 10, 20_000
_MAX_METRES = 1000.0


def cluster_futures(futures: Floats, size: int) -> Vocabulary:
    """K-means on (N, 8, 3) logged futures.

    Fine-tuning cannot add candidates, and a base set has few turns and speeds. So the futures are
    augmented: mirrored, made slower and faster, and made to turn less and more.
    """
    from scipy.interpolate import CubicSpline
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    choices = (len(futures), len(_LENGTH_SCALES), len(_TURN_SCALES))
    order = np.random.default_rng(0).permutation(math.prod(choices))
    future, length, turn = np.unravel_index(order[: max(_POINTS_PER_CLUSTER * size, _MIN_POINTS)], choices)
    variants = (
        _augment(futures[future], _LENGTH_SCALES[length, None], _TURN_SCALES[turn, None]) * _AXIS_WEIGHTS
    )
    # Repeats would spend clusters on standing still and cruising.
    points = np.unique(variants.reshape(len(variants), -1).round(2).astype(np.float32), axis=0)
    if len(points) > size:
        with threadpool_limits(1):  # Threads would add up in an order that varies between runs.
            points = KMeans(size, random_state=0).fit(points).cluster_centers_
    elif len(points) < size:
        logger.warning(f"The clips give only {len(points):,} distinct trajectories, not {size:,}. Add clips.")
    from_origin = np.pad(points.reshape(-1, FUTURE_FRAMES, 3) / _AXIS_WEIGHTS, ((0, 0), (1, 0), (0, 0)))
    spline = CubicSpline(np.linspace(0, 1, FUTURE_FRAMES + 1), from_origin, axis=1)
    return np.ascontiguousarray(spline(np.linspace(0, 1, POSES + 1)[1:]), np.float32)


def _augment(futures: Floats, lengths: Floats, turns: Floats) -> Floats:
    """Scale each future's distances and headings, and lay it out again so that it can still be driven."""
    steps, headings = np.diff(futures[..., 0] + 1j * futures[..., 1], prepend=0), futures[..., 2]
    halfway = headings - np.diff(headings, prepend=0) / 2
    places = (lengths * steps * np.exp(1j * (abs(turns) - 1) * halfway)).cumsum(axis=1)
    return np.stack([np.real(places), np.sign(turns) * np.imag(places), turns * headings], axis=-1)


def read_vocabulary(path: Path) -> Vocabulary:
    fix = (
        f"Give a .npy array of shape (K, {POSES}, 3): x, y and heading at 0.1 to 4 s, in metres and radians."
    )
    try:
        with path.open("rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the vocabulary {path}: {error}. {fix}") from error
    if array.shape[1:] != (POSES, 3) or not len(array) or array.dtype.kind not in "fiu":
        raise InputError(f"The vocabulary {path} is {array.dtype} of shape {array.shape}. {fix}")
    if not (np.abs(array) <= _MAX_METRES).all():
        raise InputError(f"The vocabulary {path} has NaN, or a value beyond ±{_MAX_METRES:,.0f}. {fix}")
    return np.ascontiguousarray(array, np.float32)
