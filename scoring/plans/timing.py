"""The forms in which plans arrive, how long they last, and the 4 s of them that are scored."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from functools import cache
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...common.errors import InputError
from ...drives.scene import Floats
from ...drives.vehicle import LAST_STEP, STEP_SECONDS

logger = logging.getLogger(__name__)

SCORED_SECONDS = LAST_STEP * STEP_SECONDS
LARGEST_VALUE = 1000.0
Quantity = Literal["time_horizon", "interval_length", "num_poses"]
QUANTITIES: tuple[Quantity, ...] = ("time_horizon", "interval_length", "num_poses")
"""The fields of NAVSIM's `TrajectorySampling`."""

_LONGEST_SECONDS = 60
_ROUNDING = 2e-3  # An interval of 1/3 s may be written as 0.333.
_POSES_OF_5_SECONDS = (10, 50)


class Timing(NamedTuple):
    """What an option, a column or a `TrajectorySampling` says about the timing of plans."""

    label: str
    """How messages show it: a format string that takes the value."""
    quantity: Quantity
    values: Floats
    """One for all plans, or one for each, with NaN where nothing is stated."""

    def of(self, rows: Any) -> "Timing":
        return self._replace(values=self.values[rows]) if self.values.ndim else self


def timings_from_options(horizon: float | None, interval: float | None) -> list[Timing]:
    timings = []
    for name, value in (("horizon", horizon), ("interval", interval)):
        if value is not None:
            if not (isinstance(value, int | float | np.number) and value > 0):
                raise InputError(f"`{name}=` is {value!r}. Give a number of seconds above 0.")
            quantity = "time_horizon" if name == "horizon" else "interval_length"
            timings.append(Timing(f"`{name}={{:g}}`", quantity, np.array(value, float)))
    return timings


def resolve_horizons(
    poses: ArrayLike, timings: Iterable[Timing], name_of: Callable[[int], str] = lambda _: "A plan"
) -> Floats:
    """The time of the last pose of plans with these numbers of poses. NaN where nothing states it."""
    counts = np.asarray(poses)
    seconds, seen = np.full(len(counts), np.nan), list[tuple[str, Floats]]()

    def refuse(wrong: NDArray[np.bool_], fault: str) -> None:
        if len(rows := (wrong & (counts > 0)).nonzero()[0]):
            row = int(rows[0])
            stated = " and ".join(label.format(each[row]) for label, each in seen if not np.isnan(each[row]))
            raise InputError(f"{name_of(row)} has {counts[row]} poses, with {stated}. {fault}")

    for label, quantity, values in timings:
        values = np.full(counts.shape, values)
        seen.append((label, values))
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
    # Ten poses may as well be 0.4 s apart, so the count alone changes no score.
    unstated = counts[np.isnan(seconds)]
    for count in _POSES_OF_5_SECONDS:
        if np.count_nonzero(unstated == count):
            _warn_once(count)
    seconds[abs(seconds - SCORED_SECONDS) <= _ROUNDING * SCORED_SECONDS] = SCORED_SECONDS
    return seconds


@cache
def _warn_once(poses: int) -> None:
    logger.warning(
        f"Plans of {poses} poses state no horizon, so they are scored as lasting {SCORED_SECONDS:g} s. "
        "NAVSIM agents' plans of that length often last 5 s. Say which with `horizon=5` or `horizon=4`."
    )


def clip_to_scored_horizon(plans: NDArray[Any], seconds: Floats) -> NDArray[Any]:
    """(P, n, 3) plans that end at 4 s. If any lasts longer, all are resampled."""
    return _resample(plans, seconds) if (seconds > SCORED_SECONDS).any() else plans


def _resample(plans: NDArray[Any], seconds: Floats) -> Floats:
    """(P, 40, 3) poses at the simulation's steps, by linear interpolation."""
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


def _pose_count(plan: Trajectory) -> int:
    return len(plan.poses) if isinstance(plan.poses, Sized) and getattr(plan.poses, "ndim", 1) else 0


def timings_from_samplings(samplings: Sequence[Any]) -> list[Timing]:
    """Each is a `TrajectorySampling`, a dict of its fields, or None."""
    if all(sampling is None for sampling in samplings):
        return []
    timings = []
    for name in QUANTITIES:
        values = [
            each.get(name) if isinstance(each, Mapping) else getattr(each, name, None) for each in samplings
        ]
        try:
            timings.append(Timing(name + " {:g}", name, np.array(values, float)))
        except (TypeError, ValueError) as error:
            raise InputError(f"A trajectory_sampling's {name} is not a number. Make it one.") from error
    return timings


def plan_array(plans: Any, horizon: float | None = None, interval: float | None = None) -> NDArray[Any]:
    """(P, n, 3) plans that end at 4 s."""
    timings = timings_from_options(horizon, interval)
    plans = plans.tolist() if getattr(plans, "dtype", None) == np.dtype(object) else plans
    plans = [plans] if is_trajectory(plans) else plans
    if isinstance(plans, list | tuple):
        if all(map(is_trajectory, plans)) and len({_pose_count(plan) for plan in plans}) > 1:
            each = [plan_array(plan, horizon, interval) for plan in plans]
            return np.concatenate([_resample(plan, np.array([SCORED_SECONDS])) for plan in each])
        timings += timings_from_samplings([getattr(plan, "trajectory_sampling", None) for plan in plans])
        plans = [poses_of(plan) for plan in plans]
    try:
        array = np.asarray(poses_of(plans))
    except ValueError as error:
        raise InputError(f"The plans differ in length. {_ADVICE}") from error
    if array.ndim != 3 or array.shape[1] == 0 or array.shape[2] != 3 or array.dtype.kind not in "fiu":
        raise InputError(f"The plans are {array.dtype} of shape {array.shape}. {_ADVICE}")
    if not timings and array.shape[1] not in _POSES_OF_5_SECONDS:
        return array
    seconds = resolve_horizons(np.full(len(array), array.shape[1]), timings)
    return clip_to_scored_horizon(array, seconds)
