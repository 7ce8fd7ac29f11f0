"""The micro-batches of a training. They follow from the seed and the step, so a checkpoint needs no more."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..common.errors import InputError
from .config import TrainingConfig
from .data.samples import Batch, Sample, read_batch
from .vocabulary import AT_FRAMES

_NEAREST, _SAMPLED = 6, 18
"""The candidates that a scene trains on with sampled softmax."""
_MAX_BYTES_IN_MEMORY = 1 << 29
_SHARED_MEMORY = Path("/dev/shm")
_PREFETCHED = 2


class MicroBatches(Dataset[Batch]):
    """Each step's batch, cut into micro-batches that fit in memory, the same number for each process.

    Besides what `read_batch` gives, each has the (B, K) squared `distances` from candidates to the human's
    future, less the smallest. With sampled softmax it also has the sampled `candidates`, and `log_counts`,
    the log of their importance weights.
    """

    def __init__(
        self, samples: Sequence[Sample], vocabulary: Tensor, config: TrainingConfig, processes: int
    ) -> None:
        recipe, self._architecture = config.resolved_recipe, config.architecture
        self._samples, self._seed, self._size = samples, config.seed, recipe.batch_size
        self._futures = vocabulary[:, AT_FRAMES].flatten(1).cpu().double()
        self._squared_norms = self._futures.square().sum(dim=1)
        self.per_step = config.micro_batches_per_step(processes)
        self._epoch, self._order = -1, np.empty(0, int)
        is_sampled = recipe.samples_candidates and len(vocabulary) > _NEAREST + _SAMPLED
        self._strata = _make_strata(len(vocabulary)) if is_sampled else None
        self._scene_bytes = sum(each.nbytes for each in read_batch(samples[:1], self._architecture).values())
        fits = len(samples) * self._scene_bytes <= _MAX_BYTES_IN_MEMORY
        self._in_memory = self._read(range(len(samples))) if fits and not config.workers else None

    def __getitem__(self, index: int) -> Batch:
        positions = range(*((index + end) * self._size // self.per_step for end in (0, 1)))
        rows = self._find_rows(positions)
        if self._in_memory:
            arrays = {name: values[rows] for name, values in self._in_memory.items()}
        else:
            arrays = self._read(rows.tolist())
        human = torch.from_numpy(arrays["human"].reshape(len(rows), -1).astype(float))
        distances = torch.addmm(self._squared_norms, human, self._futures.T, alpha=-2).numpy()
        arrays["distances"] = (distances - distances.min(axis=1, keepdims=True)).astype(np.float32)
        if self._strata is not None:
            arrays |= self._sample_candidates(arrays, self._strata, positions)
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def load(self, indices: range, workers: int) -> Iterator[Batch]:
        """The micro-batches with these indices, read ahead by so many processes."""
        if not workers:
            return map(self.__getitem__, indices)
        check_shared_memory(self._scene_bytes * self._size // self.per_step, workers)
        return iter(DataLoader(self, None, sampler=indices, num_workers=workers, generator=torch.Generator()))

    def _read(self, rows: Sequence[int]) -> dict[str, NDArray]:
        batch = read_batch([self._samples[row] for row in rows], self._architecture)
        return {name: values.numpy() for name, values in batch.items()}

    def _find_rows(self, positions: range) -> NDArray[np.int64]:
        """The samples at these positions of the epochs, each of which has an order of its own."""
        epoch, first = divmod(positions.start, len(self._samples))
        if epoch != self._epoch:
            order = np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._samples))
            self._epoch, self._order = epoch, order
        rows = self._order[first : first + len(positions)]
        while len(rows) < len(positions):
            rows = np.append(rows, self._find_rows(positions[len(rows) :][: len(self._samples)]))
        return rows

    def _sample_candidates(
        self, arrays: dict[str, NDArray], strata: NDArray[np.int64], positions: range
    ) -> dict[str, NDArray]:
        """Stratified sampling: rank the candidates by distance to the human, and draw one a stratum."""
        step, first = divmod(positions.start, self._size)
        counts, scenes = np.diff(strata), np.arange(len(positions))[:, None]
        whole_batch = np.random.default_rng([self._seed, 1, step]).random((self._size, len(counts)))
        ranks = strata[:-1] + (whole_batch[first : first + len(positions)] * counts).astype(int)
        candidates = arrays["distances"].argsort(axis=1)[scenes, ranks]
        sampled = {
            "candidates": candidates,
            "distances": arrays["distances"][scenes, candidates],
            "log_counts": np.log(counts, dtype=np.float32),
        }
        if "labels" in arrays:
            sampled["labels"] = np.take_along_axis(arrays["labels"], candidates[:, None], axis=2)
        return sampled


def _make_strata(size: int) -> NDArray[np.int64]:
    """Bounds on ranks. The nearest hold the imitation target and have a stratum each. The others widen."""
    spare = (size - _NEAREST - _SAMPLED) * np.linspace(0, 1, _SAMPLED + 1) ** 2
    return np.arange(_NEAREST + _SAMPLED + 1) + np.pad(spare.round().astype(int), (_NEAREST, 0))


def check_shared_memory(batch_bytes: int, workers: int) -> None:
    """A DataLoader's workers hand their batches over in /dev/shm, and hang or crash if it is full."""
    if not (workers and _SHARED_MEMORY.is_dir()):
        return
    needed = batch_bytes * (workers * _PREFETCHED + 1) * int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    if needed > (size := shutil.disk_usage(_SHARED_MEMORY).total):
        raise InputError(
            f"The loader's workers need {needed / 1e6:,.0f} MB, and /dev/shm holds {size / 1e6:,.0f} MB. "
            "Enlarge it (in Docker, with --shm-size), or give `loader_workers=0`."
        )
