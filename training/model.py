"""Hydra-MDP: a transformer that judges every trajectory of a fixed vocabulary against the scene."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .attention import GLANCED_POSES, Glances, Layer
from .encoders import ROW_SIZES, make_encoder, mlp
from .inputs import STATUS_SIZE
from .labels import RULES
from .presets import Architecture
from .vocabulary import POSES

_TYPICAL_STATUS = (1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0)
_TYPICAL_POSE = (20.0, 4.0, 0.4)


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
