import pandas as pd
import pytest
from made_up import domains, gain, read_scores

import drivemosaic as dm
from drivemosaic.drives.scores import two_stage_total
from drivemosaic.tables.epdms import FRAME_SUB_SCORES

CURVES = {"a": (3.0, 8.0), "b": (6.0, 120.0), "base": (0, 1)}


@pytest.fixture
def folder(tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table, scores = domains(a=60, b=60)
    table.to_csv("domains.csv", index=False)
    scores.to_csv("scores.csv", index=False)
    run(
        "pilot",
        "domains.csv",
        "--scores",
        "scores.csv",
        "--sizes",
        10,
        25,
        "--method",
        "paper",
        "-o",
        "pilots",
    )
    return tmp_path / "pilots"


def planned(folder):
    return pd.read_csv(folder / "pilots.csv").set_index("run")


def fill_in(folder):
    table = planned(folder)
    table["score"] = [80 + gain(CURVES[row.domain], row.clips) for row in table.itertuples()]
    table.to_csv(folder / "pilots.csv")


def test_each_pilot_lists_its_domains_hardest_clips(folder):
    assert planned(folder)["clips"].tolist() == [0, 10, 25, 10, 25]
    assert pd.read_csv(folder / "base-seed0/clips.csv")["clip_id"].empty
    listed = pd.read_csv(folder / "b-10-seed0/clips.csv")
    assert listed["clip_id"].tolist() == [f"b-{index:03d}" for index in range(10)]


@pytest.mark.parametrize("pilots", ["pilots", "pilots/pilots.csv"])
def test_select_reuses_the_pilots_ranking(folder, run, pilots):
    fill_in(folder)
    printed = run(
        "select",
        "domains.csv",
        "--pilots",
        pilots,
        "--budget",
        30,
        "-o",
        "picked.csv",
        "--json",
        "--method",
        "paper",
    ).json
    assert printed["allocation"] == {"a": 17, "b": 13}
    assert printed["gain"]["low"] < printed["gain"]["mean"] < printed["gain"]["high"]
    assert pd.read_csv("picked.csv").query("domain == 'a'")["clip_id"].max() == "a-016"


def test_a_rerun_keeps_typed_scores_and_adds_seeds(folder, run):
    fill_in(folder)
    before = planned(folder)
    run("pilot", "domains.csv", "-o", "pilots", "--seeds", "0,7")
    after = planned(folder)
    assert after["score"][before.index].tolist() == pytest.approx(before["score"].tolist())
    assert after["score"].isna().sum() == 5
    assert (folder / "a-10-seed7/clips.csv").read_text() == (folder / "a-10-seed0/clips.csv").read_text()


def test_result_files_are_collected_on_the_scenes_that_all_have(folder, run):
    (folder / "base-seed0/result.txt").write_text("0.5\n")
    (folder / "b-10-seed0/result.csv").write_text("score\n0.625\n")
    header = ",token,valid,score\n"
    (folder / "a-10-seed0/2025.01.01.csv").write_text(
        f"{header}0,01,True,0.0\n1,02,True,0.8\n2,average,True,0.4\n"
    )
    run("pilot", "domains.csv", "-o", "pilots")
    assert planned(folder)["score"].dropna().tolist() == [0.5, 0.4, 0.625]

    (folder / "a-25-seed0/result.csv").write_text(f"{header}0,01,False,\n1,02,True,0.7\n")
    assert "1 scene that all" in run("pilot", "domains.csv", "-o", "pilots").stderr
    assert planned(folder)["score"][["a-10-seed0", "a-25-seed0"]].tolist() == [0.8, 0.7]

    (folder / "b-25-seed0/result.csv").write_text(f"{header}0,99,True,0.7\n")
    assert "same validation set" in run("pilot", "domains.csv", "-o", "pilots", code=2).stderr


def test_a_score_typed_over_a_collected_one_stays(folder, run):
    (folder / "base-seed0/result.txt").write_text("0.5")
    run("pilot", "domains.csv", "-o", "pilots")
    planned(folder).assign(score=0.9).to_csv(folder / "pilots.csv")
    run("pilot", "domains.csv", "-o", "pilots")
    assert planned(folder)["score"]["base-seed0"] == 0.9


def test_a_pilot_folder_remembers_what_is_held_out(tmp_path):
    table, scores = domains(a=20)
    splits = pd.DataFrame({"drive_id": ["a0", "a1", "a2", "a3"], "split": ["test", "pool", "pool", "pool"]})
    losses = scores.assign(loss=-scores.pop("score"))
    options = {"splits": splits, "exclude": table.query("drive_id == 'a1'"), "score_column": "loss"}
    dm.pilot(table, tmp_path, scores=losses, sizes=[2, 4], lower_is_better=True, ranking="hardest", **options)
    pilots = dm.pilot(table, tmp_path, sizes=[6])
    assert pilots.clip_lists["a-6-seed0"]["clip_id"].min() == "a-010"
    pilots.table["score"] = [9, 8, 7.5, 8.5, 7.9, 8.6, 7.2]
    assert dm.select(table, 10, pilots=pilots, scores=losses).table["clip_id"].tolist()[::9] == [
        "a-010",
        "a-019",
    ]


def test_pilots_follow_a_rename_and_new_clips_but_not_a_reclustering(folder):
    fill_in(folder)
    table, _ = domains(a=70, b=60)
    swapped = table.assign(domain=table["domain"].map({"a": "b", "b": "a"}))
    assert dm.select(swapped, 30, pilots=folder, method="paper").allocation == {"a": 13, "b": 17}
    recut = table.assign(domain=table["domain"].mask(table["clip_id"] < "a-020", "b"))
    for call in (lambda: dm.select(recut, 30, pilots=folder), lambda: dm.pilot(recut, folder)):
        with pytest.raises(dm.InputError, match="made for other domains"):
            call()


def test_a_folder_refuses_another_ranking_or_a_smaller_pool(folder):
    table, scores = domains(a=60, b=60)
    before = (folder / "pilots.csv").read_text()
    with pytest.raises(dm.InputError, match="rank the clips differently"):
        dm.pilot(table, folder, scores=scores.assign(score=1 - scores["score"]))
    with pytest.raises(dm.InputError, match="keep out of the pool"):
        dm.pilot(table, folder, exclude=pd.DataFrame({"drive_id": ["a0"]}))
    assert (folder / "pilots.csv").read_text() == before


def test_small_and_awkwardly_named_domains_get_pilots_of_their_own(tmp_path):
    table, _ = domains(**{"../x": 50, "X": 50, "夜": 1})
    pilots = dm.pilot(table, tmp_path / "pilots", sizes=[100, 250])
    assert pilots.table["clips"].tolist() == [0, 20, 50, 20, 50, 1, *[13, 12, 1] * 2]
    assert len(list((tmp_path / "pilots").glob("*/clips.csv"))) == 8
    pilots.table["score"] = [0, 0.1, 0.2, 0.1, 0.2, 0.5, *[0.2, None, None] * 2]
    assert dm.select(table, 1, pilots=pilots, method="paper").allocation["夜"] == 1


def test_a_score_from_before_the_human_filter_fix_is_recomputed_but_not_a_users_own(caplog):
    table = pd.DataFrame({"token": list("abc"), **dict.fromkeys(FRAME_SUB_SCORES, 1.0), "score": [1, 1, 0.0]})
    assert read_scores(table)["score"].tolist() == [1, 1, 1]
    assert "Recomputed 1 score" in caplog.text
    assert read_scores(table.assign(score=[0.2, 0.3, 0]))["score"].tolist() == [0.2, 0.3, 0]


@pytest.mark.parametrize(
    ("name", "rows", "total"),
    [("ltf_sim_navtest", 12146, None), ("ltf_sim_navhard", 5912, 0.302699202299486)],
)
def test_real_navsim_results_lose_their_summary_rows(shared_data, name, rows, total):
    file = shared_data / f"navsim_scores/{name}.csv.gz"
    scores = read_scores(file)
    assert (len(scores), two_stage_total(dm.read_table(file, "scores"), name)) == (rows, total)
    assert scores["score"][(scores[list(FRAME_SUB_SCORES)] == 1).all(axis=1)].min() == 0.875


def test_each_seed_has_mixed_pilots_in_proportion_to_the_domains(run, tmp_path, caplog):
    table, scores = domains(a=60, b=12)
    dm.pilot(table, tmp_path, scores=scores, sizes=[10, 25])
    pilots = dm.pilot(table, tmp_path, sizes=[5, 25], seeds=[0, 1])
    mixed = pilots.table[pilots.table["run"].str.startswith("mixed-seed")]
    assert mixed[["run", "domain", "clips"]].to_numpy().tolist() == [
        [f"mixed-seed{seed}", domain, clips] for seed in (0, 1) for domain, clips in (("a", 15), ("b", 3))
    ]
    assert pilots.clip_lists["mixed-seed0"]["domain"].value_counts().to_dict() == {"a": 15, "b": 3}
    assert pilots.summary().set_index("run")["clips"]["mixed-seed0"] == 18

    # A score in one of its rows is enough, and rows that disagree cost only that pilot.
    pilots.table["score"] = 80 + pilots.table["clips"] / 10
    pilots.table.loc[pilots.table["run"].str.match("mixed-[hr]"), "score"] = float("nan")
    pilots.table.loc[mixed.index, "score"] = [83, float("nan"), 83, 84]
    pilots.table.to_csv(tmp_path / "pilots.csv", index=False)
    trainings = dm.select(table, 9, pilots=tmp_path).forecaster.trainings
    assert trainings.results["score"][trainings.domains_added == 2].tolist() == [83]
    assert "share a run but not a score ('mixed-seed1')" in caplog.text
    with pytest.raises(dm.InputError, match="for the method default"):
        dm.pilot(table, tmp_path, method="paper")
