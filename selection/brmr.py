"""BRMR, the budget ratio to match random: the clips that a method needs for random's score, as a share."""

from typing import NamedTuple

import numpy as np

from .curves import Floats


class Needed(NamedTuple):
    clips: float
    """NaN where the base model already has the score, so that there is nothing to match."""
    is_reached: bool
    """If not, `clips` is the largest budget tried, and a lower bound."""


def budget_to_reach(target: float, base: float, budgets: Floats, scores: Floats) -> Needed:
    """The first crossing of straight lines from (0, base) through the scores at rising budgets."""
    if not target > base:
        return Needed(np.nan, is_reached=True)
    if not (scores >= target).any():
        return Needed(float(budgets[-1]), is_reached=False)
    after = int(np.argmax(scores >= target)) + 1
    around = slice(after - 1, after + 1)
    return Needed(float(np.interp(target, np.r_[base, scores][around], np.r_[0, budgets][around])), True)
