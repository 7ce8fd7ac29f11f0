"""Without scores, rare and novel clips get some places."""

import numpy as np
import pytest
from made_up import captions

import drivemosaic as dm


@pytest.mark.parametrize("has_vectors", [False, True])
def test_a_tenth_of_the_pool_has_each_rare_kind(has_vectors):
    clips = captions(each=250).rename(columns={"topic": "domain"}).assign(kind="", novelty=0.1)
    planted = {
        "A deer stands there.": [3],
        "A dog runs by.": range(4, 20),
        "An ambulance passes.": [300],
        "There is no ambulance.": range(301, 340),
        "A marching band parades.": [601, 602, 903],
    }
    for sentence, rows in planted.items():
        clips.loc[list(rows), "caption"] += f" {sentence}"
        clips.loc[list(rows), "kind"] = sentence
    clips.loc[700, ["kind", "novelty"]] = "novel", 1.5
    if has_vectors:
        clips["embedding"] = list(np.random.default_rng(0).normal(size=(len(clips), 8)))
    picked = dm.select(clips, 100).table
    assert set(picked["kind"]) >= {*planted, "novel"} - {"There is no ambulance."}
    assert (picked["kind"] != "").sum() <= 20 and picked["clip_id"].is_unique
    assert dm.select(clips, 30).table["clip_id"].equals(picked["clip_id"][:30])


def test_novel_clips_take_no_more_than_a_fifth_of_the_places():
    clips = captions(each=500).drop(columns="caption").assign(domain="all", novelty=0.0)
    clips.loc[::50, "novelty"] = 2.0
    assert (dm.select(clips, 50).table["novelty"] > 1).sum() in (10, 11, 12)
