"""Spend a budget of clips: fit the pilots, allocate, and pick."""

import logging
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..drives.domain_table import DomainsSource, read_domain_table
from ..drives.errors import InputError, counted
from ..drives.tables import TableSource, describe, read_table
from .allocation import even_picks, greedy_picks
from .curves import Curve
from .paper_fit import Forecast, PaperFit
from .pilot_folder import PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from .pilot_table import read_pilot_table, single_domain_pilots
from .pool import Exclusions, pool_marks, pool_of
from .ranking import RankingRule, picked, ranked, with_scores

logger = logging.getLogger(__name__)

METHODS = ("paper",)


@dataclass(frozen=True, repr=False)
class Selection:
    table: pd.DataFrame
    """The clips in the order picked: `clip_id`, `domain`, `rank` from 1, and their own columns."""
    allocation: dict[str, int]
    """Clips picked from each domain."""
    available: dict[str, int]
    """Pool clips in each domain."""
    rule: RankingRule
    curves: dict[str, Curve]
    """Each domain's scaling curve. Empty without pilots."""
    gain: Forecast | None

    def summary(self) -> pd.DataFrame:
        """A row a domain: its pool, its share, and with pilots its curve and forecast gain."""
        summary = pd.DataFrame({"pool": self.available, "picked": self.allocation}).rename_axis("domain")
        if self.curves:
            curves = pd.DataFrame([asdict(curve) for curve in self.curves.values()], summary.index)
            gains = [
                float(curve.gain(self.allocation[domain])) or 0.0 for domain, curve in self.curves.items()
            ]
            summary = summary.assign(gain=gains).join(curves)
        return summary.reset_index()

    def to_dict(self) -> dict[str, Any]:
        """What `select --json` prints."""
        return {
            "allocation": self.allocation,
            "gain": self.gain and asdict(self.gain),
            "available": self.available,
            "curves": {domain: asdict(curve) for domain, curve in self.curves.items()},
            "ranking": str(self.rule),
        }

    def __repr__(self) -> str:
        lines = [f"{counted(len(self.table), 'clip')}, {self.rule}", self.summary().to_string(index=False)]
        return "\n".join([*lines, *([str(self.gain)] if self.gain else [])])


def select(
    domains: DomainsSource,
    budget: int,
    *,
    pilots: Pilots | TableSource | None = None,
    scores: TableSource | None = None,
    method: str = "paper",
    splits: TableSource | None = None,
    exclude: Exclusions = (),
    id_column: str = "clip_id",
    score_column: str = "score",
    lower_is_better: bool = False,
) -> Selection:
    """Pick exactly `budget` distinct pool clips, each from the domain where the next clip gains most.

    `pilots` is `pilot`'s result or folder, or any table with `domain`, `clips` and `score`. Without pilots
    the domains share evenly. A domain gives its hardest clips by `scores`, or varied clips without them.
    """
    check_request(budget, method)
    budget = int(budget)
    clips = read_domain_table(domains, id_column)
    rule = RankingRule(scores is not None, lower_is_better, score_column)
    where = "the pilots table" if pilots is None or isinstance(pilots, Pilots) else describe(pilots, "pilots")
    pilots, remembered = _with_folder(pilots), None
    if isinstance(pilots, Pilots):
        pilots = pilots.following(clips)
        clips = pilots.scored(clips, scores, rule, id_column)
        _warn_of_differences(pilots, clips, has_own_scores=scores is not None)
        rule = replace(pilots.rule, lower_is_better=pilots.rule.lower_is_better or lower_is_better)
        pilots, remembered = pilots.table, pilots.made_for
    elif scores is not None:
        clips = with_scores(clips, scores, score_column, id_column)

    pool = pool_of(clips, pool_marks(clips, splits, exclude, id_column, remembered))
    if budget > len(pool):
        raise InputError(
            f"The budget of {budget:,} is above the pool's {counted(len(pool), 'clip')}. "
            "Lower --budget, or add drives."
        )
    ranking = ranked(pool, rule)
    available = {domain: len(order) for domain, order in ranking.items()}
    sizes = list(available.values())
    if pilots is None:
        logger.info(f"No pilots, so the budget is split evenly over the domains, with {rule}.")
        fit, picks = None, even_picks(sizes, budget)
    else:
        table = single_domain_pilots(read_pilot_table(pilots, score_column), where)
        fit = PaperFit(table, available, rule.lower_is_better)
        picks = greedy_picks(list(fit.curves.values()), sizes, budget)

    allocation = dict(zip(ranking, np.bincount(picks, minlength=len(sizes)).tolist(), strict=True))
    positions = np.empty(budget, np.intp)
    positions[np.argsort(picks, kind="stable")] = np.concatenate(
        [ranking[d][:n] for d, n in allocation.items()]
    )
    curves, gain = (fit.curves, fit.forecast(allocation)) if fit else ({}, None)
    return Selection(picked(pool, positions), allocation, available, rule, curves, gain)


def check_request(budget: int, method: str = METHODS[0]) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {', '.join(METHODS)}.")
    if budget < 1 or budget != int(budget):
        raise InputError(f"The budget is {budget}. Give a whole number of clips, at least 1.")


def _with_folder(pilots: Pilots | TableSource | None) -> Pilots | TableSource | None:
    """A pilot folder, given by its path, its pilots.csv, or a filled-in copy that lies beside that."""
    if not isinstance(pilots, str | os.PathLike):
        return pilots
    path = Path(pilots)
    if path.is_dir():
        return Pilots.load(path) if (path / PILOTS_MANIFEST).exists() else path / PILOTS_TABLE
    if (path.parent / PILOTS_MANIFEST).exists() and (
        path.name == PILOTS_TABLE or "run" in read_table(path, "pilots", ["clips"])
    ):
        return Pilots.load(path.parent, path)
    return path


def _warn_of_differences(pilots: Pilots, clips: pd.DataFrame, has_own_scores: bool) -> None:
    """The curves describe clips ranked as the pilots' were, so their rule holds."""
    for run, reason in pilots.failed.items():
        logger.warning(f"Cannot use the pilot {run}: {reason}")
    if has_own_scores and not pilots.rule.by_score:
        logger.warning(
            f"The pilots took {pilots.rule}, so the selection does too. "
            "To take the hardest clips first, run `pilot --scores` with a new folder."
        )
    elif has_own_scores and not pilots.has_scores_of(clips):
        logger.warning("These are not the scores that ranked the pilots, so the pilots' curves may not hold.")
