"""The kind of road that a clip is on, its junctions and lights, and the ego's manoeuvres there.

Only a scenario's map has stop signs, freeways and lights other than red.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

import numpy as np
import shapely

from ...drives.scenarios.maps import ScenarioMap
from ...drives.scenarios.scenario import STEPS_PER_FRAME, wrap
from .lanes import NO_LANE, EgoPath, project

Side = Literal["left", "right"]
Control = Literal["lights", "stop sign"]

STANDING_MPS = 0.3

_HIGHWAY_MPS = 22.0  # Just under 50 mph and 80 km/h.
_BETWEEN_ARMS = np.radians(40)
_STRAIGHT, _TURN, _U_TURN = np.radians([20, 45, 150])
_BEND = np.radians(25)
_LEAST_METRES_THROUGH = 5.0
_SAME_JUNCTION_METRES = 3.0
_APPROACH_METRES = 30.0
# A car at the stop line may have its centre over it.
_OVERHANG_METRES = 3.0
_IN_LANE_METRES = 1.0
_BETWEEN_LANES_METRES = (2.2, 5.0)
_WIDEST_CARRIAGEWAY_METRES = 20.0


@dataclass(frozen=True)
class Junction:
    """One that the ego is in, or is coming to as the clip ends."""

    manoeuvre: Literal["left", "right", "u-turn", "straight", "inside", "ahead"]
    """`inside` where too little of the way through lies in the clip."""
    control: Control | None
    """None where the data shows none, which does not mean that there is none."""
    on_green: bool = False
    turned: float = 0.0
    """Radians to the left, within the clip."""


@dataclass(frozen=True)
class Road:
    kind: Literal["highway", "car park", "street"]
    lanes: int | None
    """How many run in the ego's direction, if one number holds for most of the clip outside junctions."""
    junctions: list[Junction]
    metres_to_red: float
    """The least from the standing ego to a red light in its way, or infinity."""
    bends: list[Side]
    lane_changes: list[Side]


def survey_road(path: EgoPath, first_frame: int) -> Road:
    """`first_frame` is the index in its log of the clip's first frame."""
    on_freeway = _is_on_freeway(path)
    # Maps have no heights, so a bridge over a freeway looks like a junction.
    lanes = [lane for lane in set(path.lanes.tolist()) if not on_freeway and _is_in_junction(path, lane)]
    is_inside = np.isin(path.lanes, lanes)
    junctions, bends = list[Junction](), list[Side]()
    for inside, group in groupby(range(len(is_inside)), is_inside.__getitem__):
        frames = list(group)
        if inside:
            junctions.append(_pass_junction(path, frames, first_frame))
        else:
            bends += _find_bends(path, frames)
    if not junctions and not on_freeway:
        ahead = [lane for lane, metres in path.lanes_ahead(len(is_inside) - 1) if metres < _APPROACH_METRES]
        entries = [lane for lane in ahead if _is_in_junction(path, lane)]
        junctions = [Junction("ahead", _find_control(path, entries[:1]))] if entries else []
    standing = np.flatnonzero(np.abs(path.speeds) < STANDING_MPS).tolist()
    to_red = min((_measure_to_red(path, frame, first_frame) for frame in standing), default=np.inf)
    count = _count_lanes(path, np.flatnonzero(~is_inside & (path.lanes != NO_LANE)).tolist())
    if on_freeway or (_is_fast(path) and not junctions and (count or 0) > 1):
        kind = "highway"
    else:
        in_car_park = path.map.in_car_park(path.points)
        kind = "car park" if len(in_car_park) > len(path.points) / 2 else "street"
    return Road(kind, count, junctions, to_red, list(dict.fromkeys(bends)), _find_lane_changes(path))


def _side(leftward: float) -> Side:
    return "left" if leftward > 0 else "right"


def _light_states(path: EgoPath, lane: int) -> list[str]:
    """By frame of the log. Empty unless the map records more than red."""
    if not isinstance(path.map, ScenarioMap):
        return []
    return path.map.features.lights.get(path.map.features.usable_lanes[lane].id, [])[::STEPS_PER_FRAME]


def _light_at(path: EgoPath, lane: int, frame_of_log: int) -> str | None:
    states = _light_states(path, lane)
    return states[frame_of_log] if frame_of_log < len(states) else None


def _is_on_freeway(path: EgoPath) -> bool:
    if not isinstance(path.map, ScenarioMap):
        return False
    features = path.map.features.usable_lanes
    return bool(np.mean([lane != NO_LANE and features[lane].is_freeway for lane in path.lanes]) > 0.5)


def _is_fast(path: EgoPath) -> bool:
    """By the speed limit, or by the ego's speed where the map has none."""
    matched = zip(path.lanes, path.speeds, strict=True)
    speeds = [path.map.lanes[lane].speed_limit or speed for lane, speed in matched if lane != NO_LANE]
    return bool(np.median(speeds) >= _HIGHWAY_MPS)


def _is_in_junction(path: EgoPath, lane: int) -> bool:
    """A connector where three arms or more meet. Others only join two stretches of one road."""
    if lane == NO_LANE or not path.map.lanes[lane].is_connector:
        return False
    arms: list[float] = []
    for other in [lane, *_connectors_near(path, lane)]:
        headings = path.map.lanes[other].headings
        for outward in (headings[0] + np.pi, headings[-1]):
            if all(abs(wrap(outward - arm)) > _BETWEEN_ARMS for arm in arms):
                arms.append(outward)
    return len(arms) >= 3


def _connectors_near(path: EgoPath, lane: int) -> list[int]:
    near = path.lanes_near(path.centrelines.geometries[lane], _SAME_JUNCTION_METRES)
    return sorted(other for other in near if path.map.lanes[other].is_connector)


def _pass_junction(path: EgoPath, frames: list[int], first_frame: int) -> Junction:
    """What the ego does in consecutive frames that lie in a junction."""
    lanes: list[int] = list(dict.fromkeys(path.lanes[frames].tolist()))
    control = _find_control(path, lanes)
    if path.along[frames].max() < _OVERHANG_METRES and len(lanes) == 1 and frames[-1] == len(path.lanes) - 1:
        return Junction("ahead", control)
    before, after = max(frames[0] - 1, 0), min(frames[-1] + 1, len(path.lanes) - 1)
    turned = path.poses[after, 2] - path.poses[before, 2]
    # The clip may hold only a part of a turn, and then the lane tells the rest.
    is_cut = frames[0] == before or frames[-1] == after
    lane_turn = path.turn_of(int(np.bincount(path.lanes[frames]).argmax()))
    on_turning_lane = abs(lane_turn) > _TURN
    if abs(turned) > _U_TURN:
        manoeuvre = "u-turn"
    elif abs(turned) > _TURN or (is_cut and on_turning_lane and turned * np.sign(lane_turn) > _STRAIGHT):
        manoeuvre = _side(turned)
    elif abs(turned) < _STRAIGHT and not on_turning_lane:
        manoeuvre = (
            "straight" if path.driven[after] - path.driven[before] > _LEAST_METRES_THROUGH else "inside"
        )
    else:
        manoeuvre = "inside"
    on_green = frames[0] > 0 and _light_at(path, lanes[0], first_frame + frames[0]) == "green"
    return Junction(manoeuvre, control, on_green, turned)


def _find_control(path: EgoPath, lanes: list[int]) -> Control | None:
    """A junction has lights if any of its connectors shows one. A stop sign must be for the ego's own."""
    red = {id for frame in path.frames for id in frame.red_connectors}
    for other in {other for lane in lanes for other in _connectors_near(path, lane)}:
        if path.map.lanes[other].id in red or set(_light_states(path, other)) - {"unknown"}:
            return "lights"
    if isinstance(path.map, ScenarioMap):
        signed = {id for _, ids in path.map.features.stop_signs for id in ids}
        if any(path.map.features.usable_lanes[lane].id in signed for lane in lanes):
            return "stop sign"
    return None


def _measure_to_red(path: EgoPath, frame: int, first_frame: int) -> float:
    """Metres to the first connector ahead, if it is red. Otherwise infinity."""
    for lane, metres in path.lanes_ahead(frame):
        if metres > -_OVERHANG_METRES and path.map.lanes[lane].is_connector:
            is_red = path.map.lanes[lane].id in path.frames[frame].red_connectors
            # A scenario's frames omit a red that allows a right turn.
            is_red = is_red or _light_at(path, lane, first_frame + frame) in ("red", "red_arrow")
            return metres if is_red else np.inf
    return np.inf


def _find_bends(path: EgoPath, frames: list[int]) -> list[Side]:
    """The sides to which both the ego and its lanes bend, in order. A swerve within a lane is no bend."""
    frames = [frame for frame in frames if path.lanes[frame] != NO_LANE]
    if not frames or np.ptp(path.poses[frames, 2]) < _BEND:
        return []
    own = path.poses[frames, 2]
    lanes = np.unwrap(
        project(path.poses[frames, :2], path.centrelines.geometries[path.lanes[frames]]).headings
    )
    reached: dict[Side, int] = {}
    for sign in (1, -1):
        turned = [sign * each - np.minimum.accumulate(sign * each) for each in (own, lanes)]
        if (is_bent := np.minimum(*turned) > _BEND).any():
            reached[_side(sign)] = int(is_bent.argmax())
    return sorted(reached, key=reached.__getitem__)


def _find_lane_changes(path: EgoPath) -> list[Side]:
    """Moves from the middle of one lane to the middle of a parallel one that it does not lead to."""
    changes: list[Side] = []
    settled = np.flatnonzero(np.abs(path.offsets) < _IN_LANE_METRES).tolist()
    for before, after in pairwise(settled):
        start, end = int(path.lanes[before]), int(path.lanes[after])
        if start == end or abs(path.poses[after, 2] - path.poses[before, 2]) > _BEND:
            continue
        metres = path.along[before] + path.driven[after] - path.driven[before] + _APPROACH_METRES
        if end in (onward := list(path.reachable_from(start, metres))):
            continue
        lines = path.centrelines.geometries[onward]
        along, left, headings = project(np.tile(path.poses[after, :2], (len(lines), 1)), lines)
        at = np.abs(left).argmin()
        is_beside = (
            0 < along[at] < lines[at].length and abs(wrap(headings[at] - path.poses[after, 2])) < _BEND
        )
        # The distance between the two lanes' middles.
        if (
            is_beside
            and _BETWEEN_LANES_METRES[0] < abs(left[at] - path.offsets[after]) < _BETWEEN_LANES_METRES[1]
        ):
            changes.append(_side(left[at]))
    return changes


def _count_lanes(path: EgoPath, frames: list[int]) -> int | None:
    counts = [_count_lanes_at(path, frame) for frame in frames[:: max(len(frames) // 3, 1)]]
    commonest = max(counts, key=counts.count, default=None)
    return commonest if commonest and counts.count(commonest) > len(counts) / 2 else None


def _count_lanes_at(path: EgoPath, frame: int) -> int:
    """Those that cross a line through the ego, side by side and in its direction."""
    x, y, heading = path.poses[frame]
    aside = _WIDEST_CARRIAGEWAY_METRES * np.array([-np.sin(heading), np.cos(heading)])
    across = shapely.LineString([path.poses[frame, :2] - aside, path.poses[frame, :2] + aside])
    lines = path.centrelines.geometries[path.centrelines.query(across, "intersects")]
    _, left, headings = project(np.tile((x, y), (len(lines), 1)), lines)
    offsets = np.sort(left[np.abs(wrap(headings - heading)) < _STRAIGHT])
    if not len(offsets):
        return 0
    gaps = np.diff(offsets, prepend=-np.inf)
    carriageways = np.cumsum(gaps > _BETWEEN_LANES_METRES[1])
    is_own = carriageways == carriageways[np.abs(offsets).argmin()]
    return int((is_own & (gaps > _BETWEEN_LANES_METRES[0])).sum())
