"""The pilots test the ranking, and the default is safe without them."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains, exact_pilots

import drivemosaic as dm
from drivemosaic.tables.epdms import FRAME_SUB_SCORES

CLIPS, SCORES = domains(a=600, b=500, c=400, d=300, e=200, f=100)
SCORES = SCORES.assign(score=np.random.default_rng(0).permutation(len(SCORES)) / len(SCORES))
EPDMS = SCORES.assign(**dict.fromkeys(FRAME_SUB_SCORES, 0.25))
SCORE_OF = SCORES.set_index("clip_id")["score"]
WORTHS = {
    "hardest": lambda score: 4 * (score < 0.15) + 0.5,
    "random": lambda score: np.where(score < 0.15, -3, 0.5) + 5 * (score > 0.75),
    "blend": lambda score: np.select([score < 0.1, score < 0.6], [-1, 3], -1),
}
"""What a clip adds, by its score, in three worlds that each favour one ranking."""


def true_gain(clips, world):
    total = WORTHS[world](SCORE_OF[clips["clip_id"]].to_numpy()).sum()
    return 0.002 * total / np.sqrt(max(len(clips), 1))


def finished_pilots(world, scores=SCORES, noise=0.001, **options):
    pilots, random = dm.pilot(CLIPS, scores=scores, **options), np.random.default_rng(1)
    results = {
        run: true_gain(own, world) + random.normal(0.6, noise) for run, own in pilots.clip_lists.items()
    }
    pilots.table["score"] = pilots.table["run"].map(results)
    return pilots


@pytest.mark.parametrize("scores", [SCORES, EPDMS], ids=["another score", "EPDMS"])
@pytest.mark.parametrize("world", WORTHS)
def test_one_pass_of_pilots_finds_the_ranking_that_gains_most(world, scores):
    selection = dm.select(CLIPS, 200, pilots=finished_pilots(world, scores, budget=200))
    assert selection.ranking_name == world
    assert f"Ranking: {world}, because controls of 200 clips gained: {world} +" in repr(selection)
    gain, random = true_gain(selection.table, world), true_gain(CLIPS[:2000], world) / 10**0.5
    assert selection.gain.low < gain < selection.gain.high
    assert selection.gain_over_random.mean == pytest.approx(gain - random, abs=0.3 * gain)


@pytest.mark.parametrize("columns", [["run", "domain", "clips", "seed", "score"], None])
def test_scores_typed_into_the_table_get_the_same_protection(columns, run, tmp_path):
    table = finished_pilots("random", EPDMS, output=tmp_path / "pilots").table
    table.filter(columns or table.columns).to_csv(tmp_path / "pilots/pilots.csv", index=False)
    dm.write_table(CLIPS, tmp_path / "clips.csv")
    command = "select", tmp_path / "clips.csv", "--pilots", tmp_path / "pilots", "--budget", 300
    result = run(*command, "-o", tmp_path / "picked.csv", "--json").json
    assert result["ranking_name"] == "random" and result["gain"]["mean"] > 0 and not result["harm"]
    assert result["controls"]["hardest"] < 0 < result["controls"]["random"]
    assert result["allocation"] == {"a": 86, "b": 71, "c": 57, "d": 43, "e": 29, "f": 14}

    printed = run(*command, "-o", tmp_path / "forced.csv", "--ranking", "hardest", "--floor", 50).stdout
    assert printed.startswith("These clips are forecast to lower the score.")


def test_a_loss_reverses_the_controls():
    losses = SCORES.assign(score=1 - SCORES["score"])
    pilots = finished_pilots("hardest", losses, lower_is_better=True)
    pilots.table["score"] = 2 - pilots.table["score"]
    selection = dm.select(CLIPS, 100, pilots=pilots)
    assert selection.ranking_name == "hardest" and selection.gain_over_random.low > 0


def test_noise_alone_seldom_overturns_hardest_first_for_epdms():
    pilots, random, chosen = finished_pilots("hardest", EPDMS), np.random.default_rng(0), []
    for _ in range(10):
        means = {
            "base-seed0": 0.8,
            "mixed-seed0": 0.86,
            "mixed-blend-seed0": 0.845,
            "mixed-random-seed0": 0.84,
        }
        scores = {run: random.normal(mean, 0.01) for run, mean in means.items()}
        pilots.table["score"] = pilots.table["run"].map(scores)
        chosen.append(dm.select(CLIPS, 50, pilots=pilots).ranking_name)
    assert chosen.count("hardest") >= 9


def test_without_pilots_only_epdms_is_ranked_hardest_first():
    for scores, column in ((EPDMS, "score"), (SCORES.rename(columns={"score": "EPDMS"}), "EPDMS")):
        selection = dm.select(CLIPS, 120, scores=scores, score_column=column)
        assert selection.ranking_name == "hardest" and selection.table["score"].mean() < 0.1
    assert (
        dm.select(CLIPS, 9, scores=EPDMS.assign(loss=SCORES["score"]), score_column="loss").ranking_name
        == "blend"
    )


@pytest.mark.parametrize("budget", [200, 600])
def test_the_blend_leans_to_hard_clips_but_takes_no_more_of_the_hardest_than_random_does(budget):
    picked = dm.select(CLIPS.assign(domain="all"), budget, scores=SCORES).table["score"]
    assert 0.38 < picked.mean() < 0.47
    assert (picked < 0.1).mean() <= 0.1 and (picked > 0.7).mean() > 0.1


@pytest.mark.parametrize("ranking", ["hardest", "blend", "varied", "random"])
def test_each_ranking_gives_prefixes_whatever_the_row_order(ranking):
    large = dm.select(CLIPS, 300, scores=SCORES, ranking=ranking).table
    assert dm.select(CLIPS[::-1], 40, scores=SCORES[::-1], ranking=ranking).table.equals(large[:40])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranking": "hard", "scores": SCORES}, "no ranking 'hard'. Choose hardest, blend"),
        ({"ranking": "hardest"}, "needs `scores=`"),
        ({"ranking": "blend", "method": "paper", "scores": SCORES}, "ranking of its own"),
    ],
)
def test_a_ranking_that_cannot_be_had_is_refused(options, message):
    for call in (lambda: dm.select(CLIPS, 9, **options), lambda: dm.pilot(CLIPS, **options)):
        with pytest.raises(dm.InputError, match=message):
            call()


def test_six_domains_take_fourteen_trainings_whose_sizes_follow_the_pool_and_the_budget():
    def clips_added(**options):
        return dm.pilot(CLIPS, scores=SCORES, **options).summary().set_index("run")["clips"]

    added = clips_added(budget=150)
    assert len(added) == 14 and added.filter(like="mixed").tolist() == [150] * 3
    assert added.filter(regex="^[af]-").to_dict() == {"a-20-seed0": 20, "a-50-seed0": 50, "f-50-seed0": 50}
    assert clips_added().filter(regex="^a-|mixed-seed").tolist() == [46, 116, 525]
    assert len(clips_added(sizes=[10, 25])) == 14


def test_the_small_pilots_that_made_way_for_controls_are_added_only_when_asked_for(tmp_path):
    counts = [
        len(dm.pilot(CLIPS, tmp_path, scores=SCORES, sizes=n).clip_lists) for n in ([10, 25], [25, 10], 10)
    ]
    assert counts == [14, 14, 16]


def test_the_published_method_selects_from_the_default_pilots_of_six_domains(caplog):
    pilots = dm.pilot(CLIPS, scores=SCORES, budget=150)
    heights = pilots.table["domain"].map({"f": 0.2}).fillna(0.1)
    pilots.table["score"] = 0.5 + heights * -np.expm1(-pilots.table["clips"] / 40)
    pilots.table.loc[pilots.table["run"].str.startswith("mixed"), "score"] = 0.7
    curve = dm.select(CLIPS, 150, pilots=pilots, method="paper").to_dict()["curves"]["f"]
    assert curve == pytest.approx({"a": 0.2, "tau": 40}, rel=1e-3) and "'e', 'f' have one size" in caplog.text


def test_when_every_pilot_loses_that_is_said_first(run, tmp_path):
    dm.write_table(CLIPS.query("domain < 'c'"), tmp_path / "clips.csv")
    dm.write_table(exact_pilots({"a": (-2, 20), "b": (-5, 30)}), tmp_path / "pilots.csv")
    inputs = tmp_path / "clips.csv", "--pilots", tmp_path / "pilots.csv"
    printed = run("select", *inputs, "--budget", 500, "-o", tmp_path / "picked.csv")
    assert printed.stdout.startswith("Every pilot lost to the base model")


def test_hardest_clips_that_all_lost_are_not_picked_even_without_controls():
    clips, pilots = CLIPS.query("domain < 'c'"), exact_pilots({"a": (-2, 20), "b": (-2, 20)})
    selection = dm.select(clips, 300, pilots=pilots, scores=EPDMS)
    assert selection.ranking_name == "random" and selection.table["score"].mean() > 0.4


def test_domains_that_the_pilots_cannot_tell_apart_share_evenly():
    pilots = exact_pilots(dict.fromkeys("abcdef", (1, 20)))
    pilots["score"] += np.random.default_rng(1).normal(0, 0.3, len(pilots))
    selection = dm.select(CLIPS, 120, pilots=pilots)
    assert set(selection.allocation.values()) == {20} and "split as without pilots" in repr(selection)


def test_the_domains_pilots_can_be_ranked_anew_until_one_has_a_score(tmp_path):
    first = dm.pilot(CLIPS, tmp_path, scores=SCORES)
    second = dm.pilot(CLIPS, tmp_path, ranking="hardest")
    assert second.table["run"].equals(first.table["run"].astype("str"))
    assert pd.read_csv(tmp_path / "a-46-seed0/clips.csv")["score"].max() < 0.15
    assert second.clip_lists["mixed-seed0"]["clip_id"].equals(first.clip_lists["mixed-seed0"]["clip_id"])
    (tmp_path / "a-46-seed0/result.txt").write_text("0.7")
    with pytest.raises(dm.InputError, match="some have run"):
        dm.pilot(CLIPS, tmp_path, ranking="random")


@pytest.mark.parametrize(("noise", "advice"), [(0.0001, "would hardly improve"), (0.5, "Next, run")])
def test_pilot_says_whether_more_pilots_would_change_the_selection(noise, advice, tmp_path):
    pilots, random = dm.pilot(CLIPS, tmp_path, sizes=[4, 10]), np.random.default_rng(0)
    for name, clips in pilots.clip_lists.items():
        counts = clips["domain"].value_counts()
        gain = np.sqrt(counts[counts.index == "a"]).sum() if noise < 0.1 else np.sqrt(counts).sum()
        (tmp_path / name / "result.txt").write_text(str(random.normal(50 + gain, noise)))
    assert advice in dm.pilot(CLIPS, tmp_path, budget=400).advice[-1]


def test_domains_that_need_one_another_keep_their_mixture_and_the_control_anchors_the_forecast():
    """Alone, a domain only pulls the model its own way."""
    pilots = dm.pilot(CLIPS, budget=300)
    alone = dict(zip("abcdef", (0.02, 0.01, 0.0, -0.01, -0.02, -0.02), strict=True))
    table = pilots.table
    table["score"] = 0.6 + table["domain"].map(alone).fillna(0) * np.sqrt(table["clips"] / 100)
    table.loc[table["run"].str.startswith("mixed"), "score"] = 0.72
    selection = dm.select(CLIPS, 300, pilots=pilots, ranking="varied")
    assert set(selection.allocation.values()) == {50} and "more together" in repr(selection)
    assert selection.gain.low < 0.12 < selection.gain.high


@pytest.mark.parametrize("typo", [7.19, 71.9])
def test_a_mistyped_control_is_refused_by_its_ranking(typo):
    pilots = finished_pilots("random")
    pilots.table.loc[pilots.table["run"] == "mixed-hardest-seed0", "score"] = typo
    with pytest.raises(dm.InputError, match=r"mixed \(hardest\)"):
        dm.select(CLIPS, 100, pilots=pilots)


def test_by_hand_pilot_names_the_winner_before_the_domains_pilots_are_trained(tmp_path):
    table = finished_pilots("random", EPDMS, output=tmp_path).table
    assert not dm.pilot(CLIPS, tmp_path).advice
    table.assign(score=table["score"].where(table["run"].str.match("base|mixed"))).to_csv(
        tmp_path / "pilots.csv"
    )
    assert "`ranking='random'`" in dm.pilot(CLIPS, tmp_path).advice[0]


def test_a_folder_without_controls_turns_from_harm_and_can_be_given_controls(tmp_path):
    table = finished_pilots("random", EPDMS, output=tmp_path).table
    table = table[~table["run"].str.match("mixed-[br]")].drop(columns="ranking")
    table.loc[table["run"].str.startswith("f-"), "score"] = 0.61
    table.to_csv(tmp_path / "pilots.csv")
    selection = dm.select(CLIPS, 210, pilots=tmp_path)
    assert selection.ranking_name == "random" and selection.allocation["a"] == 60
    assert repr(selection).startswith("The pilots lost to the base model: the hardest clips lower the score.")
    added = dm.pilot(CLIPS, tmp_path, budget=210).summary().query("score.isna()")
    assert added["clips"].tolist() == [210] * 3


def test_the_advice_passes_on_the_share_of_domains_that_run_out(tmp_path):
    clips = domains(a=900, b=30, c=30)[0]
    for name, added in dm.pilot(clips, tmp_path, sizes=[12, 30], budget=600).clip_lists.items():
        (tmp_path / name / "result.txt").write_text(str(0.5 + 0.005 * len(added) ** 0.5))
    assert dm.select(clips, 600, pilots=tmp_path).allocation == {"a": 540, "b": 30, "c": 30}
    assert "would hardly improve" in dm.pilot(clips, tmp_path).advice[-1]


def test_a_ranking_that_cannot_be_used_without_scores_is_not_the_one_forecast():
    table = finished_pilots("hardest").table[["domain", "clips", "score", "ranking"]]
    table = table.assign(run=pd.factorize(table["score"])[0])
    assert dm.select(CLIPS, 100, pilots=table, scores=SCORES).gain_over_random.low > 0
    selection = dm.select(CLIPS, 100, pilots=table)
    assert selection.ranking_name == "varied" and selection.gain_over_random is None


def test_seeds_that_train_on_the_same_clips_do_not_average_out_the_luck_of_those_clips(tmp_path):
    """The trainer ignores its seed, so three seeds know no more than one."""
    luck = pd.Series(np.random.default_rng(0).normal(0, 0.02, len(CLIPS)), CLIPS["clip_id"])

    def train(clips):
        return 0.6 + (0.005 * len(clips) + luck[clips["clip_id"]].sum()) / max(len(clips), 1) ** 0.5

    def widths(pilots):
        selection = dm.select(CLIPS, 150, pilots=pilots, ranking="blend")
        return [each.high - each.low for each in (selection.gain, selection.gain_over_random)]

    one, three = (
        dm.pilot(CLIPS, tmp_path, scores=SCORES, budget=150, ranking="blend", seeds=seeds, trainer=train)
        for seeds in ([0], [0, 1, 2])
    )
    assert widths(three) == pytest.approx(widths(one), rel=0.25)
    assert "nother seed" in " ".join(one.advice) and "nother seed" not in " ".join(three.advice)


def test_pilot_says_when_the_controls_cannot_follow_the_budget(run, tmp_path):
    dm.write_table(CLIPS, tmp_path / "clips.csv")
    command = "pilot", tmp_path / "clips.csv", "-o", tmp_path / "pilots", "--budget"
    assert "above the pool's 2,100 clips" in run(*command, 4000).stderr
    assert "Kept the controls of 1,050 clips" in run(*command, 200).stderr


@pytest.mark.parametrize(("column", "is_loss"), [("val_loss", True), ("minADE_6", True), ("grade", False)])
def test_a_column_that_is_named_like_a_loss_gets_a_warning(column, is_loss, caplog):
    options = {"scores": SCORES.rename(columns={"score": column}), "score_column": column}
    dm.select(CLIPS, 9, lower_is_better=True, **options)
    assert "For a loss" not in caplog.text
    dm.select(CLIPS, 9, **options)
    assert ("For a loss" in caplog.text) == is_loss


def test_curves_that_follow_a_weighted_sub_score_are_not_said_to_be_alike(tmp_path):
    clips, pilots = CLIPS.query("domain < 'c'"), exact_pilots(dict.fromkeys("ab", (1, 20)))
    pilots["lane_keeping"] = exact_pilots({"a": (5, 20), "b": (0.1, 20)})["score"]
    selection = dm.select(clips, 50, pilots=pilots, weights={"lane_keeping": 1})
    assert selection.allocation["a"] > 35 and "cannot tell" not in repr(selection)
    dm.write_table(selection.table, tmp_path / "picked.csv")
    assert dm.forecast(pilots, tmp_path / "picked.csv")["score"] == selection.gain
