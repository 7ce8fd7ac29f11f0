import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import SEARCHED_CAPTIONS as CAPTIONS

import drivemosaic
from drivemosaic import InputError
from drivemosaic.clustering.search.index import build_index
from drivemosaic.clustering.search.query import make_literal_tag
from drivemosaic.clustering.search.scan import count_mentions
from drivemosaic.clustering.tags.matching import TagMatcher
from drivemosaic.clustering.tags.taxonomy import Taxonomy, load_taxonomy
from drivemosaic.clustering.text.terms import parse_captions


@pytest.fixture
def clips():
    return pd.DataFrame(
        {
            "clip_id": list(CAPTIONS),
            "caption": list(CAPTIONS.values()),
            "drive_id": list("xxyyzzz"),
            "domain": ["open", "open", "town", "town", "town", "town", None],
            "start_s": 0.0,
            "end_s": 360.0,
            "city": ["Boston", "Boston", "Oslo", "Boston", "Oslo", None, "Rome"],
            "lanes": [3, 3, 1, 2, 1, 1, None],
            "checked": [True, False, True, False, False, False, False],
            "notes": ["x;y", "y;x", "x", "", None, "y", "z"],
            "cameras": [["front"], ["front", "back"], [], None, ["back"], [], []],
            "recorded": ["2025-01-31", "2025-02-01T10:00:00Z", None, None, None, None, None],
        }
    )


def ids(matches):
    return "".join(sorted(matches.table["clip_id"]))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("rain", "d"),
        ("ice", ""),
        ("cyclists at night", "de"),
        ("How many cyclists at night do we have?", "de"),
        ("cyclists -snow", "d"),
        ("cyclists without snow", "d"),
        ("night, no rain or snow", "c"),
        ("rain or snow at night", "de"),
        ("rain, snow OR deer", "def"),
        ("deer|train", "bf"),
        ('"red bus"', "b"),
        ('"bus red"', ""),
        ('"truck was red"', "e"),
        ('"no cyclists"', "c"),
        ('night -"police office"', "de"),
        ('"rain"', ""),
        ("fire truck", "e"),
        ("night -fire truck", "cd"),
        ("emergency_vehicle", "e"),
        ("emergency vehicles", "e"),
        ("ambulance", ""),
        ("animals", "f"),
        ("dog", ""),
        ("police", "c"),
        ("curbs", "d"),
        ("CAFÉ", "f"),
        ("-night", "abf"),
        ("(rain or snow) at night", "de"),
        ("night -(rain or snow)", "c"),
        ('"highway (beside a train)"', "b"),
        ("cyclists in Boston", "d"),
        ("night -oslo", "d"),
        ("rome or deer", "fg"),
        ('"boston"', ""),
    ],
)
def test_queries(clips, query, expected):
    assert ids(drivemosaic.find(clips, query)) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("city=boston", "abd"),
        (["city=Rome", "City = Oslo"], "ceg"),
        (["city!=boston", "lanes<2"], "cef"),
        ("city=", "f"),
        ("city=Paris", ""),
        ({"lanes": np.int64(3), "checked": True}, "a"),
        ({"city": ["Rome", None]}, "fg"),
        ("checked=no", "bdefg"),
        ("notes=y", "abf"),
        ("notes=y;x", "ab"),
        ("cameras=back", "be"),
        ("recorded>=2025-02-01", "b"),
        (["night=true", "cyclist=false"], "c"),
        ("tunnel=true", ""),
    ],
)
def test_conditions(clips, where, expected):
    assert ids(drivemosaic.find(clips, where=where)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "at the"}, "no word to search for"),
        ({"query": "rain or"}, "ends in"),
        ({"query": "(rain at night) or snow"}, "brackets may hold only alternatives"),
        ({"query": "not (rain and night)"}, "brackets may hold only alternatives"),
        ({"query": "rain or -snow"}, "excludes a word"),
        ({"where": "boston"}, "COLUMN=VALUE"),
        ({"where": "citty=Oslo"}, "Did you mean city"),
        ({"where": "lanes>few"}, "needs a number"),
        ({"where": "city>2"}, "must hold numbers"),
        ({"where": "night=maybe"}, "true or false"),
        ({"by": "weather"}, "no column or tag"),
        ({"top": 0}, "top="),
        ({"like": ["nowhere"]}, "no caption here"),
        ({"like": pd.DataFrame({"other": [1]})}, "No column .clip_id. or .caption."),
        ({"like": pd.DataFrame({"clip_id": []})}, "has no clips"),
    ],
)
def test_bad_input_is_explained(clips, options, message):
    with pytest.raises(InputError, match=message):
        drivemosaic.find(clips, **options)


def test_counts_cover_every_match_whatever_is_listed(clips):
    matches = drivemosaic.find(clips, "night or train", top=1)
    assert (len(matches), matches.clips, matches.drives, matches.hours) == (1, 4, 3, pytest.approx(0.4))
    assert matches.counts.to_dict("index") == {
        "town": {"clips": 3, "share": 0.75, "drives": 2, "hours": 0.3},
        "open": {"clips": 1, "share": 0.5, "drives": 1, "hours": 0.1},
    }
    assert drivemosaic.find(clips, "night", by="cyclist").counts["clips"].to_dict() == {"True": 2, "False": 1}
    assert "4 of 7 clips" in matches._repr_html_()
    assert drivemosaic.find(clips, "ice").to_dict()["counts"] == []


def test_the_best_match_comes_first_and_the_result_is_a_table_of_clips(clips):
    matches = drivemosaic.find(clips, "night")
    assert matches.table["clip_id"][0] == "c" and matches.table["relevance"].is_monotonic_decreasing
    assert list(matches.table) == ["clip_id", "relevance", *list(clips)[1:]]
    assert list(drivemosaic.find(matches, "snow").table) == list(matches.table)
    assert set(drivemosaic.select(matches, budget=2).table["clip_id"]) < set("cde")


@pytest.fixture
def pool():
    random = np.random.default_rng(0)
    usual = ["Trees line the road.", "A white van is ahead.", "It is cloudy.", "Shops.", "A wide street."]
    rare = [
        "Road works narrow the lane.",
        "There is a construction site.",
        "No construction.",
        "A lighthouse.",
    ]
    captions = [" ".join([*random.choice(usual, 3), *rare[row % 20 :][:1]]) for row in range(400)]
    return pd.DataFrame({"clip_id": [f"c{row}" for row in range(400)], "caption": captions})


def test_examples_find_what_sets_them_apart_in_other_words_too(pool):
    examples = [f"c{row}" for row in range(0, 100, 20)]
    found = drivemosaic.find(pool, like=examples, top=35).table["clip_id"]
    assert set(found) == {f"c{row}" for row in range(400) if row % 20 < 2} - set(examples)


def test_examples_may_come_from_elsewhere_and_show_what_no_tag_has(pool):
    examples = pd.DataFrame({"caption": ["Lighthouses and trees.", "A lighthouse on a wide street."]})
    assert drivemosaic.find(pool, like=examples, top=20).table["caption"].str.contains("lighthouse").all()
    assert not drivemosaic.find(pool, "-van", like=examples).table["caption"].str.contains("van").any()


def test_the_command(tmp_path, clips, run):
    pool, output = str(tmp_path / "pool.parquet"), str(tmp_path / "found.csv")
    drivemosaic.write_table(clips, pool)
    shown = run("find", pool, "night", "-snow", "--where", "city=oslo", "-o", output)
    assert "1 of 7 clips, 1 drive, 0.10 h: night and not snow; city=oslo" in shown.stdout
    shown = run("find", pool, "cyclists", "--json", f"-o{output}")
    assert shown.json["clip_ids"] == pd.read_csv(output)["clip_id"].tolist() != []
    run("find", output, "snow", "-o", pool, code=2)
    assert len(pd.read_parquet(pool)) == len(clips)


WORDS = "no not isn't rain RAIN-soaked or and , . . : \n cyclists bike lane anyone"
WORDS += " watch for the dark road is é <think>"
SENTENCES = st.lists(st.sampled_from(WORDS.split(" "))).map(" ".join)
BUILT_IN = load_taxonomy()
SEARCHED = Taxonomy(
    {name: BUILT_IN.tags[name] for name in ("rain", "cyclist", "night", "pedestrian")}
    | make_literal_tag(["not", "dark"]),
    BUILT_IN.hedges,
)


@settings(deadline=None)
@given(st.lists(SENTENCES | st.none(), min_size=1, max_size=6))
def test_skipping_sentences_changes_no_count(captions):
    text = pa.array(["Sliced off.", *captions], pa.large_string())[1:]
    expected = TagMatcher(SEARCHED).count(parse_captions(text))
    np.testing.assert_array_equal(count_mentions(pa.chunked_array([text]), SEARCHED), expected)


def test_the_index_agrees_with_find(clips):
    index = json.loads(json.dumps(build_index(pa.array(clips["caption"]), clips["city"], np.arange(7))))
    assert [clips["clip_id"][row] for row in index["tags"]["cyclist"]["rows"]] == ["d", "e"]
    for phrase in ("dogs", "deer", "cyclists", "truck is red", "dark street", "snow"):
        has = [f" {phrase} " in f" {text} " for text in index["text"]]
        assert "".join(clips["clip_id"][has]) == ids(drivemosaic.find(clips, f'"{phrase}"'))


def find_numbers(captions, query):
    return ids(drivemosaic.find(pd.DataFrame({"clip_id": range(len(captions)), "caption": captions}), query))


@pytest.mark.parametrize(
    ("query", "expected"), [('"is a"', "0123"), ('"is not"', "3"), ('"not"', "3"), ('"no"', "4")]
)
def test_function_words_are_found_in_every_spelling(query, expected):
    captions = ["It is wet", "Cars are near", "Weather: dry", "It isn't wet", "A fog-free road", "A road"]
    assert find_numbers(captions, query) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("pedestrians crossing", "12"),
        ("people crossing the street", "12"),
        ('"pedestrians crossing"', "1"),
        ('"pedestrian crossing"', "0"),
        ("pedestrian crossings", "0"),
    ],
)
def test_people_who_cross_are_no_crosswalk(query, expected):
    captions = ["An empty pedestrian crossing.", "Two pedestrians crossing.", "A man walks across."]
    assert find_numbers(captions, query) == expected


def test_a_city_is_named_by_its_words_in_any_case(clips):
    clips["city"] = ["las_vegas", "Las Vegas", "Oslo", "LAS-VEGAS", "7", None, ""]
    matches = drivemosaic.find(clips, "sunny in las vegas")
    assert ids(matches) == "ab"
    assert matches.query.endswith(" and city=las vegas")


def test_a_preview_shows_why_a_long_caption_matches():
    filler = "The road goes on past some houses and trees for a long way. " * 4
    caption = f"{filler}A bike lane has no cyclists. {filler}A bicyclist waits at night. {filler}"
    clips = pd.DataFrame({"clip_id": ["a"], "caption": [caption]})
    assert drivemosaic.find(clips, "cyclists -rain").preview()["caption"].tolist() == [
        "… and trees for a long way. A bicyclist waits at night. The road goes on …"
    ]
    assert drivemosaic.find(clips).preview()["caption"][0].startswith("The road goes on")


def test_the_command_shows_ten_clips_but_counts_and_writes_them_all(run, tmp_path):
    table = pd.DataFrame({"clip_id": [f"c{n}" for n in range(30)], "tokens": [["a"], ["b"]] * 15})
    table["caption"] = [
        f"{'A truck' if n % 2 else 'A car'} on the road{' again' * (30 - n)}." for n in range(30)
    ]
    table.to_parquet(tmp_path / "c.parquet")
    printed = run("find", tmp_path / "c.parquet", "truck").stdout
    best_first = [f"c{n}" for n in range(29, 0, -2)]
    assert printed.startswith("15 of 30 clips") and "These are the first 10." in printed
    assert [word for word in printed.split() if word in best_first] == best_first[:10]
    run("find", tmp_path / "c.parquet", "truck", "-o", tmp_path / "found.parquet")
    found = pd.read_parquet(tmp_path / "found.parquet")
    assert found["clip_id"].tolist() == best_first and found["tokens"].map(list).tolist() == [["b"]] * 15


def test_where_takes_the_values_of_a_series_and_any_missing_value(clips):
    assert ids(drivemosaic.find(clips, where={"city": pd.Series(["oslo", "rome"])})) == "ceg"
    for missing in (None, np.nan, pd.NA):
        assert ids(drivemosaic.find(clips, where={"city": missing})) == "f"


@pytest.mark.parametrize(
    "thinking",
    [
        "Thinking... Hm. It may be night. Or not. ...done thinking.",
        "Reasoning: Hm. It is night. Or not. Answer:",
    ],
)
def test_thinking_in_plain_words_is_not_searched(thinking):
    captions = [f"{thinking} Rain falls.", "It is night."]
    assert [ids(drivemosaic.find(captions, query)) for query in ("night", "rain", "-night")] == [
        "1",
        "0",
        "0",
    ]


def test_a_refusal_is_not_known_to_lack_anything():
    captions = ["I'm sorry, I cannot help with that.", "A sunny road."]
    assert ids(drivemosaic.find(captions, "-night")) == "1"
    assert drivemosaic.cluster(captions, by="night").table["domain"].tolist() == ["unknown", "no-night"]


def test_matches_stay_held_out_without_the_clip_that_holds_out_their_drive():
    clips = pd.DataFrame(
        {"clip_id": list("abc"), "drive_id": list("xxy"), "caption": ["Sun", "Rain", "Rain"]}
    )
    matches = drivemosaic.find(clips.assign(domain="all", subset=["test", None, None]), "rain")
    with pytest.raises(InputError, match=r"validation or test.*'b'\."):
        drivemosaic.export(
            matches.table.assign(source="a.mp4", start_s=0, end_s=1), "unused", format="videos"
        )
    assert drivemosaic.select(matches, budget=1).table["clip_id"].tolist() == ["c"]
