import shutil

import pandas as pd
import pytest
from made_up import captions, clock_video, exact_pilots
from playwright.sync_api import expect, sync_playwright

import drivemosaic as dm

MARKUP = '</script><img src=x onerror="document.title=1"><b>{{ 7*7 }}</b>'


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def opened(browser):
    """Open a report offline. The test fails on any script error or request."""
    page, problems = browser.new_context(offline=True).new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))

    def open_report(path):
        page.goto(path.as_uri())
        return page

    yield open_report
    assert not problems


def test_the_page_has_a_map_cards_cities_and_search(opened, run, tmp_path):
    dm.cluster(captions(), k=4).save(tmp_path / "domains")
    run("report", tmp_path)
    page = opened(tmp_path / "report.html")
    expect(page.locator("#map .point")).to_have_count(240)
    expect(page.locator(".card")).to_have_count(4)
    expect(page.locator("#cities tr").nth(1).locator("td")).to_have_text(["75%", "25%"])

    both = captions()["caption"].str.contains("puddles") & captions()["caption"].str.contains("wipers")
    page.fill("#search", "Puddles wipers")
    expect(page.locator("#count")).to_have_text(f"{both.sum()} of 240 clips")
    page.fill("#search", "")
    page.locator("#legend button").first.click()
    expect(page.locator("#count")).to_have_text("60 of 240 clips")


def test_captions_ids_and_names_stay_text(opened, tmp_path):
    table = captions(each=10)
    table = table.assign(caption=MARKUP + table["caption"], clip_id=MARKUP + table["clip_id"], city=MARKUP)
    page = opened(dm.report(dm.cluster(table, by="city"), tmp_path / "r.html"))
    spot = page.locator("#map .point").last.bounding_box()
    page.mouse.move(spot["x"] + spot["width"] / 2, spot["y"] + spot["height"] / 2)
    for part in ("#results li", ".card h3", ".card .caption", "#legend button", "#cities"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def test_cards_show_thumbnails_where_the_footage_is(opened, tmp_path):
    clock_video(tmp_path / "kept.mp4", 30)
    clock_video(tmp_path / "gone.mp4", 30, tint=200)  # A copy would be the same drive.
    clips = dm.clips(tmp_path).assign(caption=captions()["caption"][:6])
    (tmp_path / "gone.mp4").unlink()
    page = opened(dm.report(dm.cluster(clips, by="drive_id"), tmp_path / "r.html"))
    assert (
        page.locator(".card img").evaluate_all("images => images.map(image => image.naturalWidth)")
        == [64] * 3
    )


def test_a_large_pool_is_sampled_and_keeps_its_smallest_domain(opened, tmp_path):
    table = pd.DataFrame({"clip_id": range(200_000), "city": ["big"] * 199_995 + ["tiny"] * 5})
    page = opened(dm.report(dm.cluster(table, by="city"), tmp_path / "r.html"))
    expect(page.locator("header")).to_contain_text("cover a sample of 6,0")
    page.get_by_role("button", name="tiny").click()
    expect(page.locator("#results li")).to_have_count(5)
    assert (tmp_path / "r.html").stat().st_size < 1_000_000


def test_a_selection_adds_curves_bands_and_pilots_and_its_names_stay_text(opened, run, tmp_path):
    table = captions(each=10).replace({"city": {"boston": MARKUP + "'"}})
    dm.cluster(table, by="city").save(tmp_path / "domains")
    exact_pilots({MARKUP + "'": (3, 8), "singapore": (6, 120)}, (4, 8)).to_csv(tmp_path / "pilots.csv")
    options = "--pilots", tmp_path / "pilots.csv", "--budget", 16, "--json", "-o", tmp_path / "picked.csv"
    (tmp_path / "picked.json").write_text(run("select", tmp_path / "domains", *options).stdout)
    run("report", tmp_path, "--selection", tmp_path / "picked.json")
    page = opened(tmp_path / "report.html")
    expect(page.locator("#curves h3")).to_have_text([MARKUP + "'", "singapore"])
    expect(page.locator("#curves .point")).to_have_count(4)
    expect(page.locator("#curves .js-fill")).to_have_count(2)
    expect(page.locator("#selection .key")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def test_a_comparison_has_a_page_of_its_own(opened, tmp_path):
    rows = [("base", 0, 80), ("random", 10, 81), ("random", 20, 82), (MARKUP, 10, 84), (MARKUP, 20, 85)]
    dm.compare(output=tmp_path, results=pd.DataFrame(rows, columns=["method", "budget", "score"]))
    page = opened(tmp_path / "report.html")
    expect(page.locator("#comparison .point")).to_have_count(6)
    expect(page.locator("#comparison tr").nth(1)).to_have_text(f"{MARKUP}1084.00+3.000.25")
    expect(page.locator("img, b")).to_have_count(0)


@pytest.mark.parametrize("wrong", [{"allocation": 1}, pd.DataFrame({"clip_id": ["a"]}), 3])
def test_a_selection_of_another_type_is_refused(wrong, tmp_path):
    domains = dm.cluster(captions(each=10), by="city")
    with pytest.raises(dm.InputError, match="`selection=` is not"):
        dm.report(domains, tmp_path / "r.html", selection=wrong)


def test_a_selection_alone_makes_a_page(opened, tmp_path):
    selection = dm.select(dm.cluster(captions(each=10), by="city"), budget=8)
    page = opened(dm.report(selection, tmp_path / "r.html"))
    expect(page.locator("#selection")).to_contain_text("boston")
