"""From drives and a table of plans to a table of scores, in which every failure is a row with its reason."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ..drives.epdms_formula import EXTENDED_COMFORT, SUB_SCORES, epdms
from ..drives.errors import InputError, counted, some_of
from ..drives.files import StrPath
from ..drives.logs import Log
from ..drives.scenes import OpenScene, why_not_found
from ..drives.tables import TableSource
from .extended_comfort import Ride, extended_comfort
from .plan_table import PlanTable, Rows
from .scene_scorer import BAD_NUMBERS, SceneScorer

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

BAD_SHAPE = "The plan is empty, or one of its poses is not [x, y, heading]."
_NOT_A_SCENE = (
    "The scene filter lists this token, but makes no scene of it: the log is too short here, "
    "the frame has no route, or frame_interval steps over it."
)


def score(
    drives: StrPath | None,
    plans: TableSource,
    *,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> "pd.DataFrame":
    """One-stage EPDMS with log replay, for a table with `token`, `poses` and optionally `plan`.

    Returns the table's rows in order, without `poses`, and with `valid`, NAVSIM's nine sub-scores, `score`
    and `reason`. A row that cannot be scored has NaN scores and says why. Extended comfort needs a table
    without `plan`, and a plan for the frame before. A scene filter drops the rows that it does not select.
    """
    source = OpenScene(drives, data_split, scene_filter)
    table = PlanTable(plans)
    sheet = _ScoreSheet(table, threads)
    waiting, damaged, done = set(table.spans), [], 0
    rules = source.logs.filter
    listed = rules.tokens if rules and rules.tokens and not rules.max_scenes else frozenset()
    for log, frames in source.logs.read(table.log_names, damaged.append):
        previous, chosen = None, set(frames)
        for token in sorted(waiting.intersection(log.index_of), key=log.index_of.__getitem__):
            waiting.remove(token)
            if log.index_of[token] in chosen:
                previous = sheet.score_scene(source, log, token, previous)
            elif token in listed:
                sheet.fail(table.rows(token), _NOT_A_SCENE)
            done += len(table.rows(token))
            if progress:
                progress(done, len(table))
        if not waiting:
            break
    for token in waiting if rules is None else waiting & listed:
        sheet.fail(table.rows(token), why_not_found(token, damaged))

    if not sheet.reached.any():
        raise InputError(f"The scene filter selects none of the tokens in {table.where}. Check both files.")
    if left_out := int((~sheet.reached).sum()):
        logger.info("Left out %s that the scene filter does not select.", counted(left_out, "plan"))
        for error in damaged:
            logger.warning("%s", error)
    if unplanned := sorted(listed.difference(table.spans)):
        logger.warning(
            "No plan for %s of the filter: %s.", counted(len(unplanned), "token"), some_of(unplanned)
        )
    if sheet.gapped_routes:
        logger.warning(
            "The route has a gap that cannot be filled in %s (%s). As in NAVSIM, progress ends at the gap.",
            counted(len(sheet.gapped_routes), "scene"),
            some_of(sheet.gapped_routes),
        )
    return sheet.to_frame()


class _ScoreSheet:
    """The result, filled in scene by scene."""

    def __init__(self, table: PlanTable, threads: int | None) -> None:
        self._table, self._threads = table, threads
        self._scores = {name: np.full(len(table), np.nan) for name in (*SUB_SCORES, "score")}
        self._reasons: dict[str | None, int] = {None: 0}
        self._reason_numbers = np.zeros(len(table), np.int32)
        self.reached = np.zeros(len(table), bool)
        self.gapped_routes: list[str] = []

    def fail(self, rows: Rows, reason: str) -> None:
        self.reached[rows] = True
        self._reason_numbers[rows] = self._reasons.setdefault(reason, len(self._reasons))

    def score_scene(self, source: OpenScene, log: Log, token: str, previous: Ride | None) -> Ride | None:
        """Returns the ride that the next frame's extended comfort is compared with, if there is one."""
        try:
            scorer = SceneScorer(source.scene_at(log, log.index_of[token]))
        except InputError as error:
            self.fail(self._table.rows(token), str(error))
            return None
        if scorer.surroundings.route_has_gap:
            self.gapped_routes.append(token)
        self.fail(self._table.rows(token), BAD_SHAPE)
        ride = None
        for rows, plans in self._table.arrays(token):
            scores = scorer.score(plans, threads=self._threads)
            valid = scores.pop("valid")
            if self._table.one_per_scene and valid[0]:
                ride = scorer.follow(plans[0])[0]
                scores[EXTENDED_COMFORT] = np.array([extended_comfort(previous, ride)])
                scores["score"] = epdms(scores)
            for name, values in scores.items():
                self._scores[name][rows] = values
            self._reason_numbers[rows] = 0
            self.fail(rows[~valid], BAD_NUMBERS)
        return ride

    def to_frame(self) -> "pd.DataFrame":
        reasons = pa.array(list(self._reasons), pa.large_string()).take(self._reason_numbers)
        results = {"valid": self._reason_numbers == 0, **self._scores, "reason": reasons}
        labels = self._table.labels
        table = pa.table(
            {name: labels[name] for name in labels.column_names if name not in results} | results
        )
        return (table if self.reached.all() else table.filter(self.reached)).to_pandas()
