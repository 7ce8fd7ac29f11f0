"""Hard clips first, without near-duplicates, and the baselines' orders."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from made_up import captions, exact_pilots
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

import drivemosaic as dm
from drivemosaic.selection.methods.baselines import farthest_first
from drivemosaic.selection.methods.method import METHODS
from drivemosaic.selection.ranking.difficulty import to_difficulty

select_hardest = partial(dm.select, ranking="hardest")


def repeated_scenes(scenes=60, copies=5, width=16):
    """Each scene is recorded several times. The lower its number, the harder it is."""
    random, scene = np.random.default_rng(0), np.repeat(np.arange(scenes), copies)
    clips = pd.DataFrame({"clip_id": [f"{n:05d}" for n in range(len(scene))], "scene": scene})
    features = random.normal(size=(scenes, width))[scene] + random.normal(0, 0.03, (len(scene), width))
    scores = clips[["clip_id"]].assign(
        score=(scene + random.random(len(scene))) / scenes,
        entropy=random.random(len(scene)),
        features=list(features),
    )
    return clips.assign(domain=np.where(scene % 2, "odd", "even")), scores


@pytest.mark.parametrize("scenes", [60, 1200])
def test_the_default_takes_each_hard_scene_once_where_the_paper_takes_its_copies(scenes):
    clips, scores = repeated_scenes(scenes)
    budget = scenes // 3
    picked = select_hardest(clips, budget, scores=scores).table
    assert picked["scene"].is_unique and picked["scene"].max() < 1.2 * budget
    assert list(picked) == ["clip_id", "domain", "rank", "score", "scene"]
    assert dm.select(clips, budget, scores=scores, method="paper").table["scene"].nunique() == budget / 5
    percent = scores.assign(score=100 * scores["score"])[::-1]
    assert select_hardest(clips[::-1], 9, scores=percent).table["clip_id"].equals(picked["clip_id"][:9])


def test_clips_are_alike_if_they_fail_alike():
    """a and b fail at one place and part afterwards. c shares only an easy scene with a."""
    places = dict(zip("pqrst", 10 * np.eye(5), strict=True))
    scenes = [("a", "p", 0), ("a", "q", 1), ("b", "p", 0.1), ("b", "r", 1), ("c", "s", 0.4), ("c", "q", 1)]
    rows = pd.DataFrame(scenes, columns=["clip_id", "features", "score"]).assign(token=list("123456"))
    rows["features"] = rows["features"].map(places)
    picked = select_hardest(pd.DataFrame({"clip_id": list("abc"), "domain": "all"}), 3, scores=rows).table
    assert picked["clip_id"].tolist() == list("acb")


def test_a_parked_car_that_fills_many_blocks_is_picked_once():
    clips, scores = repeated_scenes(3000, copies=2)
    features = np.stack(scores["features"])
    features[:3000] = features[0] + 0.01 * features[:3000]
    picked = select_hardest(
        clips.assign(domain="all"), 20, scores=scores.assign(features=list(features))
    ).table
    assert (picked["scene"] < 1500).sum() == 1


def test_captions_tell_near_duplicates_where_there_are_no_features():
    clips, scores = repeated_scenes()
    random = np.random.default_rng(0)
    words = random.integers(0, 500, (60, 16))[clips["scene"]]
    words[:, 0] = random.integers(0, 500, len(words))
    clips["caption"] = [f"A road with {' '.join(f'w{word}' for word in own)}." for own in words]
    picked = select_hardest(clips, 20, scores=scores.drop(columns="features")).table
    assert picked["scene"].is_unique and picked["scene"].max() < 24


def test_the_difficulty_of_unscored_clips_is_predicted_from_their_captions(caplog):
    caplog.set_level("INFO")
    clips = captions(each=100).assign(domain="all")
    hard_words = clips["caption"].str.count("glare|moon|wipers|spray|ramp|toll|crowd|carts")
    scores = clips[["clip_id"]].assign(score=1 - 0.4 * hard_words)[::2]
    selection = select_hardest(clips, 12, scores=scores, exclude=scores[:20])
    assert hard_words[clips["clip_id"].isin(selection.table["clip_id"])].min() == 2
    assert selection.table["score"].isna().any()
    assert selection.rank_correlation > 0.8 and "held-out rank correlation" in caplog.text
    unrelated = scores.assign(score=np.random.default_rng(1).random(200))
    assert abs(dm.select(clips, 12, scores=unrelated).to_dict()["rank_correlation"]) < 0.25


def test_and_from_the_features_of_rows_without_a_score():
    clips, scores = repeated_scenes(800, copies=1, width=8)
    truth = -np.abs(np.stack(scores["features"])[:, 0])
    scores["score"] = np.where(clips["scene"] % 2, truth, np.nan)
    selection = select_hardest(clips.assign(domain="all"), 800, scores=scores)
    unscored = selection.table[selection.table["score"].isna()]
    assert selection.rank_correlation > 0.8
    assert spearmanr(unscored["rank"], truth[unscored["scene"]]).statistic > 0.6


def test_select_ranks_as_its_pilots_did_without_being_given_the_scores_again(tmp_path):
    clips, scores = repeated_scenes()
    pilots = dm.pilot(clips, tmp_path, scores=scores, sizes=[4, 10], ranking="hardest")
    assert pilots.clip_lists["odd-10-seed0"]["scene"].is_unique
    pilots.table.assign(score=[0, 1, 2, 1, 2, 2, 2, 3, 3, 2, 2]).to_csv(tmp_path / "pilots.csv")
    for given in (None, scores, scores.drop(columns="features")):
        picked = dm.select(clips, 24, pilots=tmp_path, scores=given).table.query("domain == 'odd'")
        assert picked["clip_id"][:10].tolist() == pilots.clip_lists["odd-10-seed0"]["clip_id"].tolist()
    assert (
        dm.pilot(clips, scores=scores, sizes=[4, 10], method="paper")
        .clip_lists["odd-10-seed0"]["scene"]
        .nunique()
        == 2
    )


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_distinct_pool_clips_in_one_order_from_token_rows(method, tmp_path):
    clips, scores = repeated_scenes()
    clips["tokens"] = [[f"{clip}a", f"{clip}b"] for clip in clips["clip_id"]]
    rows = pd.concat([scores.assign(token=scores["clip_id"] + end) for end in "ab"]).drop(columns="clip_id")
    dm.write_table(rows, tmp_path / "scores.csv")
    splits = clips[["clip_id"]].assign(split=np.where(clips["scene"] < 5, "base", "pool"))
    large = dm.select(clips, 275, scores=scores, splits=splits, method=method).table
    assert sorted(large["clip_id"]) == clips["clip_id"][25:].tolist()
    small = dm.select(clips[::-1], 30, scores=tmp_path / "scores.csv", splits=splits, method=method).table
    assert small["clip_id"].equals(large["clip_id"][:30])


def test_random_follows_its_seed_balanced_is_even_and_uncertainty_needs_no_score():
    clips, scores = repeated_scenes()
    clips["domain"] = np.where(clips["scene"] < 6, "rare", "common")
    first, second = (dm.select(clips, 50, method="random", seed=seed) for seed in (0, 1))
    assert first.allocation["rare"] < 12 and len(first.table.merge(second.table, on="clip_id")) < 20
    assert dm.select(clips, 50, method="balanced").allocation == {"common": 25, "rare": 25}
    picked = dm.select(clips, 9, scores=scores[["clip_id", "entropy"]], method="uncertainty").table
    assert picked["clip_id"].tolist() == scores.nlargest(9, "entropy")["clip_id"].tolist()
    for method, cause in (("uncertainty", "entropy"), ("coreset", "features"), ("chameleon", "features")):
        with pytest.raises(dm.InputError, match=f"`method='{method}'` needs `scores=` with.*{cause}"):
            dm.select(clips, 9, scores=scores[["clip_id", "score"]], method=method)


def test_coreset_is_exactly_farthest_first():
    points = np.random.default_rng(0).normal(5, 1, (3000, 6))
    far, expected = cdist(points[20:], points[:20]).min(axis=1), []
    for _ in range(1500):
        expected.append(far.argmax())
        far = np.minimum(far, cdist(points[20:], points[20:][expected[-1:]])[:, 0])
    assert farthest_first(points[20:], points[:20], 1500).tolist() == expected
    assert sorted(farthest_first(np.ones((1100, 2)), points[:0, :2], 1100)) == list(range(1100))


def test_coreset_starts_from_base_clips_that_have_no_domain():
    clips, scores = repeated_scenes()
    splits = clips[["clip_id"]].assign(
        split=np.where((clips.index % 5 == 0) & (clips["scene"] >= 8), "base", "pool")
    )
    picked = dm.select(
        clips[splits["split"] == "pool"], 8, scores=scores, splits=splits, method="coreset"
    ).table
    assert sorted(picked["scene"]) == list(range(8))


def test_chameleon_shares_by_ridge_leverage():
    means = np.array([[9.0, 0, 0], [0, 3, 0], [0, 2, 1], [0, 2, 2]])
    clips = pd.DataFrame({"clip_id": range(4000), "domain": np.arange(4000) % 4})
    scores = clips[["clip_id"]].assign(features=list(means[clips["domain"]]))
    kernel = (means - means.mean(axis=0)) @ (means - means.mean(axis=0)).T
    leverage = np.diag(kernel @ np.linalg.inv(kernel + 4 * 10 * np.eye(4)))
    weights = np.exp(leverage / leverage.sum() / 0.2)
    allocation = dm.select(clips, 1000, scores=scores, method="chameleon").allocation
    assert list(allocation.values()) == pytest.approx(1000 * weights / weights.sum(), abs=1)


@pytest.mark.parametrize("wild", [-999, 999])
def test_a_wild_score_or_a_column_in_other_units_does_not_spoil_the_ranking(wild):
    clips, scores = repeated_scenes(200, width=32)
    speeds = np.random.default_rng(1).uniform(0, 100, len(clips))
    scores["features"] = list(np.column_stack([np.stack(scores["features"]), speeds]))
    scores.loc[500, "score"] = wild
    scenes = select_hardest(clips, 30, scores=scores).table["scene"]
    assert scenes.nunique() >= 27 and (scenes < 60).sum() >= 28


def test_features_vary_the_clips_without_any_score():
    clips, scores = repeated_scenes()
    assert dm.select(clips.assign(features=scores["features"]), 60).table["scene"].is_unique
    assert dm.select(clips, 60, scores=scores[["clip_id", "features"]]).table["scene"].is_unique


def test_captions_without_spaces_tell_near_duplicates_too():
    clips, scores = repeated_scenes()
    characters = np.random.default_rng(0).integers(0x4E00, 0x5200, (60, 24))[clips["scene"]]
    clips["caption"] = ["".join(map(chr, [*own, 0x5300 + n])) for n, own in enumerate(characters)]
    assert dm.select(clips, 20, scores=scores.drop(columns="features")).table["scene"].is_unique


def test_a_folder_notices_new_scores_keeps_its_features_and_pilots_a_new_domain(tmp_path):
    clips, scores = repeated_scenes()
    first = dm.pilot(clips[:250], tmp_path, scores=scores[:200], sizes=[4, 10]).clip_lists["odd-10-seed0"]
    with pytest.raises(dm.InputError, match="rank the clips differently"):
        dm.pilot(clips, tmp_path, scores=scores, seeds=[1])
    reversed_features = scores[:200].assign(features=scores["features"][::-1].to_numpy()[:200])
    again = dm.pilot(clips[:250], tmp_path, scores=reversed_features, seeds=[1]).clip_lists["odd-10-seed1"]
    assert again["clip_id"].equals(first["clip_id"])
    grown = dm.pilot(clips.assign(domain=clips["domain"].mask(clips.index >= 250, "new")), tmp_path)
    assert grown.table.query("domain == 'new'")["clips"].tolist() == [4, 4, 10, 10]


def twin_domains(scenes=300):
    """Each scene of `kept` has a slightly harder copy in `other`, but for the easier half."""
    clips, scores = repeated_scenes(scenes, copies=2)
    clips["domain"] = np.where(clips.index % 2, "kept", "other")
    scores["score"] = (clips["scene"] + clips.index % 2 / 2) / scenes
    wanted = (clips["domain"] == "kept") | (clips["scene"] < scenes / 2)
    return clips[wanted], scores[wanted]


@pytest.mark.parametrize("scenes", [300, 9000])
@pytest.mark.parametrize(
    "options",
    [
        {"caps": {"other": 0}},
        {"floors": {"kept": 40}},
        {"pilots": exact_pilots({"kept": (3, 50), "other": (-2, 20)})},
        {"pilots": exact_pilots({"kept": (9, 500), "other": (0, 1)})},
    ],
)
def test_a_copy_that_is_not_picked_costs_a_clip_nothing(scenes, options):
    clips, scores = twin_domains(scenes)
    picked = select_hardest(clips, 40, scores=scores, **options).table
    assert set(picked["domain"]) == {"kept"} and picked["scene"].max() < scenes / 4
    assert picked["scene"].median() < 25 + scenes / 60


def test_a_pilot_is_ranked_by_its_own_picks_only():
    clips, scores = twin_domains()
    lists = dm.pilot(clips, scores=scores, sizes=[10, 30], ranking="hardest").clip_lists
    assert lists["kept-30-seed0"]["scene"].max() < 40 and lists["other-30-seed0"]["scene"].max() < 40
    alone = select_hardest(clips, 30, scores=scores, caps={"other": 0}).table
    assert alone.equals(lists["kept-30-seed0"]) and alone[:10].equals(lists["kept-10-seed0"])
    assert (
        lists["mixed-hardest-seed0"]["scene"].is_unique and lists["mixed-hardest-seed0"]["scene"].max() < 75
    )


def test_a_capped_domain_takes_only_the_scenes_that_it_picks():
    clips, scores = twin_domains()
    picked = select_hardest(clips, 60, scores=scores, caps={"other": 10}).table
    assert picked["scene"].is_unique and picked["scene"].max() < 75


def test_each_pick_is_the_best_of_its_domain_after_the_picks_before_it():
    random = np.random.default_rng(0)
    points, score = random.normal(size=(300, 3)), random.random(300)
    clips = pd.DataFrame({"clip_id": np.arange(300).astype(str), "domain": random.choice(list("abc"), 300)})
    scores = clips[["clip_id"]].assign(score=score, features=list(points))
    picked = select_hardest(clips, 120, scores=scores, floors={"b": 30}, caps={"c": 9}).table
    similarity = (1 - cdist(points, points, "sqeuclidean") / (0.5 * points.var(axis=0).sum())).clip(0) ** 2
    difficulty = to_difficulty(score)
    alone, redundancy = difficulty * np.sqrt(similarity @ difficulty), np.ones(300)
    for clip in picked["clip_id"].astype(int):
        gain = np.where(clips["domain"] == clips["domain"][clip], alone / redundancy**2, 0)
        assert gain[clip] == pytest.approx(gain.max(), rel=1e-3)
        alone[clip], redundancy = 0, redundancy + similarity[clip] / (1.001 - similarity[clip])


def test_a_long_selection_has_few_copies_and_starts_with_every_shorter_one():
    clips, scores = repeated_scenes(6000, copies=3)
    clips["domain"] = clips.index % 3
    scores.loc[::50, "features"], scores.loc[::500, "score"] = None, np.nan
    whole = dm.select(clips, len(clips), scores=scores).table
    assert whole["clip_id"].is_unique and whole["scene"][:3000].nunique() > 2800
    for budget in (700, 2049, 9000):
        assert dm.select(clips[::-1], budget, scores=scores[::-1]).table.equals(whole[:budget])


@pytest.mark.parametrize(("piloted", "method"), [("default", "paper"), ("paper", "default")])
def test_select_ranks_by_its_own_method_and_says_how_the_pilots_differ(piloted, method, run, tmp_path):
    clips, scores = repeated_scenes()
    clips["embedding"] = scores.pop("features")
    pilots = dm.pilot(clips, tmp_path / "pilots", scores=scores, sizes=[4, 10], method=piloted)
    pilots.table["score"] = 80 + pilots.table["clips"] ** 0.5 / 10
    pilots.table.to_csv(tmp_path / "pilots/pilots.csv")
    ranking = "hardest" if method == "default" else None
    expected = dm.select(clips, 20, scores=scores, method=method, ranking=ranking)
    for given in (None, scores):
        selection = dm.select(clips, 20, pilots=pilots, scores=given, method=method)
        assert set(selection.table["clip_id"]) == set(expected.table["clip_id"])
        assert selection.table["scene"].is_unique == (method == "default")
        assert f"the pilots took {pilots.rule}." in repr(selection)
    assert "the pilots took" not in repr(dm.select(clips, 20, pilots=pilots, method=piloted))

    dm.write_table(clips, tmp_path / "domains.parquet")
    inputs = tmp_path / "domains.parquet", "--pilots", tmp_path / "pilots", "--method", method
    command = "select", *inputs, "--budget", 20, "-o", tmp_path / "picked.csv"
    assert f"The method {method} took {expected.ranking}, but the pilots" in run(*command).stdout
    printed = run(*command, "--json").json
    assert (printed["ranking"], printed["pilot_ranking"]) == (expected.ranking, str(pilots.rule))
