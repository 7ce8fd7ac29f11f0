"""NAVSIM v2's sub-score columns, and how they combine into EPDMS."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

MULTIPLIERS = (
    "no_at_fault_collisions",
    "drivable_area_compliance",
    "driving_direction_compliance",
    "traffic_light_compliance",
)
WEIGHTS = {
    "ego_progress": 5.0,
    "time_to_collision_within_bound": 5.0,
    "lane_keeping": 2.0,
    "history_comfort": 2.0,
}
EXTENDED_COMFORT = "two_frame_extended_comfort"
EXTENDED_COMFORT_WEIGHT = 2.0
FRAME_SUB_SCORES = (*MULTIPLIERS, *WEIGHTS)
SUB_SCORES = (*FRAME_SUB_SCORES, EXTENDED_COMFORT)


def epdms(sub_scores: Mapping[str, NDArray[np.float64]]) -> NDArray[np.float64]:
    """Combine equally shaped sub-score arrays. Extended comfort drops out where it is absent or NaN."""
    penalty = math.prod(sub_scores[name] for name in MULTIPLIERS)
    earned = sum(weight * sub_scores[name] for name, weight in WEIGHTS.items())
    comfort_weight = 0.0
    if (comfort := sub_scores.get(EXTENDED_COMFORT)) is not None:
        is_known = ~np.isnan(comfort)
        comfort_weight = EXTENDED_COMFORT_WEIGHT * is_known
        earned = earned + np.where(is_known, EXTENDED_COMFORT_WEIGHT * comfort, 0.0)
    return np.asarray(penalty * earned / (sum(WEIGHTS.values()) + comfort_weight))
