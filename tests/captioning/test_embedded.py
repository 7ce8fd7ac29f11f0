"""The transformers back end, with the real SmolVLM."""

import re

import pandas as pd
from made_up import clock_video

import drivemosaic as dm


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
