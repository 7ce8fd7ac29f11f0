import re

import pandas as pd
import pytest
from made_up import clock_video

import drivemosaic as dm
from drivemosaic.captioning import backends, job
from drivemosaic.drives.files import locked


class Scripted:
    """Stands in for the model where a test needs a fault, or counts what is captioned."""

    def __init__(self):
        self.clips_seen, self.faults = 0, {}

    def describe(self, batch):
        answers = []
        for _ in batch:
            self.clips_seen += 1
            answer = self.faults.get(self.clips_seen, f"Caption {self.clips_seen} is whole. This is")
            if answer is KeyboardInterrupt:
                raise KeyboardInterrupt
            answers.append(answer)
        return answers


@pytest.fixture
def model(monkeypatch):
    scripted = Scripted()
    monkeypatch.setattr(job, "start_captioner", lambda settings: scripted)
    return scripted


@pytest.fixture
def fleet(tmp_path):
    clock_video(tmp_path / "fleet/week1/a.mp4", 30)
    return tmp_path / "fleet"


def test_real_footage_gets_captions_that_describe_it(shared_data, run, tmp_path):
    printed = run(
        "caption", shared_data / "videos", "--backend", "transformers", "-o", tmp_path / "c.parquet"
    )
    assert "rough" in printed.stderr
    captions = pd.read_parquet(tmp_path / "c.parquet")
    assert captions["drive_id"].nunique() == 6 and captions["caption"].is_unique
    for drive, words in {
        "n008": "rain|wet",
        "solidWhite": "highway|lane",
        "test_video": "tree",
        "n015": "car",
    }.items():
        assert re.search(words, " ".join(captions["caption"][captions["drive_id"].str.contains(drive)]))


def test_the_real_model_takes_a_users_prompt_and_clips_of_unequal_length(tmp_path):
    clock_video(tmp_path / "long.mp4", 10)
    clock_video(tmp_path / "short.mp4", 0.5)
    prompt = "What colour is this image?"
    captions = dm.caption(tmp_path, backend="transformers", prompt=prompt, frames=2, frame_size=256)
    assert captions["prompt"].tolist() == [prompt] * 2
    assert captions["caption"].str.contains("gr[ae]y|black|dark", case=False).all()


@pytest.mark.parametrize("name", ["c.parquet", "c.csv", "c.jsonl"])
def test_only_new_clips_are_captioned_even_after_a_move(model, fleet, tmp_path, name):
    first = dm.caption(fleet, tmp_path / name)
    assert first["caption"].tolist() == [f"Caption {number} is whole." for number in (1, 2, 3)]
    moved = fleet.rename(tmp_path / "moved")
    clock_video(moved / "week2/a.mp4", 5)
    dm.caption(moved / "week2", tmp_path / name)
    last = dm.caption(moved, tmp_path / name)
    assert model.clips_seen == 4
    assert last["clip_id"].tolist() == [*first["clip_id"], "week2/a.mp4@0000s"]
    assert last["source"].str.startswith(str(moved)).all()
    assert list(last) == list(first)


def test_an_interrupted_job_repeats_only_its_last_batch(model, fleet, tmp_path):
    model.faults = {3: KeyboardInterrupt}
    with pytest.raises(KeyboardInterrupt):
        dm.caption(fleet, tmp_path / "c.csv", batch_size=1)
    with (tmp_path / "c.csv.journal").open("a") as journal:
        journal.write('\n{"clip_id": "half a li')
    assert dm.caption(fleet, tmp_path / "c.csv")["caption"].str[8].tolist() == ["1", "2", "4"]
    assert not (tmp_path / "c.csv.journal").exists()


def test_failed_clips_are_named_and_tried_again(model, fleet, run, tmp_path):
    model.faults = {1: " ", 2: ValueError("too long")}
    printed = run("caption", fleet, "-o", tmp_path / "c.csv", code=1)
    assert "a.mp4@0000s: the model gave an empty answer" in printed.stderr
    assert "a.mp4@0010s: too long" in printed.stderr
    run("caption", fleet, "-o", tmp_path / "c.csv")
    assert (model.clips_seen, len(pd.read_csv(tmp_path / "c.csv"))) == (5, 3)


def test_changed_footage_is_captioned_again_and_added_columns_stay(model, fleet, tmp_path):
    clock_video(fleet / "b.mp4", 3)
    dm.caption(fleet, tmp_path / "c.csv").assign(note="mine").to_csv(tmp_path / "c.csv", index=False)
    clock_video(fleet / "week1/a.mp4", 10)
    captions = dm.caption(fleet, tmp_path / "c.csv")
    assert captions["caption"].str[8].tolist() == ["1", "5"]
    assert captions["note"][0] == "mine"


def test_captions_of_other_settings_or_jobs_never_mix(model, fleet, run, tmp_path):
    output = tmp_path / "c.csv"
    run("caption", fleet, "-o", output)
    before = output.read_bytes()
    assert "--prompt" in run("caption", fleet, "-o", output, "--prompt", "Other?", code=2).stderr
    assert "would be lost" in run("clips", fleet, "-o", output, code=2).stderr
    with locked(output):
        assert "Another job" in run("caption", fleet, "-o", output, code=2).stderr
    assert output.read_bytes() == before


@pytest.mark.parametrize(
    ("installed", "gib", "expected"),
    [
        (True, 79.2, "vllm"),
        (True, 44.5, "transformers"),
        (True, 0, "transformers"),
        (False, 79.2, "transformers"),
    ],
)
def test_vllm_is_the_default_where_it_and_a_large_gpu_are(monkeypatch, installed, gib, expected):
    monkeypatch.setattr(backends, "find_spec", lambda name: object() if installed else None)
    monkeypatch.setattr(backends, "_gpu_gib", lambda: gib)
    settings = backends.choose_settings()
    assert settings.backend == expected
    assert ("Qwen2.5-VL-32B" in settings.model) == (expected == "vllm")


def test_a_missing_extra_or_model_is_named(fleet, run, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    assert (
        "pip install" in run("caption", fleet, "-o", tmp_path / "c.csv", "--backend", "vllm", code=2).stderr
    )
    assert "Cannot load" in run("caption", fleet, "-o", tmp_path / "c.csv", "--model", fleet, code=2).stderr
    assert not (tmp_path / "c.csv").exists()
