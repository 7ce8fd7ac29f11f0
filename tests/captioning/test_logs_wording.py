"""What the `logs` back end says of generated scenes whose content is known."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from scenario_files import (
    CENTRE,
    LANE_IDS,
    LANE_WIDTH,
    Mover,
    scenarionet_record,
    write_argoverse,
    write_pickle,
    write_scenarionet,
)

import drivemosaic as dm

THROUGH = ("straight", 0, 1)
FAR = Mover(before=180)


@dataclass
class Drifter(Mover):
    """From the third second on, it moves `aside` metres to the left in 3 s."""

    aside: float = 0.0

    def poses(self, steps, seconds=0.1):
        share = ((np.arange(steps) * seconds - 3) / 3).clip(0, 1)
        return Mover.poses(replace(self, left=self.left + self.aside * share), steps, seconds)


class Reverser(Mover):
    def poses(self, steps, seconds=0.1):
        return super().poses(steps, seconds)[::-1]


@dataclass
class Walker(Mover):
    """It walks straight from `start`, which is relative to the junction's centre."""

    kind: str = "PEDESTRIAN"
    length: float = 0.7
    start: tuple = (0, 0)
    heading: float = 0.0

    def poses(self, steps, seconds=0.1):
        walked = 1.3 * seconds * np.arange(steps)[:, None] * [np.cos(self.heading), np.sin(self.heading)]
        return np.column_stack([CENTRE + self.start + walked, np.full(steps, self.heading)])


@pytest.fixture
def describe(tmp_path_factory):
    def caption_of(*movers, write=write_scenarionet, **options):
        write(folder := tmp_path_factory.mktemp("scenario"), "s", list(movers), **options)
        return dm.caption(folder)["caption"].item()

    return caption_of


def test_an_empty_street_has_nothing_else_said_of_it(describe):
    assert describe(FAR) == (
        "The ego is on a road. It has a clear path, and is unobstructed. It does 7 m/s. "
        "Traffic is sparse. There are 2 lanes in its direction."
    )


@pytest.mark.parametrize("arm", range(4))
@pytest.mark.parametrize(
    ("write", "options"),
    [(write_scenarionet, {}), (write_scenarionet, {"source": "nuscenes"}), (write_argoverse, {})],
)
def test_turns_are_told_by_their_side(describe, write, options, arm):
    left, right, straight = (
        describe(Mover(20, turn=turn, arm=arm, lane=lane), write=write, **options)
        for turn, lane in [("left", 0), ("right", 1), ("straight", 1)]
    )
    assert "turns left at a junction" in left and "90° leftward" in left and "right" not in left
    assert "turns right at a junction" in right and "90° rightward" in right and "left" not in right
    assert "goes straight through a junction." in straight and "turn" not in straight
    assert not any(word in left + right + straight for word in ("changes", "bend", "signal"))


def test_a_junction_is_not_told_as_driven_before_it_is(describe):
    assert "has a junction ahead" in describe(Mover(75, turn="left", lane=0))
    assert "is in a junction." in describe(Mover(60, turn="left", lane=0, speed=7.2))
    assert "turns left" in describe(Mover(48, turn="left", lane=0))


@pytest.mark.parametrize(("lane", "aside", "side"), [(1, LANE_WIDTH, "left"), (0, -LANE_WIDTH, "right")])
def test_a_lane_change_is_told_by_its_side_and_a_swerve_is_none(describe, lane, aside, side):
    assert f"changes lanes to the {side}." in describe(Drifter(180, lane=lane, aside=aside))
    assert "changes" not in describe(Drifter(180, lane=lane, aside=aside / 3))


@pytest.mark.parametrize(("turn", "lane"), [("left", 0), ("right", 1)])
def test_a_curve_with_no_other_road_is_a_bend(tmp_path, turn, lane):
    record = scenarionet_record("s", [Mover(20, turn=turn, lane=lane)], source="nuscenes")
    for name, id in LANE_IDS.items():
        if name[0] not in ("in", "out") and name != (turn, 0, lane):
            del record["map_features"][str(id)]
    write_pickle(tmp_path / "s.pkl", record)
    caption = dm.caption(tmp_path)["caption"].item()
    assert f"curves to the {turn}." in caption and "junction" not in caption


def test_only_a_stop_at_its_own_red_light_is_a_wait(describe):
    stopping, red, green = Mover(30, until=2), ["LANE_STATE_STOP"] * 91, ["LANE_STATE_GO"] * 91
    waiting = describe(stopping, lights={THROUGH: red})
    assert "waiting at a red light" in waiting and "It halts, and does 7 m/s at most" in waiting
    at_green = describe(stopping, lights={THROUGH: green, ("left", 0, 0): red, ("straight", 1, 1): red})
    assert "signalised junction ahead" in at_green and "red" not in at_green
    assert "red" not in describe(Mover(80), lights={THROUGH: red})
    assert "red" not in describe(Mover(60, until=2), lights={THROUGH: red})
    assert "red light" in describe(Mover(60, until=2), Mover(52, until=2), lights={THROUGH: red})
    assert "signalised junction on green" in describe(Mover(20), lights={THROUGH: green})
    assert "green" not in describe(Mover(20), lights={THROUGH: red})


def test_a_stop_sign_is_told_only_to_the_lane_that_has_it(describe):
    assert "stop sign" in describe(Mover(20, turn="left", arm=1, lane=0))
    assert "stop sign" not in describe(Mover(20, arm=1))


def test_a_freeway_is_a_highway_and_what_crosses_it_is_a_bridge(tmp_path):
    record = scenarionet_record("s", [Mover(100, speed=25)])
    for feature in record["map_features"].values():
        feature["type"] = feature["type"].replace("SURFACE_STREET", "FREEWAY")
    write_pickle(tmp_path / "s.pkl", record)
    caption = dm.caption(tmp_path)["caption"].item()
    assert "highway" in caption and "25 m/s" in caption and "junction" not in caption


def test_the_lead_vehicle_is_the_nearest_one_ahead_in_the_lane(describe):
    following = describe(FAR, Mover(165.5), Mover(158))
    assert "following a lead vehicle, at a gap of about 10 m" in following
    assert "clear" not in following and "brakes" not in following
    for other in (Mover(165, lane=0), Mover(195), Mover(120)):
        assert "vehicle" not in describe(FAR, other)
    queue = describe(Mover(180, until=3), Mover(168, until=3))
    assert "in a queue" in queue and "vehicle ahead brakes" in queue


def test_a_pedestrian_crosses_only_across_the_path_ahead(describe):
    stopping = Mover(30, until=2)
    assert "pedestrian crossing" in describe(stopping, Walker(start=(-13, -12), heading=np.pi / 2))
    for start, heading in [((-25, -9), 0), ((-40, -14), np.pi / 2)]:
        caption = describe(stopping, Walker(start=start, heading=heading))
        assert "A pedestrian is nearby" in caption and "crossing" not in caption
    assert "edestrian" not in describe(stopping, Walker(start=(40, 40)))


def test_cyclists_cones_and_parked_cars(describe):
    assert "cyclist is riding ahead" in describe(FAR, Mover(168, kind="CYCLIST", length=1.8))
    beside = describe(FAR, Mover(168, kind="CYCLIST", length=1.8, lane=0))
    assert "A bicycle is nearby" in beside and "cyclist" not in beside
    assert "A cone is nearby" in describe(FAR, Mover(150, 0, left=-3, kind="TRAFFIC_CONE", length=0.4))
    parked = describe(FAR, *(Mover(175 - 6 * place, 0, left=-3) for place in range(12)))
    assert "parked" in parked and "sparse" in parked and "clear path" in parked


def test_density_counts_the_traffic_around(describe):
    around = [Mover(180 + gap, lane=lane) for gap in (-24, -16, -8, 8, 16) for lane in (0, 1)]
    assert "dense traffic" in describe(FAR, *around)
    assert "raffic" not in describe(FAR, *around[:5])
    assert "sparse" in describe(FAR, *(replace(each, before=each.before - 100) for each in around))


def test_speeds_and_oncoming_traffic(describe):
    assert "is stationary" in describe(Mover(180, 0))
    assert "reverses" in describe(Reverser(150, 2))
    assert "slows from 10 to 4 m/s" in describe(Mover(180, 10.4, until=5.8))
    turning = Mover(20, turn="left", lane=0)
    assert "oncoming" in describe(turning, Mover(5, arm=2))
    assert "oncoming" not in describe(turning, Mover(5))


def test_the_sandbox_is_told_as_it_was_generated(tmp_path):
    truth = dm.write_sandbox(tmp_path, 60).set_index("clip_id")
    captions = dm.caption(tmp_path, backend="logs").set_index("clip_id")["caption"][truth.index]
    for words, column, value in [
        ("highway", "road", "highway"),
        ("signalised", "road", "junctions"),
        ("parking lot", "road", "car_park"),
        ("Cones", "event", "roadworks"),
    ]:
        assert set(truth[column][captions.str.contains(words)]) == {value}, words


def test_domains_are_the_situations(tmp_path):
    red = {THROUGH: ["LANE_STATE_STOP"] * 91}
    for number in range(4):
        speed = 6 + number / 2
        situations = {
            "left": [Mover(20, speed, "left", lane=0)],
            "right": [Mover(20, speed, "right")],
            "red": [Mover(35, speed, until=2)],
            "lead": [Mover(180, speed), Mover(168 - number, speed)],
            "clear": [Mover(180, speed)],
        }
        for name, movers in situations.items():
            write_scenarionet(tmp_path, f"{name}_{number}", movers, lights=red if name == "red" else None)
    table = dm.cluster(dm.caption(tmp_path), k=5).table
    found = pd.crosstab(table["clip_id"].str.partition("_")[0], table["domain"])
    assert (found.max(axis=1) == 4).all() and found.shape == (5, 5)
