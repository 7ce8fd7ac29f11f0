"""A planner on disk: `planner.json`, and the safetensors file that it names, which holds the vocabulary too.

The manifest is written last, so a folder holds its earlier planner until the new one is whole.
"""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..drives.errors import InputError
from ..drives.files import StrPath, read_manifest, replacing, write_manifest
from .model import HydraMDP
from .presets import Architecture
from .vocabulary import Vocabulary

FORMAT_VERSION = 1
MANIFEST = "planner.json"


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
    """For the reader: the remaining settings, the counts of clips and scenes, and the last loss."""

    @classmethod
    def read(cls, folder: StrPath) -> "Planner":
        path = Path(folder, MANIFEST)
        if not path.is_file():
            raise InputError(f"{folder} holds no finished planner. Run `train` with it as the output.")
        fields = read_manifest(path, FORMAT_VERSION)
        del fields["format_version"]
        try:
            shape = fields.pop("architecture")
            shape |= {name: tuple(shape[name]) for name in ("inputs", "image_size")}
            return cls(Path(folder), architecture=Architecture(**shape), **fields)
        except (KeyError, TypeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). Restore it, or delete it and train again."
            ) from error

    @property
    def clip_ids(self) -> list[str]:
        """Every clip that it or its base was trained on."""
        return self.details["clip_ids"]

    @property
    def weights(self) -> Path:
        return self.folder / f"weights-{self.fingerprint}.safetensors"

    def load(self) -> HydraMDP:
        try:
            tensors = load_file(self.weights)
            model = HydraMDP.seeded(self.architecture, tensors["vocabulary"], seed=0)
            model.load_state_dict(tensors)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{self.weights} is missing or damaged. Delete it, and train again.") from error
        return model

    def has_vocabulary(self, entries: int | Vocabulary) -> bool:
        """Whether it has these entries or, given a size, no more than that many."""
        own = self.load().vocabulary.numpy()
        return len(own) <= entries if isinstance(entries, int) else np.array_equal(own, entries)

    def write(self, model: HydraMDP) -> None:
        with replacing(self.weights) as draft:
            save_file(model.state_dict(), draft)
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_manifest(self.folder / MANIFEST, FORMAT_VERSION, fields)
        for kind in ("weights", "checkpoint"):
            for earlier in self.folder.glob(f"{kind}-{'[0-9a-f]' * len(self.fingerprint)}.safetensors"):
                if earlier != self.weights:
                    earlier.unlink()


def is_finished(folder: Path, fingerprint: str) -> bool:
    if not (folder / MANIFEST).exists():
        return False
    planner = Planner.read(folder)
    return planner.fingerprint == fingerprint and planner.weights.exists()


def checkpoint_path(folder: Path, fingerprint: str) -> Path:
    return folder / f"checkpoint-{fingerprint}.safetensors"
