"""What each step trains on. It follows from the seed, however many processes share the work."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from .samples import Batch, Sample, read_batch
from .settings import Settings
from .vocabulary import AT_FRAMES

_NEAREST_ENTRIES, _RANDOM_ENTRIES = 16, 32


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
