"""`run`, `pilot` and `compare` on generated scenarios of both formats."""

from pathlib import Path

import pandas as pd
import pytest
from scenario_files import write_argoverse, write_scenarionet, write_scenarios

import drivemosaic as dm

CONFIG = {
    "cluster": {"k": 2},
    "train": {"steps": 8, "vocabulary": 16},
    "finetune": {"steps": 2},
    "pilot": {"sizes": [1, 2]},
}
DESIGN = {"budgets": [2], "seeds": [0], "sizes": [1, 2], "methods": ["default"], "training": {"steps": 2}}


def other_egos(clips):
    return (~clips["clip_id"].str.endswith("-recorded")).sum()


@pytest.mark.parametrize("write", [write_scenarionet, write_argoverse])
def test_the_whole_loop_follows_the_egos_that_its_tables_name(write, tmp_path, caplog):
    drives, folder = tmp_path / "scenarios", tmp_path / "run"
    write_scenarios(drives, 14, write)
    result = dm.run(drives, 4, folder, config=CONFIG, egos="all")
    splits = pd.read_csv(folder / "splits.csv")
    assert other_egos(splits) and (splits.groupby("drive_id")["split"].nunique() == 1).all()
    assert result.outcome.scenes and "data:image/jpeg" in result.report.read_text()
    caplog.set_level("INFO", "drivemosaic")
    assert dm.run(drives, 4, folder, config=CONFIG).selection.table.equals(result.selection.table)
    assert "Changed for" not in caplog.text

    given = {"splits": folder / "splits.csv", "planner": folder / "base-planner"}
    pilots = dm.pilot(
        result.domains, tmp_path / "pilots", sizes=[1, 2], drives=drives, training={"steps": 2}, **given
    )
    assert pilots.table["score"].notna().all()
    comparison = dm.compare(drives, tmp_path / "compared", **given, **DESIGN)
    assert comparison.table["score"].notna().all()
    assert other_egos(pd.read_csv(tmp_path / "compared/splits.csv")) == other_egos(splits)


def test_a_damaged_scenario_is_counted_and_stops_nothing(tmp_path):
    write_scenarios(tmp_path / "scenarios", 14)
    (tmp_path / "scenarios/cut.pkl").write_bytes(
        next((tmp_path / "scenarios").glob("*.pkl")).read_bytes()[:500]
    )
    result = dm.run(tmp_path / "scenarios", 4, tmp_path / "run", config=CONFIG)
    assert [name.endswith("cut.pkl") for name in result.failed] == [True] and result.outcome.scenes


def test_a_test_split_without_a_future_stays_held_out_and_another_is_drawn(tmp_path):
    write_scenarios(tmp_path / "av2/train", 14, write_argoverse)
    for name in "ab":
        write_argoverse(tmp_path / "av2/val", f"val-{name}")
        write_argoverse(tmp_path / "av2/test", f"test-{name}", steps=50)
    result = dm.run(tmp_path / "av2", 4, tmp_path / "run", config=CONFIG)
    for splits in (
        pd.read_csv(tmp_path / "run/splits.csv"),
        dm.split(dm.clips(tmp_path / "av2"), base=2, seed=0),
    ):
        origins = splits.groupby("split")["data_split"].agg(set)
        assert (origins["test"], origins["validation"]) == ({"test", "train"}, {"validation"})
    assert result.outcome.scenes and len(dm.clips(tmp_path / "av2", data_split="trainval")) == 16
    with pytest.raises(dm.InputError, match="these are scenarios"):
        dm.export(result.selection, tmp_path / "navsim")


def test_a_scenario_that_is_damaged_later_stops_no_training_and_no_scoring(tmp_path, caplog):
    drives = write_scenarios(tmp_path / "scenarios", 4)
    clips = dm.clips(drives)
    path = Path(clips["source"][0])
    path.write_bytes(path.read_bytes()[:500])
    planner = dm.train(drives, clips, tmp_path / "planner", steps=2, vocabulary=8)
    assert path.name in caplog.text
    for named, rows in ((clips, 8), (None, 1)):
        scores = dm.score_planner(drives, planner, named)
        reasons = scores["reason"][~scores["valid"]]
        assert len(reasons) == rows and reasons.str.contains(path.name).all() and scores["valid"].sum() == 24
