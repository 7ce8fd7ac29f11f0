"""A selection, and what it is expected to gain at this budget and at others."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common import display
from ..common.errors import InputError, pluralise
from .forecast import AddedClips, Forecaster
from .scaling.fit import Forecast
from .scaling.least_squares import LeastSquaresFit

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


@dataclass(frozen=True)
class TargetMatch:
    """How a selection matches the example clips that it was made for.

    Attributes:
        examples: How many there are.
        features: The column values, tags and words that set them apart from the pool.
        in_pool: How many pool clips are like them.
        picked: How many of those were picked.
    """

    examples: int
    features: list[str]
    in_pool: int
    picked: int

    def findings(self, budget: int) -> list[str]:
        lines = [
            f"Target: {pluralise(self.examples, 'example')}, set apart by {', '.join(self.features)}.",
            f"Like the target: {pluralise(self.in_pool, 'pool clip')}, and {self.picked:,} of the picks.",
        ]
        if self.picked < budget:
            lines.append(f"The other {budget - self.picked:,} are the nearest that were left to pick.")
        return [*lines, "There is no forecast for a target, since pilots measure whole domains."]


@dataclass(frozen=True, repr=False)
class Selection:
    """The clips that `select` picked. With pilots, it also forecasts what they and other budgets would gain.

    Attributes:
        table: The clips in the order picked: `clip_id`, `domain`, `rank` from 1, and their own columns.
        available: The number of pool clips in each domain.
        picks: The domain of every pick, as a position in `available`. It goes on beyond the budget.
        method: The method's name.
        ranking: How clips were ranked, in words.
        rank_correlation: Spearman's, of predicted and true scores on held-out drives, if any was predicted.
        forecaster: The fits to the pilots. None without pilots.
        pilot_ranking: How the pilots' clips were ranked, if their folder says.
        ranking_name: The default method's ranking, as `ranking=` takes it.
        ranking_reason: Why it was chosen.
        follows_curves: Whether the pilots' curves decided the allocation.
        lacks_pilots: Whether the domains share evenly because no pilots were given.
        tags: How many picks have each tag that had a floor or a cap.
        target_match: How the picks match `target_clips`, if those were given.
    """

    table: pd.DataFrame
    available: dict[str, int]
    picks: NDArray[np.intp]
    method: str
    ranking: str
    rank_correlation: float | None = None
    forecaster: Forecaster | None = None
    pilot_ranking: str | None = None
    ranking_name: str | None = None
    ranking_reason: str | None = None
    follows_curves: bool = False
    lacks_pilots: bool = False
    tags: dict[str, int] = field(default_factory=dict)
    target_match: TargetMatch | None = None

    @property
    def allocation(self) -> dict[str, int]:
        """Clips picked from each domain."""
        return self.allocation_at(len(self.table))

    @cached_property
    def gain(self) -> Forecast | None:
        """The forecast gain over the base model, with its 90% interval. None without pilots."""
        return self.forecaster and self.forecast()

    @cached_property
    def gain_over_random(self) -> Forecast | None:
        """The forecast lead over as many random clips. None unless the pilots have a random control."""
        return self.forecaster and self.forecaster.over_random(self.allocation, self.available)

    @property
    def harm(self) -> str | None:
        """A warning, if the pilots say that these clips lower the score."""
        advice = "Before you train on them, check their labels, and that the base pilot trained as long."
        if self.forecaster and self.forecaster.choice.is_last_resort:
            return (
                "The pilots lost to the base model: the hardest clips lower the score. This is a random "
                "sample instead, and the forecast, which is of the hardest, does not hold for it. To test "
                "other rankings, give `pilot` a `budget=`."
            )
        if self.forecaster and self.forecaster.all_lose:
            advice += " If the scores are losses, give `lower_is_better=True`." * (
                self.forecaster.direction > 0
            )
            return (
                f"Every pilot lost to the base model, so these clips are likely to lower the score. {advice}"
            )
        if self.gain and self.gain.mean < 0:
            return f"These clips are forecast to lower the score. {advice}"
        return None

    def allocation_at(self, budget: int) -> dict[str, int]:
        counts = np.bincount(self.picks[:budget], minlength=len(self.available))
        return dict(zip(self.available, counts.tolist(), strict=True))

    def forecast(self, clips: AddedClips | None = None, measure: str = "score") -> Forecast:
        """The gain in the score or a sub-score, from this selection or from other `clips` of each domain."""
        return self._forecaster.forecast(self.allocation if clips is None else clips, measure)

    def by_budget(self) -> dict[int, Forecast]:
        """The gain and its interval, from an eighth of this budget to four times it."""
        budgets = np.unique(np.ceil(len(self.table) * np.array(_BUDGET_STEPS)).clip(1, len(self.picks)))
        return {budget: self.forecast(self.allocation_at(budget)) for budget in map(int, budgets)}

    def budget_for(self, score: float) -> Target:
        """The least budget whose forecast reaches `score`, with a 90% interval."""
        if not np.isfinite(score):
            raise InputError(f"The target is {score}. Give a score in the pilots' units.")
        wanted = self._forecaster.direction * (score - self._forecaster.base_score)
        probes = [0, *map(int, np.unique(np.geomspace(1, len(self.picks), _TARGET_PROBES).round()))]
        forecasts = [self.forecast(self.allocation_at(budget)) for budget in probes]

        def first(end: str) -> int | None:
            # Harmful domains come last, so the gain may fall again. The probes find its first rise.
            def reaches(budget: int) -> bool:
                return getattr(self.forecast(self.allocation_at(budget)), end) >= wanted

            after = next((i for i, gain in enumerate(forecasts) if getattr(gain, end) >= wanted), None)
            return after and bisect_left(range(probes[after]), True, lo=probes[after - 1], key=reaches)

        return Target(score, first("mean"), first("high"), first("low"))

    def summary(self) -> pd.DataFrame:
        """A row a domain: its pool, its share, and with pilots what that share would gain on its own."""
        summary = pd.DataFrame({"pool": self.available, "picked": self.allocation}).rename_axis("domain")
        if self.forecaster:
            gains = [asdict(self.forecast({domain: clips})) for domain, clips in self.allocation.items()]
            summary = summary.join(pd.DataFrame(gains, summary.index).rename(columns={"mean": "gain"}))
        return summary.reset_index()

    def findings(self) -> list[str]:
        """The ranking and its reason, then the forecast and its caveats, as sentences."""
        lines = [f"Ranking: {self.ranking_name}, because {self.ranking_reason}."] if self.ranking_name else []
        if self.lacks_pilots:
            lines.append("No pilots, so the budget is split evenly over the domains.")
        if self.target_match:
            lines += self.target_match.findings(len(self.table))
        if self.tags:
            lines.append(f"Picks by tag: {', '.join(f'{tag} {n:,}' for tag, n in self.tags.items())}.")
        if not (forecaster := self.forecaster):
            return lines
        if self.tags:
            lines.append("The forecast counts the clips of each domain, and takes no account of their tags.")
        if (
            self.pilot_ranking not in (None, self.ranking)
            and self.ranking_name not in forecaster.choice.controls.gains
        ):
            option = f"ranking={self.ranking_name!r}" if self.ranking_name else f"method={self.method!r}"
            lines.append(
                f"The method {self.method} took {self.ranking}, but the pilots took {self.pilot_ranking}. "
                f"Their curves may not hold. To match, run `pilot` in a new folder with `{option}`."
            )
        lines.append(f"Forecast gain over the base model, with a 90% interval: {self.gain}.")
        if self.gain_over_random and (self.gain_over_random.low or self.gain_over_random.high):
            lines.append(f"Forecast gain over as many random clips: {self.gain_over_random}.")
        fit = forecaster.fit()
        source = "assumed, as only more seeds or sizes can measure it" if fit.noise_is_assumed else "inferred"
        lines.append(f"Pilot noise of {fit.noise:.2g} is {source}.")
        if not self.follows_curves:
            lines.append(f"{forecaster.explain_fallback()}, so the budget is split as without pilots.")
        elif not (fit.falls_back or forecaster.domains_differ):
            lines.append("The pilots cannot tell the domains apart. More seeds or larger pilots would help.")
        return lines

    def to_dict(self) -> dict[str, Any]:
        """What `select --json` prints."""
        plain = {
            "allocation": self.allocation,
            "gain": self.gain and asdict(self.gain),
            "available": self.available,
            "method": self.method,
            "ranking": self.ranking,
            "ranking_name": self.ranking_name,
            "ranking_reason": self.ranking_reason,
            "pilot_ranking": self.pilot_ranking,
            "rank_correlation": self.rank_correlation,
        }
        if self.tags:
            plain["tags"] = self.tags
        if self.target_match:
            plain["target_match"] = asdict(self.target_match)
        if not (forecaster := self.forecaster):
            return plain
        fit = forecaster.fit()
        domains = {
            name: forecaster.gains({name: n}) | forecaster.curve(name, min(2 * n, self.available[name]))
            for name, n in self.allocation.items()
        }
        if isinstance(fit, LeastSquaresFit):
            plain["curves"] = {name: asdict(curve) for name, curve in fit.curves.items()}
        return {
            "harm": self.harm,
            **plain,
            "gain_over_random": self.gain_over_random and asdict(self.gain_over_random),
            "controls": forecaster.choice.controls.gains,
            "follows_curves": self.follows_curves,
            **forecaster.gains(self.allocation),
            "base_score": forecaster.base_score,
            "noise": fit.noise,
            "domains_differ": forecaster.domains_differ,
            "domains": domains,
            "by_budget": [
                {"budget": n, "gain": asdict(gain), "allocation": self.allocation_at(n)}
                for n, gain in self.by_budget().items()
            ],
        }

    @property
    def _forecaster(self) -> Forecaster:
        if self.target_match:
            raise InputError("A selection for example clips has no forecast. Select without them for one.")
        if not self.forecaster:
            raise InputError("A forecast needs `pilots=`, and a method that uses pilots.")
        return self.forecaster

    def __repr__(self) -> str:
        table = self.summary().to_string(index=False, float_format="{:+.3g}".format)
        title = f"{pluralise(len(self.table), 'clip')}, {self.ranking}"
        return "\n".join(filter(None, [self.harm, title, table, *self.findings()]))

    def _repr_html_(self) -> str:
        rows = (
            {
                "Domain": domain,
                "Pool": self.available[domain],
                "Picked": clips,
                "Share of budget": display.share(clips, len(self.table)),
                "Gain on its own": self.forecast({domain: clips}) if self.forecaster and clips else None,
            }
            for domain, clips in self.allocation.items()
        )
        title = f"{pluralise(len(self.table), 'clip')}, {self.ranking}"
        return display.card(title, self.harm, display.table(rows), display.lines(self.findings()))
