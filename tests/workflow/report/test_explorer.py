"""The report's search, map and list, in a browser."""

import csv
import random
import re

import pandas as pd
import pytest
from made_up import SEARCHED_CAPTIONS, captions
from playwright.sync_api import expect

import drivemosaic as dm
from drivemosaic.clustering.tags.taxonomy import load_taxonomy

CAPTIONS = {
    **SEARCHED_CAPTIONS,
    "h": "Weather: rainy. Pedestrians: none. The road isn’t wet, and the driver's view is fog-free.",  # noqa: RUF001
    "i": "No children wait. Two children and a woman cross a two-lane road near a bike lane; ice covers it.",
    "j": "The lorries appear to be parked! 夜の道路。 Grey cabs w/o passengers, and nobody walks.",
}
QUERIES = """
rain;ice;police;cyclists at night;How many cyclists at night do we have?;cyclists -snow;night, no rain or snow
rain, snow OR deer;deer|train;"red bus";"bus red";"truck was red";"no cyclists";night -"police office";-rain
night -fire truck;emergency_vehicle;curb;child;women;lorry;"lorry is parked";two-lane;café;CAFÉS;\uff52ain;道
gray taxi;"is not wet";isn't wet;fog-free;driver's;w/o passengers;nobody;dogs;“red buses”;"weather is rainy"
neither rain nor snow;constructor;"unclosed red;the;rain or;-;!;rain or -snow;no rain or no snow;or rain;""
bike lane;bike;"snow, no";rain or rain;"is a";"not";"no";"children wait";"child wait";people crossing the road
(rain or snow) night;(rain at night) or snow;"highway (beside a train)";night in Las Vegas;-oslo;oslo or deer
"""


def listed(page):
    return page.locator("#list .id").all_text_contents()


def search(page, query, count):
    page.fill("#search", query)
    page.press("#search", "Enter")
    expect(page.locator("#count")).to_contain_text(f"{count} of ")


def centres(page, traces):
    """Where the points of some of the map's traces are on the screen."""
    script = """(points) => points.map((point) => {
        const box = point.getBoundingClientRect();
        return [box.x + box.width / 2, box.y + box.height / 2];
    })"""
    return page.locator(f"#map .trace{traces} .point").evaluate_all(script)


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    clips = pd.DataFrame({"clip_id": list(CAPTIONS), "caption": list(CAPTIONS.values()), "fleet": "one"})
    clips["city"] = pd.Series(["Oslo", "las_vegas", "Las Vegas", "Oslo", "Oslo"])
    return clips, dm.report(dm.cluster(clips, by="fleet"), tmp_path_factory.mktemp("known") / "r.html")


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """240 clips in four domains, of which 12 are picked."""
    domains = dm.cluster(captions(), k=4)
    picks = dm.select(domains, 12).table
    return domains, picks, dm.report(domains, tmp_path_factory.mktemp("topics") / "r.html", selection=picks)


def test_search_agrees_with_find(opened, known):
    clips, path = known
    chance = random.Random(0)
    words = " ".join(filter(None, CAPTIONS.values())).split()
    words += chance.sample(list(load_taxonomy().tags), 10)

    def draw_term():
        start = chance.randrange(len(words))
        text = " ".join(words[start : start + chance.choice([1, 1, 2, 3])])
        return chance.choice(["{}", "{}", '"{}"', "-{}", "or {}", "without {}"]).format(text)

    queries = re.split("[;\n]", QUERIES.strip())
    queries += [" ".join(draw_term() for _ in range(chance.randint(1, 2))) for _ in range(60)]
    script = """async (queries) => {
        const page = await explorer, { ids } = page.data;
        return queries.map((query) => page.find(query)).map(({ clips, reading }) =>
            (reading.startsWith("Read as: ") ? [reading.slice(9), clips.map((at) => ids[at])] : null));
    }"""

    def find(query):
        try:
            matches = dm.find(clips, query)
        except dm.InputError:
            return None
        return [matches.query, sorted(matches.table["clip_id"])]

    found = dict(zip(queries, opened(path).evaluate(script, queries), strict=True))
    assert found == {query: find(query) for query in queries}
    assert sum(bool(each and each[1]) for each in found.values()) > 50


def test_search_highlights_only_what_matches(opened, known):
    page = opened(known[1])
    for query, ids, marks in [
        ("ice", "i", ["ice"]),
        ("rain", "dh", ["downpour", "rainy"]),
        ("cyclists at night", "de", ["bicyclist", "dark", "street", "Cyclists", "nighttime"]),
        ('"red bus" -rain', "b", ["red", "buses"]),
        ("id:f", "f", []),
        ("child", "i", ["children"]),
    ]:
        search(page, query, len(ids))
        assert listed(page) == list(ids)
        assert page.locator("#list mark").all_text_contents() == marks
    assert "No children wait. Two <mark>" in page.inner_html("#list")
    search(page, "rain or", 0)
    expect(page.locator("#reading")).to_contain_text("Add the word that follows")
    expect(page.locator("#coverage")).to_be_hidden()


def test_the_list_says_where_it_stops_and_picks_and_keywords_filter_it(opened, topics):
    domains, picks, path = topics
    page = opened(path)
    expect(page.locator("#more")).to_have_text("Showing 40 of 240. Show more")
    page.click("#more")
    assert sorted(listed(page)) == sorted(domains.table["clip_id"])
    expect(page.locator("#more")).to_be_hidden()

    page.click("#only-picked")
    assert listed(page) == picks["clip_id"].tolist()
    expect(page.locator("#list .rank")).to_have_text([f"#{rank}" for rank in range(1, 13)])
    expect(page.locator("#list .why").first).to_contain_text(f"Pick 1 of 3 from {picks['domain'][0]}")
    diamonds = "map => map.data.flatMap(({ marker, x }) => (marker.symbol === 'diamond' ? x : [])).length"
    assert page.locator("#map").evaluate(diamonds) == 12

    keyword = domains.profiles[0].keywords[-1]
    page.locator(".keywords button").get_by_text(keyword, exact=True).click()
    has_it = domains.table["caption"].str.contains(rf"\b{keyword}\b")
    expect(page.locator("#count")).to_have_text(f"{has_it.sum()} of 240 clips")
    assert set(page.locator("#list mark").all_text_contents()) == {keyword}


def test_a_negated_keyword_finds_the_captions_that_deny_it(opened, known):
    page = opened(known[1])
    page.evaluate("location.hash = 'keyword=no+snow'")
    expect(page.locator("#list .id")).to_have_text(["a"])


def test_lasso_pin_and_search_survive_back_and_reload(opened, topics):
    domains, _, path = topics
    page, domain = opened(path), domains.profiles[0].domain
    members = set(domains.table["clip_id"][domains.table["domain"] == domain])
    page.locator("#clips").evaluate("section => section.scrollIntoView()")
    expect(page.locator("#map .point")).to_have_count(240)
    # With every clip listed, the first trace is the first domain's, and the fifth its picks'.
    xs, ys = zip(*centres(page, ":is(:nth-child(1), :nth-child(5))"), strict=True)
    left, top, right, bottom = min(xs) - 8, min(ys) - 8, max(xs) + 8, max(ys) + 8
    other = centres(page, ":nth-child(2)")[0]
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in [(right, top), (right, bottom), (left, bottom)]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    expect(page.locator("#count")).to_have_text("60 of 240 clips")
    in_lasso = listed(page)
    assert set(in_lasso) <= members

    page.mouse.move(*other, steps=2)
    expect(page.locator("#tooltip .id")).to_be_visible()
    hovered = page.text_content("#tooltip .id")
    assert hovered not in members and listed(page) == in_lasso
    page.mouse.click(*other)
    expect(page.locator("#pinned .id")).to_have_text(hovered)
    assert listed(page) == in_lasso

    keyword = domains.profiles[0].keywords[-1]
    search(page, f'"{keyword}"', count := dm.find(domains, f'"{keyword}"').clips)
    page.reload()
    expect(page.locator("#count")).to_have_text(f"{count} of 240 clips")
    expect(page.locator("#search")).to_have_value(f'"{keyword}"')
    expect(page.locator("#pinned .id")).to_have_text(hovered)
    for count, pins in [(60, 1), (60, 0), (240, 0)]:
        page.go_back()
        expect(page.locator("#count")).to_have_text(f"{count} of 240 clips")
        expect(page.locator("#pinned li")).to_have_count(pins)
        expect(page.locator("#search")).to_have_value("")


def test_ids_are_copied_and_downloaded_as_a_table_that_commands_take(opened, tmp_path):
    ids = ["=1+1", "007", 'say "a,b"', "two\nlines", *(f"clip-{number}" for number in range(50))]
    clips = pd.DataFrame({"clip_id": [*ids, "other"], "city": ["@SUM(A1)"] * 54 + ["oslo"], "split": "pool"})
    domains = dm.cluster(clips, by="city")
    page = opened(dm.report(domains, tmp_path / "r.html"))
    page.get_by_role("button", name="@SUM(A1)").click()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied 54")
    assert page.evaluate("navigator.clipboard.readText()").startswith("'=1+1\n007\n")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(path := tmp_path / "clips.csv")
    with path.open(newline="") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "'@SUM(A1)", "pool"]
    assert dm.find(path).table["clip_id"].tolist() == ids
    assert dm.select(domains, 1, exclude=path).table["clip_id"].tolist() == ["other"]


def test_a_sampled_pool_has_every_pick_and_says_that_it_cannot_count(opened, tmp_path):
    table = pd.DataFrame({"clip_id": range(50_000), "city": ["big"] * 49_995 + ["tiny"] * 5})
    table["caption"] = ["Rain.", "Rain.", "Rain.", "Rain.", "No rain."] * 10_000
    picks = pd.DataFrame({"clip_id": range(250)})
    page = opened(dm.report(dm.cluster(table, by="city"), tmp_path / "r.html", selection=picks))
    expect(page.locator("header")).to_contain_text("cover a sample of 6,2")
    expect(page.locator("#picks")).to_contain_text("These are the first 200 of 250")
    page.click("#only-picked")
    expect(page.locator("#count")).to_contain_text("250 of 6,2")
    page.click("#only-picked")
    page.fill("#search", "rain")
    expect(page.locator("#coverage")).to_contain_text("cannot count them all: it suggests about 40,000")
    page.click("#clear")
    page.get_by_role("button", name="tiny").click()
    expect(page.locator("#list li")).to_have_count(5)


def test_a_download_keeps_the_frame_rate_and_says_which_drives_are_held_out(opened, tmp_path):
    clips = pd.DataFrame({"clip_id": list("abc"), "drive_id": list("xxy"), "city": ["oslo", "rome", "rome"]})
    domains = dm.cluster(clips.assign(fps=2, subset=["test", None, None]), by="city")
    page = opened(dm.report(domains, tmp_path / "r.html"))
    page.get_by_role("button", name="rome").click()
    expect(page.locator("#count")).to_have_text("2 of 3 clips")
    with page.expect_download() as download:
        page.click("#download")
    table = pd.read_csv(download.value.path()).fillna("")
    assert table[["clip_id", "fps", "split"]].to_numpy().tolist() == [["b", 2, "test"], ["c", 2, ""]]
