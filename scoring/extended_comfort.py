"""Extended comfort: whether a plan agrees with the same planner's plan from the frame before."""

from typing import NamedTuple

import numpy as np

from ..drives.poses import Floats
from .filters import JERK, SMOOTH, YAW_RATE, filter_series, savitzky_golay
from .vehicle import STEP_SECONDS, STEPS

RMS_LIMITS = {"acceleration": 0.7, "jerk": 0.5, "yaw rate": 0.1, "yaw acceleration": 0.1}
_YAW_ACCELERATION = savitzky_golay(5, 2, 2)
_LONGEST_GAP_US = 550_000


class Ride(NamedTuple):
    """One simulated plan. Arrays have a row for each of the 41 steps, after an axis of plans if any."""

    timestamp_us: int
    poses: Floats
    """Rear axle in the ego frame, with unwrapped heading."""
    speeds: Floats
    accelerations: Floats
    """Magnitudes."""


def differences(previous: Ride, current: Ride) -> dict[str, Floats] | None:
    """Root-mean-square differences over the time that two rides share; None unless their frames adjoin."""
    gap = current.timestamp_us - previous.timestamp_us
    if not 0 < gap <= _LONGEST_GAP_US:
        return None
    shift = round(gap / 1e6 / STEP_SECONDS)
    headings = np.stack([previous.poses[..., shift:, 2], current.poses[..., : STEPS - shift, 2]])
    smooth = filter_series(
        SMOOTH, np.stack([previous.accelerations[..., shift:], current.accelerations[..., : STEPS - shift]])
    )
    signals = (
        smooth,
        filter_series(JERK, smooth),
        *(filter_series(each, headings) for each in (YAW_RATE, _YAW_ACCELERATION)),
    )
    return {
        name: np.sqrt(np.mean((before - now) ** 2, axis=-1))
        for name, (before, now) in zip(RMS_LIMITS, signals, strict=True)
    }


def extended_comfort(previous: Ride | None, current: Ride) -> Floats:
    """For each plan 1 or 0, or NaN where it is undefined."""
    found = differences(previous, current) if previous else None
    if not found:
        return np.full(current.speeds.shape[:-1], np.nan)
    return np.prod([found[name] <= limit for name, limit in RMS_LIMITS.items()], axis=0, dtype=float)
