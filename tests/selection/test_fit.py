"""The default fit, its forecasts, and the bounds and weights on an allocation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import domains, exact_pilots, gain
from simulated_pools import trial

import drivemosaic as dm
from drivemosaic.selection.allocation import allocate_greedily

CURVES = {"a": (3.0, 8.0), "b": (6.0, 120.0), "c": (0.5, 30.0)}
TABLE, SCORES = domains(a=200, b=200, c=200)


def noisy(curves=CURVES, noise=0.05, seeds=3, sizes=(10, 25)):
    pilots = pd.concat([exact_pilots(curves, sizes).assign(seed=s) for s in range(seeds)], ignore_index=True)
    return pilots.assign(score=np.random.default_rng(0).normal(pilots["score"], noise))


def test_on_simulated_pools_it_loses_under_half_of_what_the_paper_does_and_covers_the_truth():
    means = pd.DataFrame([trial(2, number) for number in range(60)]).mean(numeric_only=True)
    assert means["default loses"] <= means["paper loses"] / 2
    assert 0.8 <= means["default covers"] <= 0.97


def test_the_scale_of_the_scores_and_the_order_of_the_rows_change_nothing():
    pilots = noisy(noise=0.3, seeds=1)
    points = dm.select(TABLE, 90, pilots=pilots, scores=SCORES)
    shares = dm.select(TABLE, 90, pilots=pilots.assign(score=pilots["score"] / 100)[::-1], scores=SCORES)
    assert shares.table.equals(points.table)
    assert [100 * end for end in vars(shares.gain).values()] == pytest.approx(
        list(vars(points.gain).values())
    )


@pytest.mark.parametrize("noise", [0.05, 0.4])
def test_the_noise_is_inferred_and_a_seeds_own_level_is_not_noise(noise):
    pilots = noisy(noise=noise, seeds=4)
    for lift in (0, 3):
        lifted = pilots.assign(score=pilots["score"] + lift * pilots["seed"])
        assert dm.select(TABLE, 30, pilots=lifted).to_dict()["noise"] == pytest.approx(noise, rel=0.4)


def test_a_seeds_level_is_taken_out_where_only_some_pilots_are_repeated():
    pilots = noisy().query("seed == 0 or domain in ('base', 'c')")
    plain, lifted = (
        dm.select(TABLE, 90, pilots=pilots.assign(score=pilots["score"] + lift * pilots["seed"]))
        for lift in (0, 1.5)
    )
    assert lifted.gain.mean == pytest.approx(plain.gain.mean, rel=0.05)


@pytest.mark.parametrize("seeds", [1, 3])
def test_a_diverged_pilot_is_left_out_but_a_harmful_domain_is_not(seeds, caplog):
    pilots = noisy(seeds=seeds)
    crashed = dm.select(TABLE, 90, pilots=pilots.assign(score=pilots["score"].mask(pilots.index == 2, 0)))
    assert (
        crashed.gain == dm.select(TABLE, 90, pilots=pilots.drop(2)).gain and "a, 25 clips: 0" in caplog.text
    )
    caplog.clear()
    curves = dict.fromkeys("abdefgh", (0.3, 20)) | {"c": (-9, 5)}
    assert dm.forecast(noisy(curves, seeds=seeds), {"c": 25})["score"].high < -7 and not caplog.text


def test_the_base_scores_own_noise_widens_the_interval():
    pilots = noisy(noise=0.2, seeds=8).drop(columns="seed")
    once, often = (
        dm.forecast(table, {"a": 25})["score"]
        for table in (pilots[pilots.index.isin([0]) | (pilots["clips"] > 0)], pilots)
    )
    assert once.high - once.low > 1.15 * (often.high - often.low)


def test_useless_and_harmful_domains_come_last():
    selection = dm.select(TABLE, 150, pilots=noisy({"a": (0, 1), "b": (6, 120), "c": (-2, 20)}))
    assert selection.allocation["b"] > 135 and selection.allocation_at(400) == {"a": 200, "b": 200, "c": 0}
    assert selection.forecast({"c": 50}).high < 0
    assert selection.forecast({"a": 25}).low < 0.02 and selection.forecast({"a": 25}).high < 0.15


def test_a_power_law_is_not_cut_off_as_a_saturating_curve_would_be():
    rows = [("base", 0, 80.0), *((d, n, 80 + 0.1 * n**0.5) for d in "ab" for n in (5, 10, 25, 50))]
    pilots = pd.DataFrame(rows, columns=["domain", "clips", "score"])
    assert dm.forecast(pilots, {"a": 400})["score"].mean == pytest.approx(2.0, rel=0.15)
    assert dm.forecast(pilots, {"a": 400}, method="paper")["score"].mean < 1


def test_overlap_is_allowed_for_and_a_mixed_pilot_measures_it():
    clips, pilots = dict.fromkeys(CURVES, 25), noisy()
    apart = sum(gain(curve, 25) for curve in CURVES.values())
    unmeasured = dm.forecast(pilots, clips)["score"]
    assert unmeasured.low < 0.8 * apart < unmeasured.mean < 0.97 * apart < unmeasured.high
    for share in (0.75, 1.0):
        mixed = pd.DataFrame(
            {"domain": list(clips), "clips": 25, "score": 80 + share * apart, "run": "mixed"}
        )
        measured = dm.forecast(pd.concat([pilots, mixed.assign(seed=0)]), clips)["score"]
        assert measured.mean == pytest.approx(share * apart, rel=0.04)
        assert measured.high - measured.low < (unmeasured.high - unmeasured.low) / 2


def test_it_says_when_the_pilots_cannot_tell_the_domains_apart():
    alike = dm.select(TABLE, 60, pilots=noisy(dict.fromkeys("abc", (2, 30)), noise=0.3, seeds=1))
    assert "cannot tell the domains apart" in repr(alike) and min(alike.allocation.values()) >= 10
    assert dm.select(TABLE, 60, pilots=noisy()).to_dict()["domains_differ"]


@pytest.mark.parametrize("curve", [(2, 30), (0, 1)])
def test_equal_pilots_give_equal_shares(curve):
    selection = dm.select(TABLE, 60, pilots=exact_pilots(dict.fromkeys("abc", curve)))
    assert selection.allocation == {"a": 20, "b": 20, "c": 20}
    assert (selection.gain.high == 0) == (curve[0] == 0)


def test_the_budget_for_a_target_is_the_first_whose_forecast_reaches_it():
    selection = dm.select(TABLE, 40, pilots=noisy())
    base, target = selection.forecaster.base_score, selection.budget_for(84)
    before, at = (selection.forecast(selection.allocation_at(target.budget + step)).mean for step in (-1, 0))
    assert base + before < 84 <= base + at and target.low < target.budget < (target.high or np.inf)
    assert selection.budget_for(70).budget == 0 and selection.budget_for(120).low is None
    assert selection.by_budget()[40] == selection.gain and list(selection.by_budget()) == [
        5,
        10,
        20,
        40,
        80,
        160,
    ]


def test_sub_scores_are_forecast_and_can_be_weighted(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lanes = noisy({"a": (0, 1), "b": (0, 1), "c": (4, 60)})["score"]
    noisy().assign(**{"Lane keeping": lanes, "history_comfort": 1.0}).to_csv("pilots.csv")
    TABLE.to_csv("domains.csv")
    asked = run("forecast", "pilots.csv", "--add", "c=25", "--json").json
    assert asked["lane_keeping"]["low"] < gain((4, 60), 25) < asked["lane_keeping"]["high"] < 1.6
    assert asked["history_comfort"] == {"mean": 0, "low": 0, "high": 0}

    select = "select", "domains.csv", "--pilots", "pilots.csv", "--budget", 50, "-o", "picked.csv"
    plain, weighted = (run(*select, "--json", *more).json for more in ([], ["--weight", "lane_keeping=1"]))
    assert plain["allocation"]["c"] < 10 and weighted["allocation"]["c"] > 40
    assert weighted["sub_scores"]["lane_keeping"]["low"] > plain["sub_scores"]["lane_keeping"]["high"]
    assert weighted["gain"]["high"] < plain["gain"]["low"]
    assert weighted["domains"]["c"]["sub_scores"]["lane_keeping"]["low"] > 1
    assert (
        "Clips needed for a score of 83" in run(*select, "--target", 83, "--floor", 5, "--cap", "a=9").stdout
    )
    assert pd.read_csv("picked.csv")["domain"].value_counts()["a"] == 9
    for mistake, cause in {
        "--weight=ego_progress=1": "no 'ego_progress'",
        "--weight=score": "with a number",
        "--floor=night=5": "no captions to read 'night' from",
        "--floor=a=1.000": "plain digits",
        "--cap=10": "caps allow 30 clips",
    }.items():
        assert cause in run(*select, mistake, code=2).stderr


@settings(max_examples=30)
@given(
    st.sampled_from(["paper", "default", "random", "balanced"]),
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 60)), min_size=3, max_size=3),
    st.floats(0, 1),
)
def test_floors_come_first_caps_hold_and_a_smaller_budget_is_a_prefix(method, drawn, share):
    floors = {name: floor for name, (floor, _) in zip("abc", drawn, strict=True)}
    caps = {name: floor + more for name, (floor, more) in zip("abc", drawn, strict=True)}
    options = {"pilots": exact_pilots(CURVES) if method == "paper" else None, "floors": floors, "caps": caps}
    whole = dm.select(TABLE, sum(caps.values()), method=method, **options)
    assert whole.allocation == caps and whole.allocation_at(sum(floors.values())) == floors
    assert whole.table["clip_id"].is_unique
    budget = max(1, round(share * len(whole.table)))
    assert dm.select(TABLE[::-1], budget, method=method, **options).table.equals(whole.table[:budget])


@given(st.lists(st.lists(st.integers(-5, 5), min_size=1, max_size=6), min_size=1, max_size=4))
def test_one_sort_is_greedy_on_any_curves(gains):
    taken = [0] * len(gains)
    for pick in allocate_greedily([np.array(own_gains, float) for own_gains in gains]):
        worst_so_far = [min(own[: n + 1]) for own, n in zip(gains, taken, strict=True) if n < len(own)]
        assert min(gains[pick][: taken[pick] + 1]) == max(worst_so_far)
        taken[pick] += 1
    assert taken == list(map(len, gains))
