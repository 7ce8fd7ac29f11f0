"""The optimisation loop and its checkpoints, on however many processes Accelerate has started.

The trained weights are views of one vector, so a step has one AdamW update and one all-reduce of gradients.
An `Accelerator` would fix one precision for the whole process, and its checkpoints pickle the optimiser.
"""

import json
import logging
import math
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import GradScaler, Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim import Optimizer

from ..common.documents import parse_json
from ..common.errors import InputError, TrainingError
from ..common.files import atomic_write
from .batches import MicroBatches
from .config import TrainingConfig
from .data.samples import Sample
from .model.hydra import HydraMDP, autocast, training_loss
from .planner import device_for
from .presets import Recipe

logger = logging.getLogger(__name__)

_WARM_UP_SHARE = 0.05
_DIVERGED = "The training diverged: it needs a lower learning rate, or other clips."


def save_checkpoint(path: Path, step: int, weights: Tensor, optimiser: Optimizer, scaler: GradScaler) -> None:
    notes = {"step": str(step), "scaler": json.dumps(scaler.state_dict())}
    with atomic_write(path) as draft:
        save_file({"weights": weights, **optimiser.state[weights]}, draft, notes)


def load_checkpoint(path: Path, weights: Tensor, optimiser: Optimizer, scaler: GradScaler) -> int:
    """Returns the number of steps done."""
    try:
        with safe_open(path, "pt") as file:
            notes, tensors = file.metadata(), {name: file.get_tensor(name) for name in file.offset_keys()}
        weights.copy_(tensors.pop("weights"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": {0: tensors}})
        scaler.load_state_dict(parse_json(notes["scaler"]))
        return int(notes["step"])
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged. Delete it, and training starts afresh.") from error


def fit(
    state: PartialState,
    model: HydraMDP,
    samples: Sequence[Sample],
    config: TrainingConfig,
    steps: int,
    checkpoint: Path,
    on_step: Callable[[int], None],
) -> float:
    """Train `model` in place, going on from `checkpoint` if it exists. Returns the last step's loss."""
    recipe, processes, device = config.resolved_recipe, state.num_processes, device_for(model.architecture)
    model.rule_heads.requires_grad_(not recipe.imitation_only)
    model.to(device).train()
    weights, gradient = _flatten([each for each in model.parameters() if each.requires_grad])
    optimiser = torch.optim.AdamW([weights], weight_decay=recipe.weight_decay, fused=True)
    scaler, done = GradScaler(device.type, enabled=config.precision == "fp16"), 0
    if checkpoint.exists():
        done = load_checkpoint(checkpoint, weights, optimiser, scaler)
        logger.info(f"Resuming at step {done:,} of {steps:,}.")

    dataset = MicroBatches(samples, model.vocabulary, config, processes)
    own = range(done * dataset.per_step + state.process_index, steps * dataset.per_step, processes)
    batches = dataset.load(own, config.workers)
    saved_at, loss = time.monotonic(), math.nan
    for step in range(done, steps):
        gradient.zero_()
        total = weights.new_zeros(())
        for batch in islice(batches, dataset.per_step // processes):
            batch = {name: values.to(device) for name, values in batch.items()}
            with autocast(device, config.precision):
                output = model(batch)
            part = training_loss(output, batch) * (len(batch["human"]) / recipe.batch_size)
            scaler.scale(part).backward()
            total += part.detach()
        if processes > 1:
            for each in (gradient, total):
                each.copy_(torch.as_tensor(reduce(each.to(state.device), "sum")))
        if not math.isfinite(loss := total.item()):
            raise TrainingError(f"The loss is {loss} at step {step + 1:,}. {_DIVERGED}")
        optimiser.param_groups[0]["lr"] = _learning_rate(recipe, step, steps)
        scaler.step(optimiser)
        scaler.update()
        is_due = time.monotonic() - saved_at >= config.checkpoint_seconds and step + 1 < steps
        if is_due and state.is_main_process:
            save_checkpoint(checkpoint, step + 1, weights, optimiser, scaler)
            saved_at = time.monotonic()
        on_step(step + 1)
    if not weights.isfinite().all():
        raise TrainingError(f"The weights are not finite after the last step. {_DIVERGED}")
    return loss


def _flatten(parameters: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Make the parameters views of one vector, and their gradients of another. Returns both."""
    weights = parameters_to_vector(parameters).detach()
    vector_to_parameters(weights, parameters)
    weights.grad = gradient = torch.zeros_like(weights)
    for each, part in zip(parameters, gradient.split([each.numel() for each in parameters]), strict=True):
        each.grad = part.view_as(each)
    return weights, gradient


def _learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    share = min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps) if recipe.anneals else 1.0
    return recipe.learning_rate * share
