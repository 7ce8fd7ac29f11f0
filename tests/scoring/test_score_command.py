import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openscene_roots import LOG_NAME, Thing, log_frames, straight_plan, token_of, write_log

from drivemosaic.common.errors import InputError
from drivemosaic.drives.openscene import logs
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.plans import table as plan_table
from drivemosaic.scoring.score_table import score
from drivemosaic.scoring.scorer import score_scene
from drivemosaic.tables.epdms import EXTENDED_COMFORT, FRAME_SUB_SCORES, SUB_SCORES
from drivemosaic.tables.io import write_table

STEADY = straight_plan().tolist()
OTHER = "2021.10.06.08.00.00_veh-01_00001_00008"


def plans_for(*tokens, poses=STEADY):
    return pd.DataFrame({"token": tokens, "poses": [poses] * len(tokens)})


@pytest.fixture
def scored(run, root, tmp_path):
    """Runs the command on a table, and returns the scores and what was printed."""

    def run_score(plans, *options, code=0, suffix=".parquet"):
        write_table(plans, tmp_path / f"plans{suffix}")
        arguments = ("--plans", tmp_path / f"plans{suffix}", "-o", tmp_path / "scores.parquet", *options)
        printed = run("score", root, *arguments, code=code)
        return (None if code == 2 else pd.read_parquet(tmp_path / "scores.parquet")), printed

    return run_score


def test_the_devkits_scores_from_logs_and_maps(run, shared_data, tmp_path):
    root = shared_data / "openscene"
    run("score", root, "--plans", root / "plans.parquet", "-o", tmp_path / "scores.csv")
    ours, expected = (
        pd.read_csv(path, dtype={"token": str}).set_index(["token", "plan"]).sort_index()
        for path in (tmp_path / "scores.csv", root / "expected.csv")
    )
    discrete = [name for name in FRAME_SUB_SCORES if name != "ego_progress"]
    pd.testing.assert_frame_equal(ours[discrete], expected[discrete], check_exact=True, check_dtype=False)
    np.testing.assert_allclose(ours[["ego_progress", "score"]], expected[["ego_progress", "score"]], 0, 1e-5)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_rows_keep_their_order_and_columns(root, scored, suffix):
    write_log(root, log_frames())
    off_road = straight_plan(shift=-8, poses=40).tolist()
    tokens = [token_of(4), token_of(3), token_of(4), token_of(3)]
    plans = pd.DataFrame(
        {"token": tokens, "plan": list("abba"), "poses": [STEADY, STEADY, off_road, off_road]}
    )
    scores, printed = scored(plans.assign(clip_id="007"), "--json", suffix=suffix)
    assert list(scores) == ["token", "plan", "clip_id", "valid", *SUB_SCORES, "score", "reason"]
    assert scores["token"].tolist() == tokens
    assert scores["score"].tolist() == [1, 1, 0, 0]
    assert scores[EXTENDED_COMFORT].isna().all()
    assert (printed.json["valid"], printed.json["means"]["score"]) == (4, 0.5)


@pytest.mark.parametrize(("second", "expected"), [(straight_plan(poses=40), 1), (STEADY, 1), (None, np.nan)])
def test_a_dataframe_may_hold_plans_as_arrays(root, second, expected):
    write_log(root, log_frames())
    plans = pd.DataFrame(
        {"token": token_of(3), "plan": [0, 1], "poses": [straight_plan(shift=-8), second]}, [7, 3]
    )
    np.testing.assert_array_equal(score(root, plans)["score"], [0, expected])


def test_extended_comfort_compares_adjacent_frames_of_a_log(root):
    write_log(root, log_frames(18))
    plans = plans_for(*map(token_of, (8, 5, 4, 3, 9)))
    plans.at[1, "poses"] = straight_plan(acceleration=1.5).tolist()
    plans.at[0, "poses"] = [[np.nan] * 3]
    scores = score(root, plans)
    np.testing.assert_array_equal(scores[EXTENDED_COMFORT], [np.nan, 0, 1, np.nan, np.nan])
    np.testing.assert_array_equal(scores["score"], [np.nan, 14 / 16, 1, 1, 1])


def without(key, index):
    frames = log_frames()
    del frames[index][key]
    return frames


def with_nan_box():
    frames = log_frames(things=[Thing(30)])
    frames[6]["anns"]["gt_boxes"][0, 0] = np.nan
    return frames


@pytest.mark.parametrize(
    ("frames", "poses", "reason"),
    [
        (log_frames(), [[1.0, np.nan, 0.0]] * 8, "NaN"),
        (log_frames(), [[1.0, None, 0.0]] * 8, "NaN"),
        (log_frames(), [[1.0, 0.0], [2.0, 0.0, 0.0, 0.0]], "not [x, y, heading]"),
        (log_frames(), [], "empty"),
        (log_frames(), None, "empty"),
        (log_frames(11), STEADY, "too short"),
        (log_frames()[1:], STEADY, "too short"),
        (log_frames()[4:], STEADY, "Unknown token"),
        (log_frames(city="sg-one-north"), STEADY, "map of sg-one-north is missing"),
        (log_frames(route=()), STEADY, "route is empty"),
        (log_frames(route=(100, 999)), STEADY, "no block '999'"),
        (log_frames(route=(303,)), STEADY, "route is broken"),
        (log_frames(y=5000), STEADY, "no road within"),
        (without("anns", 6), STEADY, "object annotations"),
        (without("ego_dynamic_state", 1), STEADY, "ego_dynamic_state"),
        (with_nan_box(), STEADY, "gt_boxes"),
        (log_frames(red=[np.inf]), STEADY, "traffic_lights"),
        (log_frames(things=[Thing(30, category="tram")]), STEADY, "'tram'"),
    ],
)
def test_a_row_that_cannot_be_scored_says_why_and_spoils_no_other(root, scored, frames, poses, reason):
    write_log(root, frames)
    write_log(root, log_frames(log_name=OTHER))
    plans = pa.table({"token": [token_of(3), token_of(3, OTHER)], "poses": [poses, STEADY]})
    scores, printed = scored(plans, code=1)
    assert scores["valid"].tolist() == [False, True]
    assert scores.loc[0, [*SUB_SCORES, "score"]].isna().all()
    assert scores["score"][1] == 1
    assert reason in scores["reason"][0]
    assert "1 valid, 1 invalid" in printed.stdout
    assert reason in printed.stdout


@pytest.mark.parametrize(("pattern", "reason"), [("*.pkl", "damaged log"), ("*.gpkg", "Cannot read the map")])
def test_a_file_cut_short_is_named(root, pattern, reason):
    write_log(root, log_frames())
    path = next(root.rglob(pattern))
    path.write_bytes(path.read_bytes()[:3000])
    (found,) = score(root, plans_for(token_of(3)))["reason"]
    assert reason in found
    assert path.name in found


def test_a_route_with_a_gap_that_cannot_be_filled_is_scored_with_a_warning(root, scored):
    write_log(root, log_frames(route=(100, 200, 101, 303)))
    scores, printed = scored(plans_for(token_of(3)))
    assert scores["score"][0] == 1
    assert "gap that cannot be filled in 1 scene" in printed.stderr


def test_a_scene_filter_drops_other_rows_and_reports_its_own_missing_tokens(root, scored, tmp_path):
    write_log(root, log_frames(15))
    listed = [token_of(4), token_of(5), "absent"]
    (tmp_path / "filter.yaml").write_text(f"frame_interval: 1\ntokens: {[*listed, 'unplanned']}")
    scores, printed = scored(
        plans_for(token_of(3), *listed), "--scene-filter", tmp_path / "filter.yaml", code=1
    )
    assert scores["token"].tolist() == listed
    assert scores["valid"].tolist() == [True, False, False]
    assert "Left out 1 plan" in printed.stderr
    assert "No plan for 1 token" in printed.stderr


@pytest.mark.parametrize(
    ("plans", "options", "message"),
    [
        (plans_for("a"), ["--traffic", "reactive"], "Reactive traffic is not supported"),
        (plans_for("a"), ["--two-stage"], "Two-stage"),
        (plans_for("a"), ["--data-split", "navhard_two_stage"], "Two-stage"),
        (plans_for("a"), ["--data-split", "mini"], "Choose from 'test'"),
        (plans_for("a", "a"), [], "Add a column 'plan'"),
        (plans_for("a", poses=[1.0, 2.0, 3.0]), [], "[x, y, heading]"),
        (plans_for("a", poses="[[1. 0. 0.] ... [9. 0. 0.]]"), [], "[x, y, heading]"),
        (plans_for("a")[["token"]], [], "No column 'poses'"),
        (plans_for("a")[:0], [], "no rows"),
    ],
)
def test_a_mistake_in_the_call_is_refused(root, scored, plans, options, message):
    write_log(root, log_frames())
    assert message in scored(plans, *options, code=2)[1].stderr


def test_a_synthetic_token_is_refused_by_name(root):
    write_log(root, log_frames())
    assert "Two-stage" in score(root, plans_for("0123456789abcdef0"))["reason"][0]


def test_the_plans_are_never_overwritten(run, root, tmp_path):
    path = tmp_path / "plans.parquet"
    assert "would replace" in run("score", root, "--plans", path, "-o", path, code=2).stderr


def test_a_log_name_column_spares_the_other_logs(root):
    write_log(root, log_frames())
    (root / "navsim_logs/test/0-damaged.pkl").write_bytes(b"")
    plans = plans_for("absent")
    assert "damaged log" in score(root, plans)["reason"][0]
    assert "damaged log" not in score(root, plans.assign(log_name=LOG_NAME))["reason"][0]


@pytest.mark.parametrize("interleaved", [False, True])
def test_many_plans_a_scene_from_parquet_equal_the_python_call(root, tmp_path, monkeypatch, interleaved):
    monkeypatch.setattr(plan_table, "_ROWS_PER_READ", 700)
    write_log(root, log_frames(things=[Thing(20, -4)]))
    random = np.random.default_rng(0)
    plans = np.array(
        [straight_plan(speed, shift=shift) for speed, shift in random.uniform((5, -6), 12, (1100, 2))]
    )
    tokens = [token_of(5), "absent", token_of(3)]
    table = pd.DataFrame(
        {"token": np.repeat(tokens, 1100), "plan": [*range(1100)] * 3, "poses": plans.tolist() * 3}
    )
    table = table.sort_values("plan", kind="stable") if interleaved else table
    pq.write_table(pa.Table.from_pandas(table), tmp_path / "plans.parquet", row_group_size=1000)
    assert plan_table.PlanTable(tmp_path / "plans.parquet").is_streamed != interleaved

    scores = score(root, tmp_path / "plans.parquet")

    assert scores["token"].tolist() == table["token"].tolist()
    for token in tokens[::2]:
        expected = score_scene(OpenScene(root).scene(token), plans)["score"]
        np.testing.assert_array_equal(scores["score"][scores["token"] == token], expected)


def test_processes_give_the_same_scores(root, workers_started):
    for name in (LOG_NAME, OTHER, "0-unplanned"):
        write_log(root, log_frames(log_name=name, speed=8))
    plans = plans_for(*(token_of(frame, name) for frame in (3, 4, 9) for name in (LOG_NAME, OTHER)))
    (root / "navsim_logs/test/0-damaged.pkl").write_bytes(b"")
    plans = pd.concat([plans, plans_for("absent")])
    expected = score(root, plans)
    pd.testing.assert_frame_equal(score(root, plans, cores=2, processes=True), expected)
    assert workers_started == [2]


def test_one_plan_a_scene_is_scored_alike_across_reads_and_lengths(root, monkeypatch):
    write_log(root, log_frames(18))
    poses = [straight_plan(5 + at)[:: 1 + at % 2].tolist() for at in range(7)]
    poses[2] = [[1.0, 2.0]]
    plans = pd.DataFrame({"token": [token_of(9 - at) for at in range(7)], "poses": poses})
    expected = score(root, plans.assign(plan=0))
    monkeypatch.setattr(plan_table, "_ROWS_PER_READ", 3)
    columns = ["token", "valid", "ego_progress", "history_comfort"]
    pd.testing.assert_frame_equal(score(root, plans)[columns], expected[columns])
    assert expected["valid"].sum() == 6 and expected["ego_progress"].nunique() > 3


def test_the_root_and_maps_may_come_from_navsims_variables(root, tmp_path, monkeypatch):
    write_log(root, log_frames())
    with pytest.raises(InputError, match="OPENSCENE_DATA_ROOT"):
        score(None, plans_for(token_of(3)))
    monkeypatch.setenv("OPENSCENE_DATA_ROOT", str(root))
    monkeypatch.setenv("NUPLAN_MAPS_ROOT", str((root / "maps").rename(tmp_path / "elsewhere")))
    assert score(None, plans_for(token_of(3)))["score"][0] == 1


def test_a_blank_row_in_parquet_does_not_shift_plans_to_other_tokens(root, tmp_path):
    write_log(root, log_frames())
    tokens, off_road = [None, token_of(3), token_of(4)], straight_plan(shift=-8).tolist()
    plans = pa.table({"token": tokens, "plan": [None, 0, 0], "poses": [None, STEADY, off_road]})
    pq.write_table(plans, tmp_path / "plans.parquet")
    scores = score(root, tmp_path / "plans.parquet")
    assert scores[["token", "score"]].to_numpy().tolist() == [[token_of(3), 1], [token_of(4), 0]]


def test_poses_may_be_json_text_in_a_parquet_file_with_many_plans_a_scene(root, tmp_path):
    write_log(root, log_frames())
    plans = pd.DataFrame({"token": token_of(3), "plan": range(1024), "poses": json.dumps(STEADY)})
    plans.to_parquet(tmp_path / "plans.parquet")
    assert score(root, tmp_path / "plans.parquet")["score"].tolist() == [1] * 1024


def test_a_dataframe_may_hold_plans_as_tensors(root):
    torch = pytest.importorskip("torch")
    write_log(root, log_frames())
    poses = [torch.tensor(straight_plan(shift=shift), requires_grad=True) for shift in (0, -8)]
    plans = pd.DataFrame([{"token": token_of(3), "plan": n, "poses": each} for n, each in enumerate(poses)])
    assert score(root, plans)["score"].tolist() == [1, 0]


def test_a_root_may_have_two_stage_in_its_name_if_it_holds_logs(root):
    root = root.rename(root.with_name("navhard_two_stage"))
    with pytest.raises(InputError, match="Two-stage"):
        score(root, plans_for(token_of(3)))
    write_log(root, log_frames())
    assert score(root, plans_for(token_of(3)))["score"][0] == 1


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", None])
@pytest.mark.parametrize("cell", ["[[1, 0, 0], [2, 0", "[[1, 0, x]]", "failed", [1.0, 0.0, 0.0], 7])
def test_an_unreadable_plan_spoils_no_other(root, tmp_path, suffix, cell):
    write_log(root, log_frames())
    plans = pd.DataFrame({"token": [token_of(3), token_of(4)], "poses": [cell, STEADY]})
    plans.to_csv(tmp_path / "plans.csv")
    plans.to_json(tmp_path / "plans.jsonl", orient="records", lines=True)
    scores = score(root, tmp_path / f"plans{suffix}" if suffix else plans)
    assert (scores["valid"].tolist(), scores["score"][1]) == ([False, True], 1)
    assert "unreadable" in scores["reason"][0]


def test_plans_may_come_from_parquet_through_pandas_into_a_csv(root, tmp_path):
    write_log(root, log_frames())
    write_table(plans_for(token_of(3)), tmp_path / "plans.parquet")
    pd.read_parquet(tmp_path / "plans.parquet").to_csv(tmp_path / "plans.csv")
    assert score(root, tmp_path / "plans.csv")["score"].tolist() == [1]


@pytest.mark.parametrize("streamed", [False, True])
def test_each_log_is_read_once_and_none_after_the_last_token(root, tmp_path, monkeypatch, streamed):
    for name in (LOG_NAME, OTHER, "2022-unused"):
        write_log(root, log_frames(log_name=name))
    read, read_records = [], logs.read_records
    monkeypatch.setattr(logs, "read_records", lambda path: read.append(path.stem) or read_records(path))
    monkeypatch.setattr(plan_table, "_PLANS_WORTH_STREAMING", 1 if streamed else 2)
    plans = plans_for(token_of(4), token_of(3), token_of(3, OTHER)).assign(plan=0)
    write_table(plans, tmp_path / "plans.parquet")
    assert score(root, tmp_path / "plans.parquet")["valid"].all()
    assert read == [LOG_NAME, OTHER]
