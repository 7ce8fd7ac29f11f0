"""What every fit to the pilots offers, and the forecast that it makes within the score's range."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from ...tables.epdms import SUB_SCORES
from .curves import Floats
from .trainings import Trainings

_TOPS = (1.0, 100.0)
_ROUNDING = 1e-6


def score_range(column: str, values: Floats) -> tuple[float, float]:
    """0 to 1 or 0 to 100, if the column's name and all its values allow. Higher values are better."""
    if (column in SUB_SCORES or re.search("score|pdms", column.lower())) and np.nanmin(values) >= 0:
        for top in _TOPS:
            if np.nanmax(values) <= top * (1 + _ROUNDING):
                return 0.0, top
    return -np.inf, np.inf


class Estimate(NamedTuple):
    draws: Floats
    point: float | None = None
    """The forecast, if it is not the mean of the draws."""


@dataclass(frozen=True)
class Forecast:
    """The gain over the base model in the pilots' units, with a 90% interval. Positive is better."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: Estimate, least: float, most: float) -> Self:
        """`least` and `most` are the gains that would take the score to the ends of its range."""
        draws = estimate.draws.clip(least, most)
        low, high = np.quantile(draws, [0.05, 0.95]).tolist()
        mean = float(np.clip(draws.mean() if estimate.point is None else estimate.point, least, most))
        return cls(mean + 0.0, min(low, mean) + 0.0, max(high, mean) + 0.0)

    def __str__(self) -> str:
        decimals = max(0, 2 - math.floor(math.log10(max(abs(self.low), abs(self.high)) or 1)))
        return f"{self.mean:+.{decimals}f} ({self.low:+.{decimals}f} to {self.high:+.{decimals}f})"


class Fit(Protocol):
    """Scaling curves, fitted to pilots."""

    uses_mixtures: ClassVar[bool]
    """Whether it learns from pilots that add several domains at once."""
    drops_diverged: ClassVar[bool]
    """Whether a pilot that is far worse than all others is left out, as a failed training."""

    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        """`scores` has a number for each training, where higher is better."""

    @property
    def noise(self) -> float:
        """The standard deviation of one pilot's score."""
        ...

    @property
    def noise_is_assumed(self) -> bool:
        """The pilots were too few for this fit to measure it."""
        ...

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        """From training on these clips of each domain together."""
        ...

    def picks(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        """The domain of each pick, as a position in `available`, until none is left."""
        ...
