"""Scores several planners in one pass. Preparing a scene costs as much as judging hundreds of plans in it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..drives.epdms_formula import SUB_SCORES
from ..drives.scenes import OpenScene
from ..scoring.log_jobs import LogJob, run_here
from .planning import SCORE_COLUMNS, with_scores
from .vocabulary import Vocabulary

_MEASURES = (*SUB_SCORES, "score")


def score_jointly(
    source: OpenScene, vocabulary: Vocabulary, plans: Sequence[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """`score_planner`'s scores for each table of `plan_scenes`. All have the same scenes and vocabulary."""
    is_planned = plans[0]["entry"].to_numpy() >= 0
    scenes = plans[0][is_planned]
    entries = np.column_stack([each["entry"].to_numpy()[is_planned] for each in plans])

    def poses(row: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        yield np.arange(len(plans)), vocabulary[entries[row]]

    tokens, logs = scenes["token"].tolist(), scenes["log_name"].tolist()
    jobs = [
        LogJob(log, [(tokens[row], poses(row)) for row in rows], with_extended_comfort=True)
        for log, rows in groupby(range(len(tokens)), lambda row: logs[row])
    ]
    measured, reasons = np.full((len(plans), len(tokens), len(_MEASURES)), np.nan), []
    for row, outcome in enumerate(run_here(source, jobs, threads=1)):
        reasons.append(outcome.failure)
        for _, scores in outcome.scores:
            measured[:, row] = np.column_stack([scores[name] for name in _MEASURES])
    for own, values in zip(plans, measured, strict=True):
        table = pd.DataFrame(values, columns=_MEASURES).assign(token=tokens, reason=pd.array(reasons, "str"))
        yield with_scores(own, table)[SCORE_COLUMNS]
