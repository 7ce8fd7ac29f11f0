"""`human` and `constant-velocity`, in place of a trained planner."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from openscene_roots import LOG_NAME, log_frames, token_of, write_log
from scenario_files import Mover, write_argoverse, write_scenarionet, write_scenarios

import drivemosaic as dm
from drivemosaic.drives.dataset import open_dataset
from drivemosaic.drives.openscene import logs
from drivemosaic.scoring.plans.reference import plan_constant_velocity
from drivemosaic.tables.epdms import EXTENDED_COMFORT, SUB_SCORES

METRICS = [*SUB_SCORES, "score"]
OTHER = "2021.10.06.08.00.00_veh-01_00001_00008"


@pytest.fixture
def drives(tmp_path):
    return write_scenarios(tmp_path / "drives", 3)


def steady_plan(scene):
    speed = np.linalg.norm(scene.current.dynamics[:2])
    return np.array([[0.5 * step * speed, 0, 0] for step in range(1, 9)])


@pytest.mark.parametrize("write", [write_scenarionet, write_argoverse])
@pytest.mark.parametrize(
    ("name", "plan"), [("human", lambda scene: scene.human_plan), ("constant-velocity", steady_plan)]
)
def test_scores_are_those_of_the_same_plans_in_a_table(tmp_path, write, name, plan):
    drives = write_scenarios(tmp_path, 2, write)
    scores = dm.score_planner(drives, name)
    expected = dm.score(drives, {scene.token: plan(scene) for scene in open_dataset(drives)})
    pd.testing.assert_frame_equal(scores[list(expected)], expected)
    assert scores["clip_id"].tolist() == [token[:-3] for token in scores["token"]]
    for row in (0, len(scores) - 1):
        explained = dm.explain(drives, scores.iloc[row], planner=name).scores
        np.testing.assert_allclose([explained[each] for each in METRICS], list(scores.loc[row, METRICS]))
    assert scores[EXTENDED_COMFORT].isna().sum() == 2


def test_constant_velocity_goes_straight_ahead_whichever_way_the_car_moves(scene):
    frames = log_frames()
    frames[3]["ego_dynamic_state"] = [-3.0, 4.0, 1.0, 1.0]
    plan = plan_constant_velocity(scene(frames))
    np.testing.assert_allclose(plan, [[2.5 * step, 0, 0] for step in range(1, 9)])


def test_egos_and_tables_choose_the_clips(drives, run, tmp_path):
    output, table = tmp_path / "scores.parquet", tmp_path / "clips.csv"
    run("score", drives, "--planner", "constant_velocity", "--egos", "all", "-o", output)
    every, clips = pd.read_parquet(output), dm.clips(drives, egos="all")
    assert every["clip_id"].unique().tolist() == clips["clip_id"].tolist() and len(clips) == 6
    expected = every[every["clip_id"] == "s1-1"].reset_index(drop=True)
    for columns in (list(clips), ["clip_id"]):
        dm.write_table(clips.loc[clips["clip_id"] == "s1-1", columns], table)
        run("score", drives, "--planner", "constant-velocity", "--clips", table, "-o", output)
        pd.testing.assert_frame_equal(pd.read_parquet(output), expected)
    printed = run("score", drives, "--planner", "human", "--clips", table, "--egos", "all", "-o", output)
    assert "--egos changes nothing" in printed.stderr


def test_a_trained_planner_called_human_keeps_its_name(drives, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "human").mkdir()
    logged = dm.score_planner(drives, "human")
    dm.train(drives, dm.clips(drives), "human", preset="small", inputs="boxes,lanes", vocabulary=4, steps=2)
    trained = dm.score_planner(drives, "human")
    assert trained["entropy"].notna().all() and logged["entropy"].isna().all()
    assert list(trained) == list(logged)
    pd.testing.assert_frame_equal(trained[["token", "clip_id"]], logged[["token", "clip_id"]])
    assert dm.score_planner(drives, "human", egos="all")["clip_id"].nunique() == 6


def test_a_mistyped_name_lists_the_two(drives, run, tmp_path):
    for command in (("score", "-o", tmp_path / "scores.csv"), ("explain", "--token", "s0-recorded-03")):
        assert "human or constant-velocity" in run(*command, drives, "--planner", "humans", code=2).stderr
    with pytest.raises(dm.InputError, match="makes its own plan"):
        dm.explain(drives, "s0-recorded-03", np.zeros((8, 3)), planner="human")


def test_torch_is_not_imported(drives):
    code = "import sys, drivemosaic as d; d.score_planner(p := sys.argv[1], 'human', d.clips(p)); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('torch' in sys.modules)", drives], check=True)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_what_cannot_be_scored_is_counted_and_the_rest_ranks_clips(drives, run, tmp_path, suffix):
    write_scenarionet(drives, "lost", [Mover(left=-40)])
    (drives / "cut.pkl").write_bytes((drives / "sd_s0.pkl").read_bytes()[:500])
    output = tmp_path / f"scores{suffix}"
    printed = run("score", drives, "--planner", "constant-velocity", "-o", output, code=1).stdout
    assert "24 valid, 9 invalid" in printed and "off every lane" in printed and "cut.pkl" in printed
    scores = dm.read_table(output, "scores").astype({"score": float})
    means = scores.groupby("clip_id")["score"].mean()
    pool = dm.clips(drives).query("clip_id != 'lost-recorded'").assign(domain=0)
    selection = dm.select(pool, budget=1, scores=output)
    assert selection.table["clip_id"].tolist() == [means.idxmin()]


def test_a_scenario_damaged_after_it_was_listed(drives):
    clips = dm.clips(drives)
    (drives / "sd_s1.pkl").write_bytes(b"")
    scores = dm.score_planner(drives, "human", clips).set_index("clip_id")
    assert scores["valid"].groupby("clip_id").sum().tolist() == [8, 0, 8]
    assert scores.loc["s1-recorded", "reason"].str.contains("sd_s1.pkl").all()
    with pytest.raises(dm.InputError, match="The drives lack 3 logs"):
        dm.score_planner(drives, "human", clips.assign(log_name="x" + clips["log_name"]))


def test_a_damaged_log_or_missing_map_stops_nothing(root):
    write_log(root, log_frames())
    other = write_log(root, log_frames(log_name=OTHER, city="sg-one-north"))
    clips = dm.clips(root)
    for tables in (None, clips):
        scores = dm.score_planner(root, "human", tables)
        assert scores["valid"].sum() == 3 and scores["reason"].str.contains("sg-one-north").sum() == 3
    other.write_bytes(b"")
    for tables, rows in ((None, 1), (clips, 14)):
        scores = dm.score_planner(root, "human", tables)
        assert scores["valid"].sum() == 3 and scores["reason"].str.contains("Cannot read the").sum() == rows


def test_each_log_is_read_once(root, monkeypatch):
    paths = [write_log(root, log_frames(24, log_name=name, speed=5)) for name in sorted([LOG_NAME, OTHER])]
    clips, read, read_records = dm.clips(root), [], logs.read_records
    monkeypatch.setattr(logs, "read_records", lambda path: read.append(path) or read_records(path))
    for tables in (None, clips):
        logs._compress_metadata.cache_clear()
        read.clear()
        assert len(dm.score_planner(root, "human", tables)) == 26 and read == paths


def test_a_scene_filter_selects_the_scenes(root, tmp_path, caplog):
    write_log(root, log_frames())
    path = tmp_path / "filter.yaml"
    path.write_text(f"frame_interval: 1\nnum_future_frames: 8\ntokens: ['{token_of(4)}', 'absent']\n")
    assert dm.score_planner(root, "human", scene_filter=path)["token"].tolist() == [token_of(4)]
    assert "No scene for 1 token" in caplog.text


def test_processes_give_the_same_table(tmp_path, workers_started):
    drives = write_scenarios(tmp_path, 4)
    alone = dm.score_planner(drives, "human", egos="all")
    spread = dm.score_planner(drives, "human", egos="all", cores=2, processes=True)
    assert workers_started == [2]
    pd.testing.assert_frame_equal(spread, alone)
