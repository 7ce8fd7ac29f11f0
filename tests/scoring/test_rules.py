"""Each rule on a straight road, where the answer is obvious. The ego starts at the origin at 10 m/s."""

import numpy as np
import pytest
import shapely
from openscene_roots import Thing, log_frames, straight_plan, straight_road

from drivemosaic.scoring.scorer import SceneScorer, score_scene
from drivemosaic.tables.epdms import FRAME_SUB_SCORES

NC, DAC, DDC, TLC, EP, TTC, LK, HC = FRAME_SUB_SCORES
STEADY = straight_plan()
BRAKING = straight_plan(acceleration=-3.0)


def raw(scene, plan=STEADY):
    return {name: values[0] for name, values in score_scene(scene, [plan], human_filter=False).items()}


@pytest.mark.parametrize("poses", [1, 5, 8, 16, 40, 80])
def test_steady_driving_on_an_empty_road_is_perfect(scene, poses):
    assert set(raw(scene(), straight_plan(poses=poses)).values()) == {1}


@pytest.mark.parametrize(
    ("thing", "collision", "time_to_collision"),
    [
        pytest.param(Thing(25), 0, 0, id="parked car"),
        pytest.param(Thing(25, category="traffic_cone"), 0.5, 0, id="cone"),
        pytest.param(Thing(15, vx=5), 0, 0, id="slower car"),
        pytest.param(Thing(15, vx=10), 1, 1, id="car at the same speed"),
        pytest.param(Thing(25, -2.2), 1, 1, id="parked 5 cm clear"),
        pytest.param(Thing(25, -2.1), 0, 0, id="parked 5 cm into the way"),
        pytest.param(Thing(46.5), 1, 1, id="car just beyond the end of the plan"),
        pytest.param(Thing(3, vx=2), 1, 1, id="touching from the start"),
        pytest.param(Thing(25, frames=range(3, 4)), 0, 0, id="seen once, so there throughout"),
        pytest.param(Thing(25, frames=range(3, 5)), 1, 1, id="gone before the ego arrives"),
        pytest.param(Thing(25, frames=(3, 11)), 0, 0, id="unseen in between"),
    ],
)
def test_collisions(scene, thing, collision, time_to_collision):
    scores = raw(scene(things=[thing]))
    assert (scores[NC], scores[TTC]) == (collision, time_to_collision)


@pytest.mark.parametrize(
    ("y", "thing", "expected"),
    [
        pytest.param(0, Thing(-8, vx=5), 1, id="rear-ended, then driven through"),
        pytest.param(0, Thing(0, -4, vx=1, vy=1), 1, id="side-swiped in lane"),
        pytest.param(-2, Thing(0, -6, vx=1, vy=1), 0, id="side-swiped across two lanes"),
        pytest.param(5.5, Thing(0, 1.5, vx=1, vy=1), 0, id="side-swiped off the road"),
    ],
)
def test_blame_for_being_hit_at_walking_pace(scene, y, thing, expected):
    scores = raw(scene(y=y, speed=1, things=[thing]), straight_plan(1))
    assert (scores[NC], scores[TTC]) == (expected, expected)


def test_stopping_just_short_avoids_the_collision_but_not_its_threat(scene):
    stop = SceneScorer(scene()).simulate(BRAKING)[0].poses[-1, 0]
    scores = raw(scene(things=[Thing(stop + 4.05 + 2 + 0.1)]), BRAKING)
    assert (scores[NC], scores[TTC]) == (1, 0)


def test_a_standing_ego_is_never_at_fault(scene):
    scores = raw(scene(speed=0, things=[Thing(15, vx=-5)]), straight_plan(0))
    assert (scores[NC], scores[TTC]) == (1, 1)


def test_reversing_into_a_parked_car_is_a_fault(scene):
    assert raw(scene(speed=0, things=[Thing(-5)]), straight_plan(-2))[NC] == 0


def test_one_object_among_hundreds_is_found(scene):
    crowd = [Thing(x, y, category="barrier") for x in range(-20, 80, 2) for y in (-12, -9, 9, 12)]
    assert raw(scene(things=crowd))[NC] == 1
    assert raw(scene(things=[*crowd, Thing(25)]))[NC] == 0


@pytest.mark.parametrize(("y", "expected"), [(-4.8, 1), (-4.9, 0)])
def test_every_corner_must_stay_on_the_road(scene, y, expected):
    assert raw(scene(y=y))[DAC] == expected


@pytest.mark.parametrize(("hole", "expected"), [(None, 1), (shapely.box(10, -8, 14, -6.5), 0)])
def test_a_car_park_is_drivable_except_for_its_holes(root, scene, hole, expected):
    layers = straight_road()
    park = shapely.box(-20, -12, 60, -5)
    layers.add("carpark_areas", 1, park.difference(hole) if hole else park)
    layers.write(root)
    assert raw(scene(y=-6.1))[DAC] == expected


def test_a_connector_outside_any_intersection_is_not_drivable(root, scene):
    layers = straight_road()
    layers.rows["intersections"].clear()
    layers.write(root)
    assert raw(scene())[DAC] == 0


@pytest.mark.parametrize(("speed", "expected"), [(1.8, 1), (1.9, 0.5), (5.4, 0.5), (5.5, 0)])
def test_driving_direction_sums_eleven_steps_off_the_route(scene, speed, expected):
    assert raw(scene(y=4, speed=speed), straight_plan(speed))[DDC] == expected


def test_an_intersection_suspends_driving_direction(scene):
    assert raw(scene(x=30, y=4, speed=4), straight_plan(4))[DDC] == 1


@pytest.mark.parametrize(
    ("log", "plan", "expected"),
    [
        pytest.param({"red": [2000]}, STEADY, 0, id="running it"),
        pytest.param({"red": [2000]}, BRAKING, 1, id="stopping for it"),
        pytest.param({"red": [2001]}, STEADY, 1, id="red for the next lane"),
        pytest.param(
            {"red": [2000], "x": 38, "speed": 0}, straight_plan(0), 0, id="standing in the junction"
        ),
        pytest.param({"red": [2000], "route": (100, 101)}, STEADY, 1, id="not on the route as logged"),
    ],
)
def test_red_lights(scene, log, plan, expected):
    assert raw(scene(**log), plan)[TLC] == expected


def test_a_light_counts_only_while_it_is_red(scene):
    frames = log_frames(red=[2000])
    for frame in frames[8:]:  # Green from 2.5 s; the ego's front arrives at 2.6 s.
        frame["traffic_lights"] = [(2000, False)]
    assert raw(scene(frames))[TLC] == 1


@pytest.mark.parametrize(
    ("x", "y", "speed", "expected"),
    [
        (-20, 0.45, 10, 1),
        (-20, 0.55, 10, 0),
        pytest.param(16, 0.55, 10, 0, id="13 steps before the junction and 8 after add up"),
        pytest.param(25, 0.55, 6, 1, id="mostly in the junction"),
    ],
)
def test_lane_keeping(scene, x, y, speed, expected):
    assert raw(scene(x=x, y=y, speed=speed), straight_plan(speed))[LK] == expected


def test_progress_is_a_share_of_the_references_whatever_else_is_in_the_batch(scene):
    scorer = SceneScorer(scene(speed=5))
    slow, fast = straight_plan(5), straight_plan(5, acceleration=4)
    assert 25 < scorer.reference_metres < 32  # From 5 m/s towards the limit of 10, at 1.5 m/s² at most.
    assert scorer.score([slow])[EP][0] == pytest.approx(20 / scorer.reference_metres, abs=1e-3)
    assert scorer.score([slow, fast])[EP].tolist() == [scorer.score([slow])[EP][0], 1]


def test_standing_is_full_progress_when_the_way_is_blocked(scene):
    assert raw(scene(speed=0), straight_plan(0))[EP] == 0
    assert raw(scene(speed=0, things=[Thing(8)]), straight_plan(0))[EP] == 1


@pytest.mark.parametrize(
    ("plan", "expected"),
    [(straight_plan(acceleration=-1), 1), (straight_plan(acceleration=4), 0), (straight_plan(0), 0)],
)
def test_history_comfort(scene, plan, expected):
    assert raw(scene(), plan)[HC] == expected


def test_history_comfort_includes_the_logged_past(scene):
    frames = log_frames()
    frames[1]["ego_dynamic_state"][3] = 6.0
    assert raw(scene(frames))[HC] == 0


@pytest.mark.parametrize(("extra_us", "samples"), [(0, 14), (1, 15), (2_000_000, 34)])
def test_the_past_is_sampled_by_real_timestamps(scene, extra_us, samples):
    frames = log_frames()
    frames[0]["timestamp"] -= extra_us
    assert len(SceneScorer(scene(frames)).world.past) == samples + 1


def test_the_human_filter_forgives_a_zero_but_not_a_half(scene):
    assert score_scene(scene(things=[Thing(25)]), [STEADY])["score"] == 1
    coned = score_scene(scene(things=[Thing(25, category="traffic_cone")]), [STEADY])
    assert (coned[NC], coned[TTC], coned["score"]) == (0.5, 1, 0.5)


def test_the_heading_has_navsims_sign(scene):
    frames = log_frames()
    frames[3]["ego2global_rotation"] = 2 * np.array([np.sqrt(0.98), 0.1, 0.1, 0.0])
    assert scene(frames).current.pose[2] == pytest.approx(np.arctan2(-0.02, 0.98))
