import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from made_up import domains

import drivemosaic as dm

TRAINER = """
import csv, pathlib, sys, time
clips, seed, out, mode = sys.argv[1:]
ids = [row["clip_id"] for row in csv.DictReader(open(clips))]
run = pathlib.Path(out).parent.name
with open("calls.txt", "a") as calls:
    print(run, file=calls)
while mode == "together" and len(open("calls.txt").readlines()) < 3:
    time.sleep(0.01)
if mode.startswith("litter"):
    pathlib.Path(out).with_name("loss.txt").write_text("4711")
    sys.exit(mode == "litter-and-crash")
if mode != "submit":
    pathlib.Path(out).write_text("nan" if mode == "diverge" and len(ids) == 5 else str(len(ids) + int(seed)))
while mode == "wait" and not pathlib.Path("go").exists():
    time.sleep(0.01)
sys.exit(3 if mode == "wait" or (mode == "crash" and len(ids) == 5) else 0)
"""


@pytest.fixture
def pilot(run, tmp_path, monkeypatch):
    folder = tmp_path / "a folder; $HOME"
    folder.mkdir()
    monkeypatch.chdir(folder)
    Path("trainer.py").write_text(TRAINER)
    domains(a=20)[0].to_csv("domains.csv")
    return lambda mode, *more, code=0: run(*arguments(mode), *more, code=code)


def arguments(mode):
    command = f"{shlex.quote(sys.executable)} trainer.py {{clips}} {{seed}} {{out}} {mode}"
    design = "--method", "paper", "--sizes", "5", "9", "--seeds", "100"  # Without controls, none waits.
    return ["pilot", "domains.csv", "-o", "pilots", *design, "--command", command]


def scores():
    return pd.read_csv("pilots/pilots.csv")["score"].fillna(-1).tolist()


def calls():
    return [name.removesuffix("-seed100") for name in Path("calls.txt").read_text().split()]


def test_each_pilot_runs_once_and_several_run_at_a_time(pilot):
    pilot("together", "--jobs", 3)
    assert scores() == [100, 105, 109]
    pilot("together")
    assert sorted(calls()) == ["a-5", "a-9", "base"]


@pytest.mark.parametrize(("mode", "reason"), [("crash", "exited with 3"), ("diverge", "no finite score")])
def test_a_failed_pilot_is_reported_not_scored_and_retried_alone(pilot, mode, reason):
    assert reason in pilot(mode, code=1).stderr.partition("a-5-seed100 failed")[2]
    assert scores() == [100, -1, 109]
    pilot("fine")
    assert scores() == [100, 105, 109]
    assert calls()[3:] == ["a-5"]


@pytest.mark.parametrize(
    ("mode", "code", "retry"), [("litter-and-crash", 1, []), ("litter", 0, ["--resubmit"])]
)
def test_only_the_out_file_of_a_command_is_its_score(pilot, run, mode, code, retry):
    pilot(mode, code=code)
    run("pilot", "domains.csv", "-o", "pilots")
    assert scores() == [-1] * 3
    pilot("fine", *retry)
    assert scores() == [100, 105, 109]


def test_a_result_may_be_given_by_hand_after_a_failure(pilot, run):
    pilot("crash", code=1)
    Path("pilots/a-5-seed100/result.csv").write_text("104")
    run("pilot", "domains.csv", "-o", "pilots")
    assert scores() == [100, 104, 109]


def test_a_path_that_holds_a_placeholder_is_not_filled_in(pilot, monkeypatch):
    inner = Path("{seed} {run} {out}").absolute()
    inner.mkdir()
    for name in ("trainer.py", "domains.csv"):
        Path(name).rename(inner / name)
    monkeypatch.chdir(inner)
    pilot("fine")
    assert scores() == [100, 105, 109]


def test_a_schedulers_jobs_are_pending_until_their_results_arrive(pilot):
    assert "3 of 3 pilots are pending" in pilot("submit").stderr
    Path("pilots/a-5-seed100/result.csv").write_text(
        ",token,valid,score\n0,01,True,0.5\n1,average,True,0.5\n"
    )
    assert "2 of 3" in pilot("submit").stderr
    assert (scores(), len(calls())) == ([-1, 0.5, -1], 3)
    pilot("fine", "--resubmit")
    assert (scores(), calls()[3:]) == ([100, 0.5, 109], ["base", "a-9"])


def test_a_trainer_that_outlives_a_killed_command_is_not_started_again(pilot):
    killed = subprocess.Popen([sys.executable, "-m", "drivemosaic", *arguments("wait")])
    job = Path("pilots/base-seed100/job.json")
    try:
        while not job.with_name("result.csv").exists():
            assert killed.poll() is None
            time.sleep(0.02)
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        assert f"process {json.loads(job.read_text())['pid']}" in pilot("fine").stderr
        assert (calls(), scores()) == (["base", "a-5", "a-9"], [-1, 105, 109]), (
            "an interim result is no score"
        )
    finally:
        killed.kill()
        Path("go").touch()
    while "running" in job.read_text():
        time.sleep(0.02)
    pilot("fine")
    assert (calls()[3:], scores()) == (["base"], [100, 105, 109]), "it failed after all, so it runs again"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("absent-trainer {clips}", "not a program"),
        ("GPU=0 trainer {clips}", "put `env` before it"),
        ("echo 1 > {out}", "without a shell"),
        ("echo 'a", "quotes"),
        ("echo {clips} {output}", r"Write \{out\}"),
    ],
)
def test_a_command_that_cannot_work_is_refused_before_anything_is_written(tmp_path, command, cause):
    with pytest.raises(dm.InputError, match=cause):
        dm.pilot(domains(a=20)[0], tmp_path / "pilots", command=command)
    assert not list(tmp_path.iterdir())
