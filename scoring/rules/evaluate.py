"""Simulates plans and applies every rule. One compiled loop serves the human, the reference and users."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Records, entry_point, record_type
from ...drives.scene import Floats
from ...tables.epdms import FRAME_SUB_SCORES, MULTIPLIERS
from ..geometry.boxes import ego_box
from ..geometry.grid import Cells, empty_cells
from ..geometry.paths import project
from ..geometry.polygons import Outlines
from ..simulation.tracker import MOTION, simulate
from ..simulation.traffic import Traffic
from ..vehicle import AXLE_TO_CENTRE, BATCH, LAST_STEP, STEPS
from .collisions import check_collisions, check_time_to_collision
from .comfort import SIGNALS, check_comfort
from .road import NEVER, TRAIL, Road, check_direction_and_lane, check_drivable_area, check_lights

_LEAST_PROGRESS_METRES = 5.0

VERDICT = record_type(
    **dict.fromkeys(("collision_score", "off_route_metres", "progress_metres"), np.float64),
    **dict.fromkeys(("collision_object", "ttc_object", "red_shape"), np.int32),
    **dict.fromkeys(("collision_step", "off_road_step", "off_route_step", "red_step"), np.int8),
    **dict.fromkeys(("ttc_step", "lane_step", "collision_blame", "ttc_ahead", "broken_limits"), np.int8),
)
"""What the rules found for one plan. A step is `NEVER` where its rule was kept."""


class World(NamedTuple):
    """All that plans are judged against, in the ego frame. It is never written to, so threads share it."""

    road: Road
    traffic: Traffic
    red_shapes: Outlines
    dynamics: Floats
    """The ego's v_x, v_y, a_x, a_y."""
    past: Floats
    """As `logged_past` gives it; empty to pass every plan as comfortable."""


class Workspace(NamedTuple):
    """One thread's scratch space for one road. It holds the last batch's motion and signals afterwards."""

    cells: Cells
    motion: Records
    signals: Records
    trail: Records


def make_workspace(road: Road) -> Workspace:
    cells = empty_cells(road.areas, road.centreline.line)
    return Workspace(cells, np.empty(1, MOTION), np.empty(1, SIGNALS), np.empty(STEPS, TRAIL))


def judge(world: World, poses: Floats, workspace: Workspace) -> Records:
    """A `VERDICT` for each of the (P, n, 3) plans, whose first pose is at 0 s and whose last is at 4 s."""
    verdicts = np.zeros(len(poses), VERDICT)
    _judge(world, poses, workspace, np.empty(len(world.traffic.masks), np.int64), verdicts)
    return verdicts


@entry_point
def _judge(
    world: World, poses: Floats, workspace: Workspace, excused: NDArray[np.int64], verdicts: Records
) -> None:
    road, cells, trail = world.road, workspace.cells, workspace.trail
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
                pose = trail[step]
                ego = ego_box(
                    motion.x[step, slot], motion.y[step, slot], motion.cos[step, slot], motion.sin[step, slot]
                )
                pose.x, pose.y, pose.cos, pose.sin = ego.x, ego.y, ego.cos, ego.sin
                pose.speed = abs(motion.speed[step, slot]) if step else first_speed
            verdict = verdicts[first + slot]
            check_collisions(verdict, trail, world.traffic, road, cells, excused)
            check_time_to_collision(verdict, trail, world.traffic, road, cells, excused)
            check_drivable_area(verdict, trail, road, cells)
            check_direction_and_lane(verdict, trail, road, cells)
            check_lights(verdict, trail, world.red_shapes)
            end = project(road.centreline, trail[LAST_STEP].x, trail[LAST_STEP].y)
            verdict.progress_metres = max(end - start, 0.0)
            verdict.broken_limits = signals.broken[slot] if len(world.past) else 0


def rule_scores(verdicts: Records) -> dict[str, Floats]:
    """The eight sub-scores by NAVSIM's names, with progress still in metres."""
    off_route = verdicts["off_route_metres"]
    values = (
        verdicts["collision_score"],
        verdicts["off_road_step"] == NEVER,
        0.5 * (off_route < 2) + 0.5 * (off_route < 6),
        verdicts["red_step"] == NEVER,
        verdicts["progress_metres"],
        verdicts["ttc_step"] == NEVER,
        verdicts["lane_step"] == NEVER,
        verdicts["broken_limits"] == 0,
    )
    return {name: value.astype(np.float64) for name, value in zip(FRAME_SUB_SCORES, values, strict=True)}


def safe_progress(scores: dict[str, Floats]) -> Floats:
    """Progress in metres, discounted by the four multipliers of `rule_scores`."""
    return math.prod((scores[name] for name in MULTIPLIERS), start=scores["ego_progress"])


def progress_share(metres: Floats, best: Floats | float) -> Floats:
    """Progress as a share of the best safe progress. Where even that is slight, any progress will do."""
    share = np.minimum(metres / np.maximum(best, _LEAST_PROGRESS_METRES), 1.0)
    return np.where(best > _LEAST_PROGRESS_METRES, share, 1.0)
