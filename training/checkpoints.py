"""All that an interrupted training needs to go on, in one safetensors file.

Accelerate's own checkpoints pickle the optimiser. No random state is needed: batches follow from the step.
"""

import json
from collections import defaultdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import GradScaler, Tensor, nn
from torch.optim import Optimizer

from ..drives.errors import InputError
from ..drives.files import replacing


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
