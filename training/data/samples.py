"""Each scene's inputs and labels: prepared once, kept in the cache, and read a batch at a time."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.keys import bytes_digest
from ...drives.dataset import Dataset
from ...drives.scene import FUTURE_FRAMES, Scene
from ...scoring.rules.evaluate import progress_share
from ...scoring.scorer import SceneScorer
from ...tables.epdms import MULTIPLIERS
from ..presets import Architecture
from ..vocabulary import Vocabulary
from . import inputs
from .cache import Cache, StoredArray
from .clips import Clip

Batch = dict[str, torch.Tensor]
_PROBLEM = ("problem", "S400")
_PASS_OR_FAIL = (*MULTIPLIERS, "time_to_collision_within_bound", "lane_keeping")
RULES = (*_PASS_OR_FAIL, "ego_progress")
"""A planner has a head for each, in this order."""


class Sample(NamedTuple):
    """One scene: a row of its clip's cached inputs and labels."""

    clip: Clip
    row: int
    inputs: StoredArray
    labels: StoredArray | None
    problem: str
    """Why the scene cannot be used, or empty."""

    @property
    def token(self) -> str:
        return self.clip.tokens[self.row]


class SampleBuilder:
    """Computes each clip's inputs and labels, unless the cache has them."""

    def __init__(self, dataset: Dataset, cache: Cache, architecture: Architecture) -> None:
        self._dataset, self._cache, self._architecture = dataset, cache, architecture
        fields = {
            "status": ("<f4", inputs.STATUS_SIZE),
            "human": ("<f4", (FUTURE_FRAMES, 3)),
            "boxes": ("<f4", inputs.BOXES_SHAPE),
            "lanes": ("<f4", inputs.LANES_SHAPE),
            "image": ("u1", (*architecture.image_size[::-1], 3)),
        }
        # Stitched cameras are larger decoded than as JPEG files, so they are not stored.
        stored = [name for name in ("status", "human", *architecture.inputs) if name in fields]
        self._fields = [(name, *fields[name]) for name in stored]

    def samples(
        self,
        clips: Sequence[Clip],
        vocabulary: Vocabulary | None = None,
        on_clip: Callable[[], None] = lambda: None,
        start: float = 0.0,
    ) -> list[Sample]:
        """Every scene of the clips, with labels if there is a vocabulary.

        Processes that `start` at different shares of the list divide the work between them.
        """
        vocabulary_key = None if vocabulary is None else bytes_digest(vocabulary.tobytes())
        by_clip: dict[int, list[Sample]] = {}
        for number in np.roll(np.arange(len(clips)), -int(start * len(clips))).tolist():
            clip, labels = clips[number], None
            sources = clip.digest, clip.image_digest, self._fields
            stored = self._cache.get("inputs", sources, partial(self._compute_inputs, clip))
            problems = stored.read()["problem"]
            if vocabulary is not None:
                compute = partial(self._compute_labels, clip, vocabulary)
                labels = self._cache.get("labels", (clip.digest, vocabulary_key), compute)
                problems = np.where(problems == b"", labels.read()["problem"], problems)
            by_clip[number] = [
                Sample(clip, row, stored, labels, problem.decode(errors="ignore"))
                for row, problem in enumerate(problems.tolist())
            ]
            on_clip()
        return [sample for number in sorted(by_clip) for sample in by_clip[number]]

    def _compute_inputs(self, clip: Clip) -> NDArray[Any]:
        def values(scene: Scene, row: int) -> Iterable[NDArray[Any]]:
            frame, images, size = scene.current, clip.images[row], self._architecture.image_size
            on_disk = [path for path in images if path]
            if len(on_disk) < len(images):
                cameras = " or ".join(inputs.cameras_of(self._architecture.inputs))
                raise InputError(f"An image from {cameras} is missing. Download the sensor files.")
            makers = {
                "status": lambda: inputs.encode_status(frame),
                "human": lambda: scene.human_plan,
                "boxes": lambda: inputs.encode_boxes(frame),
                "lanes": lambda: inputs.encode_lanes(frame, scene.road_map),
                "image": lambda: inputs.read_front_image(on_disk[len(on_disk) // 2], size),
            }
            return [makers[name]() for name, *_ in self._fields]

        return self._fill_records(clip, self._fields, values)

    def _compute_labels(self, clip: Clip, vocabulary: Vocabulary) -> NDArray[Any]:
        fields = [("labels", "u1", (2, len(vocabulary)))]
        return self._fill_records(clip, fields, lambda scene, _: [label_scene(scene, vocabulary)])

    def _fill_records(
        self, clip: Clip, fields: list[Any], values: Callable[[Scene, int], Iterable[NDArray[Any]]]
    ) -> NDArray[Any]:
        records = np.zeros(len(clip.tokens), [*fields, _PROBLEM])
        for row, token in enumerate(clip.tokens):
            scene = self._dataset.scene(token, clip.log_name)
            try:
                records[row] = (*values(scene, row), b"")
            except InputError as error:
                records["problem"][row] = str(error).encode()
        return records


def label_scene(scene: Scene, vocabulary: Vocabulary) -> NDArray[np.uint8]:
    """(2, K): a bit for each rule that is fully kept, then progress in 255ths. The human filter applies."""
    scorer = SceneScorer(scene)
    scores = scorer.score(vocabulary)
    kept = np.packbits([scores[name] == 1 for name in _PASS_OR_FAIL], axis=0, bitorder="little")[0]
    # As in the authors' labels, and unlike in the score, progress made by breaking a rule does not count.
    safe_share = np.prod([scores[name] for name in (*MULTIPLIERS, "ego_progress")], axis=0)
    any_progress_will_do = progress_share(np.zeros(1), scorer.reference_metres)
    return np.stack([kept, np.rint(255 * np.maximum(safe_share, any_progress_will_do)).astype(np.uint8)])


def unpack_labels(labels: torch.Tensor) -> torch.Tensor:
    """From (B, 2, K) stored labels to (B, rules, K) targets between 0 and 1."""
    bits = torch.arange(len(_PASS_OR_FAIL), device=labels.device)[:, None]
    return torch.cat([(labels[:, :1] >> bits) & 1, labels[:, 1:] / 255], dim=1)


def read_batch(samples: Sequence[Sample], architecture: Architecture) -> Batch:
    """`status`, `human`, the architecture's inputs and any `labels`, with a row a sample."""
    records = _read_rows([(sample.inputs, sample.row) for sample in samples])
    arrays = {name: records[name].copy() for name in records.dtype.names or () if name != "problem"}
    if "cameras" in architecture.inputs:
        paths = ([path for path in sample.clip.images[sample.row] if path] for sample in samples)
        stitched = [inputs.stitch_cameras(three, architecture.image_size) for three in paths]
        arrays["cameras"] = np.stack(stitched)
    if labelled := [(sample.labels, sample.row) for sample in samples if sample.labels]:
        arrays["labels"] = _read_rows(labelled)["labels"].copy()
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def _read_rows(rows: list[tuple[StoredArray, int]]) -> NDArray[Any]:
    return np.frombuffer(b"".join(stored.read(row, 1).data for stored, row in rows), rows[0][0].dtype)
