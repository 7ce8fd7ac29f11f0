"""The default recipe follows what is in the scene, and says how stable it is."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from made_up import captions
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, f1_score, silhouette_score

import drivemosaic as dm
from drivemosaic.clustering.model.kmeans import fit_k_means, nearest_centre
from drivemosaic.clustering.model.stability import measure_stability

THINGS = ["church", "fence", "hedge", "postbox", "bench", "kiosk", "statue", "fountain", "billboard", "gate"]
OPENINGS = [
    "The video depicts a street scene with various objects and actions, a lively vignette of daily routine.",
    "The footage captures a series of scenes. Initially the camera pans, then transitions, showcasing it.",
]


def scenes(*parts, count=400):
    """Each caption has one sentence of each part, whose number is in the column `part0`, `part1`, ..."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {f"part{at}": random.integers(len(part), size=count) for at, part in enumerate(parts)}
    )
    texts = [
        " ".join(part[choice] for part, choice in zip(parts, row, strict=True))
        + " A {} is near a {}.".format(*random.choice(THINGS, 2, replace=False))
        for row in table.to_numpy()
    ]
    return table.assign(clip_id=[f"c{number}" for number in range(count)], caption=texts)


def agreement(domains, column):
    return adjusted_rand_score(domains.table[column], domains.table["domain"])


def best_f1(domains, truth):
    return max(f1_score(truth, domains.table["domain"] == name) for name in domains.names)


@pytest.mark.parametrize(
    "contents",
    [
        ["The road is wet in the rain.", "The road is dry in the sun."],
        ["Lanterns hang over it.", "Scaffolds stand along it."],
    ],
    ids=["in the taxonomy", "not in it"],
)
def test_long_stock_phrases_do_not_outweigh_a_short_sentence_about_the_scene(contents):
    assert agreement(dm.cluster(scenes(OPENINGS, contents), k=2), "part1") == 1


def test_a_captioners_favourite_words_form_no_domain():
    styles = [
        "The image shows asphalt, kerbs and tarmac, which suggests a typical setting.",
        "The camera captures pavement, verges and paint, possibly with several details.",
    ]
    places = ["A motorway.", "A roundabout.", "It is night.", "Roadworks with cones."]
    domains = dm.cluster(scenes(styles, places), k=4)
    assert agreement(domains, "part1") == 1
    assert adjusted_mutual_info_score(domains.table["part0"], domains.table["domain"]) < 0.02


def test_night_stays_a_domain_where_only_one_captioner_saw_it():
    table = scenes(
        [f"{OPENINGS[0]} It is night.", f"{OPENINGS[0]} It is day.", *[f"{OPENINGS[1]} It is day."] * 2]
    )
    assert best_f1(dm.cluster(table, k=3), table["part0"] == 0) == 1


def test_night_and_rain_get_a_domain_each_in_any_of_their_words():
    night = ["It is nighttime.", "After dark.", "Moonlit."]
    conditions = [*night, "Heavy drizzle.", "Puddles everywhere.", "A downpour.", *[""] * 24]
    places = ["A motorway with trucks.", "A junction with traffic lights.", "Parked cars under trees."]
    table = scenes(conditions, places, ["Pedestrians walk by.", "No pedestrians."])
    domains = dm.cluster(table)
    assert best_f1(domains, table["part0"] < 3) == best_f1(domains, table["part0"].isin([3, 4, 5])) == 1
    assert {"night", "rain"} <= set(domains.names)


def test_a_condition_that_the_taxonomy_lacks_is_discovered():
    places = ["A junction with traffic lights.", "Parked cars under trees.", "Roadworks with cones."]
    table = scenes(["Volcanic ash and soot settle.", *[""] * 8], places, ["A bus.", "A truck.", ""])
    assert best_f1(dm.cluster(table, k=4), table["part0"] == 0) == 1


def test_a_users_own_tag_gets_a_domain_and_is_saved_with_it(tmp_path):
    places = ["A junction with traffic lights.", "Parked cars under trees.", "Roadworks with cones."]
    table = scenes(["A tractor.", "A harvester.", "A baler.", *[""] * 15], places)
    (tmp_path / "tags.yaml").write_text("farming: [tractor, harvester, baler]")
    domains = dm.cluster(table, k=4, taxonomy=tmp_path / "tags.yaml")
    assert best_f1(domains, table["part0"] < 3) == 1 and "farming" in domains.names
    domains.save(tmp_path / "d")
    (tmp_path / "tags.yaml").unlink()
    assert dm.assign(tmp_path / "d", table).table["domain"].equals(domains.table["domain"])


def test_stop_words_neither_form_nor_describe_domains(run, tmp_path):
    table = scenes(
        ["At nighttime, with Acme logos.", "In the sun."], ["A motorway.", "A roundabout.", "A tunnel."]
    )
    assert agreement(dm.cluster(table, k=3), "part1") < 0.5
    table.to_csv(tmp_path / "c.csv")
    run(
        "cluster",
        "--stop-words",
        "night",
        "ACME logo",
        "sun",
        tmp_path / "c.csv",
        "-k",
        3,
        "-o",
        tmp_path / "d",
    )
    domains = dm.Domains.load(tmp_path / "d")
    assert agreement(domains, "part1") == 1
    assert dm.assign(domains, table).table["domain"].equals(domains.table["domain"])
    by_light = dm.cluster(table, by="part0", stop_words=["Acme", "logos"])
    more = dm.assign(by_light, table.assign(clip_id=table["clip_id"] + "b")).updated()
    assert {profile.keywords[0] for profile in more.profiles} == {"nighttime", "sun"}
    assert not any("acme" in word or "logo" in word for p in more.profiles for word in p.keywords)
    with pytest.raises(dm.InputError, match="has its own stop words"):
        dm.cluster(table, recipe="paper", stop_words="sun")


@pytest.mark.parametrize("recipe", ["stable", "paper"])
def test_refusals_and_errors_keep_their_rows_and_get_no_domain(caplog, recipe):
    table = captions()
    replies = ["I'm sorry, I can't view videos.", "Error: upstream model overloaded"] * 15
    table.loc[: len(replies) - 1, "caption"] = replies
    domains = dm.cluster(table, k=3, recipe=recipe)
    for found in (domains.table, dm.assign(domains, table).table):
        assert found["caption"][found["domain"].isna()].tolist() == replies
    assert "No domain for 30 clips" in caplog.text


def test_thinking_and_code_fences_form_no_domain():
    thoughts = [
        "<think>Could it be night? Let me check.</think>",
        "<think>Is there snow or ice? Hmm.</think>",
    ]
    assert (
        agreement(dm.cluster(scenes(thoughts, ["A sunny highway.", "A rainy village."]), k=2), "part1") == 1
    )
    fenced = ['```json {"pedestrians": "several"} ```', '{"pedestrians": "none"}'] * 20
    assert [profile.keywords for profile in dm.cluster(fenced, k=2).profiles] == [
        ["no pedestrians"],
        ["pedestrians"],
    ]


@pytest.mark.parametrize("recipe", ["stable", "paper"])
def test_stability_is_always_measured_and_warned_of_when_low(run, tmp_path, recipe):
    captions().to_csv(tmp_path / "clear.csv")
    scenes([""]).to_csv(tmp_path / "noise.csv")
    noise = run("cluster", tmp_path / "noise.csv", "--recipe", recipe, "-o", tmp_path / "noise")
    (row,) = dm.Domains.load(tmp_path / "noise").stability
    assert "Stability is low" in noise.stderr and f"ARI {row['agreement']:.2f}" in noise.stdout
    assert row["k"] == 6 and row["agreement"] < 0.75
    if recipe == "stable":
        clear = run("cluster", tmp_path / "clear.csv", "-k", 4, "-o", tmp_path / "clear")
        assert "ARI 1.00" in clear.stdout and not clear.stderr


@pytest.mark.parametrize(
    ("caption", "is_foreign"),
    [
        ("Eine nasse Straße bei Nacht mit parkenden Autos.", True),
        ("Une route mouillée avec des voitures garées.", True),
        ("Una calle mojada con coches aparcados.", True),
        ("夜间的湿滑道路上有行人", True),
        ("Мокрая дорога ночью", True),
        ("Rain, peds, parked trucks, turn left", False),
        ("A café on the corner of Rue de la Paix has a sign that reads 出口.", False),
    ],
    ids=["de", "fr", "es", "zh", "ru", "terse", "names"],
)
def test_captions_in_another_language_are_warned_of(caplog, caption, is_foreign):
    table = captions(["rain", "night"], 20)
    table.loc[:9, "caption"] = caption
    dm.cluster(table, by="city")
    assert ("About 25% of the captions are not in English" in caplog.text) == is_foreign


def test_k_means_reaches_one_optimum_from_any_seed_and_it_is_as_good_as_scikit_learns():
    random = np.random.default_rng(0)
    points = random.normal(0, 1, (14, 6))[random.integers(14, size=900)] + random.normal(0, 0.6, (900, 6))
    fits = [fit_k_means(points, 6, seed) for seed in range(4)]
    labels = [nearest_centre(points, centres) for centres in fits]
    assert min(adjusted_rand_score(*pair) for pair in combinations(labels, 2)) > 0.98
    inertia = ((points - fits[0][labels[0]]) ** 2).sum()
    assert inertia <= 1.0005 * KMeans(6, n_init=30, random_state=0).fit(points).inertia_


def test_the_measures_of_stability_equal_scikit_learns():
    random = np.random.default_rng(0)
    full = np.append(random.integers(3, size=199), 3)
    refit = np.where(random.random(200) < 0.8, full, random.integers(4, size=200))
    points = random.normal(size=(200, 3)) + full[:, None]
    row = measure_stability(points, full, [refit], 4)
    assert row["agreement"] == pytest.approx(adjusted_rand_score(full, refit))
    assert row["separation"] == pytest.approx(silhouette_score(points, full))


@pytest.mark.parametrize("texts", [["rain"], ["rain", "snow"], ["雨", "雪", "雾"]], ids=len)
def test_a_handful_of_captions_still_form_domains(texts):
    assert len(dm.cluster(texts, k=len(texts)).profiles) == len(texts)


def test_domains_follow_what_a_planner_must_handle_and_not_its_speed():
    situations = [
        "It is following a lead vehicle.",
        "It has a clear path.",
        "It turns right at a junction with one lane.",
        "It has a stop sign at a junction with one lane.",
    ]
    random = np.random.default_rng(0)
    truth = random.choice(4, 1000, p=[0.5, 0.34, 0.08, 0.08])
    speeds = random.choice(["It accelerates.", "It brakes.", ""], 1000, p=[0.05, 0.05, 0.9])
    texts = [f"{situations[situation]} {speed}" for situation, speed in zip(truth, speeds, strict=True)]
    assert adjusted_rand_score(truth, dm.cluster(texts, k=4).table["domain"]) == 1
