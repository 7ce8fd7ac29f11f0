"""From a scene and an array of plans to arrays of sub-scores."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.compiling import Records
from ..common.cores import usable_cores
from ..common.errors import InputError
from ..drives.scene import Floats, Scene
from ..drives.vehicle import BATCH, STEPS
from ..tables.epdms import MULTIPLIERS, epdms
from .pdm.planner import plan_reference
from .pdm.route import LocalMap
from .plans.timing import LARGEST_VALUE, SCORED_SECONDS, Plans, plan_array
from .rules.comfort import Rollout, logged_past
from .rules.evaluate import (
    RULE_RESULT,
    Workspace,
    World,
    evaluate_plans,
    make_workspace,
    progress_share,
    raw_sub_scores,
    safe_progress,
)
from .simulation.traffic import make_traffic, replay

_HUMAN_FILTERED = (*MULTIPLIERS, "time_to_collision_within_bound", "lane_keeping")
BAD_NUMBERS = (
    f"The plan has NaN, or a value beyond ±{LARGEST_VALUE:,.0f}. Give metres and radians in the ego frame."
)
_PLANS_PER_CALL = 1024
_STOPPED_SPEED = 0.5


def score_scene(
    scene: Scene,
    plans: Plans,
    *,
    human_filter: bool = True,
    threads: int | None = None,
    horizon: float | None = None,
    interval: float | None = None,
) -> dict[str, NDArray[Any]]:
    """Prepare a scene and score plans in it. See `SceneScorer.score`."""
    return SceneScorer(scene).score(
        plans, human_filter=human_filter, threads=threads, horizon=horizon, interval=interval
    )


class SceneScorer:
    """A scene prepared for scoring by EPDMS. Threads may share one.

    It holds the local map, the replayed traffic, PDM-Closed's reference plan and the human driver's
    sub-scores. A scene that cannot be scored raises `InputError`.
    """

    def __init__(self, scene: Scene) -> None:
        if not isinstance(scene, Scene):
            raise InputError(
                f"The scene is a {type(scene).__name__}. Get one with OpenScene(drives).scene(token)."
            )
        self.scene = scene
        self.local_map = local_map = LocalMap(scene)
        self.objects, object_poses = replay(scene)
        # Lights alone go by the route as it was logged, not as it was repaired.
        self.red_lanes, red_shapes = local_map.red_lights(
            [scene.current, *scene.future], local_map.logged_route
        )
        traffic = make_traffic(self.objects, object_poses)
        self.world = World(local_map.road, traffic, red_shapes, scene.current.dynamics, logged_past(scene))

        workspace = make_workspace(local_map.road)
        self.proposals = plan_reference(scene.current, local_map, workspace)
        self.reference_scores = raw_sub_scores(
            evaluate_plans(self.world, self.proposals.best[None], workspace)
        )
        self.reference_metres = float(safe_progress(self.reference_scores)[0])
        human_poses = _prepend_origin(scene.human_plan[None])
        self.human_scores = raw_sub_scores(evaluate_plans(self.world, human_poses, workspace))
        self._idle_workspaces = deque([workspace], maxlen=1)
        if not scene.road_map.has_light_states and _driver_stops(scene):
            # The reference drives through a red light that it cannot see.
            self.reference_metres = min(self.reference_metres, float(self.human_scores["ego_progress"][0]))
        self.forgiven = [name for name in _HUMAN_FILTERED if self.human_scores[name][0] == 0]

    def score(
        self,
        plans: Plans,
        *,
        human_filter: bool = True,
        threads: int | None = None,
        horizon: float | None = None,
        interval: float | None = None,
    ) -> dict[str, NDArray[Any]]:
        """Score (P, n, 3) plans: rear-axle x, y and heading in the ego frame, evenly spaced in time.

        They last 4 s, unless `horizon` or `interval` (seconds between poses) says otherwise, or they are
        NAVSIM `Trajectory` objects. Of longer plans, the first 4 s are scored.

        Returns (P,) arrays: the eight sub-scores by NAVSIM's names, `score` (EPDMS without extended comfort)
        and `valid`. A plan with NaN, or a value beyond ±1,000, is not valid and has NaN for every score.
        A plan's scores do not depend on the other plans. `threads` defaults to all cores.
        """
        return self.score_array(plan_array(plans, horizon, interval), human_filter, threads)

    def score_array(
        self, plans: NDArray[Any], human_filter: bool, threads: int | None
    ) -> dict[str, NDArray[Any]]:
        """`score`, for (P, n, 3) numbers that are known to last 4 s."""
        valid, results = np.ones(len(plans), bool), np.empty(len(plans), RULE_RESULT)
        calls = range(0, len(plans), _PLANS_PER_CALL)
        waiting = iter(calls)

        def work(_: int) -> None:
            with self._borrow_workspace() as workspace:
                for first in waiting:
                    part = slice(first, first + _PLANS_PER_CALL)
                    poses = _prepend_origin(plans[part])
                    if not -LARGEST_VALUE <= poses.min() <= poses.max() <= LARGEST_VALUE:
                        valid[part] = _are_valid(poses)
                        poses[~valid[part]] = 0.0
                    evaluate_plans(self.world, poses, workspace, results[part])

        if len(calls) > 1 and (workers := min(threads or usable_cores(), len(calls))) > 1:
            with ThreadPoolExecutor(workers) as pool:
                list(pool.map(work, range(workers)))
        else:
            work(0)
        scores = self.sub_scores(results, human_filter)
        scores["score"] = epdms(scores)
        for values in () if valid.all() else scores.values():
            values[~valid] = np.nan
        return scores | {"valid": valid}

    @contextmanager
    def _borrow_workspace(self) -> Generator[Workspace, None, None]:
        """One is kept between calls, with the cells that it has filled. Other threads make their own."""
        try:
            workspace = self._idle_workspaces.pop()
        except IndexError:
            workspace = make_workspace(self.world.road)
        yield workspace
        self._idle_workspaces.append(workspace)

    def sub_scores(self, results: Records, human_filter: bool) -> dict[str, Floats]:
        scores = raw_sub_scores(results)
        # The official score compares each plan with the reference alone, never with the rest of a batch.
        best = np.maximum(safe_progress(scores), self.reference_metres)
        scores["ego_progress"] = progress_share(scores["ego_progress"], best)
        for name in self.forgiven if human_filter else ():
            scores[name][:] = 1.0
        return scores

    def simulate(self, plan: ArrayLike) -> tuple[Rollout, Records, Workspace]:
        """Simulate one (n, 3) plan of 4 s: its motion, its result, and a workspace with it in slot 0."""
        poses = _prepend_origin(plan_array([plan], SCORED_SECONDS))
        workspace = make_workspace(self.world.road)
        if not _are_valid(poses)[0]:
            raise InputError(BAD_NUMBERS)
        results = evaluate_plans(self.world, poses, workspace)
        rollout = Rollout(self.scene.current.timestamp_us, *(part[0] for part in self._motion(workspace, 1)))
        return rollout, results, workspace

    def rollouts(self, plans: NDArray[Any]) -> Rollout:
        """The motion of (P, n, 3) valid plans of 4 s."""
        poses, parts = _prepend_origin(np.asarray(plans)), []
        with self._borrow_workspace() as workspace:
            for first in range(0, len(poses), BATCH):
                results = evaluate_plans(self.world, poses[first : first + BATCH], workspace)
                parts.append(self._motion(workspace, len(results)))
        return Rollout(self.scene.current.timestamp_us, *map(np.concatenate, zip(*parts, strict=True)))

    def _motion(self, workspace: Workspace, plans: int) -> tuple[Floats, Floats, Floats]:
        """Copies of the last batch's poses, speeds and accelerations."""
        motion = workspace.motion[0]
        *pose, speeds = (motion[name][:STEPS, :plans].T for name in ("x", "y", "heading", "speed"))
        accelerations = workspace.signals["magnitude"][0, len(self.world.past) - 1 :, :plans][:STEPS].T
        return np.stack(pose, axis=-1), speeds.copy(), accelerations.copy()


def _prepend_origin(plans: NDArray[Any]) -> Floats:
    poses = np.empty((len(plans), plans.shape[1] + 1, 3))
    poses[:, 0], poses[:, 1:] = 0.0, plans
    return poses


def _driver_stops(scene: Scene) -> bool:
    return any(abs(frame.dynamics[0]) < _STOPPED_SPEED for frame in scene.future)


def _are_valid(poses: Floats) -> NDArray[np.bool_]:
    return np.abs(poses).max(axis=(1, 2)) <= LARGEST_VALUE
