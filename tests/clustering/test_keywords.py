"""Keywords and names are true of their domains, and tags act as columns."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from made_up import captions

import drivemosaic as dm

WEATHER = pd.DataFrame(
    {
        "clip_id": list("abcdef"),
        "city": ["oslo", "rome"] * 3,
        "caption": [
            "A downpour at night.",
            "Nighttime, no rain.",
            "It is raining.",
            "Sunny.",
            "Sunny too.",
            None,
        ],
    }
)


def test_a_keywords_shares_are_those_of_the_captions(run, tmp_path):
    table = captions()
    table.loc[::4, "caption"] += " Wipers."
    domains = dm.cluster(table, by="topic")
    for profile in domains.profiles:
        is_inside = table["topic"] == profile.domain
        for keyword, *shares in zip(
            profile.keywords, profile.share_inside, profile.share_outside, strict=True
        ):
            holds = table["caption"].str.contains(rf"\b{keyword}\b", case=False)
            assert shares == pytest.approx([holds[is_inside].mean(), holds[~is_inside].mean()], abs=1e-4)
    domains.save(tmp_path)
    (rain,) = [row for row in run("keywords", tmp_path, "--json").json if row["domain"] == "rain"]
    assert rain["share_outside"][rain["keywords"].index("wipers")] == 0.25
    assert f"{rain['share_inside'][0]:.0%}/0%" in run("keywords", tmp_path).stdout


def test_text_that_all_domains_share_gives_no_keywords():
    opening = "A dashboard unit on a test vehicle records an ordinary journey along an asphalt road, in"
    domains = dm.cluster([f"{opening} {weather}." for weather in ("snow", "fog", "sunshine")] * 20, k=3)
    assert [(p.domain, p.keywords) for p in domains.profiles] == [
        (w, [w]) for w in ("fog", "snow", "sunshine")
    ]


def test_a_name_holds_for_most_of_its_clips():
    rest = [
        "wobbles",
        "honks",
        "idles",
        "coasts",
        "drifts",
        "rattles",
        "creeps",
        "lurches",
        "veers",
        "glides",
    ]
    texts = ["The car is stopped at a red light"] * 100 + ["The car drives at night"] * 100
    domains = dm.cluster(texts + [f"The car {verb}" for verb in rest] * 20, k=3)
    assert (domains.profiles[0].domain, domains.profiles[0].size) == ("other", 200)
    for profile in [*domains.profiles[1:], *(topics := dm.cluster(captions(), k=4)).profiles]:
        table = pd.concat([domains.table, topics.table]).query("domain == @profile.domain")
        words = profile.domain.replace("+", "-").split("-")
        assert table["caption"].map(lambda text, words=words: all(w in text for w in words)).mean() > 0.5


def test_by_reads_tags_from_the_captions_as_if_they_were_columns(run, tmp_path):
    WEATHER.to_csv(tmp_path / "c.csv")
    run("cluster", "--by", "night", "rain", tmp_path / "c.csv", "-o", tmp_path / "d")
    both = ["night+rain", "night+no-rain", "no-night+rain", "no-night+no-rain", "no-night+no-rain", "unknown"]
    assert dm.Domains.load(tmp_path / "d").table["domain"].tolist() == both
    assert dm.assign(tmp_path / "d", ["Drizzle after dark."]).table["domain"].tolist() == ["night+rain"]
    assert dm.cluster(dm.tag(WEATHER[:5]), by="night,rain").table["domain"].tolist() == both[:5]
    assert dm.cluster(WEATHER, by=["city", "Night"]).table["domain"][:2].tolist() == [
        "oslo+night",
        "rome+night",
    ]


def test_a_column_wins_over_the_tag_of_its_name():
    domains = dm.cluster(WEATHER.assign(night=[False, False, True, True, True, True]), by="night")
    assert domains.table["domain"].tolist() == ["no-night"] * 2 + ["night"] * 4
    with pytest.raises(dm.InputError, match="'night' is read from captions, and the clips have none"):
        dm.assign(domains, WEATHER[["clip_id"]])


def test_keywords_break_domains_down_by_tags(run, tmp_path):
    dm.cluster(WEATHER, by="city").save(tmp_path)
    rows = run("keywords", "--by", "rain", tmp_path, "--json").json
    assert [row["breakdown"] for row in rows] == [{"rain": 2, "no-rain": 1}, {"no-rain": 2, "unknown": 1}]
    own = dm.keywords(tmp_path, by="bright", taxonomy={"bright": ["sunny"]})
    assert own["breakdown"][0] == {"no-bright": 2, "bright": 1}


def test_the_order_of_a_cells_items_does_not_matter_except_to_older_domains():
    table = pd.DataFrame({"clip_id": range(4), "odd": ["night;rain", "rain; night;", "rain", ";"]})
    domains = dm.cluster(table, by="odd")
    assert domains.table["domain"].tolist() == ["night;rain", "night;rain", "rain", "unknown"]
    values = ["night;rain", "rain; night;"]
    older = dm.Domains(
        domains.table,
        domains.profiles,
        values,
        {"kind": "ColumnModel", "column": "odd", "values": values},
        {},
    )
    assert dm.assign(older, table[:2]).table["domain"].tolist() == values


def test_a_name_gives_each_condition_once_and_in_the_fields_words():
    texts = [
        "It is following a lead vehicle, at a gap.",
        "It is following a lead vehicle, at a gap, through a signalised junction.",
        "It has a clear path, and is unobstructed.",
        "It is swinging leftward in a left-turn.",
    ]
    assert dm.cluster(texts * 30, k=4).table["domain"][:4].tolist() == [
        "lead-vehicle",
        "signalised-junction+lead-vehicle",
        "clear-path",
        "left-turn",
    ]


def test_words_that_are_strewn_at_random_are_no_keywords():
    random, things = (
        np.random.default_rng(0),
        ["".join(word) for word in product("bdfgkl", "aiou", ["mp", "nk"])],
    )
    weather = ["rain", "sun", "snow", "fog"] * 25
    texts = [", ".join([each, *random.choice(things, 3)]) for each in weather]
    domains = dm.cluster(pd.DataFrame({"clip_id": range(100), "sky": weather, "caption": texts}), by="sky")
    assert [profile.keywords for profile in domains.profiles] == [["fog"], ["rain"], ["snow"], ["sun"]]


@pytest.mark.parametrize("by", ["nigth", "location"])
def test_a_missing_column_is_refused_with_the_columns_that_there_are(by):
    with pytest.raises(dm.InputError, match=r"have 'clip_id', 'city', 'caption'\. "):
        dm.cluster(WEATHER.loc[[0] * 30].assign(clip_id=range(30)), by=by)
