"""From drives and tables of clips to a planner folder."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from datetime import timedelta
from itertools import count
from pathlib import Path
from typing import cast

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from ..common.errors import InputError, counted
from ..common.files import StrPath, check_writable
from ..common.keys import bytes_digest, digest, file_digest
from ..common.store import locked_folder
from ..drives.dataset import DatasetSource
from .config import Settings, Start, choose_settings, choose_start
from .data.cache import Cache
from .data.clips import Clip, ClipFinder, ClipTables
from .data.samples import Preparer, Sample
from .loop import fit
from .model.hydra import HydraMDP, threads_for
from .model.vovnet import VoVNet
from .planner import MANIFEST, Planner, checkpoint_path, is_finished
from .vocabulary import Vocabulary, cluster_futures

logger = logging.getLogger(__name__)

_PRECISIONS = ("no", "bf16", "fp16")


def train(
    drives: DatasetSource,
    clips: ClipTables,
    output: StrPath,
    *,
    preset: str | None = None,
    base: StrPath | None = None,
    seed: int = 0,
    steps: int | None = None,
    cache: StrPath | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    split: str | None = None,
    inputs: str | Sequence[str] | None = None,
    image_size: Sequence[int] | None = None,
    vocabulary: int | StrPath | None = None,
    backbone_weights: StrPath | None = None,
    recipe: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    imitation_only: bool | None = None,
    mixed_precision: str | None = None,
    scenes_at_once: int | None = None,
    checkpoint_seconds: float = 60.0,
) -> Path:
    """Train Hydra-MDP on the scenes of `clips`, or fine-tune `base` on them. Returns the planner folder.

    A fine-tuning sees only `clips`, so list the base set too. Unless `epochs` is given, its number of steps
    does not depend on them. Of a table with several splits, only the base clips are used, unless `split`
    names others ("base,pool", "all"). Options left at None come from `base`, else from the preset.

    The same call again returns at once, or resumes if the first was interrupted.
    """
    start = choose_start(preset, base, inputs, image_size, vocabulary, backbone_weights)
    settings = choose_settings(
        start,
        recipe,
        seed=seed,
        steps=steps,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        imitation_only=imitation_only,
        scenes_at_once=scenes_at_once,
    )
    folder = Path(output)
    check_writable(folder / MANIFEST)
    if start.base and start.base.folder.resolve() == folder.resolve():
        raise InputError(f"The fine-tuned planner would replace its base in {folder}. Choose another output.")
    accelerator = _accelerator(mixed_precision, settings)
    finder = ClipFinder(drives, data_split, scene_filter)
    found = finder.find(clips, split, start.architecture.inputs, for_training=True)
    fingerprint = _fingerprint(found, settings, accelerator.mixed_precision)
    if is_finished(folder, fingerprint):
        logger.info(f"{folder} is already trained on these clips with these settings.")
        return folder

    report = on_progress if on_progress and accelerator.is_main_process else lambda done, total: None
    planned = settings.count_steps(len(found), sum(len(clip.tokens) for clip in found))
    # A new vocabulary needs every scene's future before any label, and so a pass of its own.
    passes = 2 if not start.base and isinstance(start.vocabulary, int) else 1
    preparing, ticks = passes * len(found), count(1)
    store = Cache(cache)
    preparer = Preparer(finder.source, store, start.architecture)

    def prepare(entries: Vocabulary | None) -> list[Sample]:
        share = accelerator.process_index / accelerator.num_processes
        return preparer.samples(found, entries, lambda: report(next(ticks), preparing + planned), share)

    with (
        locked_folder(folder) if accelerator.is_main_process else nullcontext(),
        threads_for(start.architecture),
    ):
        model = _first_model(start, seed, lambda: _usable(prepare(None)), store)
        samples = prepare(None if settings.recipe.imitation_only else model.vocabulary.numpy())
        usable = _usable(samples)
        for problem, scenes in Counter(each.problem for each in samples if each.problem).most_common(1):
            left_out = counted(len(samples) - len(usable), "scene")
            logger.warning(f"Left out {left_out} of {len(samples):,}. For {scenes:,} of them: {problem}")
        steps = settings.count_steps(len(found), len(usable))
        checkpoint = checkpoint_path(folder, fingerprint)
        loss = fit(
            accelerator,
            model,
            usable,
            settings,
            steps,
            checkpoint,
            checkpoint_seconds,
            lambda done: report(preparing + done, preparing + steps),
        )
        if accelerator.is_main_process:
            details = {
                "base": start.base and start.base.fingerprint,
                "clips": len(found),
                "scenes": len(usable),
                "seed": seed,
                "batch_size": settings.recipe.batch_size,
                "learning_rate": settings.recipe.learning_rate,
                "mixed_precision": accelerator.mixed_precision,
                "last_loss": loss,
                "clip_ids": sorted({*(start.base.clip_ids if start.base else ()), *(c.id for c in found)}),
            }
            how = settings.recipe_name, settings.recipe.imitation_only, steps
            Planner(folder, fingerprint, start.preset, start.architecture, *how, details).write(model)
    accelerator.wait_for_everyone()
    return folder


def _accelerator(mixed_precision: str | None, settings: Settings) -> Accelerator:
    if mixed_precision not in (None, *_PRECISIONS):
        raise InputError(f"There is no precision {mixed_precision!r}. Choose from {', '.join(_PRECISIONS)}.")
    # Processes first meet once each has its labels, which can take hours.
    patience = InitProcessGroupKwargs(timeout=timedelta(days=1))
    try:
        accelerator = Accelerator(mixed_precision=mixed_precision, kwargs_handlers=[patience])
    except ValueError as error:
        raise InputError(f"{error} Try a new process, or another `mixed_precision=`.") from error
    if settings.pieces_per_step(accelerator.num_processes) > settings.recipe.batch_size:
        raise InputError(
            f"{accelerator.num_processes} processes cannot share the batch. Raise `batch_size=`."
        )
    return accelerator


def _fingerprint(clips: Sequence[Clip], settings: Settings, precision: str) -> str:
    start = settings.start
    return digest(
        [(clip.digest, clip.image_digest) for clip in clips],
        asdict(start.architecture),
        start.base and start.base.weights_digest,
        start.vocabulary if isinstance(start.vocabulary, int) else bytes_digest(start.vocabulary.tobytes()),
        start.backbone_weights and file_digest(start.backbone_weights),
        asdict(settings.recipe),
        (settings.seed, settings.steps, settings.epochs, precision),
    )[:16]


def _usable(samples: Sequence[Sample]) -> list[Sample]:
    if usable := [sample for sample in samples if not sample.problem]:
        return usable
    raise InputError(f"No scene of the clips can be trained on. In {samples[0].token}: {samples[0].problem}")


def _first_model(start: Start, seed: int, samples: Callable[[], list[Sample]], cache: Cache) -> HydraMDP:
    if start.base:
        return start.base.load()
    entries = start.vocabulary
    if isinstance(size := entries, int):
        futures = np.concatenate([sample.inputs.read(sample.row, 1)["human"] for sample in samples()])
        sources = bytes_digest(futures.tobytes()), size
        entries = cache.get("vocabularies", sources, lambda: cluster_futures(futures, size)).read()
    model = HydraMDP.seeded(start.architecture, torch.tensor(entries), seed)
    if start.backbone_weights:
        cast(VoVNet, model.encoders["cameras"].backbone).load_dd3d(start.backbone_weights)
    elif "cameras" in model.encoders:
        logger.warning(
            "The backbone starts untrained. The paper starts from DD3D's: see `backbone_weights=`."
        )
    return model
