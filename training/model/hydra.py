"""Hydra-MDP: a transformer that scores every trajectory of a fixed vocabulary, and its training objective."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.inputs import STATUS_SIZE
from ..data.labels import RULES, unpack
from ..presets import Architecture
from ..vocabulary import POSES
from .attention import GLANCED_POSES, Glances, Layer
from .encoders import ROW_SIZES, make_encoder, mlp

_TYPICAL_STATUS = (1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0)
_TYPICAL_POSE = (20.0, 4.0, 0.4)

_IMITATION_TEMPERATURE = 0.5
# In the order of `RULES`: NC, DAC, DDC, TLC, TTC, LK, EP.
_RULE_WEIGHTS = (3.0, 3.0, 1.0, 3.0, 4.0, 2.0, 2.0)
_MULTIPLIER_MERITS, _MIXED_MERITS = (0.1, 0.9, 0.2, 0.1), (7.0, 3.0, 7.0)
_IMITATION_MERIT, _MIXTURE_MERIT = 0.03, 6.0


@contextmanager
def threads_for(shape: Architecture) -> Iterator[None]:
    """One for a compact model: more gain little, stall when cores are busy, and change the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if shape.compact else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Judgement(NamedTuple):
    imitation: Tensor
    """(B, K) logits of being what the human drives."""
    rules: Tensor
    """(B, rules, K) logits of each of `RULES`."""
    features: Tensor
    """(B, width): the mean of the entries, as the heads see them."""


class _RuleHeads(nn.Module):
    """An independent two-layer head for each rule, all computed at once."""

    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, len(RULES) * head_width)
        self.out = nn.Linear(head_width, len(RULES))

    def forward(self, entries: Tensor) -> Tensor:
        weights = torch.block_diag(*self.out.weight)
        return nn.functional.linear(self.hidden(entries).relu(), weights, self.out.bias).mT


class HydraMDP(nn.Module):
    def __init__(self, shape: Architecture, vocabulary: Tensor) -> None:
        super().__init__()
        self.shape = shape
        self.vocabulary = nn.Buffer(vocabulary)
        self.encoders = nn.ModuleDict({name: make_encoder(name, shape.width) for name in shape.inputs})
        self.glances = nn.ModuleDict(
            {name: Glances(shape.width) for name in shape.inputs if name in ROW_SIZES}
        )
        self.embed_entries = mlp(POSES * 3, shape.hidden_width, shape.width)
        self.embed_status = nn.Linear(STATUS_SIZE, shape.width)
        self.entry_layer = Layer(shape, to_scene=False, bias=False)
        self.layers = nn.ModuleList(Layer(shape, to_scene=bool(shape.inputs)) for _ in range(shape.layers))
        self.imitation_head = mlp(shape.width, shape.head_width, shape.head_width, 1)
        self.rule_heads = _RuleHeads(shape.width, shape.head_width)

    @classmethod
    def seeded(cls, shape: Architecture, vocabulary: Tensor, seed: int) -> "HydraMDP":
        """A new model. The caller's random numbers are left as they were."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(shape, vocabulary)

    def forward(self, scenes: Mapping[str, Tensor]) -> Judgement:
        """`scenes` has a batch of `status`, and of each of the architecture's inputs.

        If it has (B, k) `entries`, only those are judged.
        """
        vocabulary, status = self.vocabulary, scenes["status"]
        if self.shape.compact:
            vocabulary = vocabulary / vocabulary.new_tensor(_TYPICAL_POSE)
            status = status / status.new_tensor(_TYPICAL_STATUS)
        status = self.embed_status(status)[:, None]
        entries = self.entry_layer(self.embed_entries(vocabulary.flatten(1))[None])
        poses = self.vocabulary[None, :, GLANCED_POSES]
        if (drawn := scenes.get("entries")) is not None:
            entries, poses = nn.functional.embedding(drawn, entries[0]), poses[0, drawn]
        entries = entries + status if self.shape.compact else entries.expand(len(status), -1, -1)

        tokens = {name: encoder(scenes[name]) for name, encoder in self.encoders.items()}
        for name, glances in self.glances.items():
            entries = entries + glances(poses, scenes[name], tokens[name])
        scene = torch.cat(list(tokens.values()), dim=1) if tokens else None
        for layer in self.layers:
            entries = layer(entries, scene)
        if not self.shape.compact:
            entries = entries + status
        return Judgement(self.imitation_head(entries)[..., 0], self.rule_heads(entries), entries.mean(dim=1))


def training_loss(judgement: Judgement, batch: Mapping[str, Tensor]) -> Tensor:
    """Imitation, plus distillation if the batch has labels. `Pieces` describes the batch."""
    target = (-batch["distances"] / _IMITATION_TEMPERATURE).softmax(dim=1)
    loss = functional.cross_entropy(judgement.imitation + batch.get("log_counts", 0.0), target)
    if "labels" not in batch:
        return loss
    targets = unpack(batch["labels"])
    by_rule = functional.binary_cross_entropy_with_logits(judgement.rules, targets, reduction="none")
    return loss + by_rule.mean(dim=(0, 2)) @ loss.new_tensor(_RULE_WEIGHTS)


def choose(judgement: Judgement, imitation_only: bool) -> Tensor:
    """The (B,) best entries, by GTRS's weights. Rule heads that were not trained have no say."""
    if imitation_only:
        return judgement.imitation.argmax(dim=1)
    multipliers, mixed = functional.logsigmoid(judgement.rules).split([4, 3], dim=1)
    merit = (
        _IMITATION_MERIT * judgement.imitation.log_softmax(dim=1)
        + mixed.new_tensor(_MULTIPLIER_MERITS) @ multipliers
        + _MIXTURE_MERIT * (mixed + mixed.new_tensor(_MIXED_MERITS).log()[:, None]).logsumexp(dim=1)
    )
    return merit.argmax(dim=1)


def entropy(judgement: Judgement) -> Tensor:
    """(B,) of the imitation head's distribution, in nats."""
    return torch.special.entr(judgement.imitation.softmax(dim=1)).sum(dim=1)
