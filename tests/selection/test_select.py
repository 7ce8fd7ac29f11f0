from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import captions, domains, exact_pilots, gain

import drivemosaic as dm
from drivemosaic.selection.scaling.least_squares import Curve, allocate_on_curves

CURVES = {"a": (3.0, 8.0), "b": (6.0, 120.0), "c": (0.5, 30.0)}


@given(
    st.lists(st.tuples(st.floats(0.05, 10), st.floats(2, 2000), st.integers(1, 30)), min_size=1, max_size=3),
    st.floats(0, 1),
)
def test_exact_pilots_give_the_brute_force_optimum(drawn, share):
    curves = {f"d{index}": (a, tau) for index, (a, tau, _) in enumerate(drawn)}
    sizes = [size for _, _, size in drawn]
    budget = max(1, round(share * sum(sizes)))
    table, scores = domains(**dict(zip(curves, sizes, strict=True)))

    def total(counts):
        return sum(gain(curve, count) for curve, count in zip(curves.values(), counts, strict=True))

    best = max(
        total(counts) for counts in product(*(range(size + 1) for size in sizes)) if sum(counts) == budget
    )
    selection = dm.select(table, budget, pilots=exact_pilots(curves), scores=scores, method="paper")
    assert total(selection.allocation.values()) == pytest.approx(best, rel=1e-8)
    assert selection.gain.mean == pytest.approx(best, rel=1e-5)
    lowest = {f"{name}-{index:03d}" for name, count in selection.allocation.items() for index in range(count)}
    assert len(selection.table) == budget and set(selection.table["clip_id"]) == lowest


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(2, 200), st.integers(1, 12)), min_size=1, max_size=4))
def test_one_sort_picks_as_the_published_loop_does_with_harmful_domains_too(drawn):
    curves, sizes = [Curve(a, tau) for a, tau, _ in drawn], [size for _, _, size in drawn]
    taken = [0] * len(curves)
    for pick in allocate_on_curves(curves, sizes):
        gains = {
            d: c.gain(taken[d] + 1) - c.gain(taken[d]) for d, c in enumerate(curves) if taken[d] < sizes[d]
        }
        assert gains[pick] >= max(gains.values()) - 1e-12
        taken[pick] += 1


def test_saturated_domains_still_share_by_their_curves():
    picks = allocate_on_curves([Curve(1, 1), Curve(1, 3)], [10_000, 10_000])[:8000]
    assert np.bincount(picks) == pytest.approx([2000, 6000], abs=2)


def test_a_domain_that_runs_out_passes_its_share_on():
    table, _ = domains(a=3, b=100, c=100)
    assert dm.select(table, 43).allocation == {"a": 3, "b": 20, "c": 20}
    assert dm.select(table, 120, pilots=exact_pilots(CURVES)).allocation["a"] == 3


def test_row_order_changes_nothing_and_a_smaller_budget_is_a_prefix():
    table, scores = domains(a=80, b=80, c=80)
    scores = scores.assign(score=scores["score"].round(2))
    large = dm.select(table, 90, pilots=exact_pilots(CURVES), scores=scores).table
    small = dm.select(table[::-1], 40, pilots=exact_pilots(CURVES)[::-1], scores=scores[::-1]).table
    assert small.equals(large.head(40))
    assert large["rank"].tolist() == list(range(1, 91))


def test_losses_are_scores_upside_down():
    table, scores = domains(a=80, b=80, c=80)
    pilots = exact_pilots(CURVES)
    expected = dm.select(table, 50, pilots=pilots, scores=scores)
    losses = dm.select(
        table,
        50,
        pilots=pilots.assign(loss=100 - pilots.pop("score")),
        scores=scores.assign(loss=1 - scores["score"]),
        score_column="loss",
        lower_is_better=True,
    )
    assert losses.table["clip_id"].equals(expected.table["clip_id"])
    assert losses.gain.mean == pytest.approx(expected.gain.mean)


def test_only_pool_clips_are_picked(caplog):
    table, scores = domains(a=40)
    splits = pd.DataFrame(
        {"drive_id": [f"a{d}" for d in range(7)], "split": ["base", "Val", "test", *["pool"] * 4]}
    )
    exclude = [pd.DataFrame({"clip_id": ["a-015"], "drive_id": ["a3"]}), pd.DataFrame({"drive_id": ["a4"]})]
    picked = (
        dm.select(table, 14, scores=scores, splits=splits, exclude=exclude).table["clip_id"].sort_values()
    )
    assert picked.tolist() == [f"a-{index:03d}" for index in [*range(16, 20), *range(25, 35)]]
    assert "5 clips that the splits do not list" in caplog.text
    own_column = table.assign(split=np.where(table["drive_id"] == "a0", "train", "test"))
    assert set(dm.select(own_column, 5).table["drive_id"]) == {"a0"}


def test_a_split_column_with_unknown_names_is_refused():
    with pytest.raises(dm.InputError, match="'extra', which may be held out"):
        dm.select(domains(a=4)[0].assign(split=["train", "extra"] * 2), 1)


def test_the_id_column_reaches_the_excluded_table():
    table = domains(a=10)[0].rename(columns={"clip_id": "id"})
    assert dm.select(table, 1, exclude=table[:2], id_column="id").available == {"a": 8}


def test_without_scores_clips_are_varied():
    table, _ = domains(a=100)
    assert dm.select(table, 20).table["drive_id"].nunique() == 20
    pool = captions(each=30).drop(columns="drive_id")
    copies = pool.iloc[[0] * 300].assign(clip_id=[f"copy{index}" for index in range(300)])
    assert dm.select(dm.cluster(pd.concat([pool, copies]), k=4), 40).table["caption"].is_unique


def test_token_scores_are_averaged_per_clip_and_unscored_clips_come_last():
    table = pd.DataFrame(
        {"clip_id": list("wxyz"), "domain": "a", "tokens": [["9"], ["01", "02"], ["03"], []]}
    )
    scores = pd.DataFrame({"token": ["01", "02", "03", "z"], "score": [0.0, 1.0, 0.4, 0.45]})
    selection = dm.select(table, 4, scores=scores, ranking="hardest").table
    assert selection["clip_id"].tolist() == list("yzxw")
    assert selection["score"].tolist()[:3] == [0.4, 0.45, 0.5]


def test_the_papers_interval_covers_the_true_gain_about_nine_times_in_ten():
    table, _ = domains(a=40, b=40, c=40)
    random, covered = np.random.default_rng(0), []
    for _ in range(40):
        pilots = pd.concat([exact_pilots(CURVES)] * 3, ignore_index=True)
        noisy = pilots.assign(score=random.normal(pilots["score"], 0.1))
        selection = dm.select(table, 40, pilots=noisy, method="paper")
        truth = sum(gain(CURVES[name], count) for name, count in selection.allocation.items())
        covered.append(selection.gain.low <= truth <= selection.gain.high)
        assert (
            selection.gain.high - selection.gain.low < 1 and not selection.forecaster.fit().noise_is_assumed
        )
    assert np.mean(covered) >= 0.8


def test_a_mixed_pilot_does_not_bend_the_curves():
    table, _ = domains(a=80, b=80, c=80)
    mixed = pd.DataFrame({"domain": ["a", "b", "c"], "clips": [10, 10, 0], "score": 99.0, "run": "mix"})
    curves = dm.select(table, 9, pilots=pd.concat([exact_pilots(CURVES), mixed]), method="paper").to_dict()[
        "curves"
    ]
    assert (curves["a"]["a"], curves["a"]["tau"]) == pytest.approx(CURVES["a"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda pilots: pilots[1:], "no score for the base model"),
        (lambda pilots: pilots[:-1], "two sizes, and 'c'"),
        (lambda pilots: pilots.replace({"domain": {"c": "d"}}), "no score for the domain 'c'.*have 'd'"),
        (lambda pilots: pilots.assign(score=None), "has a score yet"),
        (lambda pilots: pilots.assign(score="good"), "must hold numbers"),
        (lambda pilots: pilots.assign(clips="1.000"), "plain digits"),
        (lambda pilots: pilots.assign(run="1"), "share a run but not a score"),
    ],
)
def test_pilots_that_fix_no_curve_are_refused(spoil, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.select(domains(a=80, b=80, c=80)[0], 9, pilots=spoil(exact_pilots(CURVES)), method="paper")


def test_a_domain_is_known_under_other_capitals_or_as_a_float():
    table, pilots = (
        domains(**{"Night": 80, "0": 80})[0],
        exact_pilots({"Night": CURVES["a"], "0": CURVES["b"]}),
    )
    retyped = pilots.assign(domain=["", "night", "NIGHT", "0.0", "0"])
    assert dm.select(table, 40, pilots=retyped).gain == dm.select(table, 40, pilots=pilots).gain
