"""Pilots' scores that are mistyped, diverged, or far from the others and true."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains
from simulated_pools import Pool

import drivemosaic as dm

TABLE = domains(a=900, b=900, c=900, d=900)[0]
GAINS = {"base": 0, "a100": 0.012, "a250": 0.021, "b100": 0.004, "b250": 0.008, "c100": 0.007}
GAINS |= {"c250": 0.015, "d100": 0.002, "d250": 0.003, "mixed": 0.04}
METHODS = pytest.mark.parametrize("method", ["default", "paper"])


def pilots(base=0.8, unit=1.0, times=None, without=(), **scores):
    """Runs are named as in `GAINS`. `times` multiplies a run's score, and `scores` replaces it."""
    rows = []
    for run in GAINS.keys() - set(without):
        score = scores.get(run, base + unit * GAINS[run]) * (times or {}).get(run, 1)
        added = {"base": {"base": 0}, "mixed": dict.fromkeys("abcd", 250)}.get(run) or {run[0]: int(run[1:])}
        rows += [(run, domain, clips, score) for domain, clips in added.items()]
    return pd.DataFrame(sorted(rows), columns=["run", "domain", "clips", "score"])


@METHODS
@pytest.mark.parametrize(("base", "unit"), [(0.802, 1), (80.2, 100), (0.35, 4), (2.4, -3)])
@pytest.mark.parametrize("factor", [0.01, 0.1, 10, 100, 1000])
@pytest.mark.parametrize("runs", ["b100", "d250", "base", "mixed", "a100 d250", "d100 d250", "d250 mixed"])
def test_a_misplaced_decimal_point_is_refused_by_name_or_left_out(method, base, unit, factor, runs, caplog):
    is_tenfold = factor in (0.1, 10) and runs in ("base", "d100 d250", "d250 mixed")
    if unit == 4 and (is_tenfold or (runs, factor) == ("base", 0.01)):
        unit = 1  # Among scores this far apart, such a change could be real.
    options = {"method": method, "lower_is_better": unit < 0}
    typed = pilots(base, unit, dict.fromkeys(runs.split(), factor))
    try:
        gain = dm.forecast(typed, {"d": 200}, **options)
    except dm.InputError as error:
        said = str(error)
    else:
        said = caplog.text
        assert gain == dm.forecast(pilots(base, unit, without=runs.split()), {"d": 200}, **options)
    for row in typed[typed["run"].isin(runs.split())].itertuples():
        assert f"clips: {row.score:g}'" in said


def test_select_names_the_mistyped_pilot_and_writes_nothing(run, tmp_path):
    TABLE.to_csv(tmp_path / "domains.csv")
    pilots(d250=80.2).to_csv(tmp_path / "pilots.csv")
    inputs = tmp_path / "domains.csv", "--pilots", tmp_path / "pilots.csv", "--budget", 900
    assert "'d, 250 clips: 80.2'" in run("select", *inputs, "-o", tmp_path / "picked.csv", code=2).stderr
    assert not (tmp_path / "picked.csv").exists()


@METHODS
def test_a_mistyped_sub_score_does_not_take_the_budget(method, caplog):
    def allocation(**lanes):
        table = pilots().assign(lane_keeping=pilots(0.9, **lanes)["score"])
        return dm.select(TABLE, 900, pilots=table, method=method, weights={"lane_keeping": 1}).allocation

    with pytest.raises(dm.InputError, match="lane_keeping of 'base, 0 clips: 90'"):
        allocation(times={"base": 100})
    if method == "paper":
        with pytest.raises(dm.InputError, match="two sizes, and 'd'"):
            allocation(d250=90.3)
    else:
        assert allocation(d250=90.3) == allocation(d250=np.nan)
    assert "'d, 250 clips: 90.3'" in caplog.text


@METHODS
@pytest.mark.parametrize(
    ("base", "unit", "scores"),
    [
        (0.01, 0.1, {"d100": 0.1, "d250": 0.2, "mixed": 0.21}),
        (0.001, 0.01, {"d100": 0.06, "d250": 0.13, "mixed": 0.13}),
        (0.0, 1, {"d100": 0.2, "d250": 0.45, "mixed": 0.5}),
        (0.002, 8, {"d100": 0.25, "d250": 0.5, "mixed": 0.7}),
        (2.0, -1, {"d100": 0.5, "d250": 0.2, "mixed": 0.18}),
        (2.0, -1, {"d100": 1.2, "d250": 0.1, "mixed": 0.1}),
        (0.5, 1, {"d100": 4, "d250": 8, "mixed": 8.5}),
    ],
)
@pytest.mark.parametrize("without", [(), ["mixed"]])
def test_large_gains_that_agree_are_believed(method, base, unit, scores, without):
    table = pilots(base, unit, without=without, **scores)
    selection = dm.select(TABLE, 250, pilots=table, method=method, lower_is_better=unit < 0)
    assert max(selection.allocation, key=selection.allocation.get) == "d"
    assert selection.forecast({"d": 250}).mean == pytest.approx(abs(scores["d250"] - base), rel=0.25)


@pytest.mark.parametrize(
    ("large", "mixed"), [(0.7, 0.71), (0.5, 0.55), (0.1, 0.12), (0.1, 0.7), (0.72, 0.78)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_harm_that_the_mixed_pilot_shows_too_is_kept(large, mixed, sign, caplog):
    table = pilots(a250=large, mixed=mixed)
    table["score"] = table["score"] if sign > 0 else 2 - table["score"]
    selection = dm.select(TABLE, 900, pilots=table, lower_is_better=sign < 0)
    assert selection.allocation["a"] == 0 and selection.forecast({"a": 250}).mean < 0
    assert "Left out" not in caplog.text


@pytest.mark.parametrize("runs", [["a100"], ["a250"], ["mixed"], ["a250", "c100"]])
@pytest.mark.parametrize("score", [0, 0.08, 0.4, 0.65])
def test_a_diverged_training_that_nothing_bears_out_does_no_damage(runs, score):
    diverged = dm.select(TABLE, 900, pilots=pilots(**dict.fromkeys(runs, score)))
    assert diverged.table.equals(dm.select(TABLE, 900, pilots=pilots(without=runs)).table)


@METHODS
@pytest.mark.parametrize("without", [(), ["mixed"], ["d100"], ["mixed", "b100", "b250", "c100", "c250"]])
@pytest.mark.parametrize(
    ("base", "unit", "run", "typed"),
    [
        *((0.705, 0.3, "d250", typed) for typed in (1.705, 3.4, 0.975, 0.815)),
        *((0.705, 0.3, "base", typed) for typed in (0, -0.7, 0.975, 1.705)),
        (0.705, 0.3, "a100", 0.975),
        (70, 30, "d250", 170.5),
        (70, 30, "a100", 100),
        (1.3, -0.3, "d250", 0),
        (1.3, -0.3, "d250", -1.3),
        (1.3, -0.3, "base", 0),
    ],
)
def test_a_wrong_digit_or_sign_is_refused_by_name(method, without, base, unit, run, typed):
    table = pilots(base, unit, without=without)
    table.loc[table["run"] == run, "score"] = typed
    with pytest.raises(dm.InputError, match=f"clips: {typed:g}' in .* is far from the others"):
        dm.forecast(table, {"d": 200}, method=method, lower_is_better=unit < 0)


def test_one_step_of_a_coarse_score_is_not_a_typo():
    assert dm.forecast(pilots(0.6, 0, d250=0.7), {"d": 250})["score"].high > 0


def test_a_typo_is_not_hidden_by_a_failed_training():
    with pytest.raises(dm.InputError, match=r"'d, 250 clips: 0\.975'"):
        dm.forecast(pilots(0.705, 0.3, d250=0.975, a250=0.4), {"d": 200})


@pytest.mark.parametrize("number", [135, 465])
def test_a_mixed_pilot_far_above_many_noisy_ones_is_believed(number):
    random = np.random.default_rng([7, number])
    pool = Pool.draw(random)
    gain = dm.forecast(pool.pilots(random, mixed=True), dict.fromkeys(pool.names, 250))["score"]
    assert gain.mean > 5


@METHODS
def test_a_far_pilot_that_another_seed_confirms_is_believed(method):
    table = pd.concat([pilots(0.705, 0.3, d250=0.975 - seed / 100).assign(seed=seed) for seed in (0, 1)])
    assert dm.select(TABLE, 250, pilots=table, method=method).allocation["d"] > 200


@METHODS
@pytest.mark.parametrize("rows", ["clips >= 0", "clips > 0", "run in ('d100', 'd250')"])
def test_clip_counts_pasted_as_scores_are_refused(method, rows):
    table = pilots(70, 30)
    table["score"] = table["score"].mask(table.eval(rows), table["clips"])
    with pytest.raises(dm.InputError, match="equals its number of clips"):
        dm.select(TABLE, 900, pilots=table, method=method)


@pytest.mark.parametrize("typed", [1.955, 1.005, 0.595])
def test_a_wrong_digit_in_a_sub_score_is_left_out_and_the_range_holds(typed, caplog):
    def forecast(value):
        table = pilots().assign(lane_keeping=pilots(0.95, d250=value)["score"])
        return dm.forecast(table, {"a": 9000, "d": 9000})["lane_keeping"]

    assert forecast(typed) == forecast(np.nan) and forecast(typed).high == pytest.approx(0.05)
    assert f"'d, 250 clips: {typed}'" in caplog.text


def test_one_value_above_1_does_not_silently_lift_the_bound(caplog):
    table = pilots(0.97, 1)
    with pytest.raises(dm.InputError, match=r"'mixed, 1000 clips: 1\.01' .* above 1"):
        dm.forecast(table.rename(columns={"score": "epdms"}), {"a": 9}, score_column="epdms")
    dm.forecast(table, {"a": 9})
    assert "Only 'mixed, 1000 clips: 1.01' is above 1" in caplog.text
    with pytest.raises(dm.InputError, match=r"'d, 250 clips: 1\.02'"):
        dm.forecast(pilots(0.98, 0.1, d250=1.02), {"a": 9})


def test_a_far_base_that_was_measured_scene_by_scene_is_no_typo():
    clips = pd.DataFrame({"clip_id": range(90), "domain": ["a", "b", "c"] * 30})
    rows = [("base", 0, 0.3), *((name, size, 0.6 + size / 5000) for name in "abc" for size in (5, 10))]
    typed = pd.DataFrame(rows, columns=["domain", "clips", "score"])
    with pytest.raises(dm.InputError, match="far from the others"):
        dm.select(clips, 9, pilots=typed)
    measured = typed.assign(collected=typed["score"], lane_keeping=typed["score"])
    assert dm.select(clips, 9, pilots=measured).forecast(measure="lane_keeping").mean > 0.2
