"""Plans that last longer than the 4 s that are scored, and the forms in which plans arrive."""

import logging
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from openscene_roots import Thing, log_frames, straight_plan, token_of, write_log

from drivemosaic import InputError, OpenScene, explain, read_table, score, score_scene, write_table
from drivemosaic.scoring.plans import table as plan_table

TOKEN = token_of(3)


@dataclass
class TrajectorySampling:
    num_poses: int
    time_horizon: float
    interval_length: float


@dataclass
class Trajectory:
    poses: np.ndarray
    trajectory_sampling: TrajectorySampling


def slowing(poses, interval):
    time = interval * np.arange(1, poses + 1)
    return np.column_stack([10 * time - 0.5 * time**2, 0.01 * time**2, 0.002 * time])


LONG, SAMPLING = slowing(10, 0.5), TrajectorySampling(10, 5, 0.5)


def plans(poses=LONG, **columns):
    return pd.DataFrame([{"token": TOKEN, "poses": poses, **columns}])


@pytest.fixture
def road(scene):
    return scene(things=[Thing(60, 4)])


@pytest.fixture
def expected(road):
    """The score of the first 4 s, which squeezing all 5 s into them does not give."""
    right, squeezed = (score_scene(road, poses[None])["score"][0] for poses in (LONG[:8], LONG))
    assert 0 < right < 1 and abs(right - squeezed) > 0.01
    return pytest.approx(right, abs=1e-6)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize(
    "stated",
    [
        {"time_horizon": 5},
        {"Horizon_s": "5.0"},
        {"interval": 0.5, "horizon": None},
        {"interval_length_s": np.float32(0.5)},
        asdict(SAMPLING),
        {"trajectory_sampling": asdict(SAMPLING)},
        {"trajectory_sampling": repr(SAMPLING)},
    ],
)
def test_a_column_states_how_long_plans_last(root, tmp_path, expected, stated, suffix):
    write_table(plans(**stated), path := tmp_path / f"plans{suffix}")
    assert score(root, path)["score"][0] == expected
    assert explain(root, TOKEN, path).scores["score"] == expected


@pytest.mark.parametrize("streamed", [False, True])
def test_each_row_has_its_own_timing(root, road, tmp_path, monkeypatch, streamed):
    monkeypatch.setattr(plan_table, "_PLANS_WORTH_STREAMING", 1 if streamed else 100)
    monkeypatch.setattr(plan_table, "_ROWS_PER_READ", 3)
    timings = [(10, 0.5), (10, 0.4), (50, 0.1), (10, 0.75), (8, 0.5), (14, 0.3), (8, 1)]
    rows = [(TOKEN, at, slowing(*timing).tolist(), timing[1]) for at, timing in enumerate(timings)]
    table = pd.DataFrame(rows, columns=["token", "plan", "poses", "interval"])
    table.loc[[1, 4], "interval"] = None
    write_table(table, tmp_path / "plans.parquet")
    assert plan_table.PlanTable(tmp_path / "plans.parquet").is_streamed == streamed
    progress = score(root, tmp_path / "plans.parquet")["ego_progress"]
    for found, (poses, interval) in zip(progress, timings, strict=True):
        times, columns = interval * np.arange(poses + 1), np.vstack([np.zeros(3), slowing(poses, interval)]).T
        by_hand = np.column_stack([np.interp(np.arange(1, 41) / 10, times, each) for each in columns])
        assert found == pytest.approx(score_scene(road, by_hand[None])["ego_progress"][0], abs=1e-9)


def test_a_heading_that_wraps_is_followed_the_short_way(road, expected):
    wrapped = LONG - np.outer(np.arange(10) % 2, [0, 0, 2 * np.pi])
    assert score_scene(road, wrapped[None], horizon=5)["score"][0] == expected


@pytest.mark.parametrize("value", [np.nan, np.inf, 2000])
def test_an_invalid_plan_stays_invalid(road, value):
    both = np.array([LONG, LONG])
    both[0, 4, 2] = value
    assert score_scene(road, both, horizon=5)["valid"].tolist() == [False, True]


@pytest.mark.parametrize("option", [("--horizon", 5), ("--interval", 0.5)])
def test_an_option_states_it(run, root, tmp_path, expected, option):
    write_table(plans(), tmp_path / "plans.csv")
    given = (root, "--plans", tmp_path / "plans.csv", *option, "--json")
    assert run("score", *given, "-o", tmp_path / "s.csv").json["means"]["score"] == expected
    assert run("explain", *given, "--token", TOKEN).json["scores"]["score"] == expected
    assert "--plans" in run("explain", root, "--token", TOKEN, *option, code=2).stderr
    assert (
        "--plans" in run("score", root, "--planner", root, "-o", tmp_path / "s.csv", *option, code=2).stderr
    )


def test_extended_comfort_compares_the_first_4_seconds(root):
    write_log(root, log_frames())
    tables = [
        pd.DataFrame({"token": [TOKEN, token_of(4)], "poses": [LONG[:8], poses], "interval": 0.5})
        for poses in (LONG, LONG[:8])
    ]
    pd.testing.assert_frame_equal(*(score(root, table) for table in tables))


def test_navsims_objects_state_it(root, road, expected):
    trajectory = Trajectory(LONG.astype(np.float32), SAMPLING)
    for given in (trajectory, [trajectory], pd.Series([trajectory])):
        assert score_scene(road, given)["score"][0] == expected
    for given in (
        plans(trajectory),
        plans(trajectory).rename(columns={"poses": "trajectory"}),
        plans(trajectory_sampling=SAMPLING),
        {TOKEN: trajectory},
        pd.Series({TOKEN: trajectory}),
    ):
        assert score(root, given)["score"][0] == expected
    assert explain(root, TOKEN, trajectory).scores["score"] == expected


def test_trajectories_of_one_list_may_differ_in_sampling(road):
    swerve = Trajectory(straight_plan(8, shift=-3), {"time_horizon": 4, "num_poses": 8})
    dense = Trajectory(torch.tensor(straight_plan(7, poses=40)), {"interval_length": 0.1})
    mixed = [Trajectory(LONG, SAMPLING), swerve, dense]
    together = score_scene(road, mixed)
    assert len(set(together["score"])) == 3
    for name, values in together.items():
        np.testing.assert_allclose(values, [score_scene(road, plan)[name][0] for plan in mixed], atol=1e-9)
    with pytest.raises(InputError, match="differ in length"):
        score_scene(road, [LONG, straight_plan()])


def test_functions_take_what_others_return(root, road, expected):
    table = read_table(plans(plan="a", horizon=5), "plans")
    scores = score(OpenScene(root), table)
    explained = explain(
        OpenScene(root), scores.iloc[0], pd.concat([table, table.assign(plan="b", horizon=4)])
    )
    assert explained.scores["score"] == expected
    assert explain(root, road, explained.plan).scores["score"] == expected
    for given in (table["poses"], torch.tensor(LONG[None], requires_grad=True), [torch.tensor(LONG)]):
        assert score_scene(road, given, interval=0.5)["score"][0] == expected
    with pytest.raises(InputError, match="own data_split"):
        score(OpenScene(root), table, data_split="test")


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        (
            {"time_horizon": 4, "interval_length": 0.5},
            {},
            "time_horizon 4 and interval_length 0.5. These contra",
        ),
        ({"horizon": 5}, {"horizon": 4}, "`horizon=4` and horizon 5. These contradict"),
        ({}, {"horizon": 4, "interval": 0.5}, "contradict"),
        ({"num_poses": 9}, {}, "10 poses, with num_poses 9"),
        ({"interval": 0.1}, {}, f"{TOKEN} .* shorter than the 4 s"),
        ({"interval": 0}, {}, "shorter than the 4 s"),
        ({}, {"horizon": 3}, "shorter than the 4 s"),
        ({"interval": 500}, {}, "in seconds"),
        ({"horizon": "long"}, {}, "must hold numbers"),
        ({}, {"horizon": np.nan}, "above 0"),
    ],
)
def test_contradictions_and_short_plans_are_refused(root, road, columns, options, cause):
    with pytest.raises(InputError, match=cause):
        score(root, plans(**columns), **options)


def test_ten_poses_last_4_seconds_with_a_warning_if_nothing_is_stated(root, road, caplog):
    from drivemosaic.scoring.plans.timing import _warn_once

    _warn_once.cache_clear()
    caplog.set_level(logging.WARNING, "drivemosaic")
    stated = score(root, plans(), horizon=4)
    explain(root, TOKEN, plans(), horizon=4)
    assert not caplog.text
    pd.testing.assert_frame_equal(score(root, plans()), stated)
    assert caplog.text.count("`horizon=5`") == 1
