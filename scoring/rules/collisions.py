"""The sub-scores about other road users: no at-fault collisions (NC) and time to collision (TTC)."""

import math
from typing import Any

import numpy as np
from numba import boolean
from numba.extending import intrinsic
from numpy.typing import NDArray

from ...common.compiling import Record, compiled, inlined
from ...drives.vehicle import AXLE_TO_CENTRE, HALF_LENGTH, STEP_SECONDS, STEPS
from ..geometry.boxes import Box, boxes_touch, slide
from ..geometry.grid import Cells
from ..simulation.traffic import LOOKAHEAD_STEPS, Traffic, box_of, nearby
from .footprints import box_at
from .road import INTERSECTION, NEVER, Road, areas_at, is_out_of_lane

NOT_AT_FAULT, STOPPED_OBJECT, FRONT_CONTACT, OUT_OF_LANE = range(4)
_AHEAD = math.cos(math.radians(30))
_BEHIND = -_AHEAD


@intrinsic
def _trailing_zeros(context: Any, bits: Any) -> Any:
    """The position of an integer's lowest set bit, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(boolean, False))

    return bits(bits), generate


@inlined
def _take_first(candidates: int, word: int) -> tuple[int, int, int]:
    """The first candidate's index, its bit, and the other candidates."""
    position = _trailing_zeros(candidates)  # pyright: ignore[reportCallIssue]
    return 64 * word + position, 1 << position, candidates ^ (1 << position)


@inlined
def _bearing_cosine(ego: Box, other: Box) -> float:
    """Of the angle between the ego's heading and the line from its rear axle to the other's centre."""
    axle = slide(ego, -AXLE_TO_CENTRE, 0.0)
    dx, dy = other.x - axle.x, other.y - axle.y
    return (dx * ego.cos + dy * ego.sin) / math.sqrt(dx * dx + dy * dy)


@inlined
def _classify_collision(
    ego: Box, speed: float, other: Box, is_stopped: bool, road: Road, cells: Cells
) -> int:
    if speed <= 0.05:
        return NOT_AT_FAULT
    if is_stopped:
        return STOPPED_OBJECT
    if _bearing_cosine(ego, other) < _BEHIND:
        return NOT_AT_FAULT
    if boxes_touch(slide(ego, HALF_LENGTH, 0.0), other):
        return FRONT_CONTACT
    return OUT_OF_LANE if is_out_of_lane(road, cells, ego) else NOT_AT_FAULT


@compiled
def check_collisions(
    result: Record,
    egos: Record,
    slot: int,
    traffic: Traffic,
    road: Road,
    cells: Cells,
    ignored: NDArray[np.int64],
) -> None:
    """Record the first of the worst at-fault contacts. After any contact, that object is ignored."""
    result.collision_score, result.collision_step, result.collision_object = 1.0, NEVER, NEVER
    ignored[:] = 0
    steps = egos.steps_near_traffic[slot]
    while steps:
        step, _, steps = _take_first(steps, 0)
        for word in range(len(ignored)):
            candidates = nearby(traffic, word, step, egos.bins[step, slot]) & ~ignored[word]
            while candidates:
                index, bit, candidates = _take_first(candidates, word)
                ego, other = box_at(egos, step, slot), box_of(traffic.boxes, index, step)
                if not boxes_touch(ego, other):
                    continue
                ignored[word] |= bit  # Only the first contact with an object counts.
                kind = _classify_collision(
                    ego, egos.speed[step, slot], other, traffic.is_stopped[index], road, cells
                )
                score = 0.0 if traffic.is_agent[index] else 0.5
                if kind != NOT_AT_FAULT and score < result.collision_score:
                    result.collision_score, result.collision_blame = score, kind
                    result.collision_step, result.collision_object = step, index
                    if score == 0:
                        return


@inlined
def _counts_for_ttc(ego: Box, other: Box, road: Road, cells: Cells) -> bool:
    bearing = _bearing_cosine(ego, other)
    if bearing > _AHEAD or bearing < _BEHIND:
        return bearing > _AHEAD
    axle = slide(ego, -AXLE_TO_CENTRE, 0.0)
    return areas_at(road, cells, axle.x, axle.y, INTERSECTION) != 0 or is_out_of_lane(road, cells, ego)


@compiled
def check_time_to_collision(
    result: Record,
    egos: Record,
    slot: int,
    traffic: Traffic,
    road: Road,
    cells: Cells,
    ignored: NDArray[np.int64],
) -> None:
    """Slide the ego ahead at its speed for 0, 0.3, 0.6 and 0.9 s. It slides forwards even when reversing."""
    result.ttc_step = result.ttc_object = NEVER
    ignored[:] = 0
    steps = egos.steps_near_traffic[slot] & (1 << STEPS - LOOKAHEAD_STEPS) - 1
    while steps:
        step, _, steps = _take_first(steps, 0)
        for word in range(len(ignored)):
            candidates = nearby(traffic, word, step, egos.swept_bins[step, slot]) & ~ignored[word]
            while candidates and egos.speed[step, slot] >= 0.005:
                index, bit, candidates = _take_first(candidates, word)
                ego, stride = box_at(egos, step, slot), egos.speed[step, slot] * STEP_SECONDS
                for ahead in range(0, LOOKAHEAD_STEPS + 1, 3):
                    other = box_of(traffic.boxes, index, step + ahead)
                    if boxes_touch(slide(ego, stride * ahead, HALF_LENGTH), other):
                        if _counts_for_ttc(ego, other, road, cells):
                            result.ttc_step, result.ttc_object, result.ttc_ahead = step, index, ahead
                            return
                        ignored[word] |= bit
                        break
