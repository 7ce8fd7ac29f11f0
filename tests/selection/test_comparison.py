"""BRMR and paired intervals, from results made elsewhere."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains
from scipy.stats import ttest_rel

import drivemosaic as dm

# Dimlioglu et al., CVPR 2026 (arXiv 2604.08366): EPDMS at each budget, then the BRMR that they print.
OPENSCENE = 72.0, [250, 500, 1000, 2000, 4000, 8000], {
    "Random": ("72.84 74.19 75.84 78.39 80.38 82.32", ""),
    "Uncertainty": ("70.78 69.77 71.12 69.94 73.46 75.63", ""),
    "Coreset": ("76.26 78.12 80.46 81.37 83.63 84.49", ".20 .26 .28 .28 .25 .35"),
    "Chameleon": ("72.97 75.98 79.08 81.35 82.92 84.43", ".86 .70 .44 .44 .39 .40"),
    "MOSAIC": ("77.38 79.38 81.68 82.78 84.25 85.02", ".15 .20 .19 .19 .18 .20"),
}  # fmt: skip
NAVTRAIN = 83.97, [100, 200, 400, 800, 1600, 2400], {
    "Random": ("84.66 85.45 86.69 87.41 88.62 89.42", ""),
    "Uncertainty": ("84.50 84.84 86.07 86.69 87.75 88.95", "1.47 1.50 2.00 1.69 1.36 1.00"),
    "Coreset": ("85.29 86.12 87.09 88.48 89.30 89.75", ".53 .60 .79 .62 .58 .76"),
    "Chameleon, cities": ("84.57 86.04 87.04 88.33 89.50 90.05", "1.07 .80 .82 .64 .62 .64"),
    "Chameleon, captions": ("84.35 85.39 84.95 86.10 86.99 87.62", "1.30 2.88 3.32 2.68 1.50 1.00"),
    "MOSAIC, cities": ("86.29 87.04 88.21 89.10 90.18 90.31", ".30 .32 .38 .33 .37 .43"),
    "MOSAIC, captions": ("85.85 86.75 88.11 88.99 89.98 90.37", ".37 .40 .48 .37 .39 .48"),
}  # fmt: skip


def results(*rows):
    return pd.DataFrame(rows, columns=["method", "budget", "score", "seed"][: len(rows[0])])


@pytest.mark.parametrize(
    ("published", "exceptions"),
    [
        (OPENSCENE, {("Coreset", 1000): 0.23, ("Chameleon", 1000): 0.49, ("MOSAIC", 1000): 0.18}),
        (
            NAVTRAIN,
            {
                ("Uncertainty", 800): 1.68,
                ("Chameleon, captions", 200): 2.87,
                ("Chameleon, captions", 800): 2.67,
            },
        ),
    ],
)
def test_the_published_scores_give_the_published_brmr_within_a_hundredth(published, exceptions):
    base, budgets, methods = published
    rows = [
        (method, budget, float(score))
        for method, (scores, _) in methods.items()
        for budget, score in zip(budgets, scores.split(), strict=True)
    ]
    ours = dm.compare(results=results(("base", 0, base), *rows)).table.set_index(["method", "budget"])["brmr"]
    differing = {
        (method, budget): round(ours[method, budget], 2)
        for method, (_, brmr) in methods.items()
        for budget, printed in zip(budgets, brmr.split(), strict=False)
        if abs(ours[method, budget] - float(printed)) > 0.0101
    }
    assert differing == exceptions


def test_brmr_has_lower_bounds_the_pilots_cost_and_the_whole_pool():
    table = results(
        ("", 0, 80), ("random", 100, 81), ("random", 200, 82), ("ours", 100, 84), ("ours", 200, 86),
        ("poor", 100, 79), ("poor", 200, 81), ("Whole pool", 5000, 85),
    )  # fmt: skip
    table["pilot_trainings"] = np.where(table["method"] == "ours", 14, 0)
    for sign in (1, -1):
        comparison = dm.compare(results=table.assign(score=sign * table["score"]), lower_is_better=sign < 0)
        cells = comparison.table.set_index("method")[["brmr", "matches_random"]]
        assert cells.loc["ours"].to_numpy().tolist() == [[0.25, True], [0.25, True]]
        assert cells.loc["poor"].to_numpy().tolist() == [[2, True], [1, False]]
        assert comparison.methods["pilot_trainings"].tolist() == [14, 0, 0]
        methods = comparison.methods[["method", "lead", "whole_pool_budget", "matches_whole_pool"]]
        assert methods.to_numpy().tolist()[:2] == [["ours", 0, 150, True], ["random", 3.5, 200, False]]
        assert (comparison.base, comparison.whole_pool) == (sign * 80, sign * 85)


def test_the_interval_is_the_paired_t_interval_and_drives_widen_it():
    random, ours = [81.0, 85.0, 83.0], [82.0, 86.4, 83.9]
    rows = [
        (name, 10, s, seed)
        for name, own in (("random", random), ("ours", ours))
        for seed, s in enumerate(own)
    ]
    table = results(("base", 0, 80, 0), *rows[::-1])
    cell = dm.compare(results=table).table.iloc[0]
    assert (cell["low"], cell["high"]) == pytest.approx(ttest_rel(ours, random).confidence_interval(0.9))
    assert (cell["score"], cell["deviation"]) == pytest.approx((np.mean(ours), np.std(ours, ddof=1)))

    is_ours = table["method"] == "ours"
    drives = [
        table.assign(drive_id=d, scenes=n, score=table["score"] + more * is_ours)
        for d, n, more in ((0, 1, 6), (1, 3, -2))
    ]
    wider = dm.compare(results=pd.concat(drives)).table.iloc[0]
    assert wider["over_random"] == pytest.approx(cell["over_random"]) and wider["low"] < 0 < cell["low"]


def test_each_partition_and_seed_is_set_against_its_own_base_and_random():
    rows = [
        ("base", 0, 72),
        ("random", 10, 73),
        ("M", 10, 75),
        ("base", 0, 84),
        ("random", 10, 85),
        ("M", 10, 86),
    ]
    table = dm.compare(results=results(*rows).assign(domains=list("AAABBB"))).table
    assert table.query("method == 'M'")["brmr"].tolist() == pytest.approx([1 / 3, 1 / 2])
    unfinished = dm.compare(results=results(*rows).assign(seed=list("000111"))[:-1]).table.iloc[0]
    assert (unfinished["over_random"], unfinished["brmr"]) == pytest.approx((2, 1 / 3))
    unpaired = dm.compare(results=results(*rows[:3]).assign(seed=[0, 0, 7], pilot_steps=["", "0", "1,400"]))
    assert unpaired.table.iloc[0][["method", "over_random"]].tolist() == ["M", 2]
    assert unpaired.table["low"].isna().all() and unpaired.methods["pilot_steps"][0] == 1400


def test_the_command_reads_a_spreadsheets_file_and_spares_other_files(run, tmp_path):
    file = tmp_path / "results.csv"
    file.write_text(
        "\ufeffMethod;Clips;EPDMS\r\nbase;0;80,0\r\nRandom;1 000;81,0\r\n=ours;1 000;84,0\r\n", "utf-8"
    )
    assert "0.25" in run("compare", "--results", file, "-o", tmp_path).stdout
    assert run("compare", "--results", file, "-o", tmp_path, "--json").json["table"][0]["low"] is None
    assert dm.read_table(tmp_path / "comparison.csv", "comparison")["method"].tolist() == ["=ours", "random"]
    (tmp_path / "comparison.json").unlink()
    assert "from something else" in run("compare", "--results", file, "-o", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("random", 10, 81, 0)], "no score for the base model"),
        ([("base", 0, 80, 0), ("ours", 10, 81, 0)], "no method 'random'"),
        ([("base", 0, 80, 0), ("random", 10, 81, 0), ("random", 10, 82, 0)], "several rows for 'random'"),
        ([("base", 0, 80, 0), (None, 10, 81, 0)], "no method in 1 row"),
    ],
)
def test_results_that_cannot_be_compared_are_refused(rows, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.compare(results=results(*rows))


def test_a_loss_gives_the_same_comparison_and_its_results_remember_that_it_is_one(tmp_path):
    clips, scores = domains(a=150, b=150)
    ease = scores.set_index("clip_id")["score"].rank(pct=True)

    def score(clips, eval_clips):
        return np.tanh((1 - ease[clips["clip_id"]]).sum() / 30) + ease[eval_clips["clip_id"]]

    design = {"methods": ["default"], "budgets": 20, "seeds": 0}
    gain = dm.compare(clips, tmp_path / "score", trainer=score, **design)
    loss = dm.compare(
        clips,
        tmp_path / "loss",
        trainer=lambda clips, eval_clips: 2 - score(clips, eval_clips),
        lower_is_better=True,
        **design,
    )
    assert gain.table["over_random"][0] > 0 and "not the noise of training" in repr(gain)
    for other in (loss, dm.compare(results=tmp_path / "loss/results.csv")):
        for name in ("over_random", "brmr"):
            assert other.table[name].tolist() == pytest.approx(gain.table[name].tolist())


def test_results_that_look_like_losses_or_contradict_the_option_are_noticed(caplog):
    table = results(("base", 0, 5), ("random", 10, 4), ("mine", 10, 3))
    assert dm.compare(results=table.assign(lower_is_better="TRUE")).methods["method"][0] == "mine"
    assert not caplog.text
    dm.compare(results=table)
    assert "If they are losses" in caplog.text
    for stated in ([True, False, True], "maybe", False):
        with pytest.raises(dm.InputError, match="lower_is_better"):
            dm.compare(results=table.assign(lower_is_better=stated), lower_is_better=True)
