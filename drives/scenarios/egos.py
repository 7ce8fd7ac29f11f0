"""Which cars of a scenario can be the ego, and the frames that each of them would have logged.

A frame's motion comes from its own step and those before it, so it tells a planner nothing of the future.
"""

from functools import cache

import numpy as np
import scipy

from ..scene import AGENTS, CATEGORIES, PAST_FRAMES, Floats, Frame, Objects, into_frame, rotated
from ..vehicle import AXLE_TO_CENTRE
from .lane_graph import split_into_segments
from .routes import MATCH_ANGLE, Router
from .scenario import STEP_SECONDS, STEPS_PER_FRAME, Scenario, Tracks, move_forward, wrap

_CAR_METRES = (3.8, 5.8)
_LEAST_METRES_DRIVEN = 5.0
_METRES_FROM_LANE = 2.5
# A track that changes by more in a step has jumped to another object, or flipped.
_MOST_RADIANS_PER_STEP, _MOST_METRES_OFF_PACE = 0.2, 0.5

FRAME_MICROSECONDS = 500_001
"""History comfort skips a sample, and so sees a jolt, unless the history is over 1.5 s long."""

# Just within the comfort limits, so that noise in a track does not fail every plan of its scenes.
_ACCELERATION_RANGE = ([-4.0, -4.5], [2.3, 4.5])
_LEAST_METRES_REVERSED = 0.05
_RIGHT_TURN = np.radians(-45)


def find_other_egos(scenario: Scenario) -> list[int]:
    """The other cars that are about as large as the scored car, tracked throughout, moving and on a lane."""
    tracks = scenario.tracks
    positions, headings, lengths = tracks.poses[..., :2], tracks.poses[..., 2], tracks.sizes[:, 0]
    qualifies = (
        (tracks.categories == CATEGORIES.index("vehicle"))
        & (lengths >= _CAR_METRES[0])
        & (lengths <= _CAR_METRES[1])
        & tracks.observed.all(axis=1)
        & (np.hypot(*(positions[:, -1] - positions[:, 0]).T) >= _LEAST_METRES_DRIVEN)
        & (np.abs(wrap(np.diff(headings))).max(axis=1) < _MOST_RADIANS_PER_STEP)
        & (np.abs(np.diff(positions, 2, axis=1)).max(axis=(1, 2)) < _MOST_METRES_OFF_PACE)
    )
    qualifies[scenario.recording_car] = False
    if not qualifies.any():
        return []
    segments = split_into_segments([lane.centreline for lane in scenario.map.usable_lanes])
    tree = scipy.spatial.KDTree(segments.middles, balanced_tree=False)

    def is_on_lane(pose: Floats) -> bool:
        near = np.array(tree.query_ball_point(pose[:2], _METRES_FROM_LANE + segments.lengths.max() / 2), int)
        return bool((np.abs(wrap(segments.headings[near] - pose[2])) < MATCH_ANGLE).any())

    candidates = np.flatnonzero(qualifies).tolist()
    return [track for track in candidates if all(map(is_on_lane, tracks.poses[track, ::STEPS_PER_FRAME]))]


def make_frames(scenario: Scenario, router: Router, ego: int, tokens: list[str]) -> list[Frame]:
    tracks, steps = scenario.tracks, scenario.frame_steps
    poses = move_forward(tracks.poses[ego], -AXLE_TO_CENTRE)
    routes = router.find_routes(tracks.poses[ego, steps], poses[steps])
    red_lights = _find_red_lights(scenario, router)
    return [
        Frame(
            token,
            step // STEPS_PER_FRAME * FRAME_MICROSECONDS,
            poses[step],
            _fit_dynamics(tracks.poses[ego], step, scenario.fitted_steps),
            command,
            route,
            red_connectors=[lane for lane, red_steps in red_lights.items() if step in red_steps],
            objects=_observe(tracks, step, ego, poses[step]),
        )
        for token, step, (route, command) in zip(tokens, steps, routes, strict=True)
    ]


def _find_red_lights(scenario: Scenario, router: Router) -> dict[int, set[int]]:
    """By lane, the steps in which it may not be entered. Waymo's cars may turn right on a plain red."""
    red_lights = {}
    for index, lane in enumerate(scenario.map.usable_lanes):
        if states := scenario.map.lights.get(lane.id):
            may_turn = lane.is_connector is None and router.turn_of(index) < _RIGHT_TURN
            red = ("red_arrow",) if may_turn else ("red", "red_arrow")
            red_lights[index] = {step for step, state in enumerate(states) if state in red}
    return red_lights


def _fit_dynamics(centres: Floats, step: int, fitted_steps: int) -> Floats:
    """v_x, v_y, a_x, a_y of the rear axle, from a parabola through the steps up to `step`.

    The frames before a log's first scene are only ever history, and may use the steps up to that scene.
    """
    first = max(step + 1 - fitted_steps, 0)
    last = max(step, min(fitted_steps - 1, PAST_FRAMES * STEPS_PER_FRAME))
    moves = into_frame(centres[step], centres[first : last + 1])
    moves[:, 2] = wrap(moves[:, 2])
    (speed, _, yaw_rate), (forward, _, _) = _derivative_weights(len(moves), step - first) @ moves
    # The parabola overshoots at a stop, so a negative speed needs the car to have really moved back.
    latest = moves[max(step - first - STEPS_PER_FRAME, 0) :][: STEPS_PER_FRAME + 1, 0]
    if latest[-1] - latest[0] > -_LEAST_METRES_REVERSED:
        speed = max(speed, 0.0)
    # The rear axle does not slide, so its lateral acceleration is that of its turn.
    accelerations = np.clip([forward, speed * yaw_rate], *_ACCELERATION_RANGE)
    return np.array([speed, 0.0, *accelerations])


@cache
def _derivative_weights(count: int, at: int) -> Floats:
    """(2, count) Savitzky-Golay weights for the first and second derivative at sample `at`."""
    times = (np.arange(count) - at) * STEP_SECONDS
    return np.linalg.pinv(np.column_stack([np.ones(count), times, times**2 / 2]))[1:].astype(float)


def _observe(tracks: Tracks, step: int, ego: int, origin: Floats) -> Objects:
    """The other tracks, with their mean velocity over the last 0.5 s. A track shows from its second step."""
    now = max(step, 1)  # The first frame is only ever a scene's history.
    first = max(now - STEPS_PER_FRAME, 0)
    before = tracks.observed[:, first:now]
    is_seen = tracks.observed[:, step] & tracks.observed[:, now] & before.any(axis=1)
    is_seen[ego] = False
    seen = np.flatnonzero(is_seen)
    since = first + before[seen].argmax(axis=1)
    moved = tracks.poses[seen, now, :2] - tracks.poses[seen, since, :2]
    velocities = moved / ((now - since) * STEP_SECONDS)[:, None]
    categories = tracks.categories[seen]
    return Objects(
        [tracks.ids[track] for track in seen],
        categories,
        into_frame(origin, tracks.poses[seen, step]),
        tracks.sizes[seen],
        rotated(velocities, -origin[2]) * (categories < len(AGENTS))[:, None],
    )
