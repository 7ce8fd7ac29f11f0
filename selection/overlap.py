"""How much less domains give together than apart. One mixed pilot cannot tell why, so three causes are kept.

A domain alone always gives its own curve. A strength of 0 means that gains add.
"""

from collections.abc import Callable

import numpy as np

from .curves import Floats

_STRENGTHS = np.array([-0.15, 1e-6, 0.08, 0.17, 0.28, 0.42, 0.6, 0.8, 1.0])
# The paper's sums are 15 to 29% above what its four cities gave together.
OVERLAP_CHANCES = np.tile([0.02, 0.24, 0.18, 0.18, 0.15, 0.11, 0.07, 0.035, 0.015], 3)
"""For each cause and strength, before any mixed pilot is seen."""
_PLENTY = 4.0


def joint_gains(solo: Callable[[Floats], Floats], sizes: Floats) -> Floats:
    """(draws, overlaps) gains from `sizes` of all domains at once. `solo` gives (draws, domains) apart."""
    gains = solo(sizes)
    helpful = np.maximum(gains, 1e-12)
    total, harm = helpful.sum(axis=1), (gains - helpful).sum(axis=1)

    # A share of what a domain teaches, the others teach too.
    repeated = total - np.outer(_STRENGTHS, total - (helpful**2).sum(axis=1) / total)

    # Other domains' clips move a domain along its own curve.
    crowds = sizes + np.outer(np.maximum(_STRENGTHS, 0) ** 2, sizes.sum() - sizes)
    crowded = [solo(crowd) @ (sizes / np.maximum(crowd, 1e-12)) for crowd in crowds]

    # All domains mend the same failures, of which there are only so many.
    failures = np.maximum(solo(np.maximum(sizes, _PLENTY)), 1e-12).sum(axis=1) / _STRENGTHS[:, None]
    limited = failures * (1 - (1 - helpful / failures[..., None]).prod(axis=2))
    return np.concatenate([repeated + harm, crowded, limited + harm]).T
