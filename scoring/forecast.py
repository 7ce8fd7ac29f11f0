"""What PDM-Closed expects from the current frame alone: the nearest objects, at constant velocity."""

import numpy as np

from ..drives.frames import AGENTS, Objects
from ..drives.poses import Floats
from .vehicle import AXLE_TO_CENTRE, STEP_SECONDS, STEPS

_REACH = 100.0
# The most that are kept of static objects, then of each kind of agent.
_MOST = (50, 50, 25, 10)


def forecast(seen: Objects) -> tuple[Objects, Floats]:
    """The objects kept, static ones first and each kind nearest first, and their (M, 41, 3) poses."""
    distances = np.hypot(seen.poses[:, 0] - AXLE_TO_CENTRE, seen.poses[:, 1])
    order = np.argsort(distances, kind="stable")
    order = order[distances[order] <= _REACH]
    kinds = np.where(seen.categories < len(AGENTS), seen.categories + 1, 0)[order]
    kept = np.concatenate([order[kinds == kind][:most] for kind, most in enumerate(_MOST)])
    objects = Objects(
        [seen.tracks[index] for index in kept],
        seen.categories[kept],
        seen.poses[kept],
        seen.sizes[kept],
        seen.velocities[kept],
    )

    # An agent moves along its box, forwards or backwards, and only on every second step.
    facing = np.column_stack([np.cos(objects.poses[:, 2]), np.sin(objects.poses[:, 2])])
    forwards = (facing * objects.velocities).sum(axis=1) > 0
    velocities = facing * (np.hypot(*objects.velocities.T) * np.where(forwards, 1, -1))[:, None]
    times = np.arange(STEPS) // 2 * 2 * STEP_SECONDS
    poses = np.repeat(objects.poses[:, None], STEPS, axis=1)
    poses[..., :2] += times[:, None] * velocities[:, None]
    return objects, poses
