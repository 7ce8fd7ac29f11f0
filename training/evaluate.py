"""Runs trained planners on scenes, and scores the trajectories that they choose.

PyTorch is imported where it is used, because the reference planners are scored without it.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count, groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError
from ..common.files import StrPath
from ..drives.dataset import Dataset, DatasetSource, open_dataset
from ..scoring.jobs import LogJob, run_jobs
from ..scoring.plans.reference import REFERENCE_NAMES, ReferencePlanner, find_reference_planner
from ..scoring.score_reference import ClipIds, list_damaged, score_reference_planner
from ..scoring.score_table import score
from ..tables.epdms import SUB_SCORES
from .data.cache import Cache
from .data.clips import ClipFinder, ClipTables
from .presets import PRESETS, look_up
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    from .data.samples import Sample
    from .model.hydra import HydraMDP
    from .planner import Planner

logger = logging.getLogger(__name__)

SCORE_COLUMNS = ["token", "clip_id", "valid", *SUB_SCORES, "score", "reason"]
_LARGEST_REUSED_BYTES = 31 << 20
_METRICS = (*SUB_SCORES, "score")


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
) -> pd.DataFrame:
    """EPDMS of a planner on the scenes of `clips`, or on all, with a row a scene in log and time order.

    The columns are `token`, `clip_id`, `valid`, NAVSIM's sub-scores, `score`, `reason`, `entropy` (of the
    imitation head, in nats) and `features`. Of a table with several splits, only the pool is scored, unless
    `split` names others. `cores` and `processes` are the scorer's: see `scoring.score_table.score`.

    `planner` is a folder that `train` wrote, or a reference planner, which has no entropy or features:
    "human" (the logged drive) or "constant-velocity". Without `clips`, `egos="all"` also scores the other
    cars of scenarios.
    """
    folder = getattr(planner, "planner", planner)
    if not isinstance(folder, str | os.PathLike):
        raise InputError(
            f"This {type(planner).__name__} names no planner. Give a folder that `train` wrote, "
            "such as planner/ or base-planner/ in a run's folder."
        )
    reference = _choose_reference_planner(folder)
    finder = ClipFinder(open_dataset(drives, data_split, scene_filter, egos))
    report = on_progress or (lambda done, total: None)
    if reference:
        named = None if clips is None else _read_clip_ids(finder, clips, split)
        scores = score_reference_planner(finder.dataset, reference, named, cores, processes, report)
        return scores.assign(entropy=np.nan, features=None)

    from .planner import Planner

    stored = Planner.read(folder)
    plans = plan_scenes(finder, stored, clips, split, cache, lambda done, total: report(done, 2 * total))
    usable = plans[plans["problem"] == ""]
    scores = score(
        finder.dataset.unfiltered(),
        usable[["token", "log_name"]].assign(
            poses=list(stored.load().vocabulary.numpy()[usable["candidate"]])
        ),
        cores=cores,
        processes=processes,
        progress=lambda done, total: report(total + done, 2 * total),
    )
    table = _join_scores(plans, scores)[[*SCORE_COLUMNS, "entropy", "features"]]
    if not finder.dataset.failed:
        return table
    named = None if clips is None else _read_clip_ids(finder, clips, split)
    return pd.concat([table, list_damaged(finder.dataset, named)], ignore_index=True)


def _choose_reference_planner(name: StrPath) -> ReferencePlanner | None:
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


def plan_scenes(
    finder: ClipFinder,
    planner: "Planner",
    clips: ClipTables | None,
    split: str | None,
    cache: StrPath | None,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> pd.DataFrame:
    """A row a scene: the `candidate` that the planner chooses, or the `problem` that prevents it."""
    from .data.samples import SampleBuilder
    from .model.hydra import threads_for

    model = planner.load()
    found = finder.find(clips, split, planner.architecture.inputs, for_training=False)
    ticks, total = count(1), len(found) + sum(len(clip.tokens) for clip in found)
    builder = SampleBuilder(finder.dataset, Cache(cache), planner.architecture)
    samples = builder.samples(found, on_clip=lambda: report(next(ticks), total))
    usable = [sample for sample in samples if not sample.problem]
    if not usable:
        raise InputError(f"No scene can be planned for. In {samples[0].token}: {samples[0].problem}")

    rows = []
    with threads_for(planner.architecture):
        for row in _infer(planner, model, usable):
            rows.append(row)
            report(next(ticks), total)
    scenes = pd.DataFrame(
        [(sample.token, sample.clip.id, sample.clip.log_name, sample.problem) for sample in samples],
        columns=["token", "clip_id", "log_name", "problem"],
    )
    plans = scenes.merge(pd.DataFrame(rows, columns=["token", "candidate", "entropy", "features"]), "left")
    return plans.assign(candidate=plans["candidate"].fillna(-1).astype(int))


def _join_scores(plans: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Join the scorer's rows to `plan_scenes`'s. A scene with a problem is invalid for that reason."""
    # These logs and maps have been read before, so the fault may pass, and must not be stored as a score.
    if len(unread := scores["reason"][scores["reason"].astype("str").str.contains("Cannot read the")]):
        raise OSError(unread.iloc[0])
    table = plans.merge(scores, "left", "token")
    table["reason"] = table["reason"].where(table["problem"].fillna("") == "", table["problem"])
    return table.assign(valid=table["reason"].isna())


def _infer(planner: "Planner", model: "HydraMDP", samples: Sequence["Sample"]) -> Iterator[tuple[Any, ...]]:
    import torch
    from accelerate import PartialState
    from torch.utils.data import DataLoader

    from .data.samples import read_batch
    from .model.hydra import choose, entropy

    preset, device = look_up(PRESETS, planner.preset, "preset"), PartialState().device
    model.to(device).eval()
    # glibc would return each batch's activations to the system, and fault them in again for the next. Once
    # it has freed a block of this size, it keeps twice as much: see M_MMAP_THRESHOLD in mallopt(3).
    torch.empty(_LARGEST_REUSED_BYTES, dtype=torch.uint8)
    loader = DataLoader(
        samples,  # pyright: ignore[reportArgumentType]
        preset.scenes_at_once,
        collate_fn=partial(read_batch, architecture=model.architecture),
        num_workers=preset.loader_workers,
        generator=torch.Generator(),
    )
    waiting = iter(samples)
    for batch in loader:
        with torch.inference_mode():
            output = model({name: values.to(device) for name, values in batch.items()})
            chosen = choose(output, planner.imitation_only)
            results = chosen.tolist(), entropy(output).tolist(), output.features.cpu().numpy()
        for candidate, nats, features, sample in zip(*results, waiting, strict=False):
            yield sample.token, candidate, nats, features


def score_jointly(
    dataset: Dataset, vocabulary: Vocabulary, plans: Sequence[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    """`score_planner`'s scores for each table of `plan_scenes`. All have the same scenes and vocabulary."""
    is_planned = plans[0]["candidate"].to_numpy() >= 0
    scenes = plans[0][is_planned]
    candidates = np.column_stack([each["candidate"].to_numpy()[is_planned] for each in plans])

    def poses(row: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        yield np.arange(len(plans)), vocabulary[candidates[row]]

    tokens, logs = scenes["token"].tolist(), scenes["log_name"].tolist()
    jobs = [
        LogJob(log, [(tokens[row], poses(row)) for row in rows], with_extended_comfort=True)
        for log, rows in groupby(range(len(tokens)), lambda row: logs[row])
    ]
    measured, reasons = np.full((len(plans), len(tokens), len(_METRICS)), np.nan), []
    for row, result in enumerate(run_jobs(dataset, jobs, threads=1)):
        reasons.append(result.failure)
        for _, scores in result.scores:
            measured[:, row] = np.column_stack([scores[name] for name in _METRICS])
    for own, values in zip(plans, measured, strict=True):
        table = pd.DataFrame(values, columns=_METRICS).assign(token=tokens, reason=pd.array(reasons, "str"))
        yield _join_scores(own, table)[SCORE_COLUMNS]
