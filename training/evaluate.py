"""`score_planner` and `explain`: the EPDMS of a trained planner or a reference planner, and its reasons.

PyTorch is imported where it is used, because the reference planners are scored without it.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..drives.dataset import Dataset, DatasetSource, open_dataset
from ..drives.held_out import HELD_OUT
from ..drives.scene import Scene
from ..scoring.plans.reference import REFERENCE_NAMES, PlanningFunction, find_reference_planner
from ..scoring.plans.table import PlanSource
from ..scoring.plans.timing import Plans
from ..scoring.score_reference import ClipIds, list_damaged, score_reference_planner
from .data.clips import ClipFinder, ClipTables, parse_split

if TYPE_CHECKING:
    from ..scoring.explain.explanation import Explanation

logger = logging.getLogger(__name__)


def score_planner(
    drives: DatasetSource,
    planner: StrPath,
    clips: ClipTables | None = None,
    *,
    cache: StrPath | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    egos: str | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    split: str | None = None,
    cores: int | None = None,
    processes: bool = False,
    mixed_precision: str | None = None,
    scenes_at_once: int | None = None,
    loader_workers: int | None = None,
) -> pd.DataFrame:
    """EPDMS of a planner on the scenes of `clips`, or on all, with a row a scene in log and time order.

    The columns are `token`, `clip_id`, `valid`, NAVSIM's sub-scores, `score`, `reason`, `entropy` (of the
    imitation head, in nats) and `features`. Of a table with several splits, only the pool is scored, unless
    `split` names others.

    `planner` is a folder that `train` wrote, or a reference planner, which has no entropy or features:
    "human" (the logged drive) or "constant-velocity". Without `clips`, `egos="all"` also scores the other
    cars of scenarios.

    A trained planner's scenes are shared between all visible GPUs, or between `cores` processes for a small
    one. It plans with the precision and `scenes_at_once` of its training, unless those are given. `processes`
    is for the reference planners: see `scoring.score_table.score`.
    """
    arguments = dict(locals())
    folder = _folder_of(planner)
    reference = _choose_reference_planner(folder)
    finder = ClipFinder(open_dataset(drives, data_split, scene_filter, egos))
    report = on_progress or (lambda done, total: None)
    if reference:
        named = None if clips is None else _read_clip_ids(finder, clips, split)
        scores = score_reference_planner(finder.dataset, reference, named, cores, processes, report)
        return scores.assign(entropy=np.nan, features=None)

    from .data.cache import Cache
    from .evaluator import Evaluator, PlanningConfig
    from .planner import Planner

    stored, config = Planner.read(folder), PlanningConfig.from_arguments(arguments)
    found = finder.find(clips, split, stored.architecture.inputs, for_training=False)
    asked, seen = parse_split(split), sorted({clip.id for clip in found}.intersection(stored.clip_ids))
    if asked and asked.issubset(HELD_OUT) and seen:
        logger.warning(
            f"{folder} was trained on {pluralise(len(seen), 'clip')} of the {' and '.join(sorted(asked))} "
            f"set, so its scores there are too high: {some_of(seen)}."
        )
    table = Evaluator(finder.dataset, stored, Cache(cache), config).score_afresh(found, report)
    if not finder.dataset.failed:
        return table
    named = None if clips is None else _read_clip_ids(finder, clips, split)
    return pd.concat([table, list_damaged(finder.dataset, named)], ignore_index=True)


def explain(
    drives: DatasetSource,
    token: str | Scene | pd.Series | pd.DataFrame,
    plans: PlanSource | Plans | None = None,
    plan: str | int | None = None,
    *,
    planner: StrPath | PlanningFunction | None = None,
    horizon: float | None = None,
    interval: float | None = None,
    data_split: str | None = None,
) -> "Explanation":
    """Explain a token's row of a plans table, picked by `plan`; one plan; or else the human's drive.

    A scene, or a row of `score`'s result, may stand for the token. `horizon` and `interval` are `score`'s.
    In place of plans, `planner` is as for `score_planner`, or a function from a scene to its plan.
    """
    from ..scoring.explain.explanation import explain_in_dataset

    dataset = open_dataset(drives, data_split)
    if planner is not None and not callable(planner):
        folder = _folder_of(planner)
        planner = _choose_reference_planner(folder) or _load_planner(dataset, folder)
    return explain_in_dataset(
        dataset, token, plans, plan, planner=planner, horizon=horizon, interval=interval
    )


def _load_planner(dataset: Dataset, folder: StrPath) -> PlanningFunction:
    from .data.cache import Cache
    from .evaluator import Evaluator, PlanningConfig
    from .planner import Planner

    return Evaluator(dataset, Planner.read(folder), Cache(None), PlanningConfig(loader_workers=0)).plan


def _folder_of(planner: object) -> StrPath:
    """The result of `run` stands for its final planner."""
    folder = getattr(planner, "planner", planner)
    if not isinstance(folder, str | os.PathLike):
        raise InputError(
            f"This {type(planner).__name__} names no planner. Give a folder that `train` wrote, "
            "such as planner/ or base-planner/ in a run's folder."
        )
    return folder


def _choose_reference_planner(name: StrPath) -> PlanningFunction | None:
    """None for a folder. A trained planner keeps its folder's name, even if that is `human`."""
    reference, folder = find_reference_planner(name), Path(name)
    if not (reference or folder.is_dir()):
        raise InputError(
            f"{name} holds no finished planner. Give a folder that `train` wrote, or {REFERENCE_NAMES}."
        )
    if reference and folder.is_dir():
        is_trained = (folder / "planner.json").is_file()
        logger.info(f"Scoring the {'planner in the folder' if is_trained else 'reference planner'} {name}.")
        return None if is_trained else reference
    return reference


def _read_clip_ids(finder: ClipFinder, clips: ClipTables, split: str | None) -> dict[str, ClipIds]:
    """By log. `ClipFinder.find` would read each log once more, and stop at a damaged one."""
    by_log: dict[str, dict[str, str]] = defaultdict(dict)
    for clip in finder.read_tables(clips, split, for_training=False):
        for token in sorted(clip.tokens):
            by_log[clip.log_name].setdefault(token, clip.id)
    return dict(by_log)
