"""A planner on disk: `planner.json`, and the safetensors file that it names, with the vocabulary."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import PartialState
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..common.errors import InputError, some_of
from ..common.files import StrPath
from ..common.keys import PLANNER_CODE, code_digest, file_digest, result_key
from ..common.store import atomic_update, read_manifest, write_manifest
from .model.hydra import HydraMDP
from .parallel import uses_gpu
from .presets import PRESETS, Architecture, look_up
from .vocabulary import Vocabulary

FORMAT_VERSION = 1
MANIFEST = "planner.json"
# What the weights file of this format version calls some of the model's attributes.
_STORED_NAMES = {
    "spatial": "glances",
    "log_bandwidth": "log_reach",
    "embed_candidates": "embed_entries",
    "candidate_layer": "entry_layer",
    "self_attention": "among_entries",
    "cross_attention": "to_scene",
}


@dataclass(frozen=True)
class Planner:
    """What `planner.json` says."""

    folder: Path
    fingerprint: str
    """A digest of the training's inputs and settings."""
    preset: str
    architecture: Architecture
    recipe: str
    imitation_only: bool
    steps: int
    details: dict[str, Any]
    """The remaining settings, the counts of clips and scenes, and the last loss."""

    @classmethod
    def read(cls, folder: StrPath) -> "Planner":
        path = Path(folder, MANIFEST)
        if not path.is_file():
            raise InputError(f"{folder} holds no finished planner. {_suggest_planner(Path(folder))}")
        fields = read_manifest(path, FORMAT_VERSION)
        del fields["format_version"]
        try:
            sizes = fields.pop("architecture")
            sizes |= {name: tuple(sizes[name]) for name in ("inputs", "image_size")}
            return cls(Path(folder), architecture=Architecture(**sizes), **fields)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it, or delete it and train again."
            ) from error

    @property
    def clip_ids(self) -> list[str]:
        """Every clip that it or its base was trained on."""
        return self.details["clip_ids"]

    @property
    def precision(self) -> str:
        """The `mixed_precision` that it was trained with."""
        return self.details.get("mixed_precision", "no")

    @property
    def scenes_at_once(self) -> int:
        """The most scenes that its training held in memory. Older folders do not say."""
        return self.details.get("scenes_at_once") or look_up(PRESETS, self.preset, "preset").scenes_at_once

    @property
    def weights(self) -> Path:
        return self.folder / f"weights-{self.fingerprint}.safetensors"

    def load(self) -> HydraMDP:
        try:
            tensors = load_file(self.weights)
            model = HydraMDP.from_seed(self.architecture, tensors["vocabulary"], seed=0)
            own_names = {_stored_name(name): name for name in model.state_dict()}
            model.load_state_dict({own_names[name]: value for name, value in tensors.items()})
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{self.weights} is missing or damaged. Delete it, and train again.") from error
        return model

    def has_vocabulary(self, wanted: int | Vocabulary) -> bool:
        """Whether it has this vocabulary or, given a size, one that is no larger."""
        own = self.load().vocabulary.numpy()
        return len(own) <= wanted if isinstance(wanted, int) else np.array_equal(own, wanted)

    @property
    def weights_digest(self) -> str:
        """What its results depend on. The same inputs and settings can give other weights."""
        if not self.weights.exists():
            raise InputError(f"{self.weights} is missing. Train the planner again.")
        return file_digest(self.weights)

    def write(self, model: HydraMDP) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        fields["details"]["code"] = code_digest(PLANNER_CODE)
        any_digest = "[0-9a-f]" * len(self.fingerprint)
        names = (f"{kind}-{any_digest}.safetensors" for kind in ("weights", "checkpoint"))
        earlier = [path for name in names for path in self.folder.glob(name) if path != self.weights]
        tensors = {_stored_name(name): value for name, value in model.state_dict().items()}
        with atomic_update(self.folder, stale=earlier) as draft:
            save_file(tensors, draft / self.weights.name)
            write_manifest(draft / MANIFEST, FORMAT_VERSION, fields)


def _suggest_planner(folder: Path) -> str:
    if inside := sorted(str(path.parent) for path in folder.glob(f"*/{MANIFEST}")):
        return f"Give one of those inside it: {some_of(inside, 4)}."
    return "Run `train` to the end, and give the folder that it wrote."


def device_for(architecture: Architecture) -> torch.device:
    """Where a model trains and plans: this process's GPU if it has one, but the CPU for a small model."""
    return torch.device(str(PartialState().device) if uses_gpu(architecture) else "cpu")


def _stored_name(name: str) -> str:
    return ".".join(_STORED_NAMES.get(part, part) for part in name.split("."))


def is_finished(folder: Path, fingerprint: str) -> bool:
    if not (folder / MANIFEST).exists():
        return False
    planner = Planner.read(folder)
    has_same_code = planner.details.get("code") == code_digest(PLANNER_CODE)
    return planner.fingerprint == fingerprint and has_same_code and planner.weights.exists()


def checkpoint_path(folder: Path, fingerprint: str) -> Path:
    return folder / f"checkpoint-{result_key(PLANNER_CODE, fingerprint)[: len(fingerprint)]}.safetensors"
