"""Whether a word or tag is more common in some clips than in the rest, beyond chance."""

from statistics import NormalDist

import numpy as np

from .text.tfidf import Floats


def g_test(new: Floats, total: Floats, batch: int, both: int, effect: Floats | float = 1.0) -> Floats:
    """The signed root of G, with Yates' correction, for each feature.

    `total` of `both` clips have the feature, and `new` of those are among the `batch` clips under test.
    `effect` is the design effect: how many times the variance exceeds that of independent clips.
    """
    expected = np.array([total, both - total]) / both * np.array([batch, both - batch])[:, None, None]
    excess = new - expected[0, 0]
    excess = np.sign(excess) * np.maximum(np.abs(excess) - effect / 2, 0)
    observed = expected + np.array([[1, -1], [-1, 1]])[:, :, None] * excess
    g = 2 * (observed * np.log(np.maximum(observed, 1e-9) / np.maximum(expected, 1e-9))).sum(axis=(0, 1))
    return np.sign(excess) * np.sqrt(np.maximum(g, 0) / effect)


def critical_z(false_alarm_rate: float, tests: int | np.integer) -> float:
    """The one-sided threshold for `g_test`, with Bonferroni's correction."""
    return -NormalDist().inv_cdf(false_alarm_rate / max(int(tests), 1))
