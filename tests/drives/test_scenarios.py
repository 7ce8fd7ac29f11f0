"""Folders of scenarios: what is listed, what is left out and why, and the commands that take them."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scenario_files import (
    Mover,
    scenarionet_record,
    write_argoverse,
    write_pickle,
    write_scenarionet,
    write_scenarios,
)

import drivemosaic as dm
from drivemosaic.drives.dataset import is_dataset, open_dataset
from drivemosaic.drives.scenarios import folder, maps

both_formats = pytest.mark.parametrize("write", [write_scenarionet, write_argoverse])


def human_plans(drives, egos=None):
    return {scene.token: scene.human_plan for scene in open_dataset(drives, egos=egos)}


@both_formats
def test_a_clip_is_one_ego_in_one_scenario(tmp_path, write):
    movers = [
        Mover(),
        Mover(before=80),
        Mover(before=100, speed=0),
        Mover(before=120, seen=slice(20, None)),
        Mover(before=140, left=-12),
        Mover(before=160, kind="CYCLIST"),
    ]
    path = write(tmp_path, "a", movers)
    recorded, every = dm.clips(tmp_path), dm.clips(tmp_path, egos="all")
    assert every["clip_id"].tolist() == ["a-1", "a-recorded"] and set(every["drive_id"]) == {"a"}
    pd.testing.assert_frame_equal(recorded, every[1:].reset_index(drop=True))
    assert recorded["source"][0] == str(path)
    assert recorded["tokens"][0][:2] == ["a-recorded-03", "a-recorded-04"]
    assert list(recorded.get("city", [None])) == ["crossville" if write is write_argoverse else None]


def test_long_vehicles_and_tracks_that_jump_are_no_egos(tmp_path):
    record = scenarionet_record("a", [Mover(), Mover(80, length=9), Mover(100), Mover(120), Mover(140)])
    record["tracks"]["2"]["state"]["position"][50:, 0] += 3
    record["tracks"]["3"]["state"]["heading"][51] += np.pi
    write_pickle(tmp_path / "a.pkl", record)
    assert dm.clips(tmp_path, egos="all")["clip_id"].tolist() == ["a-4", "a-recorded"]


@both_formats
def test_tokens_of_other_egos_are_followed_without_being_told(tmp_path, write):
    plans = human_plans(write_scenarios(tmp_path, 2, write), "all")
    scores = dm.score(tmp_path, plans)
    assert scores["valid"].all() and scores["token"].str.startswith("s1-1-").any()
    assert "s1-1-04" in str(dm.explain(tmp_path, "s1-1-04", plans))


def test_bare_clip_ids_of_other_egos_are_trained_on(tmp_path):
    drives = write_scenarios(tmp_path / "drives", 3)
    clips = dm.clips(drives, egos="all")[["clip_id"]]
    options = {"preset": "small", "inputs": "boxes,lanes", "vocabulary": 4, "steps": 2}
    planner = dm.train(drives, clips[:4], tmp_path / "planner", **options)
    scores = dm.score_planner(drives, planner, clips[4:5])
    assert scores["token"].tolist() == [f"s2-1-{frame:02d}" for frame in range(3, 11)]
    assert scores["valid"].all()


def test_the_command_takes_egos(tmp_path, run):
    drives, output = write_scenarios(tmp_path / "drives", 2), tmp_path / "clips.csv"
    assert "4 clips of 2 drives" in run("clips", drives, "--egos", "all", "-o", output).stdout
    assert "'recorded' or 'all'" in run("clips", drives, "--egos", "some", "-o", output, code=2).stderr
    (tmp_path / "videos").mkdir()
    with pytest.raises(dm.InputError, match="needs a folder of scenarios"):
        dm.clips(tmp_path / "videos", egos="all")


def test_a_stray_pickle_or_table_does_not_make_footage_a_dataset(tmp_path):
    write_pickle(tmp_path / "calibration.pkl", {"focal_length": 1200})
    pd.DataFrame({"clip_id": ["a"]}).to_parquet(tmp_path / "scenario_tags.parquet")
    assert not is_dataset(tmp_path)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_pickle_protocol_is_read(tmp_path, protocol):
    write_pickle(tmp_path / "0.pkl", scenarionet_record("a"), protocol)
    assert dm.clips(tmp_path)["clip_id"].tolist() == ["a-recorded"]


def test_a_merged_database_is_followed_to_its_files(tmp_path):
    write_scenarios(tmp_path / "part", 2)
    write_pickle(tmp_path / "merged/dataset_summary.pkl", {"sd_s1.pkl": {}, "sd_gone.pkl": {}})
    write_pickle(tmp_path / "merged/dataset_mapping.pkl", {"sd_s1.pkl": "../part", "sd_gone.pkl": "../part"})
    clips = dm.clips(tmp_path / "merged")
    assert clips["clip_id"].tolist() == ["s1-recorded"]
    assert clips.attrs["failed"] == {str(tmp_path / "part/sd_gone.pkl"): "it is missing"}


def test_scenarios_cut_from_one_recording_are_one_drive(tmp_path):
    for id in ("scene-1_car_5", "scene-1_bus_6"):
        write_scenarionet(tmp_path, id, source="nuscenes")
    for id, log_name in (("x", "2021.05_veh-1_00001_00100"), ("y", "2021.05_veh-1_00200_00300")):
        record = scenarionet_record(id, source="nuplan")
        record["metadata"]["log_name"] = log_name
        write_pickle(tmp_path / f"{id}.pkl", record)
    assert dm.clips(tmp_path)["drive_id"].tolist() == ["scene-1"] * 2 + ["2021.05_veh-1"] * 2


@both_formats
def test_held_out_folders_stay_held_out_even_for_a_repeat(tmp_path, write):
    for place, id in (
        ("train", "a"),
        ("train", "b"),
        ("val", "b"),
        ("test", "c"),
        ("waymo_validation_0", "d"),
    ):
        write(tmp_path / "drives" / place, id)
    drives = tmp_path / "drives"
    clips = dm.clips(drives).set_index("drive_id")
    assert clips["data_split"].to_dict() == {"a": "train", "b": "train", "c": "test", "d": "validation"}
    assert clips["split"].dropna().to_dict() == {"b": "validation"}
    assert dm.clips(drives, data_split="val")["drive_id"].tolist() == ["b", "d"]
    assert dm.clips(drives / "test")["data_split"].tolist() == ["test"]
    with pytest.raises(dm.InputError, match="validation or test"):
        dm.train(drives, pd.DataFrame({"clip_id": ["b-recorded"]}), tmp_path / "planner", preset="small")
    with pytest.raises(dm.InputError, match="Choose from 'test', 'train', 'validation'"):
        dm.clips(drives, data_split="mini")


def test_a_scenario_too_short_for_a_scene_is_a_clip_without_tokens(tmp_path):
    write_argoverse(tmp_path, "a", steps=50)
    clips = dm.clips(tmp_path)
    assert (clips["end_s"][0], clips["tokens"][0]) == (4, [])
    assert "too short" in dm.score(tmp_path, {"a-recorded-03": np.zeros((8, 3))})["reason"][0]


class _Command:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_what_cannot_be_used_is_counted_with_its_reason(tmp_path):
    write_scenarionet(tmp_path, "good")
    write_scenarionet(tmp_path, "field", [Mover(left=-30)])
    cut = write_scenarionet(tmp_path, "cut")
    cut.write_bytes(cut.read_bytes()[:5000])
    write_pickle(tmp_path / "code.pkl", _Command(tmp_path / "ran"))
    write_pickle(tmp_path / "list.pkl", [1, 2])
    write_pickle(tmp_path / "bare.pkl", scenarionet_record("bare") | {"map_features": {}})
    record = scenarionet_record("nan")
    record["map_features"]["100"]["polyline"][3] = np.nan
    write_pickle(tmp_path / "nan.pkl", record)
    write_scenarionet(tmp_path, "slow", seconds=0.5)
    write_scenarionet(tmp_path, "gaps", [Mover(seen=slice(0, None, 2))])
    next(write_argoverse(tmp_path, "lost").parent.glob("*.json")).unlink()
    next(write_argoverse(tmp_path, "torn").parent.glob("*.json")).write_text("{")
    write_argoverse(tmp_path, "empty").write_bytes(b"")

    clips = dm.clips(tmp_path)
    assert clips["drive_id"].tolist() == ["field", "good"] and not (tmp_path / "ran").exists()
    reasons = {Path(path).name: reason for path, reason in clips.attrs["failed"].items()}
    expected = {
        "sd_cut.pkl": "truncated",
        "code.pkl": "only plain data",
        "list.pkl": "not a ScenarioNet scenario",
        "bare.pkl": "map is missing",
        "nan.pkl": "no number",
        "sd_slow.pkl": "0.5 s apart",
        "sd_gaps.pkl": "has gaps",
        "scenario_lost.parquet": "log_map_archive_lost.json is missing",
        "scenario_torn.parquet": "log_map_archive_torn.json is damaged",
        "scenario_empty.parquet": "0 bytes",
    }
    assert reasons.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in reasons[name]] == []

    tokens = ["good-recorded-03", "field-recorded-03", "cut-recorded-03"]
    scores = dm.score(tmp_path, dict.fromkeys(tokens, np.zeros((8, 3))))
    assert scores["valid"].tolist() == [True, False, False]
    assert "off every lane" in scores["reason"][1] and "10 damaged logs" in scores["reason"][2]


@both_formats
def test_a_later_pass_builds_nothing_until_a_file_changes(tmp_path, monkeypatch, write):
    monkeypatch.setenv("DRIVEMOSAIC_CACHE", str(tmp_path / "cache"))
    calls = []
    for module, name in ((maps, "_build_layers"), (folder, "_summarise")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda given, real=real: calls.append(real.__name__) or real(given))
    drives = write_scenarios(tmp_path / "drives", 1, write)

    def score():
        calls.clear()
        return dm.score(drives, {"s0-recorded-05": np.zeros((8, 3))})

    first = score()
    assert calls == ["_summarise", "_build_layers"]
    pd.testing.assert_frame_equal(score(), first)
    assert calls == []

    for path in (tmp_path / "cache/scenarios").rglob("*.zz"):
        path.write_bytes(path.read_bytes()[:-9])
    pd.testing.assert_frame_equal(score(), first)
    shutil.rmtree(tmp_path / "cache/scenarios")
    (tmp_path / "cache/scenarios").touch()
    pd.testing.assert_frame_equal(score(), first)

    (tmp_path / "cache/scenarios").unlink()
    score()
    write(drives, "s0", [Mover(left=-30)])
    assert not score()["valid"][0] and calls == ["_summarise", "_build_layers"]


def test_a_shard_or_one_scenario_of_a_held_out_split_is_held_out(tmp_path):
    write_scenarionet(tmp_path / "validation/validation_0", "a")
    own_folder = write_argoverse(tmp_path / "val", "b").parent
    for drives in (tmp_path / "validation/validation_0", own_folder):
        assert dm.clips(drives)["data_split"].tolist() == ["validation"]


def test_a_recording_car_that_jumps_is_damage(tmp_path):
    write_scenarionet(tmp_path, "a")
    record = scenarionet_record("b")
    record["tracks"][str(record["metadata"]["sdc_id"])]["state"]["position"][40, :2] += 900
    write_pickle(tmp_path / "b.pkl", record)
    assert list(dm.clips(tmp_path).attrs["failed"].values()) == ["the recording car's track jumps"]
