"""The order in which scenes are met. It follows from the seed, however many processes share the work."""

import math
from collections.abc import Sequence

import numpy as np
from torch.utils.data import Dataset

from .presets import Architecture
from .samples import Batch, Sample, read_batch


class Pieces(Dataset[Batch]):
    """Each step's batch, cut into pieces of at most `at_once` scenes, the same number for each process."""

    def __init__(
        self,
        samples: Sequence[Sample],
        shape: Architecture,
        seed: int,
        batch_size: int,
        at_once: int,
        processes: int,
    ) -> None:
        self._samples, self._shape, self._seed, self._batch_size = samples, shape, seed, batch_size
        self.per_step = processes * math.ceil(batch_size / (processes * at_once))
        self._epoch, self._order = -1, np.empty(0, int)

    def __getitem__(self, index: int) -> Batch:
        first, stop = ((index + end) * self._batch_size // self.per_step for end in (0, 1))
        return read_batch([self._sample_at(place) for place in range(first, stop)], self._shape)

    def _sample_at(self, place: int) -> Sample:
        epoch, place = divmod(place, len(self._samples))
        if epoch != self._epoch:
            order = np.random.default_rng([self._seed, epoch]).permutation(len(self._samples))
            self._epoch, self._order = epoch, order
        return self._samples[self._order[place]]
