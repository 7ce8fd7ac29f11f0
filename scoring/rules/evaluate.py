"""Simulates plans and applies every rule. One compiled loop serves the human, the reference and users."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Record, Records, entry_point, inlined, record_type
from ...drives.scene import Floats
from ...drives.vehicle import AXLE_TO_CENTRE, BATCH, LAST_STEP
from ...tables.epdms import FRAME_SUB_SCORES, MULTIPLIERS
from ..geometry.grid import Cells, empty_cells
from ..geometry.paths import project
from ..geometry.polygons import Packed
from ..simulation.tracker import MOTION, simulate
from ..simulation.traffic import Traffic
from .collisions import check_collisions, check_time_to_collision
from .comfort import SIGNALS, check_comfort
from .footprints import FOOTPRINTS, place_egos
from .road import NEVER, Road, check_direction_and_lane, check_drivable_area, check_lights

_MIN_PROGRESS_METRES = 5.0

RULE_RESULT = record_type(
    sub_scores=(np.float64, len(FRAME_SUB_SCORES)),
    **dict.fromkeys(("collision_score", "off_route_metres", "progress_metres"), np.float64),
    **dict.fromkeys(("collision_object", "ttc_object", "red_shape"), np.int32),
    **dict.fromkeys(("collision_step", "off_road_step", "off_route_step", "red_step"), np.int8),
    **dict.fromkeys(("ttc_step", "lane_step", "collision_blame", "ttc_ahead", "broken_limits"), np.int8),
)
"""What the rules found for one plan. `sub_scores` are in the order of `FRAME_SUB_SCORES`.

A step is `NEVER` where its rule was kept, and that rule's other fields may then be unset.
"""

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
    egos: Records


def make_workspace(road: Road) -> Workspace:
    cells = empty_cells(road.areas, road.centreline.line)
    return Workspace(cells, np.empty(1, MOTION), np.empty(1, SIGNALS), np.empty(1, FOOTPRINTS))


def evaluate_plans(world: World, poses: Floats, workspace: Workspace, out: Records = None) -> Records:
    """A `RULE_RESULT` for each of the (P, n, 3) plans: ego-frame poses, evenly spaced from 0 s to 4 s."""
    results = np.empty(len(poses), RULE_RESULT) if out is None else out
    _evaluate_plans(world, poses, workspace, np.empty(len(world.traffic.masks), np.int64), results)
    return results


@entry_point
def _evaluate_plans(
    world: World, poses: Floats, workspace: Workspace, ignored: NDArray[np.int64], results: Records
) -> None:
    # Fields are read once, because each reading of one counts references.
    (road, traffic, red_shapes, dynamics, past), centreline = world, world.road.centreline
    cells, motion, signals, egos = (
        workspace.cells,
        workspace.motion[0],
        workspace.signals[0],
        workspace.egos[0],
    )
    start = project(centreline, AXLE_TO_CENTRE, 0.0)
    for first in range(0, len(poses), BATCH):
        batch = poses[first : first + BATCH]
        simulate(motion, batch, dynamics[0], dynamics[2])
        if len(past):
            check_comfort(signals, motion, past, len(batch))
        place_egos(egos, motion, traffic, math.hypot(dynamics[0], dynamics[1]), len(batch))
        for slot in range(len(batch)):
            result = results[first + slot]
            check_collisions(result, egos, slot, traffic, road, cells, ignored)
            check_time_to_collision(result, egos, slot, traffic, road, cells, ignored)
            check_drivable_area(result, egos, slot, road, cells)
            check_direction_and_lane(result, egos, slot, road, cells)
            check_lights(result, egos, slot, red_shapes)
            end = project(centreline, egos.x[LAST_STEP, slot], egos.y[LAST_STEP, slot])
            result.progress_metres = max(end - start, 0.0)
            result.broken_limits = signals.broken[slot] if len(past) else 0
            _fill_sub_scores(result)


@inlined
def _fill_sub_scores(result: Record) -> None:
    scores, off_route = result.sub_scores, result.off_route_metres
    scores[0], scores[1] = result.collision_score, result.off_road_step == NEVER
    scores[2], scores[3] = 0.5 * (off_route < 2) + 0.5 * (off_route < 6), result.red_step == NEVER
    scores[4], scores[5] = result.progress_metres, result.ttc_step == NEVER
    scores[6], scores[7] = result.lane_step == NEVER, result.broken_limits == 0


def raw_sub_scores(results: Records) -> dict[str, Floats]:
    """The eight sub-scores by NAVSIM's names, with progress still in metres."""
    return dict(zip(FRAME_SUB_SCORES, results["sub_scores"].T.copy(), strict=True))


def safe_progress(scores: dict[str, Floats]) -> Floats:
    """Progress in metres, discounted by the four multipliers of `raw_sub_scores`."""
    return math.prod((scores[name] for name in MULTIPLIERS), start=scores["ego_progress"])


def progress_share(metres: Floats, best: Floats | float) -> Floats:
    """Ego progress: metres over the best safe progress, or 1 where that is 5 m or less."""
    share = np.minimum(metres / np.maximum(best, _MIN_PROGRESS_METRES), 1.0)
    return np.where(best > _MIN_PROGRESS_METRES, share, 1.0)
