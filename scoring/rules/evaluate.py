"""Simulates plans and applies every rule. One compiled loop serves the human, the reference and users."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Records, entry_point, record_type
from ...drives.scene import Floats
from ...drives.vehicle import AXLE_TO_CENTRE, BATCH, LAST_STEP, STEPS
from ...tables.epdms import FRAME_SUB_SCORES, MULTIPLIERS
from ..geometry.boxes import ego_box
from ..geometry.grid import Cells, empty_cells
from ..geometry.polygons import Packed, project
from ..simulation.tracker import MOTION, simulate
from ..simulation.traffic import Traffic
from .collisions import check_collisions, check_time_to_collision
from .comfort import SIGNALS, check_comfort
from .road import EGO_STATE, NEVER, Road, check_direction_and_lane, check_drivable_area, check_lights

_MIN_PROGRESS_METRES = 5.0

RULE_RESULT = record_type(
    **dict.fromkeys(("collision_score", "off_route_metres", "progress_metres"), np.float64),
    **dict.fromkeys(("collision_object", "ttc_object", "red_shape"), np.int32),
    **dict.fromkeys(("collision_step", "off_road_step", "off_route_step", "red_step"), np.int8),
    **dict.fromkeys(("ttc_step", "lane_step", "collision_blame", "ttc_ahead", "broken_limits"), np.int8),
)
"""What the rules found for one plan. A step is `NEVER` where its rule was kept."""

# glibc would return each scene's scratch space to the system, and fault it in again for the next. Once it
# has freed a block of this size, it keeps twice as much: see M_MMAP_THRESHOLD in mallopt(3).
np.empty(8 << 20, np.uint8)


class World(NamedTuple):
    """What plans are evaluated against, in the ego frame. It is never written to, so threads share it."""

    road: Road
    traffic: Traffic
    red_shapes: Packed
    dynamics: Floats
    """The ego's v_x, v_y (m/s) and a_x, a_y (m/s²)."""
    past: Floats
    """As `logged_past` gives it; empty to pass every plan as comfortable."""


class Workspace(NamedTuple):
    """One thread's scratch space for one road. It holds the last batch's motion and signals afterwards."""

    cells: Cells
    motion: Records
    signals: Records
    states: Records


def make_workspace(road: Road) -> Workspace:
    cells = empty_cells(road.areas, road.centreline.line)
    return Workspace(cells, np.empty(1, MOTION), np.empty(1, SIGNALS), np.empty(STEPS, EGO_STATE))


def evaluate_plans(world: World, poses: Floats, workspace: Workspace) -> Records:
    """A `RULE_RESULT` for each of the (P, n, 3) plans: ego-frame poses, evenly spaced from 0 s to 4 s."""
    results = np.zeros(len(poses), RULE_RESULT)
    _evaluate_plans(world, poses, workspace, np.empty(len(world.traffic.masks), np.int64), results)
    return results


@entry_point
def _evaluate_plans(
    world: World, poses: Floats, workspace: Workspace, ignored: NDArray[np.int64], results: Records
) -> None:
    road, cells, states = world.road, workspace.cells, workspace.states
    motion, signals = workspace.motion[0], workspace.signals[0]
    start = project(road.centreline, AXLE_TO_CENTRE, 0.0)
    first_speed = math.hypot(world.dynamics[0], world.dynamics[1])
    for first in range(0, len(poses), BATCH):
        batch = poses[first : first + BATCH]
        simulate(motion, batch, world.dynamics[0], world.dynamics[2])
        if len(world.past):
            check_comfort(signals, motion, world.past, len(batch))
        for slot in range(len(batch)):
            for step in range(STEPS):
                state = states[step]
                state.cos, state.sin = motion.cos[step, slot], motion.sin[step, slot]
                ego = ego_box(motion.x[step, slot], motion.y[step, slot], state.cos, state.sin)
                state.x, state.y = ego.x, ego.y
                state.speed = abs(motion.speed[step, slot]) if step else first_speed
            result = results[first + slot]
            check_collisions(result, states, world.traffic, road, cells, ignored)
            check_time_to_collision(result, states, world.traffic, road, cells, ignored)
            check_drivable_area(result, states, road, cells)
            check_direction_and_lane(result, states, road, cells)
            check_lights(result, states, world.red_shapes)
            end = project(road.centreline, states[LAST_STEP].x, states[LAST_STEP].y)
            result.progress_metres = max(end - start, 0.0)
            result.broken_limits = signals.broken[slot] if len(world.past) else 0


def raw_sub_scores(results: Records) -> dict[str, Floats]:
    """The eight sub-scores by NAVSIM's names, with progress still in metres."""
    off_route = results["off_route_metres"]
    values = (
        results["collision_score"],
        results["off_road_step"] == NEVER,
        0.5 * (off_route < 2) + 0.5 * (off_route < 6),
        results["red_step"] == NEVER,
        results["progress_metres"],
        results["ttc_step"] == NEVER,
        results["lane_step"] == NEVER,
        results["broken_limits"] == 0,
    )
    return {name: value.astype(np.float64) for name, value in zip(FRAME_SUB_SCORES, values, strict=True)}


def safe_progress(scores: dict[str, Floats]) -> Floats:
    """Progress in metres, discounted by the four multipliers of `raw_sub_scores`."""
    return math.prod((scores[name] for name in MULTIPLIERS), start=scores["ego_progress"])


def progress_share(metres: Floats, best: Floats | float) -> Floats:
    """Ego progress: metres over the best safe progress, or 1 where that is 5 m or less."""
    share = np.minimum(metres / np.maximum(best, _MIN_PROGRESS_METRES), 1.0)
    return np.where(best > _MIN_PROGRESS_METRES, share, 1.0)
