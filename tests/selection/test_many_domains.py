"""The limit on domains, and the names of their pilots."""

import numpy as np
import pandas as pd
import pytest
from made_up import domains, exact_pilots

import drivemosaic as dm


def test_too_many_domains_are_refused_before_any_fit_or_ranking(monkeypatch, tmp_path):
    # Methods, since a module that is first imported here would keep a patched class for good.
    for costly in ("forecast.Forecaster.__init__", "methods.method.Method.rank"):
        monkeypatch.setattr(f"drivemosaic.selection.{costly}", lambda *_: pytest.fail("The work began."))
    names = [f"d{number}" for number in range(5000)]
    clips = pd.DataFrame({"clip_id": range(10_000), "domain": np.repeat(names, 2)})
    pilots = exact_pilots(dict.fromkeys(names, (1, 5)), sizes=(1, 2))
    for call in (
        lambda: dm.select(clips, 10, pilots=pilots),
        lambda: dm.select(clips, 10, pilots=pilots, method="paper"),
        lambda: dm.forecast(pilots, {"d0": 2}),
        lambda: dm.pilot(clips, tmp_path / "pilots"),
    ):
        with pytest.raises(dm.InputError, match=r"5,000 domains.*limit with pilots is 2,000"):
            call()
    assert not list(tmp_path.glob("pilots/*"))


def single_runs(pilots):
    alone = pilots.table[~pilots.table["run"].str.match("base|mixed")]
    return {(row.domain, row.clips, row.seed): row.run for row in alone.itertuples()}


@pytest.mark.parametrize("form", ["{letter}", "night {letter}", "{long} {number}"])
def test_domains_whose_names_share_a_slug_get_short_names_of_their_own(form, tmp_path):
    names = [form.format(letter=chr(0x4E00 + n), long="road " * 9, number=n) for n in range(130)]
    clips = domains(**dict.fromkeys(names, 2))[0]
    runs = single_runs(dm.pilot(clips, tmp_path, sizes=[1, 2]))
    assert len({run.casefold() for run in runs.values()}) == 260 and max(map(len, runs.values())) < 64
    if not names[0].isascii():
        assert all(run.isascii() and run.endswith("-seed0") for run in runs.values())
        fewer = dm.pilot(clips[clips["domain"].isin(names[60:63])], sizes=[1, 2])
        assert single_runs(fewer).items() < runs.items()


@pytest.mark.parametrize("table_is_lost", [False, True])
def test_a_folder_keeps_the_names_and_results_that_it_has(table_is_lost, tmp_path):
    clips = domains(**{"Wet road": 2, "wet-road": 2, "夜": 2, "雨": 2})[0]
    pilots = dm.pilot(clips, tmp_path, sizes=[2])
    runs = list(single_runs(pilots).values())
    assert runs[:2] == ["wet-road-2-seed0", "wet-road-2-seed0-b"]
    earlier = dict(zip(runs[2:], ["domain-2-seed0", "domain-2-seed0-b"], strict=True))
    for run, name in earlier.items():
        (tmp_path / run).rename(tmp_path / name)
        (tmp_path / name / "result.txt").write_text("0.5")
    pilots.table.replace({"run": earlier}).to_csv(tmp_path / "pilots.csv", index=False)
    if table_is_lost:
        (tmp_path / "pilots.csv").unlink()
    table = dm.pilot(clips, tmp_path, seeds=[0, 1]).table
    assert table.dropna(subset="score")["run"].tolist() == list(earlier.values())
    assert table["run"].nunique() == len(list(tmp_path.glob("*/clips.csv"))) == 14
