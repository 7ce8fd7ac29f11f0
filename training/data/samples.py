"""Each scene's inputs and labels: prepared once, kept in the cache, and read a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ...drives.dataset import Dataset
from ..parallel import count_processes, map_in_processes, share_cores
from ..presets import Architecture
from ..vocabulary import Vocabulary
from . import inputs
from .cache import Cache, StoredArray, open_array
from .clips import Clip, split_into_chunks
from .records import PASS_OR_FAIL, RecordWriter

Batch = dict[str, torch.Tensor]
RULES = (*PASS_OR_FAIL, "ego_progress")
"""A planner has a head for each, in this order."""

# Rough times on a core, to tell how many processes are worth starting.
_SECONDS_TO_ENCODE, _SECONDS_TO_PREPARE, _SECONDS_A_PLAN = 1e-3, 2e-3, 5e-6
_SECONDS_WORTH_A_PROCESS = 4


class Sample(NamedTuple):
    """One scene: a row of its clip's cached records."""

    clip: Clip
    row: int
    inputs: StoredArray
    labels: StoredArray | None
    sub_scores: StoredArray | None
    problem: str
    """Why the scene cannot be used, or empty."""

    @property
    def token(self) -> str:
        return self.clip.tokens[self.row]


class SampleBuilder:
    """Computes what the cache lacks of each clip, on up to so many `cores`, or on all."""

    def __init__(
        self, dataset: Dataset, cache: Cache, architecture: Architecture, cores: int | None = None
    ) -> None:
        # The clips are already filtered, and `max_scenes` would read every log before the one that is needed.
        self.dataset = dataset.unfiltered() if dataset.scene_filter else dataset
        self._cache, self._architecture, self._cores = cache, architecture, cores

    def samples(
        self,
        clips: Sequence[Clip],
        vocabulary: Vocabulary | None = None,
        on_clip: Callable[[], None] = lambda: None,
        start: float = 0.0,
        with_sub_scores: bool = False,
    ) -> list[Sample]:
        """Every scene of the clips, with labels if there is a vocabulary.

        Processes that `start` at different shares of the list divide the work between them.
        """
        kinds = ("inputs", "labels", "sub-scores")[: 1 if vocabulary is None else 2 + with_sub_scores]
        writer = RecordWriter(self.dataset, self._cache, self._architecture, vocabulary, kinds)
        paths, missing = [writer.paths_of(clip) for clip in clips], list[Clip]()
        for clip, own in zip(clips, paths, strict=True):
            if all(path.exists() for path in own.values()):
                on_clip()
            else:
                missing.append(clip)
        if missing:
            self._write(writer, missing, on_clip, start)

        samples = []
        for clip, own in zip(clips, paths, strict=True):
            stored = {kind: open_array(path) for kind, path in own.items()}
            problems = [stored[kind].read()["problem"].tolist() for kind in kinds[:2]]
            arrays = stored["inputs"], stored.get("labels"), stored.get("sub-scores")
            for row, found in enumerate(zip(*problems, strict=True)):
                samples.append(Sample(clip, row, *arrays, (found[0] or found[-1]).decode(errors="ignore")))
        return samples

    def _write(
        self, writer: RecordWriter, clips: list[Clip], on_clip: Callable[[], None], start: float
    ) -> None:
        chunks, cores = split_into_chunks(clips, self.dataset), self._cores or count_processes()
        judging = (
            0 if writer.vocabulary is None else _SECONDS_TO_PREPARE + len(writer.vocabulary) * _SECONDS_A_PLAN
        )
        seconds = sum(len(clip.tokens) for clip in clips) * (_SECONDS_TO_ENCODE + judging)
        processes = max(1, min(cores, len(chunks), int(seconds / _SECONDS_WORTH_A_PROCESS)))
        order = np.roll(np.arange(len(chunks)), -int(start * len(chunks))).tolist()
        write, others = replace(writer, threads=cores // processes).write, [share_cores()] * (processes - 1)
        for index, _ in map_in_processes(
            write, {index: (chunks[index],) for index in order}, others, also_here=True
        ):
            for _ in chunks[index]:
                on_clip()


def unpack_labels(labels: torch.Tensor) -> torch.Tensor:
    """From (B, 2, K) stored labels to (B, rules, K) targets between 0 and 1."""
    bits = torch.arange(len(PASS_OR_FAIL), device=labels.device)[:, None]
    return torch.cat([(labels[:, :1] >> bits) & 1, labels[:, 1:] / 255], dim=1)


def read_batch(samples: Sequence[Sample], architecture: Architecture) -> Batch:
    """`status`, `human`, the architecture's inputs and any `labels`, with a row a sample."""
    records = read_rows([(sample.inputs, sample.row) for sample in samples])
    arrays = {name: records[name].copy() for name in records.dtype.names or () if name != "problem"}
    if "cameras" in architecture.inputs:
        paths = ([path for path in sample.clip.images[sample.row] if path] for sample in samples)
        stitched = [inputs.stitch_cameras(three, architecture.image_size) for three in paths]
        arrays["cameras"] = np.stack(stitched)
    if labelled := [(sample.labels, sample.row) for sample in samples if sample.labels]:
        arrays["labels"] = read_rows(labelled)["labels"].copy()
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def read_rows(rows: Sequence[tuple[StoredArray, int]]) -> NDArray[Any]:
    """Neighbours from the same array are read together."""
    parts = []
    for stored, together in groupby(rows, itemgetter(0)):
        wanted = np.array([row for _, row in together])
        first, last = int(wanted.min()), int(wanted.max())
        parts.append(stored.read(first, last + 1 - first).view(f"V{stored.dtype.itemsize}")[wanted - first])
    return np.concatenate(parts).view(rows[0][0].dtype)
