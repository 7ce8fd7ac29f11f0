"""The maps, routes and frames made of a scenario, which tell a planner nothing of the future."""

from functools import partial

import numpy as np
import pytest
import shapely
from scenario_files import (
    CENTRE,
    LANE_IDS,
    Mover,
    scenarionet_record,
    write_argoverse,
    write_pickle,
    write_scenarionet,
)

from drivemosaic.drives.scenarios.dataset import Scenarios
from drivemosaic.drives.scenarios.egos import _fit_dynamics
from drivemosaic.scoring.scorer import score_scene
from drivemosaic.training.data import inputs

WRITERS = {
    source: partial(write_scenarionet, source=source) for source in ("waymo", "nuscenes", "nuplan", "av2")
}
WRITERS["argoverse"] = write_argoverse
every_source = pytest.mark.parametrize("source", WRITERS)
LEFT, STRAIGHT, RIGHT = range(3)


@pytest.fixture
def scenes(tmp_path_factory):
    """The recording car's scenes in a new scenario."""

    def make(*movers, source="waymo", **options):
        folder = tmp_path_factory.mktemp("drives")
        WRITERS[source](folder, "a", movers, **options)
        return list(Scenarios(folder))

    return make


def judge(scene, plan=None):
    scores = score_scene(scene, [scene.human_plan if plan is None else plan], human_filter=False)
    return {name: values[0] for name, values in scores.items()}


def straight(speed, left=0.0):
    share = np.arange(1, 9) / 8
    return np.column_stack([4 * speed * share, left * share, np.full(8, np.arctan2(left, 4 * speed))])


def planner_inputs(scene):
    frame = scene.current
    return np.concatenate(
        [
            inputs.encode_status(frame),
            *inputs.encode_boxes(frame),
            *inputs.encode_lanes(frame, scene.road_map),
        ]
    )


@every_source
def test_the_map_has_the_road_its_junction_and_its_blocks(scenes, source):
    road_map = scenes(Mover(), source=source)[0].road_map
    ids = [lane.id for lane in road_map.features.usable_lanes]
    lanes = {name: road_map.lanes[ids.index(str(id))] for name, id in LANE_IDS.items()}
    assert all(lane.is_connector == (name[0] not in ("in", "out")) for name, lane in lanes.items())
    assert lanes["in", 0, 0].block == lanes["in", 0, 1].block != lanes["out", 0, 0].block
    assert lanes["in", 0, 1].successors == [lanes["straight", 0, 1].id, lanes["right", 0, 1].id]
    assert lanes["in", 0, 1].speed_limit == (8 if source in ("waymo", "nuplan") else None)
    assert len(road_map.features.crosswalks) == 1

    everywhere = shapely.Point(CENTRE).buffer(300)
    road = shapely.union_all(road_map.drivable_touching(everywhere, []))
    junction = shapely.union_all(road_map.intersections_touching(everywhere))
    x, y = (CENTRE + np.array([[0, 0], [-9.5, -9.5], [-60, -8.0], [-60, 0], [-60, -8.4], [-11, -11]])).T
    assert shapely.contains_xy(road, x, y).tolist() == [True] * 4 + [False] * 2
    assert shapely.contains_xy(junction, x, y).tolist() == [True] * 2 + [False] * 4


@every_source
@pytest.mark.parametrize(("turn", "lane", "command"), [("left", 0, LEFT), ("right", 1, RIGHT)])
def test_the_logged_driver_breaks_no_rule_and_is_told_its_turn(scenes, source, turn, lane, command):
    drive = scenes(Mover(before=28, speed=4.5, turn=turn, lane=lane), source=source)
    assert [scene.current.driving_command.argmax() for scene in (drive[0], drive[-1])] == [STRAIGHT, command]
    for scene in drive:
        assert [name for name, value in judge(scene).items() if value < 1] in ([], ["ego_progress", "score"])
    assert judge(drive[0], straight(20))["driving_direction_compliance"] == 0


@every_source
def test_every_source_gives_the_same_frames(scenes, source):
    scene = scenes(Mover(), Mover(before=25, speed=9, lane=0), source=source)[0]
    seconds = 2.0 if source in ("av2", "argoverse") else 1.5  # They lose their first half second.
    np.testing.assert_allclose(scene.current.pose[:2] - CENTRE, [-61 + 7 * seconds - 1.461, -5.4], atol=1e-6)
    np.testing.assert_allclose(scene.current.dynamics, [7, 0, 0, 0], atol=1e-6)
    np.testing.assert_allclose(scene.current.objects.poses, [[21.461 + 2 * seconds, 3.6, 0]], atol=1e-6)
    np.testing.assert_allclose(scene.current.objects.velocities, [[9, 0]], atol=1e-6)
    np.testing.assert_allclose(scene.human_plan, straight(7), atol=1e-6)


@pytest.mark.parametrize("fitted_steps", [5, 11])
def test_a_car_that_stops_has_no_negative_speed_and_one_that_reverses_has(fitted_steps):
    centres = np.zeros((60, 3))
    braking = np.cumsum(np.clip(6 - 0.2 * np.arange(60), 0, None) * 0.1)
    centres[:, 0] = braking + np.random.default_rng(0).normal(0, 0.005, 60)
    speeds = [_fit_dynamics(centres, step, fitted_steps)[0] for step in range(0, 60, 5)]
    assert min(speeds) == 0 and speeds[3] == pytest.approx(2.9, abs=0.2)
    centres[:, 0] = -0.03 * np.arange(60)
    speeds = [_fit_dynamics(centres, step, fitted_steps)[0] for step in range(0, 60, 5)]
    np.testing.assert_allclose(speeds, -0.3)


def test_faster_rates_are_thinned_out(scenes):
    slow, fast = scenes(Mover(until=2)), scenes(Mover(until=2), steps=181, seconds=0.05)
    np.testing.assert_allclose(planner_inputs(fast[-1]), planner_inputs(slow[-1]), atol=1e-6)
    np.testing.assert_allclose(slow[5].current.dynamics, [3, 0, -2, 0], atol=1e-6)


@every_source
def test_the_next_lane_is_on_the_route_and_the_oncoming_one_is_not(scenes, source):
    scene = scenes(Mover(before=150, lane=0), source=source)[0]
    right, left = judge(scene, straight(7, -3.6)), judge(scene, straight(7, 5))
    assert (right["driving_direction_compliance"], left["driving_direction_compliance"]) == (1, 0)
    assert (left["drivable_area_compliance"], judge(scene, straight(7, -9))["drivable_area_compliance"]) == (
        1,
        0,
    )


@every_source
@pytest.mark.parametrize(("turn", "before"), [("straight", 40), ("right", 4)])
def test_inputs_do_not_tell_how_far_the_ego_drives(scenes, source, turn, before):
    seconds = 2.0 if source in ("av2", "argoverse") else 1.5
    through, stopping = (
        scenes(Mover(before, turn=turn, until=until), Mover(70, until=until), source=source)[0]
        for until in (np.inf, seconds)
    )
    assert np.abs(through.human_plan - stopping.human_plan).max() > 10
    np.testing.assert_array_equal(planner_inputs(through), planner_inputs(stopping))
    assert through.current.route == stopping.current.route


def test_inputs_do_not_tell_where_the_map_is_cut_off_or_when_the_ego_changes_lanes(tmp_path):
    cut, changing = (
        scenarionet_record("cut", [Mover(before=200)]),
        scenarionet_record("changing", [Mover(200)]),
    )
    for lane in (0, 1):
        feature = cut["map_features"][str(LANE_IDS["in", 0, lane])]
        feature |= {"polyline": feature["polyline"][:263], "exit_lanes": []}  # 100 m ahead of the first scene
    changing["tracks"]["0"]["state"]["position"][20:, 1] += np.linspace(0, 7.2, 71).clip(max=3.6)
    for record in (cut, changing, scenarionet_record("whole", [Mover(200)])):
        write_pickle(tmp_path / f"{record['id']}.pkl", record)
    whole, *others = (Scenarios(tmp_path).scene(f"{id}-recorded-03") for id in ("whole", "cut", "changing"))
    for other in others:
        np.testing.assert_allclose(planner_inputs(other), planner_inputs(whole), atol=1e-6)


@pytest.mark.parametrize(
    ("source", "turn", "state", "complies"),
    [
        ("waymo", "straight", "LANE_STATE_STOP", 0),
        ("waymo", "straight", "LANE_STATE_FLASHING_STOP", 1),
        ("waymo", "straight", None, 1),
        ("waymo", "right", "LANE_STATE_STOP", 1),
        ("waymo", "right", "LANE_STATE_ARROW_STOP", 0),
        ("nuplan", "right", "TRAFFIC_LIGHT_RED", 0),
    ],
)
def test_red_lights(scenes, source, turn, state, complies):
    lights = {(turn, 0, 1): [state] * 91, ("straight", 1, 0): ["LANE_STATE_STOP"] * 91}
    scene = scenes(Mover(20, 5, turn), source=source, lights=lights)[0]
    assert judge(scene)["traffic_light_compliance"] == complies


def test_a_driver_who_waits_at_an_unrecorded_light_is_not_held_to_the_reference(scenes):
    waiting = Mover(before=4, speed=0)
    assert judge(scenes(waiting, source="argoverse")[0])["ego_progress"] == 1
    assert judge(scenes(waiting, source="waymo")[0])["ego_progress"] == 0
    assert judge(scenes(Mover(speed=2), source="argoverse")[0])["ego_progress"] < 0.7


def test_a_track_that_is_seen_once_is_not_parked(scenes):
    for seen, is_clear in ((slice(13, 17), 1), (slice(13, None), 0)):
        scene = scenes(Mover(), Mover(before=20, speed=0, seen=seen))[0]
        assert scene.current.objects.tracks == ["1"] and judge(scene)["no_at_fault_collisions"] == is_clear


def test_a_route_leads_through_a_lane_that_is_one_point(tmp_path):
    record = scenarionet_record("a")
    lane = record["map_features"][str(LANE_IDS["in", 0, 1])]
    record["map_features"]["7"] = lane | {"polyline": lane["polyline"][-1:]}
    lane["exit_lanes"] = [7]
    write_pickle(tmp_path / "a.pkl", record)
    scene = Scenarios(tmp_path).scene("a-recorded-03")
    assert inputs.encode_lanes(scene.current, scene.road_map)[:, 1].max() > 90


@pytest.mark.parametrize("kept", [["10", "13"], ["10"], []])
def test_one_lane_with_few_road_edges_or_none_is_a_map(tmp_path, kept):
    record = scenarionet_record("a", [Mover(before=150)])
    record["map_features"] = {id: record["map_features"][id] for id in (str(LANE_IDS["in", 0, 1]), *kept)}
    write_pickle(tmp_path / "a.pkl", record)
    scene = Scenarios(tmp_path).scene("a-recorded-03")
    assert judge(scene)["score"] > 0.9 and judge(scene, straight(7, -6))["score"] == 0
