"""Scores a reference planner log by log, so that each is read once and a damaged one stops nothing."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.cores import usable_cores
from ..common.errors import InputError, pluralise, some_of
from ..drives.base import Dataset, Failures, Log
from ..drives.scene import NO_SCENE_MESSAGE, Floats
from ..tables.epdms import SUB_SCORES
from .jobs import LogJob, group_by_source, run_jobs, spread_if_worthwhile
from .plans.reference import PlanningFunction
from .score_table import warn_of_route_gaps
from .scorer import BAD_NUMBERS

logger = logging.getLogger(__name__)

ClipIds = Mapping[str, str]
"""Of one log: by token, the id of the clip that has it."""

_METRICS = [*SUB_SCORES, "score"]
_NO_SCORES = np.full(len(_METRICS), np.nan)


class _Row(NamedTuple):
    token: str | None
    clip_id: str | None
    reason: str | None
    scores: Floats = _NO_SCORES
    route_has_gap: bool = False


def score_reference_planner(
    dataset: Dataset,
    planner: PlanningFunction,
    clips: Mapping[str, ClipIds] | None,
    cores: int | None,
    processes: bool,
    report: Callable[[int, int], None],
) -> pd.DataFrame:
    """`token`, `clip_id`, `valid`, the sub-scores, `score` and `reason` of each scene, in log and time order.

    `clips` names the scenes by log, and None means all. A log is planned for and scored as it is read.
    One that cannot be read has an invalid row for each token that `clips` names, or else one without a token.
    """
    named = dict.fromkeys(dataset.log_names()) if clips is None else clips
    logs = {name: named[name] for name in sorted(named) if dataset.has_log(name)}
    # A listed log that is damaged gets its row when it is read.
    unlisted = _list_missing(dataset, clips, [path for path in dataset.failed if Path(path).stem not in logs])
    # `max_scenes` counts from the first log, so such a filter must see all logs in one pass.
    in_one_pass = dataset.scene_filter and dataset.scene_filter.max_scenes
    if processes and not in_one_pass:
        batches = [{name: logs[name] for name in names} for names in group_by_source(dataset, logs)]
        results = spread_if_worthwhile(
            partial(_score_batch, dataset, planner), batches, 1, cores or usable_cores()
        )
    else:
        results = ([of_log] for of_log in _score_logs(dataset, planner, logs))
    by_log: dict[str, list[_Row]] = {}
    with closing(results):
        for batch in results:
            by_log.update(batch)
            report(len(by_log), len(logs))
    if not (rows := [row for name in logs for row in by_log.get(name, ())] + unlisted):
        raise InputError(NO_SCENE_MESSAGE)
    if len(by_log) < len(logs):
        report(len(logs), len(logs))
    warn_of_route_gaps([str(row.token) for row in rows if row.route_has_gap])
    table = pd.DataFrame([row[:3] for row in rows], columns=["token", "clip_id", "reason"], dtype="str")
    table[_METRICS] = np.array([row.scores for row in rows])
    listed = dataset.scene_filter.required_tokens if dataset.scene_filter and clips is None else frozenset()
    if lost := sorted(listed.difference(table["token"])):
        logger.warning(f"No scene for {pluralise(len(lost), 'token')} of the filter: {some_of(lost)}.")
    return table.assign(valid=table["reason"].isna())[["token", "clip_id", "valid", *_METRICS, "reason"]]


def list_damaged(dataset: Dataset, clips: Mapping[str, ClipIds] | None) -> pd.DataFrame:
    """`token`, `clip_id`, `valid` and `reason` of the scenes that damaged files keep from being scored."""
    rows = [row[:3] for row in _list_missing(dataset, clips, dataset.failed)]
    return pd.DataFrame(rows, columns=["token", "clip_id", "reason"], dtype="str").assign(valid=False)


def _list_missing(
    dataset: Dataset, clips: Mapping[str, ClipIds] | None, damaged: Collection[str]
) -> list[_Row]:
    """Invalid rows for the `damaged` files or, with `clips`, for its logs that the dataset lacks."""
    if clips is None:
        return [_Row(None, None, f"Cannot use {path}: {dataset.failed[path]}.") for path in damaged]
    absent = sorted(name for name in clips if not dataset.has_log(name))
    lacking = f"{pluralise(len(absent), 'log')} of the clips: {some_of(absent)}"
    if absent and dataset.is_subset:
        logger.info(f"The data split or scene filter leaves out {lacking}.")
        return []
    if absent and len(absent) == len(clips):
        raise InputError(f"The drives lack {lacking}. Give the drives that the clips were cut from.")
    return [
        _Row(token, clip_id, dataset.why_not_found(token, {}))
        for name in absent
        for token, clip_id in clips[name].items()
    ]


def _score_batch(
    dataset: Dataset, planner: PlanningFunction, logs: Mapping[str, ClipIds | None], _threads: int
) -> list[tuple[str, list[_Row]]]:
    return list(_score_logs(dataset, planner, logs))


def _score_logs(
    dataset: Dataset, planner: PlanningFunction, logs: Mapping[str, ClipIds | None]
) -> Iterator[tuple[str, list[_Row]]]:
    """Each log's name and rows."""
    failed = Failures()
    for log in dataset.logs(logs.keys(), failed):
        if log.name in logs:
            yield log.name, list(_score_log(dataset, planner, log, logs[log.name]))
    for name in failed.keys() & logs:
        named: Collection[tuple[Any, Any]] = ids.items() if (ids := logs[name]) else [(None, None)]
        yield name, [_Row(token, clip_id, failed[name]) for token, clip_id in named]


def _score_log(
    dataset: Dataset, planner: PlanningFunction, log: Log, clip_ids: ClipIds | None
) -> Iterator[_Row]:
    if clip_ids is None:
        clip_ids = {token: clip["clip_id"] for clip in dataset.clips_of(log) for token in clip["tokens"]}

    def plan(index: int) -> Iterator[tuple[NDArray[Any], Floats]]:
        # As a generator, it runs only once the scorer has found the scene readable.
        yield np.zeros(1, np.int64), planner(dataset.scene_at(log, index))[None]

    scenes = [(log.frames[index].token, plan(index)) for index in log.scene_indices]
    job = LogJob(log.name, [scene for scene in scenes if scene[0] in clip_ids], with_extended_comfort=True)
    for result in run_jobs(dataset, [job], threads=1):
        row = _Row(result.token, clip_ids[result.token], result.failure or BAD_NUMBERS)
        for _, scores in result.scores:
            if scores["valid"][0]:
                row = row._replace(reason=None, scores=np.hstack([scores[name] for name in _METRICS]))
        yield row._replace(route_has_gap=result.route_has_gap)
    for token in sorted(clip_ids.keys() - log.index_of.keys()):
        yield _Row(token, clip_ids[token], dataset.why_not_found(token, {}))
