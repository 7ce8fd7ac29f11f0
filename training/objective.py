"""What the heads are trained for, and how their outputs choose a trajectory."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from .labels import unpack
from .model import Judgement

_IMITATION_TEMPERATURE = 0.5
# In the order of `RULES`: NC, DAC, DDC, TLC, TTC, LK, EP.
_RULE_WEIGHTS = (3.0, 3.0, 1.0, 3.0, 4.0, 2.0, 2.0)
_MULTIPLIER_MERITS, _MIXED_MERITS = (0.1, 0.9, 0.2, 0.1), (7.0, 3.0, 7.0)
_IMITATION_MERIT, _MIXTURE_MERIT = 0.03, 6.0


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
