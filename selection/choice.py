"""Which ranking the pilots support, and which pilots speak for it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from .ranking.scores import BLEND, HARDEST, RANDOM, RankingRule
from .scaling.controls import Controls
from .scaling.fit import Trainings, format_gain

# Curves carry over to another ranking if their own one gained at least this share of what that did.
_CARRIES_OVER = 0.5
_LAST_RESORT = RANDOM, "the pilots of the hardest clips lost to the base"


@dataclass(frozen=True)
class RankingChoice:
    ranking: str
    reason: str
    """Completes "Ranking: hardest, because …"."""
    piloted: str
    """The ranking of the pilots that the curves are fitted to."""
    trainings: Trainings
    """All of them, each with its ranking."""
    controls: Controls

    @classmethod
    def of(
        cls,
        trainings: Trainings,
        rule: RankingRule,
        forced: str | None = None,
        is_open: bool = True,
        has_scores: bool = True,
    ) -> Self:
        """Unless the choice `is_open`, the domains' pilots stand as they are.

        Pilots that do not say how they were ranked count as ranked by the rule's first candidate. A ranking
        by difficulty is chosen only if the caller `has_scores` to rank by.
        """
        scores = trainings.results["score"].to_numpy(float) * (-1 if rule.lower_is_better else 1)
        is_base, stated = trainings.domains_added == 0, trainings.rankings
        rankings = np.where((stated == "") & ~is_base, rule.candidates[0], stated)
        trainings = replace(trainings, results=trainings.results.assign(ranking=rankings))
        controls = Controls(trainings, scores, rule.is_epdms)
        of_domains = np.delete(rankings, [*controls.rows, *np.flatnonzero(is_base)])
        best, clips = controls.best(), trainings.clips.sum(axis=1)
        piloted = str(pd.Series(of_domains).mode()[0] if len(of_domains) else best)

        if not is_open:
            return cls(piloted, "", piloted, trainings, controls)
        if best:
            supported = best, _describe_controls(controls, best)
        elif piloted == HARDEST and np.average(scores, weights=clips) < scores[is_base].mean():
            supported = _LAST_RESORT
        elif piloted in stated:
            supported = piloted, "the pilots were ranked so. No control has tested it against random"
        else:
            supported = None
        is_usable = supported and (has_scores or supported[0] not in (HARDEST, BLEND))
        ranking, reason = choose_ranking(rule, forced, supported if is_usable else None)

        gains = controls.gains
        if ranking in gains and piloted in gains:
            lags = gains[ranking] - gains[piloted] > (1 - _CARRIES_OVER) * abs(gains[ranking])
            piloted = ranking if lags or not len(of_domains) else piloted
        return cls(ranking, reason, piloted, trainings, controls)

    @property
    def is_last_resort(self) -> bool:
        """The pilots' own ranking did harm, and none has tested this one."""
        return (self.ranking, self.reason) == _LAST_RESORT


def choose_ranking(
    rule: RankingRule, forced: str | None, supported: tuple[str, str] | None = None
) -> tuple[str, str]:
    """A ranking and its reason: the forced one, else the one that pilots support, else the rule's own."""
    if forced:
        return forced, "it was asked for"
    return supported or (rule.candidates[0], _explain_untested(rule))


def _explain_untested(rule: RankingRule) -> str:
    if not rule.by_score:
        return "there are no scores"
    if rule.is_epdms:
        return "the scores are EPDMS, whose hardest clips teach most. No control has tested it here"
    return (
        "no control has tested these scores, and their hardest clips may be unpredictable or mislabelled. "
        "`pilot` tests that, and `ranking='hardest'` forces it"
    )


def _describe_controls(controls: Controls, best: str) -> str:
    gains = sorted(controls.gains.items(), key=lambda each: -each[1])
    scale = max(abs(gain) for _, gain in gains)
    measured = ", ".join(f"{name} {format_gain(gain, scale)}" for name, gain in gains)
    doubt = "" if best == gains[0][0] else ", and that difference is within the noise"
    return f"controls of {controls.clips:,} clips gained: {measured}{doubt}"
