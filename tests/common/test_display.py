"""Results in a notebook."""

from html.parser import HTMLParser
from pathlib import Path

import pandas as pd
import pytest
from made_up import captions, domains, exact_pilots

import drivemosaic as dm
from drivemosaic.common import display

HOSTILE = r'<b onclick="x">$5 & \(x\) $6</b>'


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts, self.rows = set(), [], []
        self._is_in_cell = False
        self.feed(result._repr_html_())
        self.text = "".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("th", "td"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._is_in_cell = False

    def handle_data(self, text):
        self.texts.append(text)
        if self._is_in_cell:
            self.rows[-1][-1] += text


@pytest.fixture(scope="module")
def results():
    table = captions(each=20).assign(city=lambda table: table["city"].replace("boston", HOSTILE))
    cities = dm.cluster(table, by="city")
    selection = dm.select(cities, 10, pilots=exact_pilots({HOSTILE: (2, 20), "singapore": (1, 20)}))
    runs = [("base", 0, 80.0), ("random", 10, 81.0), (HOSTILE, 10, 82.0)]
    return {
        "domains": cities,
        "keywords": dm.keywords(dm.cluster(table, k=4), by="city"),
        "assignment": dm.assign(cities, table.assign(clip_id="new-" + table["clip_id"])),
        "pilots": dm.pilot(cities, sizes=[2, 4]),
        "selection": selection,
        "comparison": dm.compare(results=pd.DataFrame(runs, columns=["method", "budget", "score"])),
        "run": dm.Run(cities, selection, None, True, Path("report.html"), {HOSTILE: HOSTILE}),
    }


@pytest.mark.parametrize(
    "name", ["domains", "keywords", "assignment", "pilots", "selection", "comparison", "run"]
)
def test_users_text_is_neither_markup_nor_mathematics(results, name):
    page = Page(results[name])
    assert HOSTILE in page.text and "b" not in page.tags
    assert all(len(text) == 1 for text in page.texts if "$" in text or "\\" in text)


def test_a_selection_shows_its_numbers_and_no_column_that_it_cannot_fill():
    table, _ = domains(a=1500, b=10)
    assert Page(dm.select(table, 40)).rows == [
        ["Domain", "Pool", "Picked", "Share of budget"],
        ["a", "1,500", "30", "75%"],
        ["b", "10", "10", "25%"],
    ]


def test_pilots_show_what_is_pending_and_what_failed(tmp_path):
    table, _ = domains(a=20)
    dm.pilot(table, tmp_path, sizes=[2, 4])
    (tmp_path / "a-2-seed0/result.txt").write_text("0.5")
    (tmp_path / "a-4-seed0/result.txt").write_text("nan")
    scores = {run: score for run, *_, score in Page(dm.pilot(table, tmp_path)).rows}
    assert (scores["base-seed0"], scores["a-2-seed0"]) == ("pending", "0.5")
    assert scores["a-4-seed0"].startswith("failed: ")


def test_keywords_show_in_full_until_their_columns_change():
    keywords = dm.keywords(dm.cluster(captions(each=20), by="topic"))
    first = keywords.iloc[0]
    shares = zip(first["keywords"], first["share_inside"], first["share_outside"], strict=True)
    assert ", ".join(f"{word} {a:.0%}/{b:.0%}" for word, a, b in shares) in Page(keywords).text
    assert first["keywords"]
    assert type(keywords[["domain"]]) is pd.DataFrame
    keywords["note"] = "checked"
    assert "checked" in Page(keywords).text


def test_a_long_table_is_cut_and_says_so():
    shown = display.table({"n": number} for number in range(1060))
    assert shown.count("<td") == 60 and "and 1,000 more rows" in shown
