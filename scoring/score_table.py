"""From drives and a table of plans to a table of scores, in which every failure is a row with its reason."""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common.cores import usable_cores
from ..common.errors import InputError, counted, some_of
from ..common.files import StrPath
from ..drives.base import Failures
from ..drives.dataset import Dataset, DatasetSource, open_dataset
from ..tables.epdms import SUB_SCORES
from .jobs import Outcome, search_here, search_in_processes
from .plans.table import BAD_SHAPE, PlanSource, PlanTable, Rows
from .scorer import BAD_NUMBERS

logger = logging.getLogger(__name__)

_SCENES_WORTH_A_PROCESS = 500
_BYTES_FOR_COPIES_OF_PLANS = 4 << 30
_NOT_A_SCENE = (
    "The scene filter lists this token, but makes no scene of it: the log is too short here, "
    "the frame has no route, or frame_interval steps over it."
)


def score(
    drives: DatasetSource,
    plans: PlanSource,
    *,
    horizon: float | None = None,
    interval: float | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    cores: int | None = None,
    processes: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """One-stage EPDMS with log replay, for a table with `token`, `poses` and optionally `plan`.

    Returns the table's rows in order, without `poses`, and with `valid`, NAVSIM's nine sub-scores, `score`
    and `reason`. A row that cannot be scored has NaN scores and says why. Extended comfort needs a table
    without `plan`, and a plan for the frame before. A scene filter drops the rows that it does not select.

    Plans last 4 s, unless `horizon`, `interval` (seconds between poses) or columns of those names say
    otherwise. A plan may be a NAVSIM `Trajectory`, and a dict or Series of plans by token serves as a table.

    A scene's plans are spread over `cores` threads. `processes` also spreads thousands of scenes over new
    processes, so the calling script then needs an `if __name__ == "__main__"` guard.
    """
    source, table = open_dataset(drives, data_split, scene_filter), PlanTable(plans, horizon, interval)
    rules, damaged = source.scene_filter, Failures()
    listed = rules.required_tokens if rules else frozenset[str]()
    log_names = table.log_names or source.logs_holding(table.spans)
    cores = cores or usable_cores()
    workers = min(cores, _most_processes(source, table, listed)) if processes else 1
    if workers > 1:
        outcomes = search_in_processes(source, table, log_names, workers, damaged)
    else:
        outcomes = search_here(source, table, log_names, cores, damaged)

    sheet, waiting, gapped = _ScoreSheet(table), set(table.spans), list[str]()
    report = progress or (lambda done, total: None)
    with closing(outcomes):
        # Two logs may hold the same token. The first counts.
        for outcome in (outcome for outcome in outcomes if outcome.token in waiting):
            waiting.remove(outcome.token)
            if outcome.is_selected:
                sheet.enter(outcome)
            elif outcome.token in listed:
                sheet.fail(table.rows(outcome.token), _NOT_A_SCENE)
            gapped += [outcome.token] * outcome.route_has_gap
            report(len(table.spans) - len(waiting), len(table.spans))
            if not waiting:
                break
    # A filter without tokens cannot say whether it selects one that is nowhere to be seen.
    for token in waiting if rules is None or (damaged and not listed) else waiting & listed:
        sheet.fail(table.rows(token), source.why_not_found(token, damaged))
    _report_omissions(table, len(table) - int(sheet.entered.sum()), listed, gapped)
    if waiting:
        report(len(table.spans), len(table.spans))
    return sheet.to_frame()


def _most_processes(source: Dataset, table: PlanTable, listed: frozenset[str]) -> int:
    # Both a stream and `max_scenes` must be followed from their start.
    if table.is_streamed or (source.scene_filter and source.scene_filter.max_scenes):
        return 1
    scenes = len(listed.intersection(table.spans) if listed else table.spans)
    logs = len(table.log_names or source.log_names())
    return min(logs, scenes // _SCENES_WORTH_A_PROCESS, _BYTES_FOR_COPIES_OF_PLANS // table.bytes_held)


def _report_omissions(table: PlanTable, left_out: int, listed: frozenset[str], gapped: list[str]) -> None:
    if left_out == len(table):
        raise InputError(f"The scene filter selects none of the tokens in {table.where}. Check both files.")
    if left_out:
        logger.info("Left out %s that the scene filter does not select.", counted(left_out, "plan"))
    if unplanned := sorted(listed.difference(table.spans)):
        logger.warning(
            "No plan for %s of the filter: %s.", counted(len(unplanned), "token"), some_of(unplanned)
        )
    if gapped:
        scenes = f"{counted(len(gapped), 'scene')} ({some_of(gapped)})"
        logger.warning(
            "The route has a gap that cannot be filled in %s. As in NAVSIM, it ends there.", scenes
        )


class _ScoreSheet:
    """The result, filled in scene by scene."""

    def __init__(self, table: PlanTable) -> None:
        self._table = table
        self._scores = {name: np.full(len(table), np.nan) for name in (*SUB_SCORES, "score")}
        self._reasons: dict[str | None, int] = {None: 0}
        self._reason_numbers = np.zeros(len(table), np.int32)
        self.entered = np.zeros(len(table), bool)

    def fail(self, rows: Rows, reason: str) -> None:
        self.entered[rows] = True
        self._reason_numbers[rows] = self._reasons.setdefault(reason, len(self._reasons))

    def enter(self, outcome: Outcome) -> None:
        self.fail(self._table.rows(outcome.token), outcome.failure or BAD_SHAPE)
        for rows, scores in outcome.scores:
            for name in self._scores.keys() & scores:
                self._scores[name][rows] = scores[name]
            self._reason_numbers[rows] = 0
            self.fail(rows[~scores["valid"]], BAD_NUMBERS)

    def to_frame(self) -> pd.DataFrame:
        reasons = pa.array(list(self._reasons), pa.large_string()).take(self._reason_numbers).to_pandas()
        results = {"valid": self._reason_numbers == 0, **self._scores, "reason": reasons}
        labels = {
            name: column for name, column in self._table.labels.to_pandas().items() if name not in results
        }
        frame = pd.DataFrame(labels | results, copy=False)
        return frame if self.entered.all() else frame.loc[self.entered].reset_index(drop=True)
