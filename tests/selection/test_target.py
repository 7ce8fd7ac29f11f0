"""Selection for a target that is given as example clips."""

import json

import numpy as np
import pandas as pd
import pytest
from made_up import captions

import drivemosaic as dm


@pytest.fixture(scope="module")
def clips():
    table = captions(each=80)
    return table.assign(domain=table["topic"].replace({"market": "highway"}))


def test_picks_resemble_a_find_result_in_captions_and_city_and_say_how_many_do(clips):
    found = dm.find(clips, where={"topic": "rain", "city": "singapore"})
    selection = dm.select(clips, 30, target_clips=found)
    assert set(selection.table["clip_id"][:20]) == set(found.table["clip_id"])
    assert (selection.table["topic"] == "rain").all()
    assert (selection.target_match.in_pool, selection.target_match.picked) == (20, 20)
    assert "city=singapore" in selection.target_match.features
    assert "The other 10" in repr(selection)


def test_captions_from_elsewhere_are_read_with_negation_even_under_the_pools_ids(clips):
    said = np.resize([" A cyclist rides by.", " There are no cyclists.", "", ""], len(clips))
    clips = clips.assign(caption=clips["caption"] + said, said=said)
    target = clips[["clip_id"]][1:4].assign(
        caption=["A cyclist.", "Two cyclists.", "Someone rides a bicycle."]
    )
    assert set(dm.select(clips, 60, target_clips=target).table["said"]) == {" A cyclist rides by."}


def test_a_clip_needs_everything_that_the_examples_agree_on(clips):
    rides = clips.index % 5 == 0
    clips = clips.assign(caption=clips["caption"] + np.where(rides, " A cyclist rides by.", ""))
    found = dm.find(clips, "cyclists at night").table
    selection = dm.select(clips, len(found) - 5, target_clips=found[:5], have=found[:5])
    assert set(selection.table["clip_id"]) == set(found["clip_id"][5:])
    assert selection.target_match.in_pool == len(found) - 5


def test_the_allocation_follows_the_target_and_a_smaller_budget_is_a_prefix(clips):
    target = pd.concat([captions(["night"], 30, 1, "x"), captions(["rain"], 10, 1, "x")])[["caption"]]
    whole = dm.select(clips, len(clips), target_clips=target)
    assert whole.table["clip_id"].is_unique
    assert whole.allocation_at(40) == pytest.approx({"highway": 0, "night": 30, "rain": 10}, abs=2)
    assert dm.select(clips, 40, target_clips=target).table.equals(whole.table[:40])
    bounded = dm.select(clips, 40, target_clips=target, floors={"highway": 5}, caps={"night": 10})
    assert bounded.allocation == {"highway": 5, "night": 10, "rain": 25}


def test_held_out_failures_pick_hard_distinct_pool_clips_by_their_vectors():
    random, scene = np.random.default_rng(0), np.tile(np.arange(200), 2)
    points = random.normal(size=(4, 24))[np.arange(200) % 4] + random.normal(0, 0.6, (200, 24))
    clips = pd.DataFrame({"clip_id": [f"c{n}" for n in range(400)], "scene": scene, "domain": "all"})
    clips["split"] = np.where(scene < 20, "validation", "pool")
    scores = clips[["clip_id"]].assign(score=random.random(200)[scene], features=list(points[scene]))
    target = clips[["clip_id"]][:20:4]
    picked = dm.select(clips, 15, scores=scores, ranking="hardest", target_clips=target).table
    assert (picked["scene"] % 4 == 0).all() and picked["scene"].is_unique and picked["scene"].min() >= 20
    assert picked["score"].mean() < 0.3


def test_the_command_forecasts_nothing_and_refuses_what_it_cannot_do(clips, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips.to_csv("clips.csv", index=False)
    clips[["clip_id"]][:5].to_csv("target.csv", index=False)
    pd.DataFrame({"clip_id": ["unknown"]}).to_csv("unknown.csv", index=False)
    pilots = {"domain": ["base", "night", "rain", "highway"], "clips": [0, 20, 20, 20]}
    pd.DataFrame(pilots | {"score": [0.5, 0.52, 0.53, 0.51]}).to_csv("pilots.csv", index=False)
    command = "select", "clips.csv", "--budget", 20, "--pilots", "pilots.csv", "-o", "picked.csv"
    printed = json.loads(run(*command, "--for", "target.csv", "--json").stdout)
    assert printed["gain"] is None and printed["allocation"]["night"] == 20
    assert "no forecast" in run(*command, "--for", "target.csv", "--target", 0.6, code=2).stderr
    assert "Check their ids" in run(*command, "--for", "unknown.csv", code=2).stderr
    assert "cannot select" in run(*command, "--for", "target.csv", "--method", "coreset", code=2).stderr


def test_a_value_that_most_of_the_pool_has_too_is_not_asked_of_the_picks(clips):
    rides = clips.index % 4 == 0
    clips = clips.assign(
        caption=clips["caption"] + np.where(rides, " A cyclist rides by.", ""),
        drive_id=clips["clip_id"],
        shift=np.where(clips.index % 28 < 4, "late", "early"),
    )
    riders = clips[rides]
    examples = pd.concat(
        [riders[riders["shift"] == "early"][::3][:18], riders[riders["shift"] == "late"][:2]]
    )
    assert "shift=early" not in dm.select(clips, 10, target_clips=examples).target_match.features


def test_examples_may_lie_under_a_title(clips, tmp_path):
    examples = clips[clips["topic"] == "rain"][["clip_id", "city"]][:5]
    (path := tmp_path / "examples.csv").write_text("Disengagements,\n,\n" + examples.to_csv(index=False))
    assert dm.select(clips, 10, target_clips=path).table.equals(
        dm.select(clips, 10, target_clips=examples).table
    )
    assert dm.find(clips, like=path).table.equals(dm.find(clips, like=examples).table)
