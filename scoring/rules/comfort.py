"""History comfort and extended comfort, on NAVSIM's Savitzky-Golay filters."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Record, compiled, inlined, record_type
from ...common.errors import InputError
from ...drives.scene import Floats, Scene, unwrap_headings
from ...drives.vehicle import AXLE_TO_CENTRE, BATCH, STEP_SECONDS, STEPS

LIMITS = {
    "longitudinal acceleration": (-4.05, 2.40, "m/s²"),
    "lateral acceleration": (-4.89, 4.89, "m/s²"),
    "jerk": (-8.37, 8.37, "m/s³"),
    "longitudinal jerk": (-4.13, 4.13, "m/s³"),
    "yaw acceleration": (-1.93, 1.93, "rad/s²"),
    "yaw rate": (-0.95, 0.95, "rad/s"),
}
_RANGES = np.array([limit[:2] for limit in LIMITS.values()])

RMS_LIMITS = {"acceleration": 0.7, "jerk": 0.5, "yaw rate": 0.1, "yaw acceleration": 0.1}


def savitzky_golay(window: int, degree: int, derivative: int) -> Floats:
    """(window + 1, window) weights: a row for each sample of the window, then one for its very middle.

    The middle of an even window falls between two samples.
    """
    times = (np.arange(window) - (window - 1) / 2) * STEP_SECONDS
    fit = np.linalg.pinv(np.vander(times, degree + 1, increasing=True))
    powers = np.vander(np.append(times, 0.0), degree + 1 - derivative, increasing=True)
    factors = [math.perm(power, derivative) for power in range(derivative, degree + 1)]
    return np.ascontiguousarray((powers * factors) @ fit[derivative:])


SMOOTH = savitzky_golay(8, 2, 0)
JERK = savitzky_golay(15, 2, 1)
YAW_RATE = savitzky_golay(5, 2, 1)


@inlined
def _locate_window(window: int, sample: int, samples: int) -> tuple[int, int]:
    """Where a sample's window starts, and which row of weights applies."""
    if sample < window // 2:
        return 0, sample
    if sample >= samples - window // 2:
        return samples - window, sample - samples + window
    return sample - (window - 1) // 2, window


@inlined
def _weigh_four(weights: Floats, values: Floats, first: int, slot: int) -> float:
    total = 0.0
    for tap in range(4):
        if first + tap < len(weights):
            total += weights[first + tap] * values[first + tap, slot]
    return total


@inlined
def filter_batch(weights: Floats, source: Floats, target: Floats, samples: int, count: int) -> None:
    """Filter the first `count` columns of `source` over its first `samples` rows. Windows are 16 at most."""
    for sample in range(samples):
        first, row = _locate_window(weights.shape[1], sample, samples)
        factors, values, totals = weights[row], source[first:], target[sample]
        for slot in range(count):
            # Spelled out, as the compiler vectorises over slots only if no loop is left inside.
            total = _weigh_four(factors, values, 0, slot) + _weigh_four(factors, values, 4, slot)
            total += _weigh_four(factors, values, 8, slot) + _weigh_four(factors, values, 12, slot)
            totals[slot] = np.rint(total * 1e8) / 1e8


def filter_series(weights: Floats, series: Floats) -> Floats:
    """Filter along the last axis."""
    indices, rows = _list_windows(weights.shape[1], series.shape[-1])
    return np.einsum("...ij,ij->...i", series.take(indices, axis=-1), weights[rows]).round(8)


@cache
def _list_windows(window: int, samples: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each sample, the indices of its window, and its row of weights."""
    first, rows = np.array([_locate_window(window, sample, samples) for sample in range(samples)]).T
    return first[:, None] + np.arange(window), rows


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
    times = [frame.timestamp_us - frames[0].timestamp_us for frame in frames]
    if any(after <= before for before, after in pairwise(times)) or times[-1] > _LONGEST_PAST_SECONDS * 1e6:
        raise InputError(
            f"The frames before this one are out of order, or span more than {_LONGEST_PAST_SECONDS} s. "
            "Leave this token out."
        )
    headings = unwrap_headings(frames)
    logged = [
        (*frame.dynamics[2:].tolist(), at - headings[-1]) for frame, at in zip(frames, headings, strict=True)
    ]
    samples = np.array([*range(0, times[-1] - _STEP_US, _STEP_US), times[-1]], float)
    return np.array([np.interp(samples, times, values) for values in zip(*logged, strict=True)]).T.copy()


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
            shift = AXLE_TO_CENTRE * (yaw_rate * yaw_rate + yaw_acceleration)
            signals.forward[sample, slot] = forward + shift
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


_EXTENDED_YAW_ACCELERATION = savitzky_golay(5, 2, 2)
_LONGEST_GAP_US = 550_000


class Rollout(NamedTuple):
    """One simulated plan. For several plans, each array has a leading axis of plans."""

    timestamp_us: int
    poses: Floats
    """(41, 3) of the rear axle in the ego frame, with unwrapped heading."""
    speeds: Floats
    """(41,) signed, in m/s."""
    accelerations: Floats
    """(41,) magnitudes, in m/s²."""


def rms_differences(previous: Rollout, current: Rollout) -> dict[str, Floats] | None:
    """Root-mean-square differences over the time that two plans share; None unless their frames adjoin."""
    gap = current.timestamp_us - previous.timestamp_us
    if not 0 < gap <= _LONGEST_GAP_US:
        return None
    shift = round(gap / 1e6 / STEP_SECONDS)
    headings = np.array([previous.poses[..., shift:, 2], current.poses[..., : STEPS - shift, 2]])
    magnitudes = np.array([previous.accelerations[..., shift:], current.accelerations[..., : STEPS - shift]])
    smooth = filter_series(SMOOTH, magnitudes)
    turning = (filter_series(weights, headings) for weights in (YAW_RATE, _EXTENDED_YAW_ACCELERATION))
    signals = smooth, filter_series(JERK, smooth), *turning
    return {
        name: np.sqrt(((before - now) ** 2).sum(axis=-1) / now.shape[-1])
        for name, (before, now) in zip(RMS_LIMITS, signals, strict=True)
    }


def extended_comfort(previous: Rollout | None, current: Rollout) -> Floats:
    """For each plan 1 or 0, or NaN where it is undefined."""
    found = rms_differences(previous, current) if previous else None
    if not found:
        return np.full(current.speeds.shape[:-1], np.nan)
    return np.prod([found[name] <= limit for name, limit in RMS_LIMITS.items()], axis=0, dtype=float)
