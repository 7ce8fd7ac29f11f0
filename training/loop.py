"""The optimisation loop, on however many processes Accelerate was launched with."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader

from ..drives.errors import TrainingError
from .batches import Pieces
from .checkpoints import load_checkpoint, save_checkpoint
from .model import HydraMDP
from .objective import training_loss
from .presets import Recipe
from .samples import Sample
from .settings import Settings

logger = logging.getLogger(__name__)

_WARM_UP_SHARE = 0.05
_DIVERGED = "The training diverged: it needs a lower learning rate, or other clips."


def fit(
    accelerator: Accelerator,
    model: HydraMDP,
    samples: Sequence[Sample],
    settings: Settings,
    steps: int,
    checkpoint: Path,
    checkpoint_seconds: float,
    on_step: Callable[[int], None],
) -> float:
    """Train `model` in place, going on from `checkpoint` if it exists. Returns the last step's loss."""
    recipe, processes = settings.recipe, accelerator.num_processes
    model.rule_heads.requires_grad_(not recipe.imitation_only)
    model.to(accelerator.device).train()
    trained = [each for each in model.parameters() if each.requires_grad]
    adam = torch.optim.AdamW(trained, weight_decay=recipe.weight_decay, fused=True)
    done = 0
    if checkpoint.exists():
        done = load_checkpoint(checkpoint, model, adam, accelerator.scaler)
        logger.info(f"Resuming at step {done:,} of {steps:,}.")
    network, optimiser = accelerator.prepare(model, adam)

    pieces = Pieces(samples, model.vocabulary, settings, processes)
    own = range(done * pieces.per_step + accelerator.process_index, steps * pieces.per_step, processes)
    workers = settings.preset.loader_workers
    batches = iter(DataLoader(pieces, None, sampler=own, num_workers=workers, generator=torch.Generator()))
    saved_at, loss = time.monotonic(), math.nan
    for step in range(done, steps):
        total = torch.zeros((), device=accelerator.device)
        for left in reversed(range(pieces.per_step // processes)):
            batch = {name: values.to(accelerator.device) for name, values in next(batches).items()}
            with accelerator.no_sync(network) if left else nullcontext():
                # Gradients are averaged over processes, and pieces may differ in size.
                share = len(batch["human"]) * processes / recipe.batch_size
                part = share * training_loss(network(batch), batch)
                accelerator.backward(part)
            total += part.detach()
        loss = torch.as_tensor(accelerator.reduce(total, "mean")).item()
        if not math.isfinite(loss):
            raise TrainingError(f"The loss is {loss} at step {step + 1:,}. {_DIVERGED}")
        adam.param_groups[0]["lr"] = _learning_rate(recipe, step, steps)
        optimiser.step()
        optimiser.zero_grad()
        is_due = time.monotonic() - saved_at >= checkpoint_seconds and step + 1 < steps
        if is_due and accelerator.is_main_process:
            save_checkpoint(checkpoint, step + 1, model, adam, accelerator.scaler)
            saved_at = time.monotonic()
        on_step(step + 1)
    if not all(weights.isfinite().all() for weights in trained):
        raise TrainingError(f"The weights are not finite after the last step. {_DIVERGED}")
    return loss


def _learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    share = min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps) if recipe.anneals else 1.0
    return recipe.learning_rate * share
