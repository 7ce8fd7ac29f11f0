"""The forms in which plans arrive, and what each states about their timing."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..drives.errors import InputError
from .plan_timing import (
    QUANTITIES,
    Statement,
    first_4_seconds,
    horizons,
    point_out_likely_5_seconds,
    stated_by_options,
)


class Trajectory(Protocol):
    """As a NAVSIM agent returns it."""

    poses: Any
    trajectory_sampling: Any


Plans: TypeAlias = ArrayLike | Trajectory | Sequence[Trajectory]
_ADVICE = "Give numbers of shape (plans, poses, 3): x, y and heading. For one plan, pass plan[None]."


def is_trajectory(value: object) -> bool:
    # A DataFrame has its columns as attributes.
    return hasattr(value, "poses") and not hasattr(value, "iloc")


def poses_of(plan: Any) -> Any:
    """One plan as an array, or as it came if it cannot be one."""
    poses = plan.poses if is_trajectory(plan) else plan
    if hasattr(poses, "detach"):  # A tensor may need gradients, or be on a GPU.
        return poses.detach().cpu().double().numpy()
    # pandas reads a list of lists as an array of arrays.
    return list(poses) if isinstance(poses, np.ndarray) and poses.dtype == object and poses.ndim else poses


def stated_by_samplings(samplings: Sequence[Any]) -> list[Statement]:
    """Each is a `TrajectorySampling`, a dict of its fields, or None."""
    if all(sampling is None for sampling in samplings):
        return []
    statements = []
    for name in QUANTITIES:
        values = [
            each.get(name) if isinstance(each, Mapping) else getattr(each, name, None) for each in samplings
        ]
        try:
            statements.append(Statement(name, name, np.array(values, float)))
        except (TypeError, ValueError) as error:
            raise InputError(f"A trajectory_sampling's {name} is not a number. Make it one.") from error
    return statements


def plan_array(plans: Any, horizon: float | None = None, interval: float | None = None) -> NDArray[Any]:
    """(P, n, 3) plans that end at 4 s."""
    statements = stated_by_options(horizon, interval)
    plans = plans.tolist() if getattr(plans, "dtype", None) == np.dtype(object) else plans
    plans = [plans] if is_trajectory(plans) else plans
    if isinstance(plans, list | tuple):
        statements += stated_by_samplings([getattr(plan, "trajectory_sampling", None) for plan in plans])
        plans = [poses_of(plan) for plan in plans]
    try:
        array = np.asarray(poses_of(plans))
    except ValueError as error:
        raise InputError(f"The plans differ in length. {_ADVICE}") from error
    if array.ndim != 3 or array.shape[1] == 0 or array.shape[2] != 3 or array.dtype.kind not in "fiu":
        raise InputError(f"The plans are {array.dtype} of shape {array.shape}. {_ADVICE}")
    seconds = horizons(np.full(len(array), array.shape[1]), statements)
    point_out_likely_5_seconds(array.shape[1], seconds)
    return first_4_seconds(array, seconds)
