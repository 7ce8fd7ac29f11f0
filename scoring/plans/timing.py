"""The forms in which plans arrive, how long they last, and the 4 s of them that are scored."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...common.errors import InputError
from ...drives.scene import Floats
from ..vehicle import LAST_STEP, STEP_SECONDS

logger = logging.getLogger(__name__)

SCORED_SECONDS = LAST_STEP * STEP_SECONDS
LARGEST_VALUE = 1000.0
Quantity = Literal["time_horizon", "interval_length", "num_poses"]
QUANTITIES: tuple[Quantity, ...] = ("time_horizon", "interval_length", "num_poses")
"""The fields of NAVSIM's `TrajectorySampling`."""

_LONGEST_SECONDS = 60
_ROUNDING = 2e-3  # An interval of 1/3 s may be written as 0.333.
_POSES_OF_5_SECONDS = (10, 50)


class Statement(NamedTuple):
    name: str
    """As messages call it."""
    quantity: Quantity
    values: Floats
    """One for all plans, or one for each, with NaN where nothing is stated."""

    def of(self, rows: Any) -> "Statement":
        return self._replace(values=self.values[rows]) if self.values.ndim else self


def stated_by_options(horizon: float | None, interval: float | None) -> list[Statement]:
    statements = []
    options: dict[Quantity, Any] = {"time_horizon": horizon, "interval_length": interval}
    for name, (quantity, value) in zip(("`horizon=`", "`interval=`"), options.items(), strict=True):
        if value is not None:
            if not (isinstance(value, int | float | np.number) and value > 0):
                raise InputError(f"{name} is {value!r}. Give a number of seconds above 0.")
            statements.append(Statement(name, quantity, np.array(value, float)))
    return statements


def horizons(
    poses: ArrayLike, statements: Iterable[Statement], name_of: Callable[[int], str] = lambda _: "A plan"
) -> Floats:
    """The time of the last pose of plans with these numbers of poses. NaN where nothing states it."""
    counts = np.asarray(poses)
    seconds, said = np.full(len(counts), np.nan), list[tuple[str, Floats]]()

    def refuse(wrong: NDArray[np.bool_], fault: str) -> None:
        if len(rows := np.flatnonzero(wrong & (counts > 0))):
            row = int(rows[0])
            stated = " and ".join(f"{name} {each[row]:g}" for name, each in said if not np.isnan(each[row]))
            raise InputError(f"{name_of(row)} has {counts[row]} poses, with {stated}. {fault}")

    for name, quantity, values in statements:
        values = np.broadcast_to(values, counts.shape)
        said.append((name, values))
        if quantity == "num_poses":
            differs = abs(values - counts) > 0
        else:
            own = values * np.maximum(counts, 1) if quantity == "interval_length" else values
            refuse(own > _LONGEST_SECONDS, f"That is over {_LONGEST_SECONDS} s. Give times in seconds.")
            refuse(
                own < SCORED_SECONDS * (1 - _ROUNDING),
                f"That is shorter than the {SCORED_SECONDS:g} s that EPDMS scores. Plan at least that far.",
            )
            differs = abs(own - seconds) > _ROUNDING * seconds
            seconds = np.where(np.isnan(seconds), own, seconds)
        refuse(differs, "These contradict each other. Correct one, and give no pose for t = 0.")
    return np.where(abs(seconds - SCORED_SECONDS) <= _ROUNDING * SCORED_SECONDS, SCORED_SECONDS, seconds)


def point_out_likely_5_seconds(poses: ArrayLike, seconds: Floats) -> None:
    """Ten poses may as well be 0.4 s apart, so the count alone changes no score."""
    for count in _POSES_OF_5_SECONDS:
        if (np.isnan(seconds) & np.equal(poses, count)).any():
            _warn_once(count)


@cache
def _warn_once(poses: int) -> None:
    logger.warning(
        f"Plans of {poses} poses state no horizon, so they are scored as lasting {SCORED_SECONDS:g} s. "
        "NAVSIM agents' plans of that length often last 5 s. Say which with `horizon=5` or `horizon=4`."
    )


def first_4_seconds(plans: NDArray[Any], seconds: Floats) -> NDArray[Any]:
    """(P, n, 3) plans that end at 4 s. If any lasts longer, all are sampled at the simulation's steps."""
    if not (seconds > SCORED_SECONDS).any():
        return plans
    count = plans.shape[1]
    poses = np.zeros((len(plans), count + 1, 3))
    poses[:, 1:] = plans
    poses[~(np.abs(poses).max(axis=(1, 2)) <= LARGEST_VALUE)] = np.nan  # What is invalid stays so.
    poses[..., 2] = np.unwrap(poses[..., 2])
    at = np.arange(1, LAST_STEP + 1) * STEP_SECONDS * count / np.fmax(seconds, SCORED_SECONDS)[:, None]
    before, rows = np.minimum(at.astype(int), count - 1), np.arange(len(plans))[:, None]
    start, end = poses[rows, before], poses[rows, before + 1]
    return start + (at - before)[..., None] * (end - start)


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
