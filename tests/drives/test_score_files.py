"""Score tables and pilots' result files, NAVSIM's included, and how they are joined to clips."""

import logging

import numpy as np
import pandas as pd
import pytest
from made_up import read_scores

from drivemosaic import InputError, read_table, write_table
from drivemosaic.drives.domain_table import read_domain_table
from drivemosaic.drives.metadata import join_metadata
from drivemosaic.drives.scores import clip_scores
from drivemosaic.selection.pilots.results import collect_results
from drivemosaic.tables.epdms import EXTENDED_COMFORT, FRAME_SUB_SCORES, SUB_SCORES, epdms


@pytest.fixture(autouse=True)
def _every_message(caplog):
    caplog.set_level(logging.INFO, "drivemosaic")


def well_driven(scores, key="token", **columns):
    ids = {key: [f"{number:02}" for number in range(len(scores))], "valid": True}
    perfect = dict.fromkeys(FRAME_SUB_SCORES, 1.0) | {EXTENDED_COMFORT: np.nan}
    return pd.DataFrame(ids | perfect | {"score": scores} | columns)


@pytest.mark.parametrize("key", ["token", "clip_id"])
def test_summary_rows_and_invalid_rows_are_no_scores(tmp_path, caplog, key):
    table = well_driven([1, 0, np.nan, 0.5], key, valid=[True, False, False, True])
    table.loc[3, key] = "average_all_frames"
    table.to_csv(tmp_path / "s.csv")
    assert read_scores(tmp_path / "s.csv").set_index(key)["score"].to_dict() == {"00": 1}
    assert "Left out 2 rows" in caplog.text


@pytest.mark.parametrize(
    "valid", [["TRUE", " FALSE"], ["1.0", "0.0"], [1.0, 0.0], ["WAHR", "FALSCH"], [None, "n"]]
)
def test_valid_may_be_spelt_in_many_ways(valid):
    assert read_scores(well_driven([1, 1], valid=valid))["token"].tolist() == ["00"]


def test_a_valid_that_is_neither_true_nor_false_is_refused():
    with pytest.raises(InputError, match="True or False, but has 'failed'"):
        read_scores(well_driven([1, 1], valid=["True", "failed"]))


@pytest.mark.parametrize("key", ["token", "clip_id"])
@pytest.mark.parametrize("scores", [[0, 12 / 14, 1], [0, 1, 1], [0.86, 0.64, 0.5], [np.nan] * 3])
def test_scores_that_contradict_their_columns_are_recomputed(caplog, key, scores):
    assert read_scores(well_driven(scores, key), "Score")["score"].tolist() == [1, 1, 1]
    assert "Recomputed" in caplog.text


@pytest.mark.parametrize(
    "table",
    [
        well_driven([0.2, 0.3, 0]),
        well_driven([0.1, 1, 1]),
        well_driven([0.5, 1, 1]),
        well_driven([12 / 14 - 0.3, 12 / 14, 0.9], lane_keeping=[0, 0, 1]),
        well_driven([5 / 7, 1, 1]),
        well_driven([100, 0, 100]),
        well_driven([0.5, 1, 1], "clip_id", lane_keeping=[0.95, 1, 1]),
    ],
)
def test_a_users_own_score_and_means_over_frames_stay(table):
    assert read_scores(table)["score"].tolist() == table["score"].tolist()


PENALTIES = {
    "factor": lambda scores, random: 0.8 * scores,
    "halved": lambda scores, random: scores / 2,
    "zeroed": lambda scores, random: 0 * scores,
    "as much as lane keeping": lambda scores, random: scores - 0.125,
    "as if lane keeping": lambda scores, random: 0.875 * scores,
    "clipped": lambda scores, random: np.maximum(scores - 0.7, 0),
    "varying": lambda scores, random: scores * random.uniform(0.3, 0.95, len(scores)),
}


def result_file(random, is_old, rows=3000):
    """A table, and its scores with the human filter. The human fails about as often as in navtest."""
    columns = {name: 1.0 * (random.random(rows) > 0.04) for name in SUB_SCORES}
    columns["ego_progress"] = np.minimum(random.uniform(0.5, 1.3, rows), 1)
    rates = {"lane_keeping": 0.1, "drivable_area_compliance": 0.025, "time_to_collision_within_bound": 0.002}
    unfiltered = columns | {
        name: columns[name] * (random.random(rows) > rate) for name, rate in rates.items()
    }
    table = pd.DataFrame(
        {"token": np.arange(rows), **columns, "score": epdms(unfiltered if is_old else columns)}
    )
    return table, epdms(columns)


@pytest.mark.parametrize("digits", [2, 4, 16])
@pytest.mark.parametrize("share", [0.03, 0.3, 0.9])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_users_penalty_stays(caplog, penalty, share, digits):
    random = np.random.default_rng(0)
    table, scores = result_file(random, is_old=False)
    scores = np.where(random.random(len(table)) < share, PENALTIES[penalty](scores, random), scores).round(
        digits
    )
    np.testing.assert_array_equal(read_scores(table.assign(score=scores))["score"], scores)
    assert "Recomputed" not in caplog.text


@pytest.mark.parametrize("digits", [2, 4, 16])
def test_an_old_file_is_mended_however_it_was_rounded(digits):
    table, filtered = result_file(np.random.default_rng(0), is_old=True)
    np.testing.assert_allclose(read_scores(table.round(digits))["score"], filtered, atol=10.0**-digits + 1e-9)


@pytest.mark.parametrize("penalty", ["factor", "halved", "varying"])
def test_an_old_file_with_a_penalty_is_mended_in_its_other_rows(penalty):
    random = np.random.default_rng(0)
    table, filtered = result_file(random, is_old=True)
    is_penalised = (random.random(len(table)) < 0.3) & (table["score"] > 0)
    table.loc[is_penalised, "score"] = PENALTIES[penalty](table["score"][is_penalised], random)
    np.testing.assert_allclose(read_scores(table)["score"], np.where(is_penalised, table["score"], filtered))


def test_an_empty_score_among_penalised_ones_is_not_filled_in():
    assert read_scores(well_driven([0.8, 1, 1, np.nan]))["score"].tolist() == [0.8, 1, 1]


def test_every_real_old_file_is_mended_whole(shared_data):
    paths = list((shared_data / "navsim_scores").glob("*.csv.gz"))
    assert len(paths) >= 4
    for table in map(read_scores, paths):
        np.testing.assert_allclose(
            table["score"], epdms({name: table[name] for name in SUB_SCORES}), atol=1e-6
        )


def test_well_driven_clips_of_a_real_old_file_are_not_picked_first(shared_data, run, tmp_path):
    path = shared_data / "navsim_scores/ltf_sim_navtest.csv.gz"
    rows = pd.read_csv(path, dtype={"token": str})[:-1].set_index("token")
    is_perfect = (rows[list(FRAME_SUB_SCORES)] == 1).all(axis=1)
    assert (rows["score"][is_perfect] == 0).any()
    write_table(pd.DataFrame({"clip_id": rows.index, "domain": "all"}), tmp_path / "domains.csv")
    printed = run(
        "select", tmp_path / "domains.csv", "--scores", path, "--budget", 900, "-o", tmp_path / "s.csv"
    )
    assert "Recomputed 1,466 scores" in printed.stderr
    assert not is_perfect[read_table(tmp_path / "s.csv", "selection")["clip_id"]].any()


def test_repeated_and_unmatched_scores_are_counted(caplog):
    clips = pd.DataFrame({"clip_id": ["a", "b", "c"], "tokens": [["1", "2"], None, ["3"]]}, [5, 5, 6])
    scores = read_scores(pd.DataFrame({"token": list("112b89"), "score": [0, 0.5, 0.75, 1, 0, 0]}))
    np.testing.assert_array_equal(clip_scores(clips, scores, "s"), [0.5, 1, np.nan])
    assert "repeats an id in 1 row" in caplog.text
    assert "2 tokens of none of these clips: '8', '9'" in caplog.text


def test_scores_without_any_id_are_refused():
    scores = read_scores(pd.DataFrame({"clip_id": [None, None], "score": [0, 1]}))
    with pytest.raises(InputError, match="no clip_id in 2 rows"):
        clip_scores(pd.DataFrame({"clip_id": ["a"]}), scores, "s")


def test_metadata_is_counted_on_both_sides(caplog):
    side = pd.DataFrame({"clip_id": list("aayz"), "city": "x"})
    assert join_metadata(pd.DataFrame({"clip_id": list("ab")}), side)["city"].isna().tolist() == [False, True]
    for message in ("1 duplicate row", "no row for 1 clip", "2 clip_ids of none"):
        assert message in caplog.text


def test_domains_that_differ_only_in_case_are_pointed_out(caplog):
    read_domain_table(pd.DataFrame({"clip_id": list("abc"), "domain": ["Night", "night", "rain"]}))
    assert "only in case: 'Night', 'night'." in caplog.text


@pytest.fixture
def collected(tmp_path):
    def collect(runs=None, name="result.csv", **results):
        for run, result in results.items():
            (tmp_path / run).mkdir(exist_ok=True)
            content = result if isinstance(result, bytes) else result.to_csv().encode()
            (tmp_path / run / name).write_bytes(content)
        return collect_results(
            pd.DataFrame({"run": runs or list(results), "score": np.nan}), tmp_path, "score"
        )

    return collect


def frames(**scores):
    return pd.DataFrame({"token": list(scores), "score": list(scores.values())})


def test_a_missing_hard_frame_is_no_gain(collected, caplog):
    table, _ = collected(["base", "mix", "mix"], base=frames(a=0, b=0.5, c=1), mix=frames(b=0.5, c=1))
    assert table["score"].tolist() == [0.75] * 3
    assert "2 scenes that all" in caplog.text


def test_an_empty_comfort_column_leaves_no_nan(collected):
    table, _ = collected(base=well_driven([1, 1]))
    assert table["score"].tolist() == [1]
    assert not table.isna().any(axis=None)


def test_two_stage_totals_are_compared_only_on_equal_frames(collected):
    base = frames(a=0, b=1, c=1, extended_pdm_score_combined=0.3)
    assert collected(base=base, pilot=base.replace(0.3, 0.4))[0]["score"].tolist() == [0.3, 0.4]
    for other in (base[1:], base[:-1]):
        with pytest.raises(InputError, match="same validation set"):
            collected(base=base, pilot=other)


@pytest.mark.parametrize("content", [b"0.85", b"\xef\xbb\xbf0,85\r\n", b" 85%\n", b"Score\r\n0.85\r\n"])
def test_a_result_may_be_one_number(collected, content):
    assert collected(base=content)[0]["score"].tolist() == [0.85]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("result.csv.gz", b"\x1f\x8b\x08", "Cannot read"),
        ("result.txt", "0.85".encode("utf-16"), "not UTF-8"),
        ("result.csv", b"nan", "no finite score"),
        ("result.csv", b"token,score\na,1\n,0\n", "no token in 1 row"),
    ],
)
def test_a_damaged_result_is_named_and_not_scored(collected, name, content, cause):
    table, unusable = collected(name=name, base=content)
    assert table["score"].isna().all() and cause in unusable["base"]
