"""A planner on disk: `planner.json`, and the safetensors file that it names, with the vocabulary."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from ..common.errors import InputError
from ..common.files import StrPath
from ..common.keys import PLANNER_CODE, code_digest, file_digest, result_key
from ..common.store import changing, read_manifest, write_manifest
from .model.hydra import HydraMDP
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

    @property
    def weights_digest(self) -> str:
        """What its results depend on. The same inputs and settings can give other weights."""
        if not self.weights.exists():
            raise InputError(f"{self.weights} is missing. Train the planner again.")
        return file_digest(self.weights)

    def write(self, model: HydraMDP) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        fields["details"]["code"] = code_digest(PLANNER_CODE)
        names = (
            f"{kind}-{'[0-9a-f]' * len(self.fingerprint)}.safetensors" for kind in ("weights", "checkpoint")
        )
        earlier = [path for name in names for path in self.folder.glob(name) if path != self.weights]
        with changing(self.folder, stale=earlier) as draft:
            save_file(model.state_dict(), draft / self.weights.name)
            write_manifest(draft / MANIFEST, FORMAT_VERSION, fields)


def is_finished(folder: Path, fingerprint: str) -> bool:
    if not (folder / MANIFEST).exists():
        return False
    planner = Planner.read(folder)
    is_current = (planner.fingerprint, planner.details.get("code")) == (
        fingerprint,
        code_digest(PLANNER_CODE),
    )
    return is_current and planner.weights.exists()


def checkpoint_path(folder: Path, fingerprint: str) -> Path:
    return folder / f"checkpoint-{result_key(PLANNER_CODE, fingerprint)[: len(fingerprint)]}.safetensors"
