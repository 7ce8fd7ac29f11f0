"""What the pilots say that more clips would do, for the score and for each sub-score."""

import logging
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, some_of
from ..common.files import StrPath
from ..tables.epdms import SUB_SCORES
from ..tables.io import HasTable, read_table
from ..tables.rows import numbers
from ..tables.schema import find_column
from .allocation import apportion
from .choice import RankingChoice
from .methods.method import Method, find_method
from .pilots.given import GivenPilots, PilotsSource
from .pool import Pool, refuse_run
from .ranking.scores import RANDOM, RankingRule
from .scaling.controls import Controls
from .scaling.fit import Estimate, Fit, Floats, Forecast, Trainings
from .scaling.outliers import drop_diverged, score_range, screen_typos

logger = logging.getLogger(__name__)

AddedClips = Mapping[str, int] | pd.Series | pd.DataFrame | HasTable | StrPath
"""A number of clips for each domain, or the clips themselves: a selection, or a table with `domain`."""

_SURE, _CLEAR, _LIKELY = 0.99, 0.95, 0.85
_COMPARED_SIZES = (1, 1 / 4, 4)  # in large pilots
_WORTHWHILE = {True: 0.02, False: 0.05}  # of what an even split gains, by whether the difference is clear
_OTHER_UNITS = 20
_CURVE_POINTS = 17


def forecast(
    pilots: PilotsSource,
    clips: AddedClips,
    *,
    method: str | Method = "default",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> dict[str, Forecast]:
    """The gain in `score` and in each sub-score, from adding these clips of each domain to the base set."""
    method = find_method(method)
    method.require_fit()
    given = GivenPilots.open(refuse_run(pilots), None, score_column)
    rule = given.folder.rule if given.folder else RankingRule(False, score_column=score_column)
    rule = replace(rule, lower_is_better=lower_is_better or given.lower_is_better)
    counts = _count_by_domain(clips)
    forecaster = Forecaster(given.trainings(counts), method, rule)
    return {measure: forecaster.forecast(counts, measure) for measure in ("score", *forecaster.sub_scores)}


def _count_by_domain(clips: Any) -> dict[str, int]:
    if isinstance(clips, str | os.PathLike):
        clips = read_table(clips, "selection", ["domain"])
    if not isinstance(refuse_run(clips), pd.Series | pd.DataFrame):
        clips = getattr(clips, "table", clips)
    if isinstance(clips, pd.DataFrame) and "domain" in clips and "clips" not in clips:
        clips = clips["domain"].value_counts()
    if not isinstance(clips, Mapping | pd.Series):
        raise InputError("Give a selection to forecast, or clips by domain, as in {'night': 1000}.")
    if wrong := [n for _, n in clips.items() if not (isinstance(n, Real) and 0 <= float(n) < np.inf)]:
        raise InputError(f"Cannot forecast {wrong[0]} clips. Give a number, 0 or more.")
    return {str(domain): count for domain, count in clips.items()}


class Forecaster:
    """Fits each column of the pilots when it is first asked for, and forecasts from those fits."""

    def __init__(
        self,
        trainings: Trainings,
        method: Method,
        rule: RankingRule,
        ranking: str | None = None,
        pool: Pool | None = None,
    ) -> None:
        """`ranking` overrides the pilots' choice. `pool` has the clips that could be picked, if any are."""
        self.direction, self._fit_type = -1 if rule.lower_is_better else 1, method.require_fit()
        self._rule, self._pool_size, fit = rule, len(pool.clips) if pool else np.inf, self._fit_type
        has_scores = rule.by_score or not pool
        self.choice = choice = RankingChoice.of(trainings, rule, ranking, method.chooses_ranking, has_scores)
        self._method = method.with_ranking(choice.ranking) if method.chooses_ranking else method
        # A control that lost may lie any distance below the others. One that counts is screened with them.
        trainings, is_piloted = choice.trainings, np.isin(choice.trainings.rankings, ["", choice.piloted])
        counted = np.isin(trainings.rankings, [choice.ranking, RANDOM])
        counted |= ~np.isin(np.arange(len(counted)), choice.controls.rows) | is_piloted
        if fit.drops_diverged:
            sound = drop_diverged(trainings.only(is_piloted), self.direction).results.index
            counted &= ~is_piloted | trainings.results.index.isin(sound)
        trainings = trainings.only(counted)
        # Mixed pilots can confirm an outlier, even if the fit does not use them.
        self._all, self._columns = trainings, dict[str, Floats]()
        self._used = (trainings.domains_added <= 1) | fit.uses_mixtures
        if not self._used.all():
            logger.info("The published fit does not use mixed pilots.")
        self._used &= np.isin(trainings.rankings, ["", choice.piloted])
        self.trainings = trainings.only(self._used)
        if self.trainings.clips.empty:
            raise InputError("The published fit needs pilots of single domains. Leave out `method=`.")
        self._fits: dict[str, Fit] = {}
        self._controls: dict[str, Controls] = {}
        self._is_base = self.trainings.domains_added == 0
        self.base_score = self.direction * self._base("score")
        self.sub_scores = [n for n in SUB_SCORES if n in trainings.results and self._is_complete(n)]
        """NAVSIM's sub-scores that the base model and every domain have."""

    def forecast(self, clips: AddedClips, measure: str = "score") -> Forecast:
        """The gain in `measure` from adding these clips of each domain to the base set."""
        clips = _count_by_domain(clips)
        if unknown := [domain for domain in clips if domain not in self.trainings.clips]:
            known = some_of(self.trainings.clips, 30)
            raise InputError(f"The pilots have no domain {some_of(unknown)}. They have {known}.")
        estimate = self.fit(measure).gain(clips)
        if self.choice.ranking != self.choice.piloted:
            lead = self._lead(self.choice.piloted, sum(clips.values()), measure)
            estimate = estimate if lead is None else Estimate(estimate.draws + lead)
        return Forecast.of(estimate, *self._gain_range(measure))

    def over_random(self, clips: Mapping[str, int], available: Mapping[str, int]) -> Forecast | None:
        """The gain over as many random clips of the pool `available`. None without a random control, or if
        every pilot lost: the curves then say little of other mixtures.
        """
        total = sum(clips.values())
        if (
            self.all_lose
            or not self._fit_type.uses_mixtures
            or (lead := self._lead(RANDOM, total, "score")) is None
        ):
            return None
        ours, random = (self.fit().gain(own).draws for own in (clips, apportion(available, total)))
        if self.choice.ranking == RANDOM and (ours != random).any():
            # A random ranking has no lead, but its one sample is as lucky or unlucky as a pilot's.
            lead = self.fit().noise * np.random.default_rng(4).standard_normal(len(lead))
        return Forecast.of(Estimate(ours - random + lead), -np.inf, np.inf)

    @property
    def all_lose(self) -> bool:
        """Whether every pilot and control scored worse than the base model, on average over its seeds."""
        given = self.choice.trainings
        gains = self.direction * (given.results["score"] - self.base_score)
        means = gains.groupby([given.designs, given.rankings]).transform("mean")
        return bool((means[given.domains_added > 0] < 0).all())

    def gains(self, clips: Mapping[str, int]) -> dict[str, Any]:
        """`forecast` of the score and of every sub-score, as plain values."""
        sub_scores = {name: vars(self.forecast(clips, name)) for name in self.sub_scores}
        return {"gain": vars(self.forecast(clips)), "sub_scores": sub_scores}

    def fit(self, measure: str = "score") -> Fit:
        if measure not in self._fits:
            self._fits[measure] = self.fit_of({measure: 1})
        return self._fits[measure]

    def fit_of(self, weights: Mapping[str, float]) -> Fit:
        """A fit to a weighted sum of the pilots' columns."""
        if not np.isfinite(list(weights.values())).all() or not any(weights.values()):
            raise InputError("The weights must be numbers, and not all 0.")
        if lacking := [name for name in weights if not self._is_complete(name)]:
            raise InputError(
                f"The pilots have no {some_of(lacking)} for the base model and every domain. "
                f"They have {', '.join(['score', *self.sub_scores])}."
            )
        levels = [np.nanmax(np.abs(self._values(name))) for name in weights]
        if max(levels) > _OTHER_UNITS * min(levels):
            logger.warning(
                f"{some_of(weights, 10)} seem to be in different units. Weights apply to them as they are."
            )
        total = np.sum([weight * self._values(name) for name, weight in weights.items()], axis=0)
        return self._fit_type(self.trainings.only(~np.isnan(total)), total[~np.isnan(total)])

    def allocate(
        self, pool: Pool, weights: Mapping[str, float] | None = None
    ) -> tuple[NDArray[np.intp] | None, bool]:
        """The domain of every pick, and whether the curves decided that. If not, it is as without pilots."""
        weights = {"score" if n == self._rule.score_column else n: w for n, w in (weights or {}).items()}
        fit = self.fit_of(weights) if weights else self.fit()
        if not self.choice.is_last_resort and (
            not fit.falls_back or (self.tells_domains_apart(fit) if weights else self.domains_differ)
        ):
            return fit.allocate(pool.available), True
        return self._method.allocate(pool), False

    @cached_property
    def domains_differ(self) -> bool:
        return self.tells_domains_apart(self.fit())

    def tells_domains_apart(self, fit: Fit) -> bool:
        """Whether one domain is likely better than another, and by enough to matter once gains overlap."""
        domains, size = self.trainings.clips.columns.tolist(), round(self.trainings.pilot_size)

        if len(domains) == 1 or not fit.explains_mixture:
            return len(domains) == 1

        def chance_at(share: float) -> float:
            gains = np.array([fit.gain({name: math.ceil(share * size)}).draws for name in domains])
            order = gains.mean(axis=1).argsort()
            return float((gains[order[-1]] > gains[order[0]]).mean())

        chance = max(map(chance_at, _COMPARED_SIZES))
        if chance < _LIKELY or not fit.falls_back:
            return chance >= _SURE
        if chance >= _SURE and self.trainings.domains_added.max() == 1:
            return True
        picks = fit.allocate(dict.fromkeys(domains, 4 * size))

        def is_worthwhile(each: int) -> bool:
            counts = np.bincount(picks[: each * len(domains)], minlength=len(domains)).tolist()
            fitted = fit.gain(dict(zip(domains, counts, strict=True))).draws.mean()
            even = fit.gain(dict.fromkeys(domains, each)).draws.mean()
            return bool(fitted - even > _WORTHWHILE[chance >= _CLEAR] * abs(even))

        return is_worthwhile(size) or is_worthwhile(math.ceil(size / 4))

    def explain_fallback(self) -> str:
        """Why the curves do not decide the allocation."""
        if self.choice.is_last_resort or not (self.trainings.domains_added == 1).any():
            return "No pilot of a single domain has finished with this ranking"
        if not self.fit().explains_mixture:
            return "The domains gained more together than their own pilots explain"
        return "The pilots cannot tell the domains apart by enough to matter"

    def curve(self, domain: str, most: int) -> dict[str, Any]:
        """A domain's own gain up to `most` clips or its largest pilot, with what its pilots measured."""
        added = self.trainings.clips[domain].to_numpy()
        alone = (added > 0) & (self.trainings.domains_added == 1)
        sizes = np.unique(np.linspace(0, 1, _CURVE_POINTS) ** 2 * max(most, added.max()) // 1).astype(int)
        gains = self._values("score")[alone] - self.direction * self.base_score
        return {
            "curve": [{"clips": size, **vars(self.forecast({domain: size}))} for size in sizes.tolist()],
            "pilots": [
                {"clips": n, "gain": g} for n, g in zip(added[alone].tolist(), gains.tolist(), strict=True)
            ],
        }

    def _lead(self, other: str, clips: int, measure: str) -> Floats | None:
        """Draws of the chosen ranking's lead over `other`, if controls measured both."""
        if not {self.choice.ranking, other} <= self.choice.controls.gains.keys():
            return None
        controls = self._controls_of(measure)
        if not {self.choice.ranking, other} <= controls.gains.keys():
            return None
        return controls.lead(self.choice.ranking, other, clips, self._pool_size)

    def _controls_of(self, measure: str) -> Controls:
        """Fitted once a measure, with the noise that the domains' pilots show."""
        if measure not in self._controls:
            given = self.choice.trainings
            column = str(find_column(given.results.columns, measure))
            direction = 1 if column in SUB_SCORES else self.direction
            values = direction * numbers(given.results, column, given.where)
            noise = self.fit(measure).noise if (self.trainings.domains_added == 1).any() else 0.0
            self._controls[measure] = Controls(given, values, self._rule.is_epdms, noise)
        return self._controls[measure]

    def _values(self, measure: str) -> Floats:
        """The measure for each training, screened for typos, and signed so that higher is better."""
        results = self.trainings.results
        column = find_column(results.columns, measure)
        if column is None:
            return np.full(len(results), np.nan)
        if column not in self._columns:
            direction = 1 if column in SUB_SCORES else self.direction
            values = numbers(self._all.results, column, self._all.where)
            name = self._rule.score_column if column == "score" else column
            values = screen_typos(self._all, values, self._used, name, direction, column == "score")
            self._columns[column] = direction * values
        return self._columns[column][self._used]

    def _gain_range(self, measure: str) -> tuple[float, float]:
        """The gains that take the base model to the ends of the measure's range. A loss has none."""
        column = str(find_column(self.trainings.results.columns, measure))
        if self.direction < 0 and column not in SUB_SCORES:
            return -np.inf, np.inf
        low, high = score_range(
            self._rule.score_column if column == "score" else column, self._values(measure)
        )
        return low - self._base(measure), max(0, high - self._base(measure))

    def _base(self, measure: str) -> float:
        return float(np.nanmean(self._values(measure)[self._is_base]))

    def _is_complete(self, measure: str) -> bool:
        measured = self.trainings.only(np.isfinite(self._values(measure)))
        return measured.clips.shape[1] == self.trainings.clips.shape[1] and 0 in measured.domains_added
