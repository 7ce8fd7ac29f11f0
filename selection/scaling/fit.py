"""What a fit of scaling curves takes and gives: the finished pilots in, and draws of the gain out."""

import logging
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import InputError, pluralise, some_of
from ..ranking.scores import DESCRIPTIONS

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]

DRAWS = 2000
NOISE_TO_GAIN = 1 / 3
"""In the paper's tables, seeds differ by about this share of what a pilot's clips gain."""
_TRAINING = "_training"
_MOST_DOMAINS = 2000
_HALF_GROWN, _DRIFT_PER_LOG_SIZE = 0.2, 0.25


@dataclass(frozen=True)
class Trainings:
    """The finished pilots, a row a training, in an order that does not depend on the table's."""

    clips: pd.DataFrame
    """The clips added, with a column a domain. All are 0 for the base model."""
    results: pd.DataFrame
    """`score`, and the table's other columns."""
    where: str
    is_planned: bool = False
    """Whether `pilot` planned them, which gives all seeds of a pilot the same clips."""
    are_finished: bool = True
    """False if any pilot was left out for lack of a score."""

    @classmethod
    def of(cls, table: pd.DataFrame, where: str, is_planned: bool = False) -> Self:
        check_domain_count(table["domain"][table["clips"] > 0].nunique())
        table = _with_training_numbers(table.reset_index(drop=True), where)
        results = table.groupby(_TRAINING).first()
        finished = results.dropna(subset="score")
        if finished.empty:
            raise InputError(
                f"No pilot in {where} has a score yet. Fill in the score column, or put each pilot's result "
                "beside its clip list. Leave out `pilots=` for an even split."
            )
        if len(finished) < len(results):
            unfinished = pluralise(len(results) - len(finished), "unfinished pilot")
            logger.warning(f"Went on without {unfinished} of {where}.")
        added = table[(table["clips"] > 0) & table[_TRAINING].isin(finished.index)]
        clips = added.groupby([_TRAINING, "domain"])["clips"].sum().unstack(fill_value=0)
        clips = clips.reindex(finished.index, fill_value=0)
        if clips.any(axis=1).all():
            raise InputError(f"{where} has no score for the base model. Add it in a row with clips = 0.")
        if clips.empty:
            raise InputError(f"{where} has a score only for the base model. Finish the other pilots.")
        order = np.lexsort([finished["score"], *clips.to_numpy().T])
        are_finished = len(finished) == len(results)
        return cls(pd.DataFrame(clips.iloc[order]), finished.iloc[order], where, is_planned, are_finished)

    @property
    def seeds(self) -> NDArray[np.intp]:
        if "seed" not in self.results:
            return np.zeros(len(self.results), np.intp)
        return pd.factorize(self.results["seed"])[0]

    @property
    def rankings(self) -> NDArray[np.str_]:
        """How each training's clips were ranked. Empty for the base model, and where nothing says."""
        names = self.results.reindex(columns=["ranking"])["ranking"].astype("str").str.strip().str.lower()
        return np.where(names.isin(DESCRIPTIONS) & (self.domains_added > 0), names.fillna(""), "").astype(str)

    @property
    def designs(self) -> NDArray[np.intp]:
        """Trainings that add the same numbers of clips share a number."""
        return np.unique(self.clips.to_numpy(), axis=0, return_inverse=True)[1].ravel()

    @property
    def domains_added(self) -> NDArray[np.intp]:
        """0 for the base model, and more than 1 for a mixed pilot."""
        return (self.clips.to_numpy() > 0).sum(axis=1)

    @property
    def pilot_size(self) -> float:
        """The clips of a large pilot: the median over domains of each one's largest."""
        alone = self.clips[self.domains_added == 1].max()
        return float(alone.where(alone > 0, self.clips.max()).median())

    def only(self, rows: NDArray[np.bool_]) -> Self:
        clips = self.clips[rows]
        return replace(self, clips=clips.loc[:, clips.any()], results=self.results[rows])

    def describe(self, rows: NDArray[np.bool_], values: Floats) -> list[str]:
        """For a message: each of these trainings, with its value."""
        names = []
        own = zip(self.clips[rows].iterrows(), self.rankings[rows], values[rows], strict=True)
        has_rivals = len(set(self.rankings) - {""}) > 1
        for (_, clips), ranking, value in own:
            added = clips.index[clips > 0]
            name = added[0] if len(added) == 1 else "mixed" if len(added) else "base"
            name = f"mixed ({ranking})" if has_rivals and len(added) > 1 else name
            names.append(f"{name}, {clips.sum()} clips: {value:g}")
        return names

    def require(self, domains: Collection[str]) -> None:
        extra = sorted(set(self.clips.columns) - set(domains))
        if unpiloted := [domain for domain in domains if domain not in self.clips]:
            others = f" They have {some_of(extra, 8)} instead." if extra else ""
            raise InputError(
                f"The pilots have no score for the domain {some_of(unpiloted, 8)}.{others} "
                "Run pilots for these domains, or keep their clips out with `exclude=`."
            )
        if extra:
            logger.warning(f"The pool has no clips of {some_of(extra, 8)}, which the pilots have.")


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
        unclipped = estimate.draws.mean() if estimate.point is None else estimate.point
        # Near one end of the range, clipping cuts only one tail. That must not turn harm into gain, or back.
        is_kept = estimate.point is None and draws.mean() * unclipped >= 0
        mean = float(np.clip(draws.mean() if is_kept else unclipped, least, most))
        return cls(mean + 0.0, min(low, mean) + 0.0, max(high, mean) + 0.0)

    def __str__(self) -> str:
        ends = self.mean, self.low, self.high
        return "{} ({} to {})".format(*(format_gain(end, max(-self.low, self.high)) for end in ends))


def format_gain(gain: float, scale: float) -> str:
    """With the decimals that show three digits of `scale`."""
    return f"{gain:+.{max(0, 2 - math.floor(math.log10(scale or 1)))}f}"


class Fit(Protocol):
    """Scaling curves, fitted to pilots."""

    uses_mixtures: ClassVar[bool]
    """Whether it learns from pilots that add several domains at once."""
    drops_diverged: ClassVar[bool]
    """Whether a pilot that is far worse than all others is left out, as a failed training."""
    falls_back: ClassVar[bool]
    """Whether the method's own allocation is used where the pilots cannot tell the domains apart."""
    noise: float
    """The standard deviation of one pilot's score."""
    seed_noise: float
    """The part of that which differs between seeds. It is all of it, unless seeds show otherwise."""
    explains_mixture: bool
    """False if the domains gained much more together than their own curves allow."""
    noise_is_assumed: bool
    """The pilots were too few for this fit to measure it."""

    def __init__(self, trainings: Trainings, scores: Floats) -> None:
        """`scores` has a number for each training, where higher is better."""

    def gain(self, allocation: Mapping[str, int]) -> Estimate:
        """From training on these clips of each domain together."""
        ...

    def allocate(self, available: Mapping[str, int]) -> NDArray[np.intp]:
        """The domain of each pick, as a position in `available`, until none is left."""
        ...


def grow(size: float) -> Floats:
    """Draws of how an effect that was measured at one size scales to `size` times as many clips.

    It saturates, and is ever less certain away from the measurement.
    """
    random = np.random.default_rng(3)
    half = _HALF_GROWN * random.lognormal(size=DRAWS)
    drift = _DRIFT_PER_LOG_SIZE * np.log(size) * random.standard_normal(DRAWS)
    return size * (1 + half) / (size + half) * (1 + drift)


def variance_of_mean(noise: Any, seed_noise: Any, repeats: Any) -> Any:
    """Of a pilot's mean over seeds. Of its `noise`, only the part that differs between them averages out.

    The rest is the luck of its clips, which is the same for every seed that trains on them.
    """
    seed_noise = np.minimum(noise, seed_noise)
    return seed_noise**2 / repeats + (noise**2 - seed_noise**2)


def check_domain_count(domains: int) -> None:
    if domains > _MOST_DOMAINS:
        raise InputError(
            f"There are {domains:,} domains, and the limit with pilots is {_MOST_DOMAINS:,}. "
            "Use fewer domains, or select without pilots."
        )


def _with_training_numbers(table: pd.DataFrame, where: str) -> pd.DataFrame:
    """Rows that share a run and a seed get one number."""
    if "run" not in table:
        return table.assign(**{_TRAINING: table.index})
    run = table.groupby([name for name in ("run", "seed") if name in table], dropna=False).ngroup()
    adding = (table["clips"] > 0) & table["run"].notna()
    scores = table["score"].where(adding).groupby(run)
    # A row without clips is the base model, unless it is a domain that a mixture leaves out.
    is_alike = table["score"].isna() | (table["score"] == scores.transform("first"))
    shared = adding | (adding.groupby(run).transform("any") & is_alike)
    table = table.assign(**{_TRAINING: run.where(shared, table.index + len(table))})
    if (clashing := adding & (scores.transform("nunique") > 1)).any():
        fault = (
            f"Rows of {where} share a run but not a score ({some_of(table['run'][clashing].unique())}). Rows "
            "that share a run are one training on a mixture: give them one score, or each its own run."
        )
        if set(table["domain"][clashing]) - set(table["domain"][(table["clips"] > 0) & ~clashing]):
            raise InputError(fault)
        logger.warning(f"{fault} They are left out.")
    return table[~clashing].drop_duplicates([_TRAINING, "domain", "clips"])
