"""Runs a trained planner on scenes, and scores the trajectories that it chooses."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

import pandas as pd
import torch
from accelerate import PartialState
from torch.utils.data import DataLoader

from ..drives.epdms_formula import SUB_SCORES
from ..drives.errors import InputError
from ..drives.files import StrPath
from ..scoring.score_table import score
from .cache import Cache
from .clip_choice import ClipTables
from .clip_scenes import ClipFinder
from .model import HydraMDP
from .objective import choose, entropy
from .planner_folder import Planner
from .presets import PRESETS, look_up
from .samples import Preparer, Sample, read_batch
from .threads import threads_for

_COLUMNS = ["token", "clip_id", "valid", *SUB_SCORES, "score", "reason", "entropy", "features"]


def score_planner(
    drives: StrPath | None,
    planner: StrPath,
    clips: ClipTables | None = None,
    *,
    cache: StrPath | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    split: str | None = None,
    cores: int | None = None,
    processes: bool = False,
) -> pd.DataFrame:
    """EPDMS of a planner on the scenes of `clips`, or on all, with a row a scene in log and time order.

    The columns are `token`, `clip_id`, `valid`, NAVSIM's sub-scores, `score`, `reason`, `entropy` (of the
    imitation head, in nats) and `features`. Of a table with several splits, only the pool is scored, unless
    `split` names others. `cores` and `processes` are the scorer's: see `scoring.score_table.score`.
    """
    stored = Planner.read(planner)
    model = stored.load()
    finder = ClipFinder(drives, data_split, scene_filter)
    found = finder.find(clips, split, stored.architecture.inputs, for_training=False)
    report, ticks = on_progress or (lambda done, total: None), count(1)
    scenes = sum(len(clip.tokens) for clip in found)
    total = len(found) + 2 * scenes
    preparer = Preparer(finder.source, Cache(cache), stored.architecture)
    samples = preparer.samples(found, on_clip=lambda: report(next(ticks), total))
    usable = [sample for sample in samples if not sample.problem]
    if not usable:
        raise InputError(f"No scene can be planned for. In {samples[0].token}: {samples[0].problem}")

    rows = []
    with threads_for(stored.architecture):
        for row in _plan(stored, model, usable):
            rows.append(row)
            report(next(ticks), total)
    plans = pd.DataFrame(rows, columns=["token", "log_name", "poses", "entropy", "features"])
    scores = score(
        finder.source.root,
        plans[["token", "log_name", "poses"]],
        data_split=data_split,
        cores=cores,
        processes=processes,
        progress=lambda done, planned: report(total - planned + done, total),
    )
    table = pd.DataFrame(
        [(sample.token, sample.clip.id, sample.problem) for sample in samples],
        columns=["token", "clip_id", "problem"],
    ).merge(scores.assign(entropy=plans["entropy"], features=plans["features"]), "left", "token")
    table["reason"] = table["reason"].where(table["problem"] == "", table["problem"])
    return table.assign(valid=table["reason"].isna())[_COLUMNS]


@torch.inference_mode()
def _plan(planner: Planner, model: HydraMDP, samples: Sequence[Sample]) -> Iterator[tuple[object, ...]]:
    preset, device = look_up(PRESETS, planner.preset, "preset"), PartialState().device
    vocabulary = model.vocabulary.numpy()
    model.to(device).eval()
    loader = DataLoader(
        samples,  # pyright: ignore[reportArgumentType]
        preset.scenes_at_once,
        collate_fn=partial(read_batch, shape=model.shape),
        num_workers=preset.loader_workers,
        generator=torch.Generator(),
    )
    waiting = iter(samples)
    for batch in loader:
        judgement = model({name: values.to(device) for name, values in batch.items()})
        chosen = choose(judgement, planner.imitation_only)
        results = chosen.tolist(), entropy(judgement).tolist(), judgement.features.cpu().numpy()
        for entry, nats, features, sample in zip(*results, waiting, strict=False):
            yield sample.token, sample.clip.log_name, vocabulary[entry], nats, features
