"""NAVSIM's submission file as plans. Stand-ins for the devkit's classes write the files."""

import pickle
import struct
import sys
import types
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from openscene_roots import log_frames, straight_plan, token_of, write_log

import drivemosaic as dm
from drivemosaic.scoring.plans import submission
from drivemosaic.scoring.plans.submission import read_submission
from drivemosaic.scoring.plans.table import BAD_SHAPE
from drivemosaic.tables import limits
from drivemosaic.tables.epdms import SUB_SCORES

METRICS = [*SUB_SCORES, "score"]
BRAKING = straight_plan(acceleration=-1.5, shift=0.3).astype(np.float32)


@dataclass
class TrajectorySampling:
    num_poses: object = 8
    time_horizon: object = 4
    interval_length: object = 0.5


@dataclass
class Trajectory:
    poses: object
    trajectory_sampling: object = None


TrajectorySampling.__module__ = "nuplan.planning.simulation.trajectory.trajectory_sampling"
Trajectory.__module__ = "navsim.common.dataclasses"


def trajectory(poses=BRAKING, *sampling):
    return Trajectory(poses, TrajectorySampling(*sampling))


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.fixture
def write(tmp_path):
    """Pickles a value. The devkit's modules exist only meanwhile."""

    def write_submission(value, protocol=4):
        with pytest.MonkeyPatch.context() as patch:
            for kind in (Trajectory, TrajectorySampling):
                module = types.SimpleNamespace(**{kind.__name__: kind})
                for name in (kind.__module__, kind.__module__.partition(".")[0]):
                    patch.setitem(sys.modules, name, module)
            (tmp_path / "submission.pkl").write_bytes(pickle.dumps(value, protocol))
        return tmp_path / "submission.pkl"

    return write_submission


@pytest.mark.parametrize(
    "layout",
    [
        lambda plans: {"predictions": plans},
        lambda plans: {"predictions": [plans]},
        lambda plans: {"first_stage_predictions": [plans], "second_stage_predictions": [{}]},
    ],
    ids=["v1.0", "v1.1", "v2.1"],
)
def test_each_version_scores_as_its_plans_do(root, write, layout, caplog):
    write_log(root, log_frames())
    plans = {token_of(4): BRAKING, token_of(3): straight_plan()}
    path = write({"team_name": "a"} | layout({token: trajectory(poses) for token, poses in plans.items()}))
    scores, columns = dm.score(root, path), ["token", *METRICS]
    pd.testing.assert_frame_equal(scores[columns], dm.score(root, plans)[columns], check_exact=True)
    assert dm.explain(root, token_of(4), path).scores == scores.loc[0, METRICS].to_dict()
    assert "second-stage" not in caplog.text


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_scalars_of_every_protocol(write, protocol):
    arrays = [BRAKING, np.asfortranarray(BRAKING), BRAKING.astype(">f8"), np.tile(BRAKING, 2)[:, :3]]
    plans = {np.str_(n): trajectory(each, np.int64(8), np.float32(4)) for n, each in enumerate(arrays)}
    table = read_submission(write({"predictions": plans}, protocol))
    assert table["token"].tolist() == ["0", "1", "2", "3"] and set(table["time_horizon"]) == {4}
    np.testing.assert_array_equal(np.stack(table["poses"]), [BRAKING] * 4)


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_pickles_of_numpy_1_and_2(write, module):
    path = write({"predictions": {"a": trajectory()}}, protocol=3)
    path.write_bytes(path.read_bytes().replace(b"numpy._core", module).replace(b"numpy.core", module))
    assert module in path.read_bytes()
    np.testing.assert_array_equal(read_submission(path)["poses"][0], BRAKING)


def test_the_sampling_says_how_long_a_plan_lasts(root, write):
    write_log(root, log_frames())
    five_seconds = np.arange(1, 11)[:, None] * [4.0, 0, 0]
    path = write({"predictions": {token_of(3): trajectory(five_seconds, 10, 5.0, 0.5)}})
    expected = dm.score(root, {token_of(3): five_seconds[:8]})
    np.testing.assert_allclose(dm.score(root, path)[METRICS], expected[METRICS])
    assert dm.score(root, {token_of(3): five_seconds}, horizon=4)["score"][0] != expected["score"][0]
    with pytest.raises(dm.InputError, match=r"submission\.pkl has 10 poses.*contradict"):
        dm.score(root, path, horizon=4)


def test_the_command_says_that_it_leaves_the_second_stage_out(root, write, run, tmp_path):
    write_log(root, log_frames())
    first, second = {token_of(3): trajectory()}, {"a" * 17: trajectory(), "b" * 17: trajectory()}
    path = write({"first_stage_predictions": [first], "second_stage_predictions": [second]})
    printed = run("score", root, "--plans", path, "-o", tmp_path / "scores.csv")
    assert "1 plan: 1 valid" in printed.stdout and "Left out 2 second-stage predictions" in printed.stderr


def test_merged_seeds_are_plans(root, write):
    write_log(root, log_frames())
    seeds = [{token_of(3): trajectory(poses)} for poses in (straight_plan(), straight_plan(shift=-8))]
    scores = dm.score(root, write({"predictions": seeds}))
    assert scores["plan"].astype(int).tolist() == [0, 1] and scores["score"].tolist() == [1, 0]


@pytest.mark.parametrize(
    "bad",
    [
        None,
        trajectory(BRAKING[:, :2]),
        trajectory(BRAKING.astype(object)),
        # NumPy itself would allocate 24 TB for the one, and take the other's bytes for pointers.
        trajectory(Call(np.ndarray, ((10**12, 3),))),
        trajectory(Call(np.ndarray, ((8, 3), np.dtype(object), b"A" * 192))),
    ],
)
def test_a_bad_prediction_spoils_only_its_row(root, write, bad):
    write_log(root, log_frames())
    scores = dm.score(root, write({"predictions": {token_of(3): bad, token_of(4): trajectory()}}))
    assert scores["valid"].tolist() == [False, True] and scores["reason"][0] == BAD_SHAPE


def test_no_code_is_run(write, tmp_path):
    path = write({"predictions": {"a": Call(open, (str(tmp_path / "made"), "w"))}})
    with pytest.raises(dm.InputError, match=r"asks for _?io\.open"):
        read_submission(path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([{"token": "a"}], "no first-stage predictions"),
        ({"first_stage_predictions": [{}]}, "no first-stage predictions"),
        ({"predictions": [1]}, "no first-stage predictions"),
        ({"predictions": {1: trajectory()}}, "a token is not text"),
        ({"predictions": {"a": trajectory(BRAKING, "eight")}}, "token 'a' does not hold numbers"),
    ],
)
def test_other_pickles_are_refused(write, value, message):
    with pytest.raises(dm.InputError, match=message):
        read_submission(write(value))


def test_a_file_cut_anywhere_or_absent_is_refused(write):
    path = write({"predictions": {"a": trajectory()}})
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(dm.InputError, match=r"Cannot read the submission .* Give the whole file"):
            read_submission(path)
    with pytest.raises(dm.InputError, match="does not exist"):
        read_submission(path.with_name("absent.pkl"))


@pytest.mark.parametrize(
    ("opcodes", "message"),
    [
        (b"Nr" + struct.pack("<I", 1 << 24), "memo index"),
        (b"})" + b"\x85" * 5000 + b"Ns", "a tuple holds over"),
        (b"})" + b"2\x86" * 20 + b"Ns", "a tuple holds over"),
        (b"\x8e" + struct.pack("<Q", 1 << 40), "expected 1099511627776 bytes"),
    ],
    ids=["memo", "deep key", "doubled key", "length"],
)
def test_a_few_bytes_cannot_exhaust_the_memory_or_the_stack(tmp_path, opcodes, message):
    (tmp_path / "a.pkl").write_bytes(b"\x80\x04" + opcodes + b".")
    with pytest.raises(dm.InputError, match=message):
        read_submission(tmp_path / "a.pkl")


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_FILE_BYTES", "MiB"), ("MAX_PLANS", "2 plans"), ("MAX_OPCODES", "opcodes")]
)
def test_size_limits(write, monkeypatch, limit, message):
    path = write({"predictions": dict.fromkeys("abc", trajectory())})
    monkeypatch.setattr(submission, limit, 2)
    with pytest.raises(dm.InputError, match=f"over the limit of .*{message}"):
        read_submission(path)


def test_one_array_repeated_for_every_token_counts_each_time(write, monkeypatch):
    monkeypatch.setattr(limits, "BYTES_FREE_TO_REPEAT", 0)
    plans = dict.fromkeys(map(str, range(5000)), trajectory(np.zeros((10_000, 3))))
    with pytest.raises(dm.InputError, match="times its size"):
        read_submission(write({"predictions": plans}))
