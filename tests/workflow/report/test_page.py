"""What the report says of domains, a selection, a run and a comparison."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from made_up import captions, clock_video, exact_pilots
from playwright.sync_api import expect

import drivemosaic as dm
from drivemosaic.workflow.folders import Outcome
from drivemosaic.workflow.report.opening import describe_outcome

RELEASED = Path(__file__).parents[2] / "fixtures/format-1"
MARKUP = '</script><img src=x onerror="document.title=1"><b>{{ 7*7 }}</b>'


def test_the_page_has_a_map_cards_and_cities(opened, run, tmp_path):
    dm.cluster(captions(), k=4).save(tmp_path / "domains")
    run("report", tmp_path)
    page = opened(tmp_path / "report.html")
    expect(page.locator("#map .point")).to_have_count(240)
    expect(page.locator(".card")).to_have_count(4)
    expect(page.locator("#cities tr").nth(1).locator("td")).to_have_text(["75%", "25%"])
    page.locator("#legend [name=domain]").first.click()
    expect(page.locator("#count")).to_have_text("60 of 240 clips")


def test_captions_ids_and_names_stay_text(opened, tmp_path):
    table = captions(each=10)
    table = table.assign(caption=MARKUP + table["caption"], clip_id=MARKUP + table["clip_id"], city=MARKUP)
    domains = dm.cluster(table, by="city")
    page = opened(dm.report(domains, tmp_path / "r.html", selection=dm.select(domains, 3).table))
    page.locator("#map .point").last.hover(force=True)
    parts = ["#tooltip .text", "#list .id", "#list .why", "#cards h3", "#cards .caption", "#picks .why"]
    for part in (*parts, "#legend [name=domain]", "#cities", "#allocation"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)


def test_picks_and_cards_show_thumbnails_where_the_footage_is(opened, run, tmp_path):
    clock_video(tmp_path / "kept.mp4", 50)
    clock_video(tmp_path / "gone.mp4", 30, tint=200)  # A copy would be the same drive.
    clips = dm.clips(tmp_path).assign(caption=captions()["caption"][:8])
    (tmp_path / "gone.mp4").unlink()
    dm.cluster(clips, by="drive_id").save(tmp_path / "domains")
    picks = clips[::-1].assign(rank=range(1, 9), score=[0.1 * rank for rank in range(1, 9)])
    picks.sort_index().to_csv(tmp_path / "picks.csv")
    run("report", tmp_path / "domains", "--selection", tmp_path / "picks.csv")
    page = opened(tmp_path / "domains/report.html")
    for part, count in (("#cards", 3), ("#picks", 5), ("#list", 5)):
        widths = page.locator(f"{part} img").evaluate_all("all => all.map(image => image.naturalWidth)")
        assert widths == [64] * count
    expect(page.locator("#picks small")).to_have_text([f"#{r.rank}{r.clip_id}" for r in picks.itertuples()])
    expect(page.locator("#picks .why").first).to_contain_text(
        "where low scores tend to come first. The model scored 0.1 on it."
    )


def test_a_large_pool_is_sampled_and_keeps_its_smallest_domain(opened, tmp_path):
    table = pd.DataFrame({"clip_id": range(200_000), "city": ["big"] * 199_995 + ["tiny"] * 5})
    page = opened(dm.report(dm.cluster(table, by="city"), tmp_path / "r.html"))
    expect(page.locator("header")).to_contain_text("cover a sample of 6,0")
    page.get_by_role("button", name="tiny").click()
    expect(page.locator("#list li")).to_have_count(5)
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
    first, second = page.locator("#curves .chart").evaluate_all(
        "all => all.map(({ layout }) => [layout.xaxis.range, layout.yaxis.range, layout.shapes[0].x0])"
    )
    allocation = json.loads((tmp_path / "picked.json").read_text())["allocation"]
    assert first[:2] == second[:2] and [first[2], second[2]] == list(allocation.values())
    expect(page.locator("#forecast")).to_contain_text("Forecast, not measured.")
    expect(page.locator("#measured")).to_contain_text("Nothing yet")
    expect(page.locator("#picked")).to_contain_text("To see the clips themselves")
    expect(page.locator("#selection .key")).to_contain_text(MARKUP)
    expect(page.locator("img, b")).to_have_count(0)

    both = "--selection", tmp_path / "picked.json", "--selection", tmp_path / "picked.csv"
    run("report", tmp_path, *both)
    assert all(f'id="{part}"' in (tmp_path / "report.html").read_text() for part in ("picks", "curves"))
    pd.read_csv(tmp_path / "picked.csv")[1:].to_csv(tmp_path / "picked.csv")
    assert "different selections" in " ".join(run("report", tmp_path, *both, code=2).stderr.split())


def test_a_comparison_has_a_page_of_its_own(opened, tmp_path):
    rows = [("base", 0, 80), ("random", 10, 81), ("random", 20, 82), (MARKUP, 10, 84), (MARKUP, 20, 85)]
    dm.compare(output=tmp_path, results=pd.DataFrame(rows, columns=["method", "budget", "score"]))
    page = opened(tmp_path / "report.html")
    expect(page.locator("#comparison .point")).to_have_count(6)
    expect(page.locator("#comparison tr").nth(1)).to_have_text(f"{MARKUP}1084.00+3.000.25")
    expect(page.locator("#verdicts")).to_contain_text(f"With 20 clips, “{MARKUP}” scored 85: 3 better than")
    expect(page.locator("#terms")).to_contain_text("BRMR: budget ratio to match random")
    expect(page.locator("img, b")).to_have_count(0)


@pytest.mark.parametrize("wrong", [{"allocation": 1}, 3])
def test_a_selection_of_another_type_is_refused(wrong, tmp_path):
    domains = dm.cluster(captions(each=10), by="city")
    with pytest.raises(dm.InputError, match="`selection=` is not"):
        dm.report(domains, tmp_path / "r.html", selection=wrong)


def test_a_selection_alone_makes_a_page(opened, tmp_path):
    selection = dm.select(dm.cluster(captions(each=10), by="city"), budget=8)
    page = opened(dm.report(selection, tmp_path / "r.html"))
    expect(page.locator("#selection")).to_contain_text("boston")
    expect(page.locator("#picks li")).to_have_count(8)
    expect(page.locator("#picked")).not_to_contain_text("other clips")


def test_picks_that_the_domains_lack_are_named(tmp_path, caplog):
    domains = dm.cluster(captions(each=10).drop(columns="caption"), by="city")
    picks = pd.DataFrame({"clip_id": ["stray", "rain-001"]})
    assert (
        "1 more clip that these domains lack"
        in dm.report(domains, tmp_path / "r.html", selection=picks).read_text()
    )
    assert "stray" in caplog.text
    with pytest.raises(dm.InputError, match="Give the domains that it was selected from"):
        dm.report(domains, tmp_path / "r.html", selection=picks[:1])


def test_a_released_run_opens_with_its_picks_pilots_and_result(opened, tmp_path):
    page = opened(dm.report(RELEASED / "run", tmp_path / "r.html"))
    splits = pd.read_csv(RELEASED / "run/splits.csv")["split"].value_counts()
    expect(page.locator("#picks li")).to_have_count(3)
    expect(page.locator("#picked")).to_contain_text("3 clips of the pool's 6, from 2 domains.")
    for name in ("base", "validation", "test"):
        expect(page.locator("#picked")).to_contain_text(f"{splits[name]} in the {name} set")
    expect(page.locator("#pilots")).to_contain_text("The base model scored 0.5648.")
    expect(page.locator("#forecast")).to_contain_text("+0.0088 (+0.0022 to +0.0149)")
    expect(page.locator("#measured")).to_contain_text("before 0.274, after 0.376")
    expect(page.locator("#terms dt")).to_contain_text(["Pool", "Pilot", "90% interval", "EPDMS"])
    assert page.locator("#opening").evaluate("part => part.getBoundingClientRect().bottom < innerHeight")


def test_a_run_s_result_is_not_claimed_for_other_picks(tmp_path):
    folder = shutil.copytree(RELEASED / "run", tmp_path / "run")
    assert "after 0.376" in dm.report(folder, selection=folder / "selection.csv").read_text()
    other = pd.read_csv(folder / "selection.csv")[:2]
    assert "after 0.376" not in dm.report(folder, selection=other).read_text()
    other.to_csv(folder / "selection.csv")
    assert 'id="picks"' not in dm.report(folder).read_text()


def test_harm_comes_first_and_pilots_off_their_curves_are_explained(opened, tmp_path):
    domains = dm.cluster(captions(each=10).drop(columns="caption"), by="city")
    pilots = exact_pilots({"boston": (-3, 2), "singapore": (-4, 2)}, (4, 8))
    selection = dm.select(domains, 8, pilots=pilots)
    page = opened(dm.report(domains, tmp_path / "r.html", selection=selection))
    expect(page.locator("body > *").first).to_have_text(selection.harm)
    above = sum(
        row.score - 80 > selection.forecast({row.domain: row.clips}).mean for row in pilots[1:].itertuples()
    )
    expect(page.locator("#residuals")).to_contain_text(f"above their curves: {above}. Below: {4 - above}.")
    expect(page.locator("#residuals")).to_contain_text("the same base score, which has an error of its own")


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.01, 0.2, "higher than with random"),
        (-0.2, -0.01, "lower than with random"),
        (-0.1, 0.1, "within the noise"),
    ],
)
def test_the_lead_over_random_is_judged_by_its_interval(low, high, verdict):
    outcome = Outcome(0.5, 0.7, 0.1, 0.3, random=0.7 - (low + high) / 2, random_low=low, random_high=high)
    assert verdict in describe_outcome(outcome)[1]


def test_a_target_and_rare_tags_are_named(tmp_path):
    clips = captions(each=10)
    clips.loc[0, "caption"] = "A deer."
    domains = dm.cluster(clips, by="city")
    selection = dm.select(domains, 2, target_clips=clips[:1].assign(clip_id="example"))
    page = dm.report(domains, tmp_path / "r.html", selection=selection).read_text()
    assert "Target: 1 example, set apart by" in page
    assert "It has a rare tag: animal, in 2.5% of clips." in page
