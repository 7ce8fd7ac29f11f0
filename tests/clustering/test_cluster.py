import os
import subprocess
import sys
from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from made_up import TOPICS, captions
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score

import drivemosaic as dm
from drivemosaic.clustering.model.stability import choose_k


def agreement(domains, column="topic"):
    return adjusted_rand_score(domains.table[column], domains.table["domain"])


def domain_of(domains, topic):
    return domains.table.query("topic == @topic")["domain"].iloc[0]


def test_topics_become_domains_with_their_own_keywords():
    domains = dm.cluster(captions(), k=4)
    assert agreement(domains) == 1
    night = dm.keywords(domains, by="City").set_index("domain").loc[domain_of(domains, "night")]
    assert (night["size"], night["drives"], night["breakdown"]) == (60, 10, {"boston": 45, "singapore": 15})
    assert len(night["keywords"]) >= 8 and set(night["keywords"]) <= set(TOPICS["night"].split())
    assert night.name == night["keywords"][0]
    assert [clip[:5] for clip in night["example_clips"]] == ["night"] * 3


def test_negation_alone_separates_domains_and_is_shown():
    forms = ["no pedestrians", "pedestrians", "pedestrians are not visible", "pedestrians are visible"]
    text = [f"a street {forms[index % 4]}" for index in range(40)]
    domains = dm.cluster(pd.DataFrame({"clip_id": range(40), "caption": text, "topic": [0, 1] * 20}), k=2)
    assert agreement(domains) == 1
    assert any(profile.keywords[0] == "no pedestrians" for profile in domains.profiles)


def test_night_is_a_domain_even_where_captions_give_it_one_word():
    parts = [
        ["a highway", "a city street", "a rural road", "a parking lot"],
        [*["by day", "in daylight", "at midday", "in the sun"] * 2, "at night", "at nighttime"],
        ["in light traffic", "in heavy traffic"],
        ["the car goes straight", "the car changes lanes", "the car waits"],
    ]
    table = pd.DataFrame({"caption": [", ".join(words) for words in product(*parts)]}).rename_axis("clip_id")
    domains = dm.cluster(table).table
    night = domains["caption"].str.contains("night")
    assert night.equals(domains["domain"] == domains["domain"][night].iloc[0])


def test_the_paper_recipe_is_scikit_learns():
    table = captions()
    vectors = TfidfVectorizer(max_features=1024, ngram_range=(1, 2), stop_words="english").fit_transform(
        table["caption"]
    )
    table["published"] = KMeans(6, random_state=3).fit_predict(vectors)
    assert agreement(dm.cluster(table, recipe="paper", seed=3), "published") == 1


@pytest.mark.parametrize("topics", [2, 3, 5])
def test_auto_finds_the_number_of_topics_and_shows_why(run, tmp_path, topics):
    captions(list(TOPICS)[:topics]).to_csv(tmp_path / "c.csv")
    printed = run("cluster", tmp_path / "c.csv", "--k", "auto", "-o", tmp_path / "d")
    assert agreement(dm.Domains.load(tmp_path / "d")) == 1
    assert [line.split()[0] for line in printed.stdout.splitlines() if "chosen" in line] == [str(topics)]


def test_a_domain_of_one_drive_is_warned_of_and_a_small_one_is_not(caplog):
    table = pd.concat([captions(["rain"], 30), captions(["night"], 40).assign(drive_id="one")])
    night = domain_of(dm.cluster(table, k=2), "night")
    assert caplog.messages == [f"Drawn from one drive, so they may say little of others: '{night}'."]


@pytest.mark.parametrize("recipe", ["stable", "paper"])
def test_empty_captions_stay_in_the_table_without_a_domain(caplog, recipe):
    empty = pd.DataFrame({"clip_id": list("wxyz"), "caption": [None, "", "  ", "..."]})
    clean, domains = (dm.cluster(t, k=4, recipe=recipe) for t in (captions(), pd.concat([captions(), empty])))
    assert domains.table["domain"][:240].equals(clean.table["domain"])
    assert domains.table["clip_id"][domains.table["domain"].isna()].tolist() == list("wxyz")
    assert "No domain for 4 clips" in caplog.text
    assert not set(dm.select(domains, 240).table["clip_id"]) & set("wxyz")


def test_a_repeated_sentence_counts_once():
    table = captions()
    looping = table.assign(caption=[f"{table['caption'][0]} " * 200, *table["caption"][1:]])
    assert (
        dm.cluster(looping, k=4)
        .table.drop(columns="caption")
        .equals(dm.cluster(table, k=4).table.drop(columns="caption"))
    )


@pytest.mark.parametrize("recipe", ["stable", "paper"])
@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["", "the", "..."], "no usable words"),
        ([None], "no usable words"),
        (["wet road", "dry road"], "only 2 distinct captions"),
    ],
)
def test_captions_that_cannot_make_k_domains_are_refused(texts, cause, recipe):
    with pytest.raises(dm.InputError, match=cause):
        dm.cluster(pd.DataFrame({"clip_id": range(len(texts) * 9), "caption": texts * 9}), recipe=recipe)


def test_a_mass_of_equal_captions_bends_no_domain():
    parked = captions()[:1].sample(3000, replace=True).assign(clip_id=range(3000))
    assert agreement(dm.cluster(pd.concat([captions(), parked]), k=4)) == 1


def test_rare_captions_among_many_copies_still_make_k_domains():
    texts = ["wet road"] * 9000 + ["dark tunnel", "snowy pass"]
    domains = dm.cluster(pd.DataFrame({"clip_id": range(len(texts)), "caption": texts}), k=3)
    assert [profile.size for profile in domains.profiles] == [9000, 1, 1]


def test_by_city_needs_no_captions_and_takes_a_side_table():
    table = captions()
    side = table[["drive_id", "topic"]].drop_duplicates().rename(columns={"topic": "city"})[10:]
    bare = dm.cluster(table[["clip_id", "drive_id"]], by="city", metadata=side)
    assert Counter(bare.table["domain"]) == dict.fromkeys(["unknown", "rain", "highway", "market"], 60)
    keywords = dm.keywords(dm.cluster(table, by="city", metadata=side)).set_index("domain")["keywords"]
    assert set(keywords["rain"]) <= set(TOPICS["rain"].split()) and len(keywords["rain"]) >= 8


@pytest.mark.parametrize("k", [None, 3])
def test_by_location_groups_places_even_across_the_date_line(k):
    places = {
        "boston": (42.35, -71.06),
        "singapore": (1.29, 103.79),
        "taveuni": (-16.8, 180.0),
        "nofix": (0, 0),
    }
    table = captions().assign(topic=np.repeat(list(places), 60))
    spread = np.random.default_rng(0).normal(0, 0.01, (240, 2)) * (table[["topic"]] != "nofix").to_numpy()
    table[["Lat", "Lon"]] = (np.array([places[topic] for topic in table["topic"]]) + spread + 180) % 360 - 180
    domains = dm.cluster(table, by="location", k=k)
    assert agreement(domains) == 1
    assert (domain_of(domains, "singapore"), domain_of(domains, "nofix")) == ("1.29N-103.79E", "unknown")
    assert dm.assign(domains, table[:1].assign(Lat=50.0)).table["novelty"][0] > 1


def test_rename_and_merge_are_stored_and_hold_for_new_clips(run, tmp_path):
    domains = dm.cluster(captions(), k=4)
    domains.save(tmp_path)
    run("rename", tmp_path, domain_of(domains, "night"), "night")
    assert "taken" in run("rename", tmp_path, domain_of(domains, "rain"), "night", code=2).stderr
    run("merge", tmp_path, "night", domain_of(domains, "rain"), "--name", "hard")
    assert {row["domain"]: row["size"] for row in run("keywords", tmp_path, "--json").json}["hard"] == 120
    assert set(dm.assign(tmp_path, captions(["night", "rain"], seed=1)).table["domain"]) == {"hard"}


@pytest.mark.parametrize("settings", [{"k": 6}, {"recipe": "paper"}, {"by": "city"}])
def test_a_new_process_gives_the_fitted_captions_their_own_labels(tmp_path, settings):
    domains = dm.cluster(captions(), **settings)
    domains.save(tmp_path / "d")
    captions()[::-1].to_csv(tmp_path / "c.csv")
    command = [sys.executable, "-m", "drivemosaic", "assign", "d", "c.csv", "-o", "a.csv"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert pd.read_csv(tmp_path / "a.csv")["domain"].tolist()[::-1] == domains.table["domain"].tolist()
    with np.load(tmp_path / "d/model.npz", allow_pickle=False) as arrays:
        assert all(array.dtype.kind == "f" for array in arrays.values())


def test_assign_marks_novel_clips_and_sums_up_only_the_unseen(run, tmp_path):
    domains = dm.cluster(captions(), k=4)
    domains.save(tmp_path / "d")
    batch = pd.concat([captions(), captions(["rain"], 50, 1, "new-"), captions(["snow"], 20, 1, "new-")])
    batch.to_csv(tmp_path / "c.csv")
    arguments = ["assign", tmp_path / "d", tmp_path / "c.csv", "-o", tmp_path / "a.csv", "--json", "--update"]
    summary = run(*arguments).json
    assert (summary["unseen"], summary["novel"], summary["more_of"]) == (70, 20, [domain_of(domains, "rain")])
    assert len(summary["novel_keywords"]) >= 8 and set(summary["novel_keywords"]) <= set(
        TOPICS["snow"].split()
    )
    assigned = pd.read_csv(tmp_path / "a.csv")
    assert (assigned["novelty"] >= 1).equals(assigned["topic"] == "snow")
    assert run(*arguments).json["unseen"] == 0
    updated = dm.keywords(tmp_path / "d")
    assert updated["size"].sum() == 310 and set(updated["domain"]) == set(domains.names)


def test_a_new_city_is_a_new_and_novel_domain():
    assignment = dm.assign(
        dm.cluster(captions(), by="city"), captions(["snow"], 5, prefix="n").assign(city="oslo")
    )
    assert assignment.table[["domain", "novelty"]].drop_duplicates().to_numpy().tolist() == [["oslo", 1]]
    assert assignment.more_of == ["oslo"]
    assert dm.assign(assignment.updated(), assignment.table).table["novelty"].max() == 0


def test_a_folder_of_a_later_format_is_refused(tmp_path):
    dm.cluster(captions(), by="city").save(tmp_path)
    manifest = tmp_path / "domains.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(dm.InputError, match=r"format version 2.*Upgrade"):
        dm.select(tmp_path, 1)


def test_the_words_of_one_odd_caption_are_no_keywords():
    usual = "Parked cars line a narrow quiet street with trees, hedges, lawns, bins and fences."
    table = pd.DataFrame({"clip_id": range(600), "city": ["a", "b"] * 300, "caption": usual})
    table.loc[0, "caption"] = "Cows graze."
    assert [profile.keywords for profile in dm.cluster(table, by="city").profiles] == [[], []]


def test_the_published_recipe_places_its_own_clips_as_assign_does():
    table = captions()
    table.loc[[0, 100, 239], "caption"] = None
    domains = dm.cluster(table, k=4, recipe="paper")
    assert domains.table["domain"].isna().sum() == 3
    pd.testing.assert_frame_equal(dm.assign(domains, table).table.drop(columns="novel_group"), domains.table)


def test_assign_holds_a_partition_by_a_column_to_the_limit_on_domains():
    pool = dm.cluster(pd.DataFrame({"clip_id": ["a", "b"], "city": ["oslo", "rome"]}), by="city")
    week = pd.DataFrame({"clip_id": range(199), "city": range(199)})
    assert dm.assign(pool, week[:198]).table["domain"].nunique() == 198
    with pytest.raises(dm.InputError, match="201 values, and the limit is 200"):
        dm.assign(pool, week)


def test_listed_captions_are_numbered_on_from_the_pool():
    pool = dm.cluster(captions()["caption"].tolist(), k=4)
    for first in (240, 245):
        assignment = dm.assign(pool, captions(["rain"], 5, seed=first)["caption"].tolist())
        assert assignment.table["clip_id"].tolist() == [str(first + number) for number in range(5)]
        pool = assignment.updated()
    assert len(pool.table) == 250


def test_keywords_describe_the_clips_of_any_result_or_table(tmp_path):
    domains = dm.cluster(captions(), k=4)
    assignment = dm.assign(domains, captions(["rain"], 30, 1, "new-"))
    dm.write_table(assignment, tmp_path / "a.csv")
    for source in (assignment, assignment.table, tmp_path / "a.csv"):
        (row,) = dm.keywords(source, by="topic").to_dict("records")
        assert (row["domain"], row["size"], row["breakdown"]) == (
            domain_of(domains, "rain"),
            30,
            {"rain": 30},
        )
        assert len(row["keywords"]) >= 8 and set(row["keywords"]) <= {"road", *TOPICS["rain"].split()}
    selection = dm.select(domains, 20)
    assert dm.keywords(selection).set_index("domain")["size"].to_dict() == selection.allocation
    with pytest.raises(dm.InputError, match="No column 'domain'"):
        dm.keywords(captions())


def test_a_run_and_an_assignment_stand_for_their_domains(tmp_path):
    dm.cluster(captions(), k=4).save(tmp_path)
    domains, week = dm.Domains.load(tmp_path), captions(["rain"], 5, 1, "new-")
    run, assignment = SimpleNamespace(domains=domains), dm.assign(domains, week)
    assert dm.keywords(run).equals(dm.keywords(domains))
    for source in (run, assignment):
        assert dm.assign(source, week).to_dict() == assignment.to_dict()
    for source in (domains.table, dm.select(domains, 5)):
        with pytest.raises(dm.InputError, match=r"holds no fitted domains\. Give `cluster`'s result"):
            dm.assign(source, week)


@pytest.mark.parametrize("by", [[1, 2], captions()["city"]])
def test_by_takes_names_and_not_values(by):
    for call in (dm.cluster, dm.keywords):
        with pytest.raises(dm.InputError, match="`by=` takes the names of columns or tags"):
            call(dm.cluster(captions(), by="city"), by=by)


@pytest.mark.parametrize("field", ["domains", "names", "model"])
def test_a_manifest_that_lacks_a_field_is_called_damaged(tmp_path, field):
    dm.cluster(captions(), by="city").save(tmp_path)
    manifest = tmp_path / "domains.json"
    manifest.write_text(manifest.read_text().replace(f'"{field}":', '"other":'))
    for call in (dm.keywords, dm.Domains.load):
        with pytest.raises(dm.InputError, match=f"is damaged: it has no '{field}'"):
            call(tmp_path)


def test_numpy_options_survive_saving(tmp_path):
    dm.cluster(captions(), k=np.int64(4), seed=np.int64(3)).save(tmp_path)
    assert dm.Domains.load(tmp_path).settings == {"recipe": "stable", "features": "tfidf", "k": 4, "seed": 3}


def test_the_number_of_threads_changes_nothing(tmp_path):
    captions(each=500).to_csv(tmp_path / "c.csv")
    for threads in "14":
        command = [sys.executable, "-m", "drivemosaic", "cluster", "c.csv", "-o", threads]
        limits = {"OMP_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": threads}
        subprocess.run(command, cwd=tmp_path, env=os.environ | limits, check=True, capture_output=True)
    one, four = (dm.Domains.load(tmp_path / threads) for threads in "14")
    assert np.array_equal(one.model["centres"], four.model["centres"]) and one.table.equals(four.table)


def test_left_and_right_turns_are_told_apart_by_name():
    texts = ["A left-turn at a junction.", "A right-turn at a junction.", "A u-turn at a junction."]
    domains = dm.cluster(pd.DataFrame({"clip_id": range(30), "caption": texts * 10}), k=3)
    assert {profile.keywords[0] for profile in domains.profiles} == {"left-turn", "right-turn", "u-turn"}


@pytest.mark.parametrize(("separation", "chosen"), [(0.28, 7), (0.4, 4), (0.55, 4)])
def test_auto_stops_at_domains_that_come_back_exactly_only_if_they_are_well_separated(separation, chosen):
    rows = [(4, 1.0, separation), (7, 0.88, separation + (-0.1 if separation == 0.4 else 0.1)), (9, 0.6, 0.9)]
    assert (
        choose_k([{"k": k, "weakest_domain": weakest, "separation": s} for k, weakest, s in rows]) == chosen
    )


@pytest.mark.parametrize("coarse", [0.98, 0.995])
def test_auto_passes_over_coarse_domains_that_only_nearly_come_back(coarse):
    rows = [(3, coarse, 0.4), (4, 0.91, 0.31), (6, 0.85, 0.29), (7, 0.77, 0.29)]
    assert choose_k([{"k": k, "weakest_domain": weakest, "separation": s} for k, weakest, s in rows]) == 6


def test_other_domains_do_not_replace_piloted_ones_by_being_renamed(tmp_path):
    domains, other = (dm.cluster(captions(), k=k) for k in (4, 2))
    domains.save(tmp_path)
    dm.pilot(tmp_path, tmp_path / "pilots", sizes=[5, 10])
    with pytest.raises(dm.InputError, match="need the domains"):
        other.rename(other.names[0], "mine").save(tmp_path)
    domains.merge(pd.Series(domains.names)[1:3]).save(tmp_path)
    assert len(dm.Domains.load(tmp_path).profiles) == 3


def test_a_stop_word_may_be_the_ending_of_a_contraction():
    assert agreement(dm.cluster(captions(), k=4, stop_words=["n't"])) == 1
