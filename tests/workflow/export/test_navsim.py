import pandas as pd
import pytest
import yaml
from openscene_roots import log_frames, write_log

import drivemosaic as dm

TOKENS = ["0123456701234567", "1234567890e12345", "6db4868738c25921", "1234567890123456", "0e00000000000000"]
SPLITS = ["base", "pool", "pool", "validation", "test"]


@pytest.fixture
def clips():
    table = pd.DataFrame({"clip_id": list("abcde"), "split": SPLITS, "domain": "x", "data_split": "trainval"})
    return table.assign(log_name=[f"2021.10.0{n}" for n in range(5)], tokens=[[token] for token in TOKENS])


def loaded(folder, name):
    split = yaml.safe_load((folder / f"train_test_split/{name}.yaml").read_text())
    assert split == {"defaults": [{"scene_filter": name}], "data_split": "trainval"}
    return yaml.safe_load((folder / f"train_test_split/scene_filter/{name}.yaml").read_text())


def test_a_selection_trains_on_the_base_set_and_exactly_its_clips(clips, run, tmp_path):
    dm.write_table(clips, tmp_path / "splits.csv")
    dm.write_table(clips[1:2], tmp_path / "selection.csv")
    run(
        "export",
        tmp_path / "selection.csv",
        "--format",
        "navsim",
        "--splits",
        tmp_path / "splits.csv",
        "-o",
        tmp_path,
    )
    scene_filter = loaded(tmp_path, "selection")
    assert (scene_filter["tokens"], scene_filter["frame_interval"]) == (TOKENS[:2], 1)
    assert f"'{TOKENS[1]}'" in (tmp_path / "train_test_split/scene_filter/selection.yaml").read_text()
    log_split = (tmp_path / "log_split/selection.yaml").read_text()
    assert log_split.startswith("# @package _global_\n")
    logs = yaml.safe_load(log_split)
    assert logs["train_logs"] == scene_filter["log_names"] == ["2021.10.00", "2021.10.01"]
    assert logs["val_logs"] == ["2021.10.03"]
    assert logs["train_test_split"]["scene_filter"] == {
        "log_names": ["2021.10.00", "2021.10.01", "2021.10.03"],
        "tokens": [*TOKENS[:2], TOKENS[3]],
    }
    assert loaded(tmp_path, "pool")["tokens"] == TOKENS[1:3]
    assert loaded(tmp_path, "validation")["tokens"] == TOKENS[3:4]


def test_each_pilot_gets_a_split(clips, tmp_path):
    dm.pilot(clips, tmp_path / "pilots", sizes=[1, 2])
    written = dm.export(tmp_path / "pilots", tmp_path, splits=clips).set_index("name")["clips"]
    assert written.filter(like="pilot").to_dict() == {
        "pilot-base-seed0": 1,
        "pilot-mixed-seed0": 2,
        "pilot-mixed-random-seed0": 2,
        "pilot-x-1-seed0": 2,
        "pilot-x-2-seed0": 3,
    }
    assert loaded(tmp_path, "pilot-x-2-seed0")["tokens"] == TOKENS[:3]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda clips: clips[3:4], "in validation or test"),
        (lambda clips: clips[:1].assign(clip_id="z", tokens=None), "only OpenScene clips"),
        (lambda clips: clips[1:2].assign(clip_id="z", data_split="mini"), "reads only one"),
    ],
)
def test_what_navsim_would_load_wrongly_is_refused(clips, tmp_path, spoil, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.export(spoil(clips), tmp_path, splits=clips)
    assert not list(tmp_path.iterdir())


def test_tokens_are_listed_once_as_written_and_none_never_means_all(clips, tmp_path):
    written = dm.export(clips[:2].assign(tokens=[["it's", "a: #b"], ["it's", "null"]]), tmp_path)
    assert loaded(tmp_path, "selection")["tokens"] == ["it's", "a: #b", "null"]
    assert written["tokens"].tolist() == [3]
    dm.export(clips[:1].assign(tokens=[[]]), tmp_path)
    assert loaded(tmp_path, "selection")["tokens"] == []


def test_several_selections_are_exported_as_one(clips, tmp_path):
    dm.export([clips[1:2], clips[1:3]], tmp_path, splits=clips)
    assert loaded(tmp_path, "selection")["tokens"] == TOKENS[:3]


@pytest.mark.parametrize("validation", [{"split": "pool"}, {"data_split": "mini", "clip_id": "z"}])
def test_without_a_validation_set_that_navsim_can_read_it_watches_training_logs(clips, tmp_path, validation):
    clips.loc[3, list(validation)] = list(validation.values())
    dm.export(clips[1:2], tmp_path, splits=clips)
    logs = yaml.safe_load((tmp_path / "log_split/selection.yaml").read_text())
    assert logs == {"train_logs": ["2021.10.00", "2021.10.01"], "val_logs": ["2021.10.00"]}


def test_it_counts_the_scenes_that_navsim_loads(run, tmp_path):
    for name, count, route in [("long", 30, [100]), ("short", 13, [100]), ("no-route", 20, [])]:
        write_log(tmp_path / "root", log_frames(count, log_name=name, route=route), "trainval")
    clips = dm.clips(tmp_path / "root")
    for table, shown in [(clips, "Logs"), (clips.drop(columns="source"), "at most")]:
        dm.write_table(table, tmp_path / "clips.csv")
        printed = run("export", tmp_path / "clips.csv", "-o", tmp_path / "out").stdout
        assert shown in printed
        assert printed.split()[-4:] == ["selection", "4", "17" if "source" in table else "63", "3"]
