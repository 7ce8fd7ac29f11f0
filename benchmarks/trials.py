"""What `compare` costs beside another version, and how labelling scales from one core to two.

    python benchmarks/trials.py compare DRIVES [FOLDER_THAT_HOLDS_ANOTHER_DRIVEMOSAIC]
    python benchmarks/trials.py labelling DRIVES

DRIVES is a sandbox: of 240 clips for `compare`, and of 600 or more for labelling. Every cache starts empty,
apart from Numba's. Labelling is timed by the clock, so it needs a quiet Linux machine.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
from measuring import DRIVEMOSAIC, measure

from drivemosaic.drives.dataset import open_dataset
from drivemosaic.training.data.cache import Cache
from drivemosaic.training.data.clips import ClipFinder
from drivemosaic.training.data.samples import SampleBuilder
from drivemosaic.training.planner import Planner

DESIGN = "--steps 300 --seeds 0 --budgets 6 12 --sizes 3 6 --methods default random coreset whole-pool"
WARM_UP = "--steps 1 --seeds 0 --budgets 2 --methods random"


def train_base(drives: Path, work: Path, *command: object) -> None:
    measure(*command, "clips", drives, "-o", "clips.parquet", cwd=work)
    measure(*command, "split", "clips.parquet", "--base", 20, "-o", "splits.csv", cwd=work)
    measure(*command, "train", drives, "--clips", "splits.csv", "--cache", "cache", "-o", "base", cwd=work)


def time_compare(drives: Path, work: Path, other: Path | None) -> None:
    versions = {"other": ("env", f"PYTHONPATH={other}", *DRIVEMOSAIC)} if other else {}
    versions["this"] = DRIVEMOSAIC
    train_base(drives, work, *next(iter(versions.values())))
    for name, command in versions.items():
        call = (*command, "compare", drives, "--splits", "splits.csv", "--planner", "base")
        measure(*call, "-o", f"{name}-warm", *WARM_UP.split(), cwd=work)  # so that Numba has compiled
        cost = measure(*call, "-o", name, *DESIGN.split(), cwd=work)
        rows = pd.read_csv(work / name / "results.csv")
        mean = (rows["score"] * rows["scenes"]).sum() / rows["scenes"].sum()
        print(f"{name:<6}{cost}  mean EPDMS of all runs {mean:.4f}")


def time_labelling(drives: Path, work: Path) -> None:
    train_base(drives, work, *DRIVEMOSAIC)
    planner, cores, seconds = Planner.read(work / "base"), sorted(os.sched_getaffinity(0)), []
    vocabulary = planner.load().vocabulary.numpy()
    clips = ClipFinder(open_dataset(drives)).find(None, None, planner.architecture.inputs, for_training=False)
    SampleBuilder(open_dataset(drives), Cache(work / "warm"), planner.architecture).samples(
        clips[:1], vocabulary
    )
    for count in (1, 2):
        os.sched_setaffinity(0, cores[:count])
        builder = SampleBuilder(open_dataset(drives), Cache(work / f"cache-{count}"), planner.architecture)
        start = time.perf_counter()
        scenes = len(builder.samples(clips, vocabulary))
        seconds.append(time.perf_counter() - start)
        print(f"{scenes:,} scenes × {len(vocabulary)} trajectories, cores: {count}  {seconds[-1]:6.1f} s")
    print(f"Two cores take {seconds[1] / seconds[0]:.2f} of the time of one.")


if __name__ == "__main__":
    what, drives, *other = sys.argv[1], *(Path(each).resolve() for each in sys.argv[2:])
    with tempfile.TemporaryDirectory() as scratch:
        if what == "compare":
            time_compare(drives, Path(scratch), other[0] if other else None)
        else:
            time_labelling(drives, Path(scratch))
