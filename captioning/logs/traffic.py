"""The road users and obstacles around the ego in a clip."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from ...drives.scenarios.scenario import wrap
from ...drives.scene import CATEGORIES, Floats
from ...drives.vehicle import AXLE_TO_CENTRE
from .lanes import LOOK_AHEAD_METRES, EgoPath, project
from .road import STANDING_MPS

Mask = NDArray[np.bool_]

_NEAR_METRES = 20.0
_TRAFFIC_METRES = 30.0

_EGO_HALF_LENGTH = 2.4
_IN_PATH_METRES, _ALIGNED = 1.5, np.radians(35)
_LEAD_METRES, _LEAD_SECONDS = 15.0, 3.0
_LEAD_SHARE = 0.4
_BRAKING_MPS = 3.0
MOVING_MPS, _WALKING_MPS = 1.0, 0.5
_CROSSING_METRES_AHEAD, _CROSSING_METRES_ASIDE = 25.0, 2.5
_ON_LANE_METRES, _KERBSIDE_METRES = 1.2, 6.0
_ONCOMING_METRES_AHEAD, _ONCOMING_METRES_ASIDE, _OPPOSITE = 40.0, 12.0, np.radians(150)


@dataclass(frozen=True)
class Traffic:
    """Counts of what is near are the most in any one frame, since a tracker may rename an object."""

    lead_gap: float | None
    """Median metres between the bumpers, if the moving ego has a moving lead vehicle for much of the clip."""
    lead_brakes: bool
    queues: bool
    """Whether the ego stands behind a vehicle that stands too."""
    blocked_share: float
    """Of the frames, those with any box in the path, as near as a lead vehicle would be."""
    oncoming: bool
    vehicles: int
    """The median number within `_TRAFFIC_METRES` that move at some time, or stand on a lane."""
    parked: int
    """Vehicles beside the ego's path that never move, and are on no lane."""
    pedestrians_cross: bool
    cyclist_ahead: bool
    near: dict[str, int]
    """By category, within `_NEAR_METRES`."""


class _Boxes(NamedTuple):
    """The N boxes around the ego in all frames of a clip. Each field is (N,), unless it says otherwise."""

    frames: NDArray[np.int64]
    tracks: NDArray[np.int64]
    categories: NDArray[np.int64]
    relative: Floats
    """(N, 3) poses from the centre of the ego's box, in its frame."""
    points: Floats
    """(N, 2) in the map's frame."""
    headings: Floats
    courses: Floats
    """The directions of their velocities, in the map's frame."""
    speeds: Floats
    lengths: Floats

    def of(self, category: str) -> Mask:
        return self.categories == CATEGORIES.index(category)

    def where(self, chosen: Mask) -> "_Boxes":
        return self._make(field[chosen] for field in self)

    def within(self, metres: float) -> Mask:
        return np.hypot(self.relative[:, 0], self.relative[:, 1]) < metres


def survey_traffic(path: EgoPath) -> Traffic:
    boxes = _gather(path)
    # Only what is close to the path is projected onto it, which is the costly step.
    shapely.prepare(path.line)
    is_close = shapely.dwithin(path.line, shapely.points(boxes.points), _CROSSING_METRES_ASIDE)
    close = boxes.where(is_close & (boxes.relative[:, 0] > 0))
    along, left, headings = project(close.points, path.line)
    ahead = along - path.driven[close.frames]
    is_ahead = (ahead > _EGO_HALF_LENGTH) & (along < path.line.length)
    gaps = ahead - _EGO_HALF_LENGTH - close.lengths / 2
    in_path = is_ahead & (np.abs(left) < _IN_PATH_METRES)
    in_path &= gaps < np.maximum(_LEAD_METRES, _LEAD_SECONDS * path.speeds[close.frames])
    leads = in_path & (gaps > 0) & (np.abs(wrap(close.headings - headings)) < _ALIGNED)
    crosses = is_ahead & close.of("pedestrian") & (ahead < _CROSSING_METRES_AHEAD)
    crosses &= (close.speeds > _WALKING_MPS) & (np.abs(np.sin(close.courses - headings)) > np.sin(np.pi / 4))

    vehicles = boxes.where(boxes.of("vehicle"))
    is_lead = leads & close.of("vehicle")
    near = boxes.where(boxes.within(_NEAR_METRES))
    return Traffic(
        *_follow_lead(path, close.where(is_lead), gaps[is_lead]),
        len(np.unique(close.frames[in_path])) / len(path.frames),
        _has_oncoming(vehicles),
        *_count_vehicles(path, vehicles.where(vehicles.within(_TRAFFIC_METRES))),
        pedestrians_cross=bool(crosses.sum() >= 2),
        cyclist_ahead=bool((leads & close.of("bicycle") & (close.speeds > MOVING_MPS)).sum() >= 2),
        near={name: int(np.bincount(near.frames[near.of(name)], minlength=1).max()) for name in CATEGORIES},
    )


def _gather(path: EgoPath) -> _Boxes:
    objects = [frame.objects for frame in path.frames]
    frames = np.repeat(np.arange(len(objects)), [len(each.tracks) for each in objects])
    relative = np.concatenate([each.poses for each in objects]) - [AXLE_TO_CENTRE, 0, 0]
    v_x, v_y = np.concatenate([each.velocities for each in objects]).T
    (x, y, heading), (ego_x, ego_y, yaw) = relative.T, path.poses[frames].T
    boxes = _Boxes(
        frames,
        pd.factorize(np.array([track for each in objects for track in each.tracks], object))[0],
        np.concatenate([each.categories for each in objects]),
        relative,
        np.column_stack(
            [ego_x + x * np.cos(yaw) - y * np.sin(yaw), ego_y + x * np.sin(yaw) + y * np.cos(yaw)]
        ),
        heading + yaw,
        np.arctan2(v_y, v_x) + yaw,
        np.hypot(v_x, v_y),
        np.concatenate([each.sizes[:, 0] for each in objects]),
    )
    return boxes.where(boxes.within(LOOK_AHEAD_METRES))


def _follow_lead(path: EgoPath, ahead: _Boxes, gaps: Floats) -> tuple[float | None, bool, bool]:
    """`lead_gap`, `lead_brakes` and `queues`, from the vehicles in the ego's path."""
    nearest_first = np.argsort(gaps)
    frames, first = np.unique(ahead.frames[nearest_first], return_index=True)
    leads = nearest_first[first]
    gaps, tracks, speeds = gaps[leads], ahead.tracks[leads], ahead.speeds[leads]
    follows = (path.speeds[frames] > MOVING_MPS) & (speeds > MOVING_MPS)
    gap = float(np.median(gaps[follows])) if follows.sum() >= _LEAD_SHARE * len(path.frames) else None
    of_each = (speeds[tracks == track] for track in np.unique(tracks))
    brakes = any((np.maximum.accumulate(own) - own > _BRAKING_MPS).sum() >= 2 for own in of_each)
    queues = ((path.speeds[frames] < STANDING_MPS) & (speeds < _WALKING_MPS)).sum() >= 2
    return gap, brakes, bool(queues)


def _has_oncoming(vehicles: _Boxes) -> bool:
    x, y, headings = vehicles.relative.T
    is_ahead = (x > 0) & (x < _ONCOMING_METRES_AHEAD) & (np.abs(y) < _ONCOMING_METRES_ASIDE)
    return bool((is_ahead & (np.abs(wrap(headings)) > _OPPOSITE) & (vehicles.speeds > MOVING_MPS)).sum() >= 2)


def _count_vehicles(path: EgoPath, vehicles: _Boxes) -> tuple[int, int]:
    """`vehicles` and `parked`."""
    tracks, first = np.unique(vehicles.tracks, return_index=True)
    is_still = ~np.isin(tracks, vehicles.tracks[vehicles.speeds > MOVING_MPS])
    tracks, points = tracks[is_still], np.asarray(shapely.points(vehicles.points[first[is_still]]))
    is_parked = np.ones(len(tracks), bool)
    is_parked[path.centrelines.query(points, "dwithin", _ON_LANE_METRES)[0]] = False
    in_traffic = vehicles.frames[~np.isin(vehicles.tracks, tracks[is_parked])]
    is_kerbside = shapely.dwithin(path.line, points[is_parked], _KERBSIDE_METRES)
    return int(np.median(np.bincount(in_traffic, minlength=len(path.frames)))), int(is_kerbside.sum())
