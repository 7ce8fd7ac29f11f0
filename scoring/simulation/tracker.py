"""Follows plans as NAVSIM does: an LQR controller steering a kinematic bicycle, in the ego frame."""

import math

import numpy as np

from ...common.compiling import Record, compiled, record_type
from ...drives.scene import Floats
from ...drives.vehicle import BATCH, LAST_STEP, STEP_SECONDS, STEPS, WHEELBASE
from ..geometry.boxes import cos_sin, wrap

_HORIZON = 10
_STOPPING_SPEED = 0.2
_MAX_STEERING = math.pi / 3

_PLAN = ("plan_x", "plan_y", "plan_heading", "plan_cos", "plan_sin")
_PROFILE = ("travel", "target_speed", "curvature", "inv_pivot")
_STATE = ("x", "y", "heading", "cos", "sin", "speed", "acceleration", "steering", "kappa", "yaw_rate")
MOTION = record_type(**dict.fromkeys(_PLAN + _PROFILE + _STATE, (np.float64, (STEPS + _HORIZON, BATCH))))
"""A batch's plans, their fitted profiles and the simulated rear-axle states, by [step, slot], in SI units.

Headings are unwrapped, `speed` is signed, and `kappa` is the curvature that the steering angle gives.
"""


def _speed_fit() -> Floats:
    """The matrix from the 40 distances travelled to the 40 speeds that best explain them."""
    acceleration = np.diff(np.eye(LAST_STEP), axis=0) / STEP_SECONDS
    # NAVSIM means to penalise jerk, but only its last row does. The others penalise acceleration.
    penalty = np.vstack([acceleration[:-2], acceleration[-1] - acceleration[-2]])
    normal = STEP_SECONDS**2 * np.eye(LAST_STEP) + 1e-4 * np.einsum("ki,kj->ij", penalty, penalty)
    return np.ascontiguousarray(STEP_SECONDS * np.linalg.inv(normal))


_SPEED_FIT = _speed_fit()


@compiled
def simulate(motion: Record, poses: Floats, speed: float, acceleration: float) -> None:
    """Fill `motion` from up to `BATCH` plans of (n, 3) ego-frame poses, evenly spaced from 0 s to 4 s.

    `speed` (m/s) and `acceleration` (m/s²) are the ego's longitudinal ones at 0 s.
    """
    count = len(poses)
    for slot in range(count):
        _resample(motion, slot, poses[slot])
        motion.x[0, slot] = motion.y[0, slot] = motion.heading[0, slot] = motion.sin[0, slot] = 0.0
        motion.steering[0, slot] = motion.kappa[0, slot] = motion.yaw_rate[0, slot] = 0.0
        motion.cos[0, slot], motion.speed[0, slot], motion.acceleration[0, slot] = 1.0, speed, acceleration
    _fit_speeds(motion, count)
    _fit_curvatures(motion, count)
    _track(motion, count)


@compiled
def _resample(motion: Record, slot: int, poses: Floats) -> None:
    segments = len(poses) - 1
    index, heading = 0, poses[0, 2]
    turn = wrap(poses[1, 2] - heading)
    for step in range(STEPS):
        while step * segments > (index + 1) * LAST_STEP:
            index, heading = index + 1, heading + turn
            turn = wrap(poses[index + 1, 2] - poses[index, 2])
        share = (step * segments - index * LAST_STEP) * (1 / LAST_STEP)
        motion.plan_x[step, slot] = poses[index, 0] + share * (poses[index + 1, 0] - poses[index, 0])
        motion.plan_y[step, slot] = poses[index, 1] + share * (poses[index + 1, 1] - poses[index, 1])
        motion.plan_heading[step, slot] = heading + share * turn


@compiled
def _fit_speeds(motion: Record, count: int) -> None:
    for step in range(LAST_STEP):
        for slot in range(count):
            cos, sin = cos_sin(motion.plan_heading[step, slot])
            dx = motion.plan_x[step + 1, slot] - motion.plan_x[step, slot]
            dy = motion.plan_y[step + 1, slot] - motion.plan_y[step, slot]
            motion.plan_cos[step, slot], motion.plan_sin[step, slot] = cos, sin
            motion.travel[step, slot] = dx * cos + dy * sin
            motion.target_speed[step, slot] = 0.0
    for step in range(LAST_STEP):
        for first in range(0, LAST_STEP, 10):
            for slot in range(count):
                total = 0.0
                for offset in range(10):
                    total += _SPEED_FIT[step, first + offset] * motion.travel[first + offset, slot]
                motion.target_speed[step, slot] += total


@compiled
def _fit_curvatures(motion: Record, count: int) -> None:
    """Least squares on heading changes, with a unit penalty on each change of curvature.

    The system is tridiagonal. `inv_pivot` is built without subtracting, so that a standing plan, whose
    last pivot is only 10⁻¹⁰, loses no digits.
    """
    precision = motion.travel
    for slot in range(count):
        precision[0, slot], motion.curvature[0, slot] = 1e-10, 0.0
    for step in range(LAST_STEP):
        link = 1.0 if step < LAST_STEP - 1 else 0.0
        for slot in range(count):
            distance = STEP_SECONDS * motion.target_speed[step, slot]
            turn = wrap(motion.plan_heading[step + 1, slot] - motion.plan_heading[step, slot])
            known = precision[step, slot] + distance * distance
            inv_pivot = 1 / (known + link)
            curvature = (motion.curvature[step, slot] + distance * turn) * inv_pivot
            motion.inv_pivot[step, slot], precision[step + 1, slot] = inv_pivot, known * inv_pivot
            motion.curvature[step, slot] = motion.curvature[step + 1, slot] = curvature
    for back in range(LAST_STEP - 1):
        step = LAST_STEP - 2 - back
        for slot in range(count):
            motion.curvature[step, slot] += motion.inv_pivot[step, slot] * motion.curvature[step + 1, slot]
    # The controller looks past the end, and sees the last values there.
    for step in range(LAST_STEP, LAST_STEP + _HORIZON):
        for slot in range(count):
            motion.curvature[step, slot] = motion.curvature[LAST_STEP - 1, slot]
            motion.target_speed[step, slot] = motion.target_speed[LAST_STEP - 1, slot]


@compiled
def _track(motion: Record, count: int) -> None:
    for step in range(LAST_STEP):
        for slot in range(count):
            x, y, heading = motion.x[step, slot], motion.y[step, slot], motion.heading[step, slot]
            speed, steering = motion.speed[step, slot], motion.steering[step, slot]
            target = motion.target_speed[step + _HORIZON, slot]
            stopping = (target <= _STOPPING_SPEED) & (speed <= _STOPPING_SPEED)
            command = (0.5 if stopping else 10 / 11) * (target - speed)

            # Lateral and heading errors after 1 s at this steering angle, and their gains by steering rate.
            dx, dy = x - motion.plan_x[step, slot], y - motion.plan_y[step, slot]
            offset = dy * motion.plan_cos[step, slot] - dx * motion.plan_sin[step, slot]
            yaw_error = wrap(heading - motion.plan_heading[step, slot])
            offset_gain = yaw_gain = 0.0
            for ahead in range(_HORIZON):
                distance = STEP_SECONDS * speed + ahead * STEP_SECONDS**2 * command
                offset += distance * yaw_error
                yaw_error += distance * (steering * (1 / WHEELBASE) - motion.curvature[step + ahead, slot])
                offset_gain += distance * yaw_gain
                yaw_gain += distance * (ahead * STEP_SECONDS / WHEELBASE)
            error = offset_gain * offset + 10 * yaw_gain * wrap(yaw_error)
            steering_rate = -error / (offset_gain * offset_gain + 10 * yaw_gain * yaw_gain + 1)

            # First-order lags pass on a third of the change in acceleration and two thirds of the steering.
            acceleration = motion.acceleration[step, slot] + (command - motion.acceleration[step, slot]) / 3
            steering += 0.0 if stopping else STEP_SECONDS * 2 / 3 * steering_rate
            motion.steering[step + 1, slot] = min(max(steering, -_MAX_STEERING), _MAX_STEERING)
            motion.x[step + 1, slot] = x + STEP_SECONDS * speed * motion.cos[step, slot]
            motion.y[step + 1, slot] = y + STEP_SECONDS * speed * motion.sin[step, slot]
            motion.heading[step + 1, slot] = heading + wrap(STEP_SECONDS * speed * motion.kappa[step, slot])
            motion.speed[step + 1, slot] = speed + STEP_SECONDS * acceleration
            motion.acceleration[step + 1, slot] = acceleration
        for slot in range(count):
            motion.cos[step + 1, slot], motion.sin[step + 1, slot] = cos_sin(motion.heading[step + 1, slot])
            cos, sin = cos_sin(motion.steering[step + 1, slot])
            kappa = motion.kappa[step + 1, slot] = sin / (cos * WHEELBASE)
            motion.yaw_rate[step + 1, slot] = motion.speed[step + 1, slot] * kappa
