"""The order in which a trainer runs pilots: the controls first, then the rest with the ranking that won."""

import logging
from collections.abc import Callable, Collection, Mapping
from typing import Literal, TypeVar

from ..selection.advice import winning_ranking
from ..selection.pilots.folder import Pilots

logger = logging.getLogger(__name__)

Key = TypeVar("Key")
Stage = Literal["controls", "pilots"]


def list_runs(pilots: Pilots, stage: Stage) -> Collection[str]:
    return pilots.controls if stage == "controls" else pilots.clip_lists


def run_controls_first(
    planned: Mapping[Key, Pilots],
    train: Callable[[Mapping[Key, Pilots], Stage], Mapping[Key, Pilots]],
    rerank: Callable[[Key, str], Pilots] | None,
) -> Mapping[Key, Pilots]:
    """Train several sets of pilots side by side, and return them with the scores that have come.

    `train` runs a stage of each set, and `rerank` plans a set again with another ranking. Without `rerank`,
    the ranking is settled and all run at once.
    """
    planned = dict(planned)
    if rerank and (tested := {key: pilots for key, pilots in planned.items() if pilots.tests_ranking}):
        planned |= train(tested, "controls")
        for key in tested:
            pilots = planned[key]
            pending = set(pilots.table["run"][pilots.table["score"].isna()]) - pilots.failed.keys()
            if pending & {*pilots.controls} & {*pilots.clip_lists} or not (winner := winning_ranking(pilots)):
                logger.info("The domains' pilots need the controls' scores, which decide their ranking.")
                return planned
            logger.info(f"The controls support the ranking {winner!r}.")
            planned[key] = pilots if winner == pilots.rule.name else rerank(key, winner)
    return train(planned, "pilots")
