"""Clips that are already owned count as covered."""

import numpy as np
import pandas as pd
import pytest

import drivemosaic as dm
from drivemosaic.selection import pool
from drivemosaic.selection.ranking import coverage


def twins(scenes=100):
    """Each scene is recorded twice, in other drives, and captioned alike but for one word."""
    random, scene = np.random.default_rng(0), np.tile(np.arange(scenes), 2)
    words = random.integers(0, 900, (scenes, 30))[scene]
    words[:, 0] = random.integers(0, 900, len(words))
    clips = pd.DataFrame({"clip_id": [f"c{n}" for n in range(len(scene))], "scene": scene, "domain": "all"})
    clips["caption"] = [" ".join(f"w{word}" for word in own) for own in words]
    features = random.normal(size=(scenes, 16))[scene] + random.normal(0, 0.02, (len(scene), 16))
    return clips, clips[["clip_id"]].assign(score=random.random(scenes)[scene], features=list(features))


@pytest.mark.parametrize("ranking", ["hardest", "blend", "varied", "random"])
@pytest.mark.parametrize("known_by", ["features", "captions", "its own captions"])
def test_next_weeks_picks_do_not_repeat_last_weeks(ranking, known_by):
    clips, scores = twins()
    scores = scores.drop(columns="features") if known_by == "captions" else scores
    last = dm.select(clips, 30, scores=scores, ranking=ranking).table
    clips = clips[~clips["clip_id"].isin(last["clip_id"])] if known_by == "its own captions" else clips
    options = {"scores": scores, "ranking": ranking}
    if ranking != "varied":  # That prefers clips that have a twin left.
        assert dm.select(clips, 40, exclude=last, **options).table["scene"].isin(last["scene"]).any()
    assert not dm.select(clips, 40, have=last, **options).table["scene"].isin(last["scene"]).any()


def test_the_base_set_is_covered_by_default_and_covered_clips_still_fill_a_budget():
    clips, scores = twins()
    splits = clips[["clip_id"]].assign(split=np.where(clips.index < 50, "base", "pool"))
    for given in (None, scores, scores[50:]):
        picked = dm.select(clips, 150, scores=given, splits=splits).table
        assert picked["scene"][:50].min() >= 50 and picked["clip_id"].nunique() == 150


def test_a_large_pool_is_searched_in_blocks(monkeypatch):
    monkeypatch.setattr(coverage, "_PAIRS", 1000)
    clips, scores = twins(4000)
    picked = dm.select(clips.drop(columns="caption"), 1000, scores=scores, have=clips[:2000]).table
    assert (picked["scene"] < 2000).mean() < 0.03


def test_in_a_very_large_pool_the_base_set_covers_equal_captions(monkeypatch):
    monkeypatch.setattr(pool, "MOST_CAPTIONS_READ", 10)
    clips, _ = twins()
    clips["caption"] = clips.groupby("scene")["caption"].transform("first")
    splits = clips[["clip_id"]].assign(split=np.where(clips.index < 50, "base", "pool"))
    assert dm.select(clips, 100, splits=splits).table["scene"].min() == 50


def test_the_command_takes_several_tables_and_writes_over_none(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips, _ = twins()
    for name, table in {"clips": clips, "one": clips[:30], "two": clips[["clip_id"]][30:60]}.items():
        table.to_csv(f"{name}.csv", index=False)
    command = "select", "clips.csv", "--budget", 80, "--have", "one.csv", "--have", "two.csv"
    run(*command, "-o", "picked.csv")
    assert pd.read_csv("picked.csv")["scene"].min() == 60
    run(*command, "-o", "two.csv", code=2)
