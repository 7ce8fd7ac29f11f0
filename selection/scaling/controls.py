"""What the controls say of the rankings. Controls are pilots that differ only in how their clips are ranked.

A ranking's effect is its lead over a random sample. The model is Bayesian linear regression, with a level for
each design and seed. Effects are in units of the largest change from the base that a control measured.
"""

import numpy as np
import pandas as pd

from ..ranking.scores import BLEND, HARDEST, RANDOM, VARIED
from .fit import DRAWS, Floats, Trainings, grow, variance_of_mean

ASSUMED_NOISE = 0.2
"""The deviation of one training's score, as a share of the best gain, until seeds measure it."""
_LEAST_GAIN = 0.3  # Harm says little of the noise, but counts for this much where nothing gains more.
_ASSUMED_FREEDOM = 3

# Means and deviations. EPDMS's failures come from a simulator and are mostly avoidable, whereas the worst
# values of another score are often noise or wrong labels.
_HARDEST_PRIOR = {True: (0.4, 0.35), False: (-0.2, 0.8)}
_OTHER_PRIOR = (0.05, 0.25)
_HARDEST_IN_BLEND = 0.1  # the share of that effect that the blend has too
_RANKINGS: tuple[str, ...] = (HARDEST, BLEND, VARIED, RANDOM)


class Controls:
    """`values` has a number for each training, where higher is better. NaN is left out.

    `noise` is the deviation of one training, if other pilots measured it. It includes the luck of a
    pilot's clips, so with it a lead is that of the rankings, and without it that of these very clips.
    """

    def __init__(self, trainings: Trainings, values: Floats, is_epdms: bool, noise: float = 0.0) -> None:
        rows = pd.DataFrame({"ranking": trainings.rankings, "design": trainings.designs})
        rows = rows.assign(seed=trainings.seeds, clips=trainings.clips.sum(axis=1).to_numpy(), value=values)
        base = rows["value"][rows["clips"] == 0].mean()
        rows = rows[(rows["ranking"] != "") & rows["value"].notna()]
        rows = rows[rows.groupby(["design", "seed"])["ranking"].transform("nunique") > 1]
        self.rows = rows.index.to_numpy()
        """Positions among the trainings."""
        self.gains: dict[str, float] = (rows.groupby("ranking")["value"].mean() - base).to_dict()
        """For each ranking that has a control, what that gained over the base. Empty without controls."""
        if rows.empty:
            return
        self.clips = round(rows["clips"].mean())
        unit = float((rows["value"] - base).abs().max()) or 1.0
        table = pd.DataFrame({name: rows["ranking"] == name for name in _RANKINGS}, dtype=float)
        # Rounding removes the last bits, in which scores of 0 to 1 and of 0 to 100 differ.
        table["value"] = ((rows["value"] - base) / unit).round(7)
        groups = table.groupby([rows["design"], rows["seed"]])
        centred = (table - groups.transform("mean")).to_numpy()
        is_shared = noise > 0 and trainings.is_planned
        repeats = groups.ngroups / rows["design"].nunique() if is_shared else 1
        noise = round(noise / unit, 7) or ASSUMED_NOISE * max(table["value"].max(), _LEAST_GAIN)
        mean, draws = _draw_effects(centred[:, :-1], centred[:, -1], groups.ngroups, repeats, noise, is_epdms)
        self._means = dict(zip(_RANKINGS, mean, strict=True))
        self._effects = dict(zip(_RANKINGS, unit * draws.T, strict=True))

    def best(self) -> str | None:
        """The ranking of the highest posterior mean."""
        return max(self.gains, key=lambda name: self._means[name], default=None)

    def chance_of_best(self, ranking: str) -> float:
        others = np.max([self._effects[name] for name in self.gains], axis=0)
        return float((self._effects[ranking] >= others).mean())

    def lead(self, ranking: str, other: str, clips: float, pool: float = np.inf) -> Floats:
        """Draws of how much more `ranking` gains than `other`, with so many clips of a `pool`."""
        if not clips:
            return np.zeros(DRAWS)
        # With the whole pool, every ranking gives the same clips.
        unpicked = max(0, 1 - clips / pool) / max(0.5, 1 - self.clips / pool)
        return (self._effects[ranking] - self._effects[other]) * grow(clips / self.clips) * unpicked


def _draw_effects(
    design: Floats, values: Floats, groups: int, repeats: float, noise: float, is_epdms: bool
) -> tuple[Floats, Floats]:
    """The posterior mean and draws of each of `_RANKINGS`. Both arrays are centred within the groups.

    Each control has so many `repeats` on the same clips.
    """
    fitted, _, rank, _ = np.linalg.lstsq(design, values)
    freedom, squares = len(values) - groups - rank, np.square(values - design @ fitted).sum()
    variance = (_ASSUMED_FREEDOM * noise**2 + squares) / (_ASSUMED_FREEDOM + freedom)
    if repeats > 1 and freedom:
        variance = max(variance, repeats * variance_of_mean(noise, np.sqrt(squares / freedom), repeats))

    prior_mean, prior_sd = np.array([_HARDEST_PRIOR[is_epdms], _OTHER_PRIOR, _OTHER_PRIOR]).T
    to_effects = np.eye(len(_RANKINGS), len(prior_mean))
    to_effects[_RANKINGS.index(BLEND), _RANKINGS.index(HARDEST)] = _HARDEST_IN_BLEND
    design = design @ to_effects
    covariance = np.linalg.inv(np.diag(prior_sd**-2) + design.T @ design / variance)
    mean = covariance @ (prior_mean / prior_sd**2 + design.T @ values / variance)
    draws = np.random.default_rng(2).multivariate_normal(mean, covariance, DRAWS, method="cholesky")
    return to_effects @ mean, draws @ to_effects.T
