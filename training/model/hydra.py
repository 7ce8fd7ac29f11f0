"""Hydra-MDP: a transformer that scores every trajectory of a fixed vocabulary, and its training objective."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.inputs import STATUS_SIZE
from ..data.samples import RULES, unpack_labels
from ..presets import Architecture
from ..vocabulary import POSES
from .layers import MLP, ROW_SIZES, TransformerLayer, make_encoder
from .spatial import SpatialAttention, arrange_poses

_STATUS_SCALES = (1.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0)
_POSE_SCALES = (20.0, 4.0, 0.4)

_IMITATION_TEMPERATURE = 0.5
# In the order of `RULES`: NC, DAC, DDC, TLC, TTC, LK, EP.
_LOSS_WEIGHTS = (3.0, 3.0, 1.0, 3.0, 4.0, 2.0, 2.0)
# GTRS's score: a product of powers of imitation, of the multipliers, and of a weighted sum of the rest.
_MULTIPLIER_EXPONENTS, _SUM_WEIGHTS = (0.1, 0.9, 0.2, 0.1), (7.0, 3.0, 7.0)
_IMITATION_EXPONENT, _SUM_EXPONENT = 0.03, 6.0


@contextmanager
def threads_for(architecture: Architecture) -> Iterator[None]:
    """One for a compact model: more gain little, stall when cores are busy, and change the rounding."""
    before = torch.get_num_threads()
    torch.set_num_threads(1 if architecture.compact else before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """The context for a forward pass with this `mixed_precision`."""
    half = torch.float16 if precision == "fp16" else torch.bfloat16
    return torch.autocast(device.type, half, enabled=precision != "no")


class PlannerOutput(NamedTuple):
    imitation: Tensor
    """(B, K) logits of being what the human drives."""
    rules: Tensor
    """(B, rules, K) logits of each of `RULES`."""
    features: Tensor
    """(B, width): the mean of the candidates' embeddings, as the heads see them."""


class _RuleHeads(nn.Module):
    """An independent two-layer head for each rule, all computed at once."""

    def __init__(self, width: int, head_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, len(RULES) * head_width)
        self.out = nn.Linear(head_width, len(RULES))
        self.identity = nn.Buffer(torch.eye(len(RULES))[..., None], persistent=False)

    def forward(self, candidates: Tensor) -> Tensor:
        """From (B, K, width) to (B, rules, K)."""
        block_diagonal = (self.identity * self.out.weight).flatten(1)
        hidden = self.hidden(candidates.flatten(0, 1)).relu_()
        logits = torch.addmm(self.out.bias[:, None], block_diagonal, hidden.T)
        return logits.unflatten(1, candidates.shape[:2]).transpose(0, 1)


class HydraMDP(nn.Module):
    """`vocabulary` is (K, 40, 3): the candidate trajectories."""

    def __init__(self, architecture: Architecture, vocabulary: Tensor) -> None:
        super().__init__()
        self.architecture = architecture
        inputs, width, head_width = architecture.inputs, architecture.width, architecture.head_width
        self.vocabulary = nn.Buffer(vocabulary)
        self.pose_scales = nn.Buffer(torch.tensor(_POSE_SCALES * POSES), persistent=False)
        self.encoders = nn.ModuleDict({name: make_encoder(name, width) for name in inputs})
        self.spatial = nn.ModuleDict({name: SpatialAttention(width) for name in inputs if name in ROW_SIZES})
        self.embed_candidates = MLP(POSES * 3, architecture.hidden_width, width)
        self.embed_status = nn.Linear(STATUS_SIZE, width)
        self.candidate_layer = TransformerLayer(architecture, to_scene=False, bias=False)
        self.layers = nn.ModuleList(
            TransformerLayer(architecture, to_scene=bool(inputs)) for _ in range(architecture.layers)
        )
        self.imitation_head = MLP(width, head_width, head_width, 1)
        self.rule_heads = _RuleHeads(width, head_width)

    @classmethod
    def from_seed(cls, architecture: Architecture, vocabulary: Tensor, seed: int) -> "HydraMDP":
        """A new model. The caller's random numbers are left as they were."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(architecture, vocabulary)

    def forward(self, scenes: Mapping[str, Tensor]) -> PlannerOutput:
        """`scenes` has a batch of `status`, and of each of the architecture's inputs.

        If it has (B, k) `candidates`, which are indices into the vocabulary, only those are scored.
        """
        status, compact = scenes["status"], self.architecture.compact
        status = self.embed_status(status / status.new_tensor(_STATUS_SCALES) if compact else status)[:, None]
        if (sampled := scenes.get("candidates")) is None:
            candidates = self._embed(self.vocabulary)
        else:
            distinct, indices = sampled.unique(return_inverse=True)
            candidates = functional.embedding(indices, self._embed(self.vocabulary.index_select(0, distinct)))
        candidates = candidates + status if compact else candidates.expand(len(status), -1, -1)

        tokens = {name: encoder(scenes[name]) for name, encoder in self.encoders.items()}
        if self.spatial:
            poses = arrange_poses(self.vocabulary, sampled)
            for name, attention in self.spatial.items():
                candidates = candidates + attention(poses, scenes[name], tokens[name])
        scene = torch.cat(list(tokens.values()), dim=1) if tokens else None
        for layer in self.layers:
            candidates = layer(candidates, scene)
        if not compact:
            candidates = candidates + status
        imitation = self.imitation_head(candidates).squeeze(2)
        return PlannerOutput(
            imitation.float(), self.rule_heads(candidates).float(), candidates.float().mean(dim=1)
        )

    def _embed(self, trajectories: Tensor) -> Tensor:
        """From (K, 40, 3) to (K, width)."""
        flat = trajectories.flatten(1)
        flat = flat / self.pose_scales if self.architecture.compact else flat
        return self.candidate_layer(self.embed_candidates(flat)[None]).squeeze(0)


def training_loss(output: PlannerOutput, batch: Mapping[str, Tensor]) -> Tensor:
    """Imitation, plus distillation if the batch has labels. `MicroBatches` describes the batch."""
    log_counts = batch.get("log_counts", 0.0)
    target = (log_counts - batch["distances"] / _IMITATION_TEMPERATURE).softmax(dim=1)
    loss = functional.cross_entropy(output.imitation + log_counts, target)
    if "labels" not in batch:
        return loss
    targets = unpack_labels(batch["labels"])
    by_rule = functional.binary_cross_entropy_with_logits(output.rules, targets, reduction="none")
    return loss + by_rule.mean(dim=(0, 2)) @ loss.new_tensor(_LOSS_WEIGHTS)


def choose(output: PlannerOutput, imitation_only: bool) -> Tensor:
    """(B,) indices of the best candidates, by GTRS's weighted score, or by imitation alone."""
    if imitation_only:
        return output.imitation.argmax(dim=1)
    multipliers, summed = functional.logsigmoid(output.rules).split([4, 3], dim=1)
    score = (
        _IMITATION_EXPONENT * output.imitation.log_softmax(dim=1)
        + summed.new_tensor(_MULTIPLIER_EXPONENTS) @ multipliers
        + _SUM_EXPONENT * (summed + summed.new_tensor(_SUM_WEIGHTS).log()[:, None]).logsumexp(dim=1)
    )
    return score.argmax(dim=1)


def entropy(output: PlannerOutput) -> Tensor:
    """(B,) of the imitation head's distribution, in nats."""
    return torch.special.entr(output.imitation.softmax(dim=1)).sum(dim=1)
