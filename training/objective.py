"""What the heads are trained for, and how their outputs choose a trajectory."""

import torch
from torch import Tensor
from torch.nn import functional

from .model import Judgement
from .presets import ChoiceWeights
from .vocabulary import AT_FRAMES

_IMITATION_TEMPERATURE = 0.5
# In the order of `RULES`: NC, DAC, DDC, TLC, TTC, LK, EP.
_RULE_WEIGHTS = (3.0, 3.0, 1.0, 3.0, 4.0, 2.0, 2.0)


def imitation_loss(logits: Tensor, vocabulary: Tensor, human: Tensor) -> Tensor:
    """Cross-entropy of (B, K) logits against how near each entry is to the (B, 8, 3) human futures."""
    squared = (vocabulary[:, AT_FRAMES].flatten(1) - human.flatten(1)[:, None]).square().sum(dim=-1)
    return functional.cross_entropy(logits, (-squared / _IMITATION_TEMPERATURE).softmax(dim=1))


def distillation_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Both are (B, rules, K)."""
    losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return losses.mean(dim=(0, 2)) @ losses.new_tensor(_RULE_WEIGHTS)


def choose(judgement: Judgement, weights: ChoiceWeights | None) -> Tensor:
    """The (B,) best entries. Without weights, those most like the human."""
    if weights is None:
        return judgement.imitation.argmax(dim=1)
    multipliers, mixed = functional.logsigmoid(judgement.rules).split([4, 3], dim=1)
    merit = (
        weights.imitation * judgement.imitation.log_softmax(dim=1)
        + mixed.new_tensor(weights.multipliers) @ multipliers
        + weights.mixture * (mixed + mixed.new_tensor(weights.mixed).log()[:, None]).logsumexp(dim=1)
    )
    return merit.argmax(dim=1)


def entropy(judgement: Judgement) -> Tensor:
    """(B,) of the imitation head's distribution, in nats."""
    return torch.special.entr(judgement.imitation.softmax(dim=1)).sum(dim=1)
