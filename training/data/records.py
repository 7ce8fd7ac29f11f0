"""Computes what the cache holds of a clip: its inputs, its labels, and the sub-scores of a vocabulary.

This does not import PyTorch, so that worker processes start quickly.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.keys import bytes_digest
from ...drives.dataset import Dataset
from ...drives.scene import FUTURE_FRAMES, Floats, Scene
from ...scoring.rules.evaluate import progress_share
from ...scoring.scorer import SceneScorer
from ...tables.epdms import MULTIPLIERS
from ..presets import Architecture
from ..vocabulary import Vocabulary
from . import inputs, sub_scores
from .cache import Cache, save_array
from .clips import Clip

PASS_OR_FAIL = (*MULTIPLIERS, "time_to_collision_within_bound", "lane_keeping")
_PROBLEM = ("problem", "S400")


@dataclass(frozen=True)
class RecordWriter:
    """Each kind of record has a row a scene, whose `problem` says why it could not be computed."""

    dataset: Dataset
    cache: Cache
    architecture: Architecture
    vocabulary: Vocabulary | None
    kinds: tuple[str, ...]
    """Of "inputs", "labels" and "sub-scores". The last two need a vocabulary."""
    threads: int = 1

    @cached_property
    def _input_fields(self) -> list[Any]:
        fields = {
            "status": ("<f4", inputs.STATUS_SIZE),
            "human": ("<f4", (FUTURE_FRAMES, 3)),
            "boxes": ("<f4", inputs.BOXES_SHAPE),
            "lanes": ("<f4", inputs.LANES_SHAPE),
            "image": ("u1", (*self.architecture.image_size[::-1], 3)),
        }
        # Stitched cameras are larger decoded than as JPEG files, so they are not stored.
        return [
            (name, *fields[name]) for name in ("status", "human", *self.architecture.inputs) if name in fields
        ]

    @cached_property
    def _vocabulary_key(self) -> str | None:
        return None if self.vocabulary is None else bytes_digest(self.vocabulary.tobytes())

    def paths_of(self, clip: Clip) -> dict[str, Path]:
        """By kind. Planners that share a vocabulary share its labels and sub-scores."""
        seen, judged = (clip.image_digest, self._input_fields), self._vocabulary_key
        return {
            kind: self.cache.path_of(kind, (clip.digest, seen if kind == "inputs" else judged))
            for kind in self.kinds
        }

    def write(self, clips: Sequence[Clip]) -> None:
        """Store what is missing. Each scene is read and prepared once for all kinds."""
        for clip in clips:
            if missing := {kind: path for kind, path in self.paths_of(clip).items() if not path.exists()}:
                for kind, records in self._compute(clip, missing).items():
                    save_array(missing[kind], records)

    def _compute(self, clip: Clip, kinds: Iterable[str]) -> dict[str, NDArray[Any]]:
        size = 0 if self.vocabulary is None else len(self.vocabulary)
        fields = {
            "inputs": self._input_fields,
            "labels": [("labels", "u1", (2, size))],
            "sub-scores": sub_scores.record_fields(size),
        }
        records = {kind: np.zeros(len(clip.tokens), [*fields[kind], _PROBLEM]) for kind in kinds}
        judged = [kind for kind in records if kind != "inputs"]
        for row, token in enumerate(clip.tokens):
            scene = self.dataset.scene(token, clip.log_name)
            try:
                if "inputs" in records:
                    records["inputs"][row] = (*self._encode(scene, clip.images[row]), b"")
            except InputError as error:
                records["inputs"]["problem"][row] = str(error).encode()
            if self.vocabulary is None or not judged:
                continue
            try:
                scorer = SceneScorer(scene)
                scores = scorer.score(self.vocabulary, threads=self.threads)
            except InputError as error:
                for kind in judged:
                    records[kind]["problem"][row] = str(error).encode()
                continue
            if "labels" in records:
                records["labels"][row] = pack_labels(scorer, scores), b""
            if "sub-scores" in records:
                records["sub-scores"][row] = (*sub_scores.pack(scorer, scores), b"")
        return records

    def _encode(self, scene: Scene, images: Sequence[Path | None]) -> list[NDArray[Any]]:
        frame, on_disk = scene.current, [path for path in images if path]
        if len(on_disk) < len(images):
            cameras = zip(inputs.cameras_of(self.architecture.inputs), images, strict=True)
            raise InputError(
                f"There is no image from {' or '.join(camera for camera, path in cameras if not path)}. "
                "Download the sensor files, or train with `inputs='boxes,lanes'` if the drives have none."
            )
        makers = {
            "status": lambda: inputs.encode_status(frame),
            "human": lambda: scene.human_plan,
            "boxes": lambda: inputs.encode_boxes(frame),
            "lanes": lambda: inputs.encode_lanes(frame, scene.road_map),
            "image": lambda: inputs.read_front_image(
                on_disk[len(on_disk) // 2], self.architecture.image_size
            ),
        }
        return [makers[name]() for name, *_ in self._input_fields]


def pack_labels(scorer: SceneScorer, scores: dict[str, Floats]) -> NDArray[np.uint8]:
    """(2, K): a bit for each rule that is fully kept, then progress in 255ths. The human filter applies."""
    kept = np.packbits([scores[name] == 1 for name in PASS_OR_FAIL], axis=0, bitorder="little")[0]
    # As in the authors' labels, and unlike in the score, progress made by breaking a rule does not count.
    safe_share = np.prod([scores[name] for name in (*MULTIPLIERS, "ego_progress")], axis=0)
    any_progress_will_do = progress_share(np.zeros(1), scorer.reference_metres)
    return np.stack([kept, np.rint(255 * np.maximum(safe_share, any_progress_will_do)).astype(np.uint8)])
