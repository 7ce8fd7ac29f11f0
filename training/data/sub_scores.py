"""The sub-scores of every trajectory of a vocabulary in a scene, stored so that scoring a plan is a look-up.

Extended comfort compares the plans of two scenes, so it cannot be stored. It needs only the ego's motion,
which is simulated again from the stored speed and acceleration, with no map or traffic.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.compiling import Records, entry_point
from ...common.keys import code_digest
from ...drives.scene import Floats
from ...drives.vehicle import STEPS
from ...scoring.rules.comfort import Rollout, extended_comfort
from ...scoring.scorer import SceneScorer
from ...scoring.simulation.tracker import MOTION, simulate
from ...tables.epdms import EXTENDED_COMFORT, FRAME_SUB_SCORES, epdms

MAX_VOCABULARY = 2048
"""Scoring more trajectories than this would cost more time and disk than the look-ups save."""

_RULES = [name for name in FRAME_SUB_SCORES if name != "ego_progress"]
_SHIFTS = 2 * np.arange(len(_RULES))[:, None]
_HALF_STEP_US = 50_000


def record_fields(size: int) -> list[Any]:
    """A rule's sub-score is 0, 0.5 or 1, and takes two bits of `rules`. `dynamics` is as in a `Frame`."""
    scene = [("timestamp_us", "<i8"), ("dynamics", "<f8", (4,)), ("route_has_gap", "?")]
    return [("rules", "<u2", (size,)), ("ego_progress", "<f8", (size,)), *scene]


def pack(scorer: SceneScorer, scores: dict[str, Floats]) -> tuple[Any, ...]:
    rules = (np.array([2 * scores[name] for name in _RULES], int) << _SHIFTS).sum(axis=0)
    frame = scorer.scene.current
    return rules, scores["ego_progress"], frame.timestamp_us, frame.dynamics, scorer.local_map.route_has_gap


def look_up(
    records: Records, candidates: NDArray[Any], plans: NDArray[Any], logs: Sequence[str]
) -> dict[str, Floats]:
    """The (N,) sub-scores and `score` of each scene's candidate, which is the (N, 40, 3) `plans`."""
    rows = np.arange(len(records))
    scores = dict(zip(_RULES, (records["rules"][rows, candidates] >> _SHIFTS & 3) / 2, strict=True))
    scores["ego_progress"] = records["ego_progress"][rows, candidates]
    scores[EXTENDED_COMFORT] = _compare_with_previous(records, plans, np.array(logs))
    return scores | {"score": epdms(scores)}


def _compare_with_previous(records: Records, plans: NDArray[Any], logs: NDArray[Any]) -> Floats:
    """Extended comfort. Each log's scenes are in time order."""
    poses, accelerations = np.zeros((len(plans), STEPS, 3)), np.empty((len(plans), STEPS))
    poses[:, 1:] = plans
    _simulate_each(np.empty(1, MOTION), np.ascontiguousarray(records["dynamics"]), poses, accelerations)

    def rollouts(rows: NDArray[Any]) -> Rollout:
        """The scenes' gaps round alike, so the first one's time serves for all."""
        return Rollout(int(times[rows[0]]), poses[rows], np.empty((len(rows), STEPS)), accelerations[rows])

    times, comfort = records["timestamp_us"], np.full(len(plans), np.nan)
    later = np.flatnonzero(logs[1:] == logs[:-1]) + 1
    # The gap between two scenes counts only by how it rounds to a step.
    half_steps = (times[later] - times[later - 1]) / _HALF_STEP_US
    groups = np.floor(half_steps) + np.ceil(half_steps)
    for rows in (later[groups == group] for group in np.unique(groups)):
        comfort[rows] = extended_comfort(rollouts(rows - 1), rollouts(rows))
    return comfort


def _simulate_each(motions: Records, dynamics: Floats, poses: Floats, accelerations: Floats) -> None:
    """Replace the headings of the (N, 41, 3) plans by those driven, and fill in the accelerations' sizes."""
    motion = motions[0]
    for row in range(len(poses)):
        speed, _, forward, sideways = dynamics[row]
        simulate(motion, poses[row : row + 1], speed, forward)
        for step in range(STEPS):
            poses[row, step, 2] = motion.heading[step, 0]
            accelerations[row, step] = abs(motion.acceleration[step, 0])
        accelerations[row, 0] = math.sqrt(forward * forward + sideways * sideways)


# The scorer's simulation is compiled in, so the name that Numba caches this under must change with it.
_simulate_each.__qualname__ += f"_{code_digest(('scoring/simulation', 'scoring/geometry'))}"
_simulate_each = entry_point(_simulate_each)
