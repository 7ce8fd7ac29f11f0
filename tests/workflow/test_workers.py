"""Which process and device each trial gets. No GPU is needed: a device is a name in the environment."""

import logging
import os
import signal
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from made_up import domains

import drivemosaic as dm
from drivemosaic.common.errors import TrainingError
from drivemosaic.training.parallel import divide_gpus, visible_gpus
from drivemosaic.workflow.trainers import workers as workers_module
from drivemosaic.workflow.trainers.workers import Workers, Workload


def devices(environments):
    return [each.get("CUDA_VISIBLE_DEVICES") for each in environments]


@pytest.mark.parametrize(
    ("listed", "gpus"),
    [("2, 5", ["2", "5"]), ("", []), ("-1", []), ("1,-1,0", ["1"]), ("GPU-8a,MIG-4b", ["GPU-8a", "MIG-4b"])],
)
def test_visible_gpus_follow_the_environment(listed, gpus, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", listed)
    assert visible_gpus() == gpus


def test_gpus_are_divided_equally_or_shared_in_turn():
    assert devices(divide_gpus(list("abcde"), 2)) == ["a,b", "c,d"]
    assert devices(divide_gpus(list("ab"), 3)) == ["a", "b", "a"]
    assert devices(divide_gpus([], 2)) == [None, None]


def test_the_default_number_of_jobs_suits_the_workload(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    monkeypatch.setattr(workers_module, "count_processes", lambda: 6)
    assert devices(Workers().plan(Workload("gpu"), 16)) == list("4567")
    assert (
        devices(Workers().plan(Workload("gpu"), 2))
        == devices(Workers(2).plan(Workload(), 9))
        == ["4,5", "6,7"]
    )
    assert devices(Workers().plan(Workload(), 16)) == [None]
    assert [len(Workers().plan(Workload("cpu", seconds), 16)) for seconds in (0.1, 3, 60)] == [1, 3, 6]


def test_each_gpu_gets_a_process_whose_messages_and_loss_are_reported(monkeypatch, tmp_path, caplog):
    def trial(number):
        (tmp_path / os.environ["CUDA_VISIBLE_DEVICES"]).touch()
        while len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        if number == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        logging.getLogger("drivemosaic.trial").warning(f"From trial {number}")
        return os.environ["CUDA_VISIBLE_DEVICES"]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,6")
    finished = {}
    with pytest.raises(TrainingError, match="was killed"), closing(Workers()) as workers:
        finished.update(workers.map(trial, Workload("gpu"), {number: (number,) for number in range(5)}))
    assert sorted(finished) == [0, 1, 3, 4] and {finished[0], finished[1]} == {"3", "6"}
    assert "From trial 4" in caplog.text


def test_a_commands_jobs_get_a_gpu_each(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,6,7")
    Path("train.sh").write_text(
        'touch "on-$CUDA_VISIBLE_DEVICES"; until [ "$(ls on-* | wc -l)" = 3 ]; do sleep 0.01; done\n'
        'echo "$CUDA_VISIBLE_DEVICES" > "$1"'
    )
    options = {"method": "paper", "sizes": [5, 9], "command": "sh train.sh {out} {clips}", "jobs": 3}
    pilots = dm.pilot(domains(a=20)[0], "pilots", **options)
    assert sorted(pilots.table["score"]) == [3, 6, 7]


def test_under_a_launcher_the_first_process_works_alone(monkeypatch, tmp_path, run):
    monkeypatch.chdir(tmp_path)
    domains(a=20)[0].to_csv("domains.csv")
    for name, value in {"WORLD_SIZE": "2", "LOCAL_RANK": "1", "RANK": "1"}.items():
        monkeypatch.setenv(name, value)
    command = "sh -c 'echo ${WORLD_SIZE:-0} > $0' {out} {clips}"
    run("pilot", "domains.csv", "-o", "pilots", "--sizes", 5, 9, "--command", command)
    run("run", "domains.csv", "--budget", 5, "-o", "pilots")
    assert not Path("pilots").exists()
    monkeypatch.setenv("RANK", "0")
    run("pilot", "domains.csv", "-o", "pilots", "--sizes", 5, 9, "--command", command)
    assert pd.read_csv("pilots/pilots.csv")["score"].tolist() == [0] * 5 and os.environ["WORLD_SIZE"] == "2"
