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

from ..common.errors import InputError, TrainingError
from ..common.files import replacing
from .config import Settings
from .data.samples import Batch, Sample, read_batch
from .model.hydra import HydraMDP, training_loss
from .presets import Recipe
from .vocabulary import AT_FRAMES

logger = logging.getLogger(__name__)

_NEAREST_ENTRIES, _RANDOM_ENTRIES = 16, 32

_WARM_UP_SHARE = 0.05
_DIVERGED = "The training diverged: it needs a lower learning rate, or other clips."


class Pieces(Dataset[Batch]):
    """Each step's batch, cut into pieces that fit in memory, the same number for each process.

    Besides what `read_batch` gives, a piece has the (B, K) `distances` of the entries to the human. If the
    recipe draws `entries`, it has those, and the `log_counts` of how many entries each one stands for.
    """

    def __init__(
        self, samples: Sequence[Sample], vocabulary: Tensor, settings: Settings, processes: int
    ) -> None:
        self._samples, self._settings, self._size = samples, settings, settings.recipe.batch_size
        self._futures = vocabulary[:, AT_FRAMES].flatten(1).cpu()
        self.per_step = settings.pieces_per_step(processes)
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, index: int) -> Batch:
        places = range(*((index + end) * self._size // self.per_step for end in (0, 1)))
        batch = read_batch([self._sample_at(place) for place in places], self._settings.start.architecture)
        human = batch["human"].flatten(1)
        batch["distances"] = (self._futures - human[:, None]).square().sum(dim=-1)
        if self._settings.recipe.draws_entries and len(self._futures) > _NEAREST_ENTRIES + _RANDOM_ENTRIES:
            self._draw_entries(batch, places)
        return batch

    def _sample_at(self, place: int) -> Sample:
        epoch, place = divmod(place, len(self._samples))
        if epoch != self._epoch:
            order = np.random.default_rng([self._settings.seed, 0, epoch]).permutation(len(self._samples))
            self._epoch, self._order = epoch, order
        return self._samples[self._order[place]]

    def _draw_entries(self, batch: Batch, places: range) -> None:
        """Keep the entries nearest to the human, which hold the imitation target, and some of the rest."""
        step, first = divmod(places.start, self._size)
        random = np.random.default_rng([self._settings.seed, 1, step])
        lots = torch.from_numpy(random.random((self._size, len(self._futures)))[first : first + len(places)])
        lots.scatter_(1, batch["distances"].topk(_NEAREST_ENTRIES, largest=False).indices, 1.0)
        batch["entries"] = drawn = lots.topk(_NEAREST_ENTRIES + _RANDOM_ENTRIES).indices
        batch["distances"] = batch["distances"].gather(1, drawn)
        stands_for = (len(self._futures) - _NEAREST_ENTRIES) / _RANDOM_ENTRIES
        batch["log_counts"] = math.log(stands_for) * (torch.arange(drawn.shape[1]) >= _NEAREST_ENTRIES)
        if "labels" in batch:
            batch["labels"] = batch["labels"].take_along_dim(drawn[:, None], dim=2)


def save_checkpoint(
    path: Path, step: int, model: nn.Module, optimiser: Optimizer, scaler: GradScaler | None
) -> None:
    tensors = {f"model:{name}": value for name, value in model.state_dict().items()}
    for parameter, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{parameter}:{name}": value for name, value in moments.items()}
    with replacing(path) as draft:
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
    except SafetensorError as error:
        raise InputError(f"{path} is damaged. Delete it, and training starts afresh.") from error
    model.load_state_dict(groups.pop("model"))
    moments = {int(parameter): values for parameter, values in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    if scaler:
        scaler.load_state_dict(json.loads(notes["scaler"]))
    return int(notes["step"])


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
