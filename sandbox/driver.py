"""How every vehicle drives, the logged one included: along its lane, slowing for bends, cars and stops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..drives.grouping import CLIP_SECONDS
from ..drives.scene import Floats
from .fleet import CLIPS_PER_DRIVE

STEP_SECONDS = 0.25
TIMES = np.arange(-6, max(CLIPS_PER_DRIVE) * CLIP_SECONDS + 1, STEP_SECONDS)
"""The simulation's clock. Traffic settles before the log starts, at 0."""

RED, AMBER, GREEN = range(3)

_AMBER_SECONDS = 1.5
_GENTLE_BRAKING, _USUAL_BRAKING, _HARDEST_BRAKING = 1.3, 2.2, 3.5
_JERK = 2.5
_YAW_RATE = 0.35
_STANDING_GAP = 2.5
_LOOK_AHEAD_SECONDS = 1.2


@dataclass(frozen=True)
class DrivingStyle:
    cruise: float
    """m/s on a free, straight road."""
    cornering: float
    """Sideways m/s² accepted in a bend."""
    headway: float
    acceleration: float


@dataclass(frozen=True)
class Stop:
    """A station that must not be passed between two times: a red light, or people crossing."""

    station: float
    start: float
    end: float

    def lights(self) -> NDArray[np.int64]:
        """As a traffic light: `RED`, `AMBER` or `GREEN` at `TIMES`."""
        changes = np.searchsorted([self.start, self.start + _AMBER_SECONDS, self.end], TIMES, side="right")
        return np.array([GREEN, AMBER, RED, GREEN])[changes]


class DrivingPath:
    """A line to follow, as (n, 3) poses beside each station of a road, with a speed profile."""

    def __init__(self, poses: Floats, style: DrivingStyle) -> None:
        self.poses, self.style = poses, style
        steps = np.hypot(*np.diff(poses[:, :2], axis=0).T)
        self.metres = np.append(0, np.cumsum(steps))
        radii = 1 / np.maximum(abs(np.gradient(poses[:, 2], self.metres)), 1e-6)
        squared = np.minimum(np.minimum(style.cornering * radii, (_YAW_RATE * radii) ** 2), style.cruise**2)
        braking = 2 * _GENTLE_BRAKING * self.metres
        speeds = np.sqrt(np.minimum.accumulate((squared + braking)[::-1])[::-1] - braking)
        self.free_seconds = np.append(0, np.cumsum(steps / speeds[1:]))
        self._speeds = np.interp(np.arange(self.metres[-1]), self.metres, speeds).tolist()

    def metres_at(self, stations: float | Floats) -> Floats:
        return np.asarray(np.interp(stations, np.arange(len(self.metres)), self.metres))

    def stations_at(self, metres: Floats) -> Floats:
        """NaN beyond the path's ends."""
        return np.interp(metres, self.metres, np.arange(len(self.metres)), np.nan, np.nan)

    def drive(
        self, station: float, nose: float, ahead: Floats | None, stops: Sequence[Stop], speed_share: Floats
    ) -> Floats:
        """Metres along the path at `TIMES`, by the intelligent driver model with limited jerk.

        `nose` is how far the vehicle reaches beyond its position, `ahead` where the tail of the one in front
        is at each time, and `speed_share` the share of the path's speed that the driver wants at each time.
        """
        style, speeds = self.style, self._speeds
        lines = [(float(self.metres_at(stop.station)) - nose, stop.start, stop.end) for stop in stops]
        tails = np.full(len(TIMES), 1e6) if ahead is None else ahead - nose
        position, acceleration, positions = float(self.metres_at(station)), 0.0, []
        tail_speeds = np.gradient(tails, STEP_SECONDS).tolist()
        speed = min(speeds[int(position)] * speed_share[0], max(tails[0] - position, 0) / style.headway)
        idm_scale = 2 * math.sqrt(style.acceleration * _USUAL_BRAKING)

        def idm(gap: float, other_speed: float) -> float:
            wanted = _STANDING_GAP + speed * max(0, style.headway + (speed - other_speed) / idm_scale)
            return style.acceleration * (1 - (wanted / max(gap, 0.1)) ** 2)

        for time, tail, tail_speed, share in zip(
            TIMES.tolist(), tails.tolist(), tail_speeds, speed_share.tolist(), strict=True
        ):
            positions.append(position)
            target = share * speeds[min(int(position + speed * _LOOK_AHEAD_SECONDS), len(speeds) - 1)]
            desired = max((target - speed) / _LOOK_AHEAD_SECONDS, -_USUAL_BRAKING)
            desired = min(desired, idm(tail - position, tail_speed))
            for line, start, end in lines:
                if start <= time < end and line - position > speed**2 / (2.5 * _HARDEST_BRAKING):
                    desired = min(desired, idm(line - position, 0))
            change = max(desired, -_HARDEST_BRAKING) - acceleration
            acceleration += min(max(change, -_JERK * STEP_SECONDS), _JERK * STEP_SECONDS)
            acceleration = max(acceleration, -speed / STEP_SECONDS)
            position += (speed + acceleration * STEP_SECONDS / 2) * STEP_SECONDS
            speed += acceleration * STEP_SECONDS
        return np.array(positions)
