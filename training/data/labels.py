"""The sub-scores of every candidate trajectory in a scene, in two bytes a candidate."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...drives.scene import Scene
from ...scoring.rules.evaluate import progress_share
from ...scoring.scorer import SceneScorer
from ...tables.epdms import MULTIPLIERS
from ..vocabulary import Vocabulary

_PASS_OR_FAIL = (*MULTIPLIERS, "time_to_collision_within_bound", "lane_keeping")
RULES = (*_PASS_OR_FAIL, "ego_progress")
"""A planner has a head for each, in this order."""


def label_scene(scene: Scene, vocabulary: Vocabulary) -> NDArray[np.uint8]:
    """(2, K): a bit for each rule that is fully kept, then progress in 255ths. The human filter applies."""
    scorer = SceneScorer(scene)
    scores = scorer.score(vocabulary)
    kept = np.packbits([scores[name] == 1 for name in _PASS_OR_FAIL], axis=0, bitorder="little")[0]
    # As in the authors' labels, and unlike in the score, progress made by breaking a rule does not count.
    safe_share = np.prod([scores[name] for name in (*MULTIPLIERS, "ego_progress")], axis=0)
    any_progress_will_do = progress_share(np.zeros(1), scorer.reference_metres)
    return np.stack([kept, np.rint(255 * np.maximum(safe_share, any_progress_will_do)).astype(np.uint8)])


def unpack(labels: Tensor) -> Tensor:
    """From (B, 2, K) stored labels to (B, rules, K) targets between 0 and 1."""
    bits = torch.arange(len(_PASS_OR_FAIL), device=labels.device)[:, None]
    return torch.cat([(labels[:, :1] >> bits) & 1, labels[:, 1:] / 255], dim=1)
