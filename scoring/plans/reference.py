"""The two reference planners, which plan as NAVSIM's agents of the same names do."""

from collections.abc import Callable

import numpy as np

from ...drives.scene import FRAME_SECONDS, FUTURE_FRAMES, Floats, Scene

PlanningFunction = Callable[[Scene], Floats]
"""Gives a scene's plan: (n, 3) x, y and heading in the ego frame, evenly spaced in time up to 4 s."""


def plan_as_human(scene: Scene) -> Floats:
    return scene.human_plan


def plan_constant_velocity(scene: Scene) -> Floats:
    """Straight ahead at the current speed. As in NAVSIM, a car that is reversing goes forward too."""
    poses = np.zeros((FUTURE_FRAMES, 3))
    poses[:, 0] = np.hypot(*scene.current.dynamics[:2]) * FRAME_SECONDS * np.arange(1, FUTURE_FRAMES + 1)
    return poses


REFERENCE_PLANNERS: dict[str, PlanningFunction] = {
    "human": plan_as_human,
    "constant-velocity": plan_constant_velocity,
}
REFERENCE_NAMES = " or ".join(REFERENCE_PLANNERS)


def find_reference_planner(name: object) -> PlanningFunction | None:
    return REFERENCE_PLANNERS.get(name.replace("_", "-")) if isinstance(name, str) else None
