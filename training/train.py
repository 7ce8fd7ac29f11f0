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
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env

from ..common.errors import InputError, pluralise
from ..common.files import StrPath, check_writable
from ..common.keys import bytes_digest, digest, file_digest
from ..common.store import lock_folder
from ..drives.dataset import DatasetSource, open_dataset
from .config import TrainingConfig
from .data.cache import Cache
from .data.clips import Clip, ClipFinder, ClipTables
from .data.samples import Sample, SampleBuilder
from .loop import fit
from .model.hydra import HydraMDP, threads_for
from .model.vovnet import VoVNet
from .planner import MANIFEST, Planner, checkpoint_path, is_finished
from .vocabulary import Vocabulary, cluster_futures

logger = logging.getLogger(__name__)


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
    loader_workers: int | None = None,
    checkpoint_seconds: float = 60.0,
) -> Path:
    """Train Hydra-MDP on the scenes of `clips`, or fine-tune `base` on them. Returns the planner folder.

    A fine-tuning sees only `clips`, so list the base set too. The default length follows the number of
    scenes, so give trainings that you compare the same `steps`. Of a table with several splits, only the base
    clips are used, unless `split` names others ("base,pool", "all"). Options left at None come from `base`,
    else from the preset.

    The same call again returns at once, or resumes if the first was interrupted.
    """
    config = TrainingConfig.from_arguments(locals())
    folder, parent, resolved = Path(output), config.base_planner, config.resolved_recipe
    check_writable(folder / MANIFEST)
    if parent and parent.folder.resolve() == folder.resolve():
        raise InputError(f"The fine-tuned planner would replace its base in {folder}. Choose another output.")
    state = _join_processes(config)
    finder = ClipFinder(open_dataset(drives, data_split, scene_filter))
    found = finder.find(clips, split, config.architecture.inputs, for_training=True)
    fingerprint = _fingerprint(found, config)
    if is_finished(folder, fingerprint):
        logger.info(f"{folder} is already trained on these clips with these settings.")
        return folder

    if parent and {clip.id for clip in found}.isdisjoint(parent.clip_ids):
        logger.info(
            f"The fine-tuning sees none of the clips of {parent.folder}. To keep them, list them too."
        )
    report = on_progress if on_progress and state.is_main_process else lambda done, total: None
    planned = config.count_steps(len(found), sum(len(clip.tokens) for clip in found))
    # A new vocabulary needs every scene's future before any label, and so a pass of its own.
    passes = 2 if not parent and isinstance(config.candidates, int) else 1
    preparing, ticks = passes * len(found), count(1)
    store = Cache(cache)
    builder = SampleBuilder(finder.dataset, store, config.architecture)

    def prepare(candidates: Vocabulary | None) -> list[Sample]:
        share = state.process_index / state.num_processes
        return builder.samples(found, candidates, lambda: report(next(ticks), preparing + planned), share)

    with (
        lock_folder(folder) if state.is_main_process else nullcontext(),
        threads_for(config.architecture),
    ):
        model = _initial_model(config, lambda: _drop_unusable(prepare(None)), store)
        samples = prepare(None if resolved.imitation_only else model.vocabulary.numpy())
        usable = _drop_unusable(samples)
        for problem, scenes in Counter(each.problem for each in samples if each.problem).most_common(1):
            left_out = pluralise(len(samples) - len(usable), "scene")
            message = f"Left out {left_out} of {len(samples):,}. For {scenes:,} of them: {problem}"
            logger.warning(message, extra={"topic": problem})
        steps = config.count_steps(len(found), len(usable))
        checkpoint = checkpoint_path(folder, fingerprint)

        def on_step(done: int) -> None:
            report(preparing + done, preparing + steps)

        loss = fit(state, model, usable, config, steps, checkpoint, on_step)
        if state.is_main_process:
            details = {
                "base": parent and parent.fingerprint,
                "clips": len(found),
                "scenes": len(usable),
                "seed": config.seed,
                "batch_size": resolved.batch_size,
                "learning_rate": resolved.learning_rate,
                "mixed_precision": config.precision,
                "scenes_at_once": config.micro_batch_size,
                "last_loss": loss,
                "clip_ids": sorted({*(parent.clip_ids if parent else ()), *(c.id for c in found)}),
            }
            how = config.recipe_name, resolved.imitation_only, steps
            Planner(folder, fingerprint, config.preset_name, config.architecture, *how, details).write(model)
    state.wait_for_everyone()
    return folder


def _join_processes(config: TrainingConfig) -> PartialState:
    # Processes first meet once each has its labels, which can take hours.
    state = PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU"), timeout=timedelta(days=1))
    if config.micro_batches_per_step(state.num_processes) > config.resolved_recipe.batch_size:
        raise InputError(f"{state.num_processes} processes cannot share the batch. Raise `batch_size=`.")
    return state


def _fingerprint(clips: Sequence[Clip], config: TrainingConfig) -> str:
    """Of what the weights depend on. A default that is written out gives the same one."""
    if config.base_planner:
        start = [config.base_planner.weights_digest]
    else:
        candidates, backbone = config.candidates, config.backbone_weights
        vocabulary = candidates if isinstance(candidates, int) else bytes_digest(candidates.tobytes())
        start = [vocabulary, backbone and file_digest(backbone)]
    steps = config.count_steps(len(clips), sum(len(clip.tokens) for clip in clips))
    return digest(
        [(clip.digest, clip.image_digest) for clip in clips],
        asdict(config.architecture),
        start,
        asdict(config.resolved_recipe),
        (config.seed, steps, config.epochs, config.precision),
    )[:16]


def _drop_unusable(samples: Sequence[Sample]) -> list[Sample]:
    if usable := [sample for sample in samples if not sample.problem]:
        return usable
    raise InputError(f"No scene of the clips can be trained on. In {samples[0].token}: {samples[0].problem}")


def _initial_model(config: TrainingConfig, samples: Callable[[], list[Sample]], cache: Cache) -> HydraMDP:
    if config.base_planner:
        return config.base_planner.load()
    candidates = config.candidates
    if isinstance(size := candidates, int):
        futures = np.concatenate([sample.inputs.read(sample.row, 1)["human"] for sample in samples()])
        sources = bytes_digest(futures.tobytes()), size
        candidates = cache.get("vocabularies", sources, lambda: cluster_futures(futures, size)).read()
    model = HydraMDP.from_seed(config.architecture, torch.tensor(candidates), config.seed)
    if config.backbone_weights:
        cast(VoVNet, model.encoders["cameras"].backbone).load_dd3d(config.backbone_weights)
    elif "cameras" in model.encoders:
        logger.warning(
            "The backbone starts untrained. The paper starts from DD3D's: see `backbone_weights=`."
        )
    return model
