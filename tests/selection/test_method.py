"""Selection methods from outside the package."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains, exact_pilots

import drivemosaic as dm

CLIPS, SCORES = domains(a=40, b=40)
EASIEST = dm.Method("easiest", lambda pool: pool.scores)


def test_a_method_from_outside_plans_pilots_and_selects(tmp_path):
    pilots = dm.pilot(CLIPS, tmp_path, scores=SCORES, sizes=[4, 10], method=EASIEST)
    assert pilots.clip_lists["a-4-seed0"]["clip_id"].tolist() == ["a-039", "a-038", "a-037", "a-036"]
    pilots.table.assign(score=[70, 71, 72, 70.1, 70.2, 72.1, 72.1]).to_csv(tmp_path / "pilots.csv")

    selection = dm.select(CLIPS, 12, pilots=tmp_path, method=EASIEST)
    assert selection.table["clip_id"][:10].equals(pilots.clip_lists["a-10-seed0"]["clip_id"])
    assert selection.method == "easiest" and selection.gain.low > 0
    assert selection.ranking == selection.pilot_ranking == "clips ranked by easiest"
    assert "the pilots took clips ranked by easiest" in repr(dm.select(CLIPS, 12, pilots=tmp_path))


def test_its_folder_collects_results_without_it_but_plans_nothing(tmp_path):
    dm.pilot(CLIPS, tmp_path, scores=SCORES, sizes=[4, 10], method=EASIEST)
    (tmp_path / "base-seed0/result.txt").write_text("0.5")
    assert dm.pilot(CLIPS, tmp_path).table["score"][0] == 0.5
    with pytest.raises(dm.InputError, match="not built in"):
        dm.pilot(CLIPS, tmp_path, seeds=[1])
    assert "a-4-seed1" in dm.pilot(CLIPS, tmp_path, seeds=[1], method=EASIEST).clip_lists


def test_it_may_bring_its_own_allocation_or_none():
    shares = dm.Method("mostly-b", EASIEST.ranking, allocation=lambda pool: {"a": 1, "b": 3}, fit=None)
    pilots = exact_pilots({"a": (9, 50), "b": (0, 1)})
    assert dm.select(CLIPS, 12, scores=SCORES, pilots=pilots, method=shares).allocation == {"a": 3, "b": 9}
    longest = dm.Method("longest", lambda pool: np.linalg.norm(pool.features, axis=1), allocation=None)
    scores = SCORES.assign(features=[[row, 1.0] for row in range(80)])
    assert dm.select(CLIPS, 3, scores=scores, method=longest).table["clip_id"].tolist() == (
        SCORES["clip_id"][:-4:-1].tolist()
    )
    assert (shares.uses_domains, shares.uses_pilots, longest.uses_domains) == (True, False, False)
    with pytest.raises(dm.InputError, match="'longest' uses no pilots"):
        dm.pilot(CLIPS, method=longest)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ("best", "no method 'best'. Choose default, paper"),
        (EASIEST.ranking, "no method"),
        (dm.Method("paper", EASIEST.ranking), "already a method 'paper'"),
        (dm.Method("short", lambda pool: pool.scores[1:]), "a number for each"),
        (dm.Method("ids", lambda pool: pool.clips["clip_id"]), "a number for each"),
        (dm.Method("partial", EASIEST.ranking, allocation=lambda pool: {"a": 1}), "every domain a share"),
    ],
)
def test_a_faulty_method_is_refused(method, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.select(CLIPS, 5, method=method)


HARDNESS = pd.DataFrame({"clip_id": list("abcd"), "domain": "all", "hard": [0.2, 0.9, 0.1, 0.5]})


@pytest.mark.parametrize(
    "ranking",
    [
        lambda pool: pool.clips["hard"].sort_values(),
        lambda pool: pool.clips.set_index("clip_id")["hard"].sort_values(),
        lambda pool: pool.clips["hard"].nlargest(2),
    ],
)
def test_a_series_of_priorities_is_aligned_by_its_index(ranking):
    assert dm.select(HARDNESS, 2, method=dm.Method("mine", ranking)).table["clip_id"].tolist() == ["b", "d"]


def test_a_ranking_may_not_reorder_the_pool():
    def in_place(pool):
        pool.clips.index = pool.clips.index[::-1]  # as sorting it in place does
        return pool.clips["hard"]

    with pytest.raises(dm.InputError, match="in place"):
        dm.select(HARDNESS, 2, method=dm.Method("mine", in_place))


@pytest.mark.parametrize(
    "option", [{"allocation": {"all": 1}}, {"allocation": lambda pool: [1]}, {"fit": "paper"}]
)
def test_a_wrong_kind_of_option_is_named(option):
    with pytest.raises(dm.InputError, match=next(iter(option))):
        dm.select(HARDNESS, 2, method=dm.Method("mine", lambda pool: pool.scores, **option))
