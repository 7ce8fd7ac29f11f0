"""Floors and caps on tags."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from made_up import captions

import drivemosaic as dm


@pytest.fixture(scope="module")
def clips():
    table = captions()
    said = np.resize([" A cyclist rides by.", " There are no cyclists.", "", "", ""], len(table))
    table = table.assign(caption=table["caption"] + said, rides=said == said[0])
    return table.assign(domain=table["topic"], score=np.linspace(0, 1, len(table)), late=table.index % 2 == 0)


@pytest.mark.parametrize("method", ["default", "paper", "random"])
def test_tags_columns_and_domains_are_bounded_together(clips, method):
    options = {"floors": {"cyclist": 30}, "caps": {"late": 12, "night": 4}, "method": method}
    options["scores"] = clips[["clip_id", "score"]]
    selection = dm.select(clips.drop(columns="score"), 70, **options)
    picked = selection.table
    assert picked["clip_id"].nunique() == 70 and picked["rides"][:30].all()
    assert selection.tags == {"cyclist": picked["rides"].sum(), "late": picked["late"].sum()}
    assert picked["late"].sum() == 12 and selection.allocation["night"] == 4
    assert dm.select(clips.drop(columns="score"), 40, **options).table.equals(picked[:40])


@pytest.mark.parametrize("seed", range(25))
def test_bounds_are_met_whenever_any_selection_meets_them(seed):
    random = np.random.default_rng(seed)
    has = random.random((10, 4)) < 0.5
    clips = pd.DataFrame(has, columns=list("abcd")).assign(clip_id=list("klmnopqrst"), domain="all")
    floors, caps = random.integers(1, 4, 2), random.integers(1, 3, 2)

    def meets(rows):
        counts = has[list(rows)].sum(axis=0)
        return (counts[:2] >= floors).all() and (counts[2:] <= caps).all()

    options = {"floors": dict(zip("ab", floors, strict=True)), "caps": dict(zip("cd", caps, strict=True))}
    if any(map(meets, combinations(range(10), 4))):
        picked = np.flatnonzero(clips["clip_id"].isin(dm.select(clips, 4, **options).table["clip_id"]))
        assert len(picked) == 4 and meets(picked)
    else:
        with pytest.raises(dm.InputError, match="floor"):
            dm.select(clips, 4, **options)


@pytest.mark.parametrize(
    ("floors", "message"),
    [
        ({"cyclist": 49}, "has 48"),
        ({"unicorn": 1}, "or a tag"),
        ({"city": 1}, "city"),
        ({"cyclist": -1}, "whole"),
    ],
)
def test_a_floor_that_cannot_hold_is_refused(clips, floors, message):
    with pytest.raises(dm.InputError, match=message):
        dm.select(clips, 60, floors=floors)
