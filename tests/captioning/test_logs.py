"""The `logs` back end as a job: its inputs, when it is the default, its options and its failures."""

import pickle
import shutil
import subprocess
import sys
from collections import Counter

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
from drivemosaic.captioning.config import CaptionConfig
from drivemosaic.captioning.logs import runner
from drivemosaic.captioning.store import SETTING_COLUMNS, has_other_settings
from drivemosaic.drives.base import Dataset, Log
from drivemosaic.drives.scenarios import dataset as scenarios_module


class Outside(Dataset):
    """A format that the package does not know, whose logs are no files."""

    def __init__(self, root):
        self.inner, self.reads = dm.OpenScene(root), Counter()

    def log_names(self):
        return self.inner.log_names()

    def read_metadata(self, name):
        return Log(name, self.inner.read_metadata(name).frames)

    def read_log(self, name):
        self.reads[name] += 1
        log = self.inner.read_log(name)
        return Log(name, log.frames, log.city)

    def road_map(self, log):
        return self.inner.road_map(log)

    def content_key(self, log):
        return log.name


@pytest.fixture
def folder(tmp_path):
    return write_scenarios(tmp_path / "scenarios", 3)


@pytest.fixture(scope="module")
def _sandbox(tmp_path_factory):
    dm.write_sandbox(root := tmp_path_factory.mktemp("sandbox"), 6)
    return root


@pytest.fixture
def root(_sandbox, tmp_path):
    return shutil.copytree(_sandbox, tmp_path / "root")


def by_clip(captions):
    return captions.set_index("clip_id")["caption"].to_dict()


@pytest.mark.parametrize("name", ["c.csv", "c.parquet"])
def test_it_is_the_default_for_scenarios_and_resumes(folder, run, tmp_path, monkeypatch, name):
    run("caption", folder, "-o", output := tmp_path / name)
    monkeypatch.setattr(runner, "write_caption", lambda *_: "Other words.")
    assert "3 clips to caption" in run("caption", folder, "-o", output, "--egos", "all", "--dry-run").stdout
    run("caption", folder, "-o", output, "--egos", "all", "--backend", "logs")
    captions = dm.caption(folder, output)
    assert (captions["caption"] == "Other words.").tolist() == [True, False] * 3
    settings = captions[list(SETTING_COLUMNS)].drop_duplicates().to_numpy().tolist()
    assert settings == [["logs", *["unused"] * 7]]
    assert not has_other_settings(captions, CaptionConfig())
    assert has_other_settings(captions, CaptionConfig(model="other"))


def test_it_imports_no_model_library(folder):
    code = "import sys, drivemosaic as dm; dm.caption(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, folder], capture_output=True, text=True, check=True)
    assert {"torch", "transformers", "vllm", "shapely"} & set(loaded.stdout.split()) == {"shapely"}


def test_every_way_to_give_the_drives_gives_the_same_captions(root):
    expected = by_clip(dm.caption(root, backend="logs"))
    assert len(expected) == 6
    shutil.rmtree(root / "sensor_blobs")
    clips, outside = dm.clips(root), Outside(root)
    bare = clips[["clip_id", "source", "start_s", "end_s"]][::-1]
    for drives in (root, iter([root]), dm.OpenScene(root), outside, [Outside(root)], clips, bare):
        assert by_clip(dm.caption(drives)) == expected
    assert set(outside.reads.values()) == {1}


@pytest.mark.parametrize("write", [write_scenarionet, write_argoverse])
def test_a_table_of_scenario_clips_is_followed_and_each_file_is_read_once(tmp_path, monkeypatch, write):
    folder = write_scenarios(tmp_path / "scenarios", 3, write)
    expected = by_clip(dm.caption(folder, egos="all"))
    dm.clips(folder, egos="all").drop(columns="log_name").to_csv(tmp_path / "clips.csv")
    read, reads = scenarios_module.read_scenario, []
    monkeypatch.setattr(scenarios_module, "read_scenario", lambda path: reads.append(path) or read(path))
    assert by_clip(dm.caption(tmp_path / "clips.csv")) == expected
    assert (len(expected), len(reads)) == (6, 3)


def test_processes_give_the_same_captions(folder, monkeypatch):
    write_scenarionet(folder, "lost", [Mover(180, left=-30)])
    alone = dm.caption(folder, egos="all")
    monkeypatch.setattr(runner, "_FILES_PER_PROCESS", 1)
    monkeypatch.setattr(runner, "_CLIPS_PER_BATCH", 1)
    monkeypatch.setattr(runner, "usable_cores", lambda: 2)
    monkeypatch.setattr(runner, "write_caption", lambda *_: "Not written in a worker.")
    shared = dm.caption(folder, egos="all")
    assert (by_clip(shared), shared.attrs) == (by_clip(alone), alone.attrs)


def test_it_is_not_the_default_with_images_a_model_or_a_model_s_captions(root, folder, server, tmp_path):
    for drives in (root, Outside(root), [root, folder]):
        assert dm.caption(drives, dry_run=True)["frames_sent"].min() > 0
    for options in ({"url": server.url}, {"model": "some/model", "dry_run": True}):
        with pytest.raises(dm.InputError, match=r"front-camera image.*backend='logs'"):
            dm.caption(folder, **options)
    before = by_clip(dm.caption(root, output := tmp_path / "c.csv", url=server.url))
    shutil.rmtree(root / "sensor_blobs")
    with pytest.raises(dm.InputError, match=r"was captioned with `model=`(?!.*'logs')"):
        dm.caption(root, output)
    with pytest.raises(dm.InputError, match="would use 'logs'"):
        dm.caption(root, output, backend="logs")
    assert by_clip(pd.read_csv(output)) == before


def test_a_job_that_began_with_logs_goes_on_with_them_where_there_are_images(root, tmp_path):
    dm.caption(dm.clips(root)[:2], tmp_path / "c.csv", backend="logs")
    assert dm.caption(root, tmp_path / "c.csv")["model"].tolist() == ["logs"] * 6


def test_a_model_s_options_are_refused_or_ignored(folder, fleet, run, tmp_path):
    command = "caption", folder, "-o", tmp_path / "c.csv"
    for flag, value in [("--model", "m"), ("--url", "http://127.0.0.1"), ("--tensor-parallel-size", 2)]:
        assert f"{flag} is for a model" in run(*command, "--backend", "logs", flag, value, code=2).stderr
    ignoring = run(*command, "--prompt", "Look.", "--frames", 3, "--media", "video")
    assert "Ignored --frames, --media, --prompt" in ignoring.stderr
    assert "Ignored" not in run(*command).stderr
    assert "'recorded' or 'all'" in run(*command, "--egos", "some", code=2).stderr
    with pytest.raises(dm.InputError, match="needs a map and boxes"):
        dm.caption(fleet, backend="logs")


def test_failures_are_counted_with_their_reasons(folder, fleet, run, tmp_path):
    clips = dm.clips(folder)
    (folder / "sd_s0.pkl").write_bytes((folder / "sd_s0.pkl").read_bytes()[:5000])
    write_pickle(folder / "unmapped.pkl", scenarionet_record("unmapped") | {"map_features": {}})
    write_scenarionet(folder, "lost", [Mover(180, left=-30)])
    run("caption", folder, "-o", tmp_path / "c.csv", code=1)
    assert pd.read_csv(tmp_path / "c.csv")["clip_id"].tolist() == ["s1-recorded", "s2-recorded"]
    reasons = pd.read_csv(tmp_path / "c.csv.failed.csv")["reason"]
    for reason, words in zip(reasons, ["truncated", "map is missing", "off every lane"], strict=True):
        assert words in reason
    assert "truncated" in dm.caption(clips).attrs["failed"]["s0-recorded"]
    mixed = dm.caption([fleet, folder], backend="logs")
    assert len(mixed) == 2 and sum("is not a log" in each for each in mixed.attrs["failed"].values()) == 3


def test_a_damaged_frame_fails_its_clip_and_a_missing_map_its_city(root):
    clips = dm.clips(root)
    records = pickle.loads((log := root / clips["source"][0]).read_bytes())
    records[3]["anns"] = None
    log.write_bytes(pickle.dumps(records))
    failed = dm.caption(root, backend="logs").attrs["failed"]
    assert list(failed) == [clips["clip_id"][0]] and "annotations" in failed[clips["clip_id"][0]]
    shutil.rmtree(root / "maps")
    captions = dm.caption(root, backend="logs")
    assert (
        captions.empty and ["is missing" in each for each in captions.attrs["failed"].values()] == [True] * 6
    )
