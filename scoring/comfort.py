"""History comfort: six limits on the logged past joined to the simulated future."""

import math

import numpy as np

from ..drives.errors import InputError
from ..drives.poses import Floats
from ..drives.scenes import Scene
from .compiling import Record, compiled, record_type
from .filters import JERK, SMOOTH, YAW_RATE, filter_batch, savitzky_golay
from .vehicle import AXLE_TO_CENTRE, BATCH, STEP_SECONDS, STEPS

LIMITS = {
    "longitudinal acceleration": (-4.05, 2.40, "m/s²"),
    "lateral acceleration": (-4.89, 4.89, "m/s²"),
    "jerk": (-8.37, 8.37, "m/s³"),
    "longitudinal jerk": (-4.13, 4.13, "m/s³"),
    "yaw acceleration": (-1.93, 1.93, "rad/s²"),
    "yaw rate": (-0.95, 0.95, "rad/s"),
}
_RANGES = np.array([limit[:2] for limit in LIMITS.values()])
_YAW_ACCELERATION = savitzky_golay(5, 3, 2)
_STEP_US = 100_000
_LONGEST_PAST_SECONDS = 60

_SERIES = (int(_LONGEST_PAST_SECONDS / STEP_SECONDS) + STEPS, BATCH)
SIGNALS = record_type(
    **dict.fromkeys(
        ("forward", "sideways", "magnitude", "smooth_magnitude", "heading"), (np.float64, _SERIES)
    ),
    limited=(np.float64, (len(LIMITS), *_SERIES)),
    broken=(np.int64, BATCH),
)
"""A batch's signals by [sample, slot]. `limited` is in the order of `LIMITS`, as are the bits of `broken`."""


def logged_past(scene: Scene) -> Floats:
    """(n + 1, 3) a_x, a_y and heading in the ego frame: n samples 0.1 s apart, then the present.

    n is 14 when the past frames span 1.5 s or a little less, and 15 when they span a microsecond more.
    """
    frames = [*scene.past, scene.current]
    times = np.array([frame.timestamp_us - frames[0].timestamp_us for frame in frames])
    if (np.diff(times) <= 0).any() or times[-1] > _LONGEST_PAST_SECONDS * 1e6:
        raise InputError(
            f"The frames before this one are out of order, or span more than {_LONGEST_PAST_SECONDS} s. "
            "Leave this token out."
        )
    headings = np.unwrap([frame.pose[2] for frame in frames])
    logged = [*np.transpose([frame.dynamics[2:] for frame in frames]), headings - headings[-1]]
    sample_times = np.append(np.arange(math.ceil(times[-1] / _STEP_US) - 1) * _STEP_US, times[-1])
    return np.column_stack([np.interp(sample_times, times, values) for values in logged])


@compiled
def check_comfort(signals: Record, motion: Record, past: Floats, count: int) -> None:
    """Fill `signals` for the first `count` slots of `motion`."""
    logged = len(past)
    for sample in range(logged):
        forward, sideways, heading = past[sample, 0], past[sample, 1], past[sample, 2]
        for slot in range(count):
            signals.forward[sample, slot], signals.sideways[sample, slot] = forward, sideways
            signals.magnitude[sample, slot] = math.sqrt(forward * forward + sideways * sideways)
            signals.heading[sample, slot] = heading
    for step in range(1, STEPS):
        sample = logged - 1 + step
        for slot in range(count):
            yaw_rate, forward = motion.yaw_rate[step, slot], motion.acceleration[step, slot]
            yaw_acceleration = (yaw_rate - motion.yaw_rate[step - 1, slot]) * (1 / STEP_SECONDS)
            # NAVSIM's shift to the box centre. Unlike a rigid body's, it adds nothing sideways.
            signals.forward[sample, slot] = forward + AXLE_TO_CENTRE * (
                yaw_rate * yaw_rate + yaw_acceleration
            )
            signals.sideways[sample, slot] = 0.0
            signals.magnitude[sample, slot] = abs(forward)
            signals.heading[sample, slot] = motion.heading[step, slot]

    samples, limited = logged - 1 + STEPS, signals.limited
    filter_batch(SMOOTH, signals.magnitude, signals.smooth_magnitude, samples, count)
    filter_batch(SMOOTH, signals.forward, limited[0], samples, count)
    filter_batch(SMOOTH, signals.sideways, limited[1], samples, count)
    filter_batch(JERK, signals.smooth_magnitude, limited[2], samples, count)
    filter_batch(JERK, limited[0], limited[3], samples, count)
    filter_batch(_YAW_ACCELERATION, signals.heading, limited[4], samples, count)
    filter_batch(YAW_RATE, signals.heading, limited[5], samples, count)

    for slot in range(count):
        signals.broken[slot] = 0
    for limit in range(len(_RANGES)):
        low, high = _RANGES[limit, 0], _RANGES[limit, 1]
        for sample in range(samples):
            for slot in range(count):
                value = limited[limit, sample, slot]
                signals.broken[slot] |= 0 if (low < value) & (value < high) else 1 << limit
