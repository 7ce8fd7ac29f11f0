"""Savitzky-Golay filters with SciPy's edge handling, rounded to 8 decimals as NAVSIM rounds them."""

import math

import numpy as np

from ..drives.poses import Floats
from .compiling import inlined
from .vehicle import STEP_SECONDS


def savitzky_golay(window: int, degree: int, derivative: int) -> Floats:
    """(window + 1, window) weights: a row for each sample of the window, then one for its very middle.

    The middle of an even window falls between two samples.
    """
    times = (np.arange(window) - (window - 1) / 2) * STEP_SECONDS
    fit = np.linalg.pinv(np.vander(times, degree + 1, increasing=True))
    powers = np.vander(np.append(times, 0.0), degree + 1 - derivative, increasing=True)
    factors = [math.perm(power, derivative) for power in range(derivative, degree + 1)]
    return np.ascontiguousarray((powers * factors) @ fit[derivative:])


SMOOTH = savitzky_golay(8, 2, 0)
JERK = savitzky_golay(15, 2, 1)
YAW_RATE = savitzky_golay(5, 2, 1)


@inlined
def _placement(window: int, sample: int, samples: int) -> tuple[int, int]:
    """Where a sample's window starts, and which row of weights applies."""
    if sample < window // 2:
        return 0, sample
    if sample >= samples - window // 2:
        return samples - window, sample - samples + window
    return sample - (window - 1) // 2, window


@inlined
def filter_batch(weights: Floats, source: Floats, target: Floats, samples: int, count: int) -> None:
    """Filter the first `count` columns of `source` over its first `samples` rows."""
    window = weights.shape[1]
    for sample in range(samples):
        first, row = _placement(window, sample, samples)
        totals = target[sample]
        for slot in range(count):
            totals[slot] = 0.0
        for offset in range(window):
            weight, values = weights[row, offset], source[first + offset]
            for slot in range(count):
                totals[slot] += weight * values[slot]
        for slot in range(count):
            totals[slot] = np.rint(totals[slot] * 1e8) / 1e8


def filter_series(weights: Floats, series: Floats) -> Floats:
    """Filter along the last axis."""
    window, samples = weights.shape[1], series.shape[-1]
    first, rows = np.array([_placement(window, sample, samples) for sample in range(samples)]).T
    return (series[..., first[:, None] + np.arange(window)] * weights[rows]).sum(axis=-1).round(8)
