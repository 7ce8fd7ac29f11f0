"""The optimisation loop: its micro-batches and checkpoints, on however many processes Accelerate has.

Accelerate's own checkpoints pickle the optimiser. No random state is needed: batches follow from the step.
"""

import json
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import GradScaler, Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

from ..common.documents import parse_json
from ..common.errors import InputError, TrainingError
from ..common.files import atomic_write
from .config import TrainingConfig
from .data.samples import Batch, Sample, read_batch
from .model.hydra import HydraMDP, training_loss
from .presets import Recipe
from .vocabulary import AT_FRAMES

logger = logging.getLogger(__name__)

_NEAREST, _RANDOM = 16, 32
"""The candidates that a scene trains on with sampled softmax."""
_WARM_UP_SHARE = 0.05
_DIVERGED = "The training diverged: it needs a lower learning rate, or other clips."


class MicroBatches(Dataset[Batch]):
    """Each step's batch, cut into micro-batches that fit in memory, the same number for each process.

    Besides what `read_batch` gives, each has the (B, K) squared `distances` from candidates to the human's
    future. With sampled softmax it also has the sampled `candidates`, and `log_counts`, the log of their
    importance weights.
    """

    def __init__(
        self, samples: Sequence[Sample], vocabulary: Tensor, config: TrainingConfig, processes: int
    ) -> None:
        self._samples, self._config, self._size = samples, config, config.resolved_recipe.batch_size
        self._futures = vocabulary[:, AT_FRAMES].flatten(1).cpu()
        self.per_step = config.micro_batches_per_step(processes)
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, index: int) -> Batch:
        positions = range(*((index + end) * self._size // self.per_step for end in (0, 1)))
        batch = read_batch(list(map(self._sample_at, positions)), self._config.architecture)
        human = batch["human"].flatten(1)
        batch["distances"] = (self._futures - human[:, None]).square().sum(dim=-1)
        if self._config.resolved_recipe.samples_candidates and len(self._futures) > _NEAREST + _RANDOM:
            self._sample_candidates(batch, positions)
        return batch

    def _sample_at(self, position: int) -> Sample:
        epoch, position = divmod(position, len(self._samples))
        if epoch != self._epoch:
            order = np.random.default_rng([self._config.seed, 0, epoch]).permutation(len(self._samples))
            self._epoch, self._order = epoch, order
        return self._samples[self._order[position]]

    def _sample_candidates(self, batch: Batch, positions: range) -> None:
        """Keep the candidates nearest to the human, which hold the imitation target, and sample the rest."""
        step, first = divmod(positions.start, self._size)
        random = np.random.default_rng([self._config.seed, 1, step])
        whole_batch = random.random((self._size, len(self._futures)))
        priorities = torch.from_numpy(whole_batch[first : first + len(positions)])
        priorities.scatter_(1, batch["distances"].topk(_NEAREST, largest=False).indices, 1.0)
        batch["candidates"] = sampled = priorities.topk(_NEAREST + _RANDOM).indices
        batch["distances"] = batch["distances"].gather(1, sampled)
        weight = (len(self._futures) - _NEAREST) / _RANDOM
        batch["log_counts"] = math.log(weight) * (torch.arange(sampled.shape[1]) >= _NEAREST)
        if "labels" in batch:
            batch["labels"] = batch["labels"].take_along_dim(sampled[:, None], dim=2)


def save_checkpoint(
    path: Path, step: int, model: nn.Module, optimiser: Optimizer, scaler: GradScaler | None
) -> None:
    tensors = {f"model:{name}": value for name, value in model.state_dict().items()}
    for parameter, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{parameter}:{name}": value for name, value in moments.items()}
    with atomic_write(path) as draft:
        save_file(tensors, draft, {"step": str(step), "scaler": json.dumps(scaler and scaler.state_dict())})


def load_checkpoint(path: Path, model: nn.Module, optimiser: Optimizer, scaler: GradScaler | None) -> int:
    """Returns the number of steps done."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            notes = file.metadata()
            for key in file.offset_keys():
                group, _, name = key.partition(":")
                groups[group][name] = file.get_tensor(key)
        model.load_state_dict(groups.pop("model"))
        moments = {int(parameter): values for parameter, values in groups.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        if scaler:
            scaler.load_state_dict(parse_json(notes["scaler"]))
        return int(notes["step"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it, and training starts afresh.") from error


def fit(
    accelerator: Accelerator,
    model: HydraMDP,
    samples: Sequence[Sample],
    config: TrainingConfig,
    steps: int,
    checkpoint: Path,
    on_step: Callable[[int], None],
) -> float:
    """Train `model` in place, going on from `checkpoint` if it exists. Returns the last step's loss."""
    recipe, processes = config.resolved_recipe, accelerator.num_processes
    model.rule_heads.requires_grad_(not recipe.imitation_only)
    model.to(accelerator.device).train()
    trained = [each for each in model.parameters() if each.requires_grad]
    adam = torch.optim.AdamW(trained, weight_decay=recipe.weight_decay, fused=True)
    done = 0
    if checkpoint.exists():
        done = load_checkpoint(checkpoint, model, adam, accelerator.scaler)
        logger.info(f"Resuming at step {done:,} of {steps:,}.")
    network, optimiser = accelerator.prepare(model, adam)

    dataset = MicroBatches(samples, model.vocabulary, config, processes)
    per_step, workers = dataset.per_step, config.defaults.loader_workers
    own = range(done * per_step + accelerator.process_index, steps * per_step, processes)
    batches = iter(DataLoader(dataset, None, sampler=own, num_workers=workers, generator=torch.Generator()))
    saved_at, loss = time.monotonic(), math.nan
    for step in range(done, steps):
        total = torch.zeros((), device=accelerator.device)
        for left in reversed(range(per_step // processes)):
            batch = {name: values.to(accelerator.device) for name, values in next(batches).items()}
            with accelerator.no_sync(network) if left else nullcontext():
                # Gradients are averaged over processes, and micro-batches may differ in size.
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
        is_due = time.monotonic() - saved_at >= config.checkpoint_seconds and step + 1 < steps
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
