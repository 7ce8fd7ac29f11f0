"""A selection, and what it is expected to gain at this budget and at others."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common import display
from ..common.errors import InputError, counted
from .scaling.fit import Forecast
from .scaling.forecaster import Outlook
from .scaling.least_squares import PaperFit

_BUDGET_STEPS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
_TARGET_PROBES = 40


@dataclass(frozen=True)
class Target:
    """The budget whose forecast reaches a score, and those at which the interval's ends do. None is never."""

    score: float
    budget: int | None
    low: int | None
    high: int | None

    def __str__(self) -> str:
        if self.high == 0:
            return f"The base model already scores better than {self.score:g}."
        if self.low is None:
            return f"No budget from this pool is likely to reach a score of {self.score:g}."
        needed, most = ("more than this pool" if n is None else f"{n:,}" for n in (self.budget, self.high))
        return f"Clips needed for a score of {self.score:g}: {needed} (90% interval {self.low:,} to {most})."


@dataclass(frozen=True, repr=False)
class Selection:
    table: pd.DataFrame
    """The clips in the order picked: `clip_id`, `domain`, `rank` from 1, and their own columns."""
    available: dict[str, int]
    """Pool clips in each domain."""
    picks: NDArray[np.intp]
    """The domain of every pick, as a position in `available`. It goes on beyond the budget."""
    method: str
    ranking: str
    rank_correlation: float | None = None
    """Of predicted and true scores on held-out drives, if any clip's score had to be predicted."""
    outlook: Outlook | None = None
    """None without pilots."""
    pilot_ranking: str | None = None
    """How the pilots were ranked, if their folder says."""

    @property
    def allocation(self) -> dict[str, int]:
        """Clips picked from each domain."""
        return self.allocation_at(len(self.table))

    @cached_property
    def gain(self) -> Forecast | None:
        return self.outlook and self.forecast()

    def allocation_at(self, budget: int) -> dict[str, int]:
        counts = np.bincount(self.picks[:budget], minlength=len(self.available))
        return dict(zip(self.available, counts.tolist(), strict=True))

    def forecast(self, clips: Mapping[str, int] | None = None, measure: str = "score") -> Forecast:
        """The gain in the score or a sub-score, from this selection or from other `clips` of each domain."""
        return self._outlook.forecast(self.allocation if clips is None else clips, measure)

    def by_budget(self) -> dict[int, Forecast]:
        """The gain and its interval, from an eighth of this budget to four times it."""
        budgets = np.unique(np.ceil(len(self.table) * np.array(_BUDGET_STEPS)).clip(1, len(self.picks)))
        return {budget: self.forecast(self.allocation_at(budget)) for budget in map(int, budgets)}

    def budget_for(self, score: float) -> Target:
        if not np.isfinite(score):
            raise InputError(f"The target is {score}. Give a score in the pilots' units.")
        wanted = self._outlook.direction * (score - self._outlook.base_score)
        probes = [
            0,
            *np.unique(np.geomspace(1, len(self.picks), _TARGET_PROBES).round()).astype(int).tolist(),
        ]
        forecasts = [self.forecast(self.allocation_at(budget)) for budget in probes]

        def first(end: str) -> int | None:
            # Harmful domains come last, so the gain may fall again. The probes find its first rise.
            def reaches(budget: int) -> bool:
                return getattr(self.forecast(self.allocation_at(budget)), end) >= wanted

            after = next(
                (i for i, forecast in enumerate(forecasts) if getattr(forecast, end) >= wanted), None
            )
            return after and bisect_left(range(probes[after]), True, lo=probes[after - 1], key=reaches)

        return Target(score, first("mean"), first("high"), first("low"))

    def summary(self) -> pd.DataFrame:
        """A row a domain: its pool, its share, and with pilots what that share would gain on its own."""
        summary = pd.DataFrame({"pool": self.available, "picked": self.allocation}).rename_axis("domain")
        if self.outlook:
            gains = [asdict(self.forecast({domain: clips})) for domain, clips in self.allocation.items()]
            summary = summary.join(pd.DataFrame(gains, summary.index).rename(columns={"mean": "gain"}))
        return summary.reset_index()

    def findings(self) -> list[str]:
        if not self.outlook:
            return []
        fit = self.outlook.fit()
        source = "assumed, as only more seeds or sizes can measure it" if fit.noise_is_assumed else "inferred"
        alike = "The pilots cannot tell the domains apart. More seeds or larger pilots would help."
        unlike = (
            f"The method {self.method} took {self.ranking}, but the pilots took {self.pilot_ranking}. "
            f"Their curves may not hold. To match, run `pilot` in a new folder with `method={self.method!r}`."
        )
        return [
            *([] if self.pilot_ranking in (None, self.ranking) else [unlike]),
            f"Forecast gain over the base model, with a 90% interval: {self.gain}.",
            f"Pilot noise of {fit.noise:.2g} is {source}.",
            *([] if self.outlook.domains_differ else [alike]),
        ]

    def to_dict(self) -> dict[str, Any]:
        """What `select --json` prints."""
        plain = {
            "allocation": self.allocation,
            "gain": self.gain and asdict(self.gain),
            "available": self.available,
            "method": self.method,
            "ranking": self.ranking,
            "pilot_ranking": self.pilot_ranking,
            "rank_correlation": self.rank_correlation,
        }
        if not (outlook := self.outlook):
            return plain
        fit = outlook.fit()
        domains = {
            name: outlook.gains({name: clips}) | outlook.curve(name, min(2 * clips, self.available[name]))
            for name, clips in self.allocation.items()
        }
        return {
            **plain,
            **outlook.gains(self.allocation),
            "base_score": outlook.base_score,
            "noise": fit.noise,
            "domains_differ": outlook.domains_differ,
            "domains": domains,
            "by_budget": [
                {"budget": n, "gain": asdict(gain), "allocation": self.allocation_at(n)}
                for n, gain in self.by_budget().items()
            ],
            **(
                {"curves": {d: asdict(c) for d, c in fit.curves.items()}} if isinstance(fit, PaperFit) else {}
            ),
        }

    @property
    def _outlook(self) -> Outlook:
        if not self.outlook:
            raise InputError("A forecast needs `pilots=`, and a method that uses pilots.")
        return self.outlook

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, float_format="{:+.3g}".format)
        return "\n".join([f"{counted(len(self.table), 'clip')}, {self.ranking}", table, *self.findings()])

    def _repr_html_(self) -> str:
        rows = (
            {
                "Domain": domain,
                "Pool": self.available[domain],
                "Picked": clips,
                "Share of budget": display.share(clips, len(self.table)),
                "Gain on its own": self.forecast({domain: clips}) if self.outlook and clips else None,
            }
            for domain, clips in self.allocation.items()
        )
        title = f"{counted(len(self.table), 'clip')}, {self.ranking}"
        return display.card(title, display.table(rows), display.lines(self.findings()))
