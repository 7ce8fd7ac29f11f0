"""What to run next: the ranking that the controls support, and whether more pilots would matter."""

from dataclasses import replace

import numpy as np

from ..common.errors import InputError, some_of
from .choice import RankingChoice
from .forecast import Forecaster
from .methods.method import METHODS
from .pilots.folder import Pilots
from .pilots.given import GivenPilots
from .pool import Pool
from .scaling.fit import DRAWS, Floats, format_gain, variance_of_mean

_PORTIONS = 20
_SURE_OF_RANKING = 0.8
_WORTHWHILE = 0.05  # of the forecast gain
_SEED_SHARE = 0.25  # of a pilot's variance
_SEEDS_AGREE = "More seeds would not help: they agree, and train on the same clips."


def winning_ranking(pilots: Pilots) -> str | None:
    """The ranking that the finished controls support. None without the base and two of them."""
    table = pilots.table[pilots.table["run"].isin(pilots.controls) & pilots.table["score"].notna()]
    if not (table["clips"] == 0).any() or table["run"].nunique() < 3:
        return None
    given = GivenPilots.open(replace(pilots, table=table, failed={}), None, pilots.rule.score_column)
    return RankingChoice.of(given.trainings(()), pilots.rule).controls.best()


def advise(pilots: Pilots, budget: int | None) -> list[str]:
    """Sentences on what finished pilots support at `budget`, and which to run next."""
    if pilots.method != "default":
        return []
    if pilots.table["score"].isna().any():
        return _on_unfinished(pilots)
    pool = pilots.pool
    available = pool.available
    budget = min(budget or pilots.control_size or max(pilots.sizes), sum(available.values()))
    try:
        trainings = GivenPilots.open(pilots, None, pilots.rule.score_column).trainings(available)
        forecaster = Forecaster(trainings, METHODS["default"], pilots.rule)
        forecaster.trainings.require(available)
        return [*_on_ranking(forecaster, pilots), *_on_domains(forecaster, pilots, pool, budget)]
    except InputError as error:
        return [f"`select` will refuse these pilots: {error}"]


def _on_unfinished(pilots: Pilots) -> list[str]:
    is_finished, is_control = pilots.table["score"].notna(), pilots.table["run"].isin(pilots.controls)
    if not pilots.tests_ranking or not (is_finished == is_control).all():
        return []
    if (winner := winning_ranking(pilots)) in (None, pilots.rule.name):
        return []
    return [
        f"Before you train the rest, run `pilot` again with `ranking={winner!r}`, which the controls support."
    ]


def _on_ranking(forecaster: Forecaster, pilots: Pilots) -> list[str]:
    choice, seed = forecaster.choice, _next_seed(forecaster, pilots)
    lines = ["Every pilot lost to the base model, so these clips lower the score."] * forecaster.all_lose
    lines.append(f"Ranking: {choice.ranking}, because {choice.reason}.")
    if not choice.controls.gains:
        lines.append("To test the ranking, add controls: give `budget=`.")
    elif (chance := choice.controls.chance_of_best(choice.ranking)) < _SURE_OF_RANKING:
        remedy = f"Another seed may change that: {seed}." if seed else _SEEDS_AGREE
        lines.append(f"It is best with a chance of {chance:.0%}. {remedy}")
    if choice.piloted != pilots.rule.name and pilots.rule.name:
        lines.append(
            f"The domains' pilots took {pilots.rule}, which did far worse, so they are not used. To compare "
            f"the domains, run `pilot` in a new folder with `ranking={choice.ranking!r}`."
        )
    return lines


def _on_domains(forecaster: Forecaster, pilots: Pilots, pool: Pool, budget: int) -> list[str]:
    available = pool.available
    if len(available) == 1 or not (forecaster.trainings.domains_added == 1).any():
        return []
    if forecaster.choice.is_last_resort:
        return []
    if not forecaster.fit().explains_mixture:
        return [f"{forecaster.explain_fallback()}, so more of those would not change the selection."]
    fit, portion = forecaster.fit(), budget / _PORTIONS
    sizes = np.minimum(portion * np.arange(_PORTIONS + 1), np.array(list(available.values()))[:, None])
    picks, _ = forecaster.allocate(pool)
    counts = np.bincount(np.asarray(picks)[:budget], minlength=len(available))

    # The expected value of perfect information. In each draw, the best allocation takes the best portions.
    thinned = slice(None, None, DRAWS // 200)
    gains = np.array(
        [
            [fit.gain({name: n}).draws[thinned] for n in own]
            for name, own in zip(available, sizes, strict=True)
        ]
    )
    steps = np.where(np.diff(sizes)[..., None] > 0, np.diff(gains, axis=1), -np.inf)
    is_taken = steps >= np.sort(steps.reshape(-1, steps.shape[2]), axis=0)[-_PORTIONS]
    best: Floats = np.where(is_taken & np.isfinite(steps), steps, 0).sum(axis=(0, 1))
    ours = np.sum([fit.gain({name: n}).draws[thinned] for name, n in zip(available, counts, strict=True)], 0)
    # These are sums of the domains' own gains, which overlap.
    joint = fit.gain(dict(zip(available, counts, strict=True))).draws.mean()
    worth = max(0.0, float((best - ours).mean())) * min(1, abs(joint / (ours.mean() or 1)))

    told = "The pilots tell the domains apart" if forecaster.domains_differ else forecaster.explain_fallback()
    opening = (
        f"{told}. At a budget of {budget:,}, knowing every curve would gain "
        f"about {format_gain(worth, 10 * max(worth, fit.noise))} more"
    )
    if worth <= max(fit.noise, _WORTHWHILE * abs(joint)):
        beside = "noise of one training" if worth <= fit.noise else "forecast gain"
        return [
            f"{opening}. That is little beside the {beside}, so more pilots would hardly improve the picks."
        ]
    spread = is_taken.sum(axis=1).std(axis=1)
    unsure = [list(available)[position] for position in np.argsort(-spread, stable=True)[:2]]
    larger = 2 * max(pilots.sizes)
    has_room = larger <= min(budget, np.median(list(available.values())))
    if has_room:
        step = f"Next, run larger pilots: `sizes={larger}`."
    else:
        step = (
            f"Next, run another seed: {seed}." if (seed := _next_seed(forecaster, pilots)) else _SEEDS_AGREE
        )
    return [f"{opening}. The shares of {some_of(unsure)} are least certain. {step}"]


def _next_seed(forecaster: Forecaster, pilots: Pilots) -> str | None:
    """The option that adds a seed. None if little of the error that is left would average out."""
    fit, seeds = forecaster.fit(), len(pilots.seeds)
    left = variance_of_mean(fit.noise, fit.seed_noise, seeds)
    return f"`seeds={max(pilots.seeds) + 1}`" if fit.seed_noise**2 / seeds >= _SEED_SHARE * left else None
