"""What version 0.1.0 stored opens whole, and reading it changes nothing."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from chat_server import ChatServer
from made_up import captions, contents

import drivemosaic as dm


@pytest.fixture(autouse=True)
def _stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("fixtures") / "format-1", tmp_path / "stored"))


def test_every_folder_is_read_without_a_change(tmp_path):
    before = contents(Path())
    assert set(dm.keywords("domains")["domain"]) == {"night", "grey+spray"}
    assert set(dm.assign("domains", captions(["night"], 5, prefix="new-")).table["domain"]) == {"night"}
    assert dm.Pilots.load("pilots").summary()["score"].tolist() == [0.70, 0.74, 0.78, 0.71, 0.72, 0.79]
    selection = dm.select("domains", 12, pilots="pilots")
    assert selection.table["domain"].tolist() == pd.read_csv("selection.csv")["domain"].tolist()
    assert (
        selection.table["clip_id"].isin(pd.read_csv("splits.csv").query("split == 'pool'")["clip_id"]).all()
    )
    picked = dm.select("run/domains", 3, pilots="run/pilots").table
    assert set(picked["clip_id"]) == set(pd.read_csv("run/selection.csv")["clip_id"])
    assert "before 0.274, after 0.376" in dm.report("run", tmp_path / "run.html").read_text()
    assert "Methods compared" in dm.report("comparison", tmp_path / "comparison.html").read_text()
    assert dm.compare(results="comparison/results.csv").base == pytest.approx(0.2741, abs=1e-4)
    assert contents(Path()) == before


def test_captions_keep_their_ids_and_words_and_gain_their_trips():
    before = pd.read_parquet("captions.parquet")
    assert before["drive_id"].nunique() == 4 and dm.split(before, base=0)["drive_id"].nunique() == 2
    assert dm.select(before.assign(domain="all"), 1).available == {"all": 4}
    with ChatServer() as server:
        after = dm.caption("fleet", "captions.parquet", url=server.url)
        server.shutdown()
    assert not server.requests and after["drive_id"].nunique() == 2
    kept = ["clip_id", "caption", "captioned_at", "fingerprint"]
    assert after[kept].equals(before[kept])


def test_pilots_are_extended_and_splits_kept(run):
    pilots = dm.pilot("domains", "pilots", seeds=[0, 1]).summary()
    assert pilots["score"].dropna().tolist() == [0.70, 0.74, 0.78, 0.71, 0.72, 0.79] and len(pilots) == 14
    assert pilots["run"].str.startswith("mixed-random").sum() == 1, "only the new seed has controls"
    before = Path("splits.csv").read_text()
    run("split", "domains", "--base", 6, "--validation", 0.15, "--test", 0.15, "-o", "splits.csv")
    assert Path("splits.csv").read_text() == before


def test_a_copy_of_the_pilots_table_does_not_drop_the_splits():
    shutil.copy("pilots/pilots.csv", "copy.csv")
    with pytest.raises(dm.InputError, match="`splits=`"):
        dm.select("domains", 12, pilots="copy.csv")


def test_renamed_domains_are_protected_and_plain_ones_are_not():
    other = dm.cluster(captions(), k=3)
    with pytest.raises(dm.InputError, match="named 'night'"):
        other.save("domains")
    shutil.rmtree("pilots")
    other.save("plain-domains")
    assert len(dm.keywords("plain-domains")) == 3


def test_an_earlier_export_is_replaced_whole():
    dm.export(dm.read_table("run/selection.csv", "selection"), "export")
    assert {path.name for path in Path("export").rglob("*.yaml")} == {"selection.yaml"}


def test_the_sandbox_grows_and_the_planner_plans_on_it():
    stored = pd.read_csv("sandbox/conditions.csv")
    assert dm.write_sandbox("sandbox", 17)["clip_id"][:16].tolist() == stored["clip_id"].tolist()
    scores = dm.score_planner("sandbox", "run/base-planner", "run/splits.csv").set_index("token")["score"]
    expected = pd.read_parquet("run/scores.parquet").set_index("token")["score"]
    assert scores.index.equals(expected.index) and scores.mean() == pytest.approx(expected.mean(), abs=0.02)
