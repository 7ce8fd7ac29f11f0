"""Puts what a clip holds into words.

`cluster` sees only which words a caption has, and drops numbers, single letters, "left" and "right". So each
situation that a planner must handle has several words of its own, the background has few, and no word that
counts is in every caption. After any change here, look at the domains of real drives again.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from ...drives.scene import Floats
from .road import STANDING_MPS, Junction, Road
from .traffic import MOVING_MPS, Traffic

_SPEED_CHANGE_MPS = 3.0
_SPARSE_VEHICLES, _DENSE_VEHICLES = 2, 9
_REVERSING_FRAMES = 4  # A fitted speed can overshoot zero for a moment.
_ROW_OF_PARKED = 3
_AT_THE_LIGHT_METRES = 15.0

_PLACES = {None: "a junction", "lights": "a signalised junction", "stop sign": "a junction with a stop sign"}
_MANOEUVRES = {
    "left": "turns left at {place}, swinging {degrees}° leftward in the left-turn",
    "right": "turns right at {place}, steering {degrees}° rightward in the right-turn",
    "u-turn": "makes a U-turn at {place}",
    "straight": "goes straight through {place}",
    "inside": "is in {place}",
    "ahead": "has {place} ahead",
}
_TURNS = ("left", "right", "u-turn")
_NOUNS = {
    "pedestrian": "pedestrian",
    "bicycle": "bicycle",
    "traffic_cone": "cone",
    "barrier": "barrier",
    "czone_sign": "construction sign",
}


def write_caption(speeds: Floats, road: Road, traffic: Traffic) -> str:
    """`speeds` is (frames,) in m/s."""
    actions = list(_tell_road(road, traffic)) or ["is on a road"]
    actions += [*_tell_way_ahead(speeds, road, traffic), _tell_speed(speeds)]
    sentences = [f"{'It' if number else 'The ego'} {action}" for number, action in enumerate(actions)]
    return " ".join(f"{sentence}." for sentence in [*sentences, *_tell_surroundings(road, traffic)])


def _join(parts: list[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if parts[1:] else parts[0]


def _turns(road: Road) -> bool:
    return any(junction.manoeuvre in _TURNS for junction in road.junctions)


def _has_stop_sign(road: Road) -> bool:
    return any(junction.control == "stop sign" for junction in road.junctions)


def _waits_at_red(road: Road, traffic: Traffic) -> bool:
    """Far from the light and in no queue, it has stopped for something else."""
    return road.metres_to_red < (np.inf if traffic.queues else _AT_THE_LIGHT_METRES)


def _tell_road(road: Road, traffic: Traffic) -> Iterator[str]:
    if road.kind == "highway":
        yield "is on a highway, a road for high-speed travel"
    if road.kind == "car park":
        yield "is in a parking lot"
    if _waits_at_red(road, traffic):
        yield "is waiting at a red light, at a standstill"
    # Beside a turn, the junctions that it only passes matter little.
    told = [each for each in road.junctions if each.manoeuvre in _TURNS] or road.junctions
    yield from dict.fromkeys(map(_tell_junction, told))
    if _has_stop_sign(road) and not _turns(road):
        yield "has to yield at the stop sign"
    if road.bends:
        yield f"is in a bend, where the road curves to the {' and then to the '.join(road.bends)}"
    if road.lane_changes:
        sides = [side for side, _ in groupby(road.lane_changes)]
        yield f"changes lanes to the {' and then to the '.join(sides)}"


def _tell_junction(junction: Junction) -> str:
    place = _PLACES[junction.control] + (" on green" if junction.on_green else "")
    return _MANOEUVRES[junction.manoeuvre].format(
        place=place, degrees=round(abs(np.degrees(junction.turned)))
    )


def _tell_way_ahead(speeds: Floats, road: Road, traffic: Traffic) -> Iterator[str]:
    """It is brief where the clip has a rarer situation, which should decide its domain."""
    is_busy = _turns(road) or _has_stop_sign(road) or _waits_at_red(road, traffic)
    is_busy = is_busy or traffic.pedestrians_cross or traffic.cyclist_ahead
    on_street = road.kind == "street"
    if traffic.lead_gap is not None:
        gap = f"about {traffic.lead_gap:.0f} m"
        if is_busy:
            yield f"has a vehicle {gap} ahead"
        elif on_street:
            yield f"is following a lead vehicle, at a gap of {gap}"
        else:
            yield f"has a gap of {gap} to the lead vehicle"
    elif traffic.blocked_share < 0.5 and speeds.max() > MOVING_MPS and not is_busy:
        clear = "mostly has a clear path" if traffic.blocked_share else "has a clear path"
        yield f"{clear}, and is unobstructed" if on_street else clear
    if traffic.queues:
        yield "is in a queue"


def _tell_speed(speeds: Floats) -> str:
    first, last, least, most = (f"{abs(speed):.0f}" for speed in (*speeds[[0, -1]], min(speeds), max(speeds)))
    if np.abs(speeds).max() < STANDING_MPS:
        return "is stationary"
    if (speeds < -STANDING_MPS).sum() >= _REVERSING_FRAMES:
        return "reverses"
    if speeds.max() <= MOVING_MPS:
        return "creeps"
    # Speeds between the two limits are passed over, so that noise makes no stops.
    states = [
        moves for moves, _ in groupby(speeds[(speeds < STANDING_MPS) | (speeds > MOVING_MPS)] > MOVING_MPS)
    ]
    if changes := ["starts off" if moves else "halts" for moves in states[1:]]:
        return f"{_join(list(dict.fromkeys(changes)))}, and does {most} m/s at most"
    if abs(speeds[-1] - speeds[0]) > _SPEED_CHANGE_MPS:
        return f"{'accelerates' if speeds[-1] > speeds[0] else 'slows'} from {first} to {last} m/s"
    return f"does {most} m/s" if least == most else f"does {least} to {most} m/s"


def _tell_surroundings(road: Road, traffic: Traffic) -> Iterator[str]:
    if traffic.lead_brakes:
        yield "The vehicle ahead brakes"
    if traffic.oncoming and _turns(road):
        yield "There is oncoming traffic"
    near = dict(traffic.near)
    if traffic.pedestrians_cross:
        near["pedestrian"] = 0
        yield "There is a pedestrian crossing the road ahead, walking across its path"
    if traffic.cyclist_ahead:
        near["bicycle"] = 0
        yield "A cyclist is riding ahead, on a bicycle in its path"
    if things := [
        f"{noun}s" if near[name] > 1 else f"a {noun}" for name, noun in _NOUNS.items() if near[name]
    ]:
        is_one = sum(near[name] for name in _NOUNS) == 1
        yield f"{_join(things).capitalize()} {'is' if is_one else 'are'} nearby"
    if traffic.parked >= _ROW_OF_PARKED:
        yield "Cars are parked alongside"
    if traffic.vehicles >= _DENSE_VEHICLES:
        yield "It is in dense traffic"
    elif traffic.vehicles <= _SPARSE_VEHICLES:
        yield "Traffic is sparse"
    if road.lanes:
        yield (
            f"There are {road.lanes} lanes in its direction"
            if road.lanes > 1
            else "There is one lane in its direction"
        )
