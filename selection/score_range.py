"""The range of EPDMS and its sub-scores, which no forecast leaves."""

import re

import numpy as np

from ..drives.epdms_formula import SUB_SCORES
from .curves import Floats

_TOPS = (1.0, 100.0)
_ROUNDING = 1e-6


def score_range(column: str, values: Floats) -> tuple[float, float]:
    """0 to 1 or 0 to 100, if the column's name and all its values allow. Higher values are better."""
    if (column in SUB_SCORES or re.search("score|pdms", column.lower())) and np.nanmin(values) >= 0:
        for top in _TOPS:
            if np.nanmax(values) <= top * (1 + _ROUNDING):
                return 0.0, top
    return -np.inf, np.inf
