"""From drives and a table of plans to a table of scores, in which every failure is a row with its reason."""

import logging
from collections.abc import Callable
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa

from ..common.cores import usable_cores
from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..drives.base import Failures
from ..drives.dataset import DatasetSource, open_dataset
from ..tables.epdms import SUB_SCORES
from .jobs import SceneResult, score_by_log, score_in_threads
from .plans.table import BAD_SHAPE, PlanSource, PlanTable, Rows
from .scorer import BAD_NUMBERS

logger = logging.getLogger(__name__)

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
    So does NAVSIM's submission file (.pkl), of which the first-stage predictions are scored.

    A scene's plans are spread over `cores` threads. `processes` also spreads the logs of a long job over new
    processes, so the calling script then needs an `if __name__ == "__main__"` guard.
    """
    dataset, table = open_dataset(drives, data_split, scene_filter), PlanTable(plans, horizon, interval)
    listed = dataset.scene_filter.required_tokens if dataset.scene_filter else frozenset[str]()
    log_names, failed = table.log_names or dataset.logs_holding(table.spans), Failures()
    cores = cores or usable_cores()
    # Both a stream and `max_scenes` must be followed from their start.
    in_one_pass = table.is_streamed or (dataset.scene_filter and dataset.scene_filter.max_scenes)
    score_logs = score_by_log if processes and not in_one_pass else score_in_threads
    results = score_logs(dataset, table, log_names, cores, failed)

    collector, pending = _ResultCollector(table), set(table.spans)
    report = progress or (lambda done, total: None)
    with closing(results):
        # Two logs may hold the same token. The first counts.
        for result in (result for result in results if result.token in pending):
            pending.remove(result.token)
            if result.is_selected:
                collector.add(result)
            elif result.token in listed:
                collector.fail(table.rows(result.token), _NOT_A_SCENE)
            report(len(table.spans) - len(pending), len(table.spans))
            if not pending:
                break
    # A token that no log has is an invalid row, unless a filter would have dropped it anyway.
    # A filter that lists no tokens cannot say that of one which may be in a damaged log.
    for token in pending if not dataset.scene_filter or (failed and not listed) else pending & listed:
        collector.fail(table.rows(token), dataset.why_not_found(token, failed))
    collector.report_omissions(listed)
    if pending:
        report(len(table.spans), len(table.spans))
    return collector.to_frame()


def warn_of_route_gaps(tokens: list[str]) -> None:
    if tokens:
        logger.warning(
            f"The route has a gap that cannot be filled in {pluralise(len(tokens), 'scene')} "
            f"({some_of(tokens)}). As in NAVSIM, it ends there."
        )


class _ResultCollector:
    """The table of scores, filled in scene by scene."""

    def __init__(self, table: PlanTable) -> None:
        self._table = table
        self._scores = {name: np.full(len(table), np.nan) for name in (*SUB_SCORES, "score")}
        self._reasons: dict[str | None, int] = {None: 0}
        self._reason_numbers = np.zeros(len(table), np.int32)
        self._is_filled = np.zeros(len(table), bool)
        self._route_gaps: list[str] = []

    def fail(self, rows: Rows, reason: str) -> None:
        self._is_filled[rows] = True
        self._reason_numbers[rows] = self._reasons.setdefault(reason, len(self._reasons))

    def add(self, result: SceneResult) -> None:
        if result.route_has_gap:
            self._route_gaps.append(result.token)
        # A row that gets no scores below had no readable plan.
        self.fail(self._table.rows(result.token), result.failure or BAD_SHAPE)
        for rows, scores in result.scores:
            for name in self._scores.keys() & scores:
                self._scores[name][rows] = scores[name]
            self._reason_numbers[rows] = 0
            self.fail(rows[~scores["valid"]], BAD_NUMBERS)

    def report_omissions(self, listed: frozenset[str]) -> None:
        table = self._table
        if not self._is_filled.any():
            raise InputError(
                f"The scene filter selects none of the tokens in {table.where}. Check both files."
            )
        if left_out := int((~self._is_filled).sum()):
            logger.info(f"Left out {pluralise(left_out, 'plan')} that the scene filter does not select.")
        if unplanned := sorted(listed.difference(table.spans)):
            logger.warning(
                f"No plan for {pluralise(len(unplanned), 'token')} of the filter: {some_of(unplanned)}."
            )
        warn_of_route_gaps(self._route_gaps)

    def to_frame(self) -> pd.DataFrame:
        reasons = pa.array(list(self._reasons), pa.large_string()).take(self._reason_numbers).to_pandas()
        results = {"valid": self._reason_numbers == 0, **self._scores, "reason": reasons}
        labels = {
            name: column for name, column in self._table.labels.to_pandas().items() if name not in results
        }
        frame = pd.DataFrame(labels | results, copy=False)
        return frame if self._is_filled.all() else frame.loc[self._is_filled].reset_index(drop=True)
