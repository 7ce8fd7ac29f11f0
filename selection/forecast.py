"""Ask the pilots what any number of clips would do, without selecting."""

from collections.abc import Mapping

from .methods.method import Method, find_method
from .pilots.given import GivenPilots, PilotsSource
from .scaling.fit import Forecast
from .scaling.forecaster import Outlook


def forecast(
    pilots: PilotsSource,
    clips: Mapping[str, int],
    *,
    method: str | Method = "default",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> dict[str, Forecast]:
    """The gain in `score` and in each sub-score, from adding these clips of each domain to the base set."""
    fit = find_method(method).require_fit()
    given = GivenPilots.open(pilots, None, score_column)
    lower_is_better |= given.lower_is_better
    if given.folder:
        score_column = given.folder.rule.score_column
    trainings = given.trainings([str(domain) for domain in clips])
    outlook = Outlook(trainings, fit, lower_is_better, score_column)
    return {measure: outlook.forecast(clips, measure) for measure in ("score", *outlook.sub_scores)}
