"""Trials on a real local Ray cluster."""

import os
import signal
from pathlib import Path

import pandas as pd
import pytest
from made_up import domains

import drivemosaic as dm
from drivemosaic.workflow.trainers.ray_workers import count_gpus_each


@pytest.fixture
def clips(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = domains(night=40, day=40)[0]
    return table.assign(drive_id=table["clip_id"])


def test_a_function_and_a_trainer_give_the_same_results_though_a_worker_is_lost(clips):
    driver = os.getpid()

    def function(clips, seed):
        if os.getpid() != driver and len(clips) == 5 and not Path("lost").exists():
            Path("lost").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return len(clips) + seed

    class Own(dm.Trainer):
        def train(self, clips, seed, output):
            (output / "skill").write_text(str((clips["domain"] == "night").sum()))

        def fine_tune(self, base, clips, seed, output):
            self.train(clips, seed, output)

        def evaluate(self, planner, clips):
            return float((planner / "skill").read_text()) / 100

    here, there = (
        dm.pilot(clips, f"{ray}", sizes=[5, 9], trainer=function, ray=ray) for ray in (False, True)
    )
    assert Path("lost").exists() and here.table.equals(there.table)
    design = {"budgets": 6, "seeds": 0, "methods": "balanced", "trainer": Own()}
    here, there = (dm.compare(clips, f"compared-{ray}", ray=ray, **design) for ray in (False, True))
    pd.testing.assert_frame_equal(here.table, there.table)


def test_a_command_that_outlives_its_worker_is_waited_for(clips):
    # The script's parent records how it ends, and that one's parent is the Ray worker.
    Path("train.sh").write_text(
        'if mkdir lost; then kill -9 $(cut -d " " -f 4 /proc/$PPID/stat); sleep 2; fi\nwc -l < "$1" > "$2"'
    )
    pilots = dm.pilot(clips, "pilots", sizes=[5, 9], command="sh train.sh {clips} {out}", ray=True)
    assert not pilots.failed and (pilots.summary()["score"] == pilots.summary()["clips"] + 1).all()


def test_hydra_runs_the_whole_loop_alike(cluster, tmp_path):
    dm.write_sandbox(tmp_path / "drives", 14)
    config = {"caption": {"backend": "logs"}, "cluster": {"k": 1}, "pilot": {"sizes": [1, 2]}}
    config |= {"train": {"steps": 4, "vocabulary": 16}, "finetune": {"steps": 2}}
    here, there = (
        dm.run(tmp_path / "drives", 2, tmp_path / f"{ray}", config=config, jobs=1, ray=ray)
        for ray in (False, True)
    )
    assert there.outcome == here.outcome
    assert (tmp_path / "True/pilots/pilots.csv").read_text() == (
        tmp_path / "False/pilots/pilots.csv"
    ).read_text()


def test_few_trainings_get_several_gpus_of_one_machine():
    nodes = [{"CPU": 4}, {"GPU": 8}, {"GPU": 4}]
    assert [count_gpus_each(nodes, trainings) for trainings in (1, 2, 5, 12, 40, None)] == [8, 4, 2, 1, 1, 1]
    assert count_gpus_each(nodes[:1], 3) == 0
