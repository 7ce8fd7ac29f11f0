"""CPU time of scoring, through the `score` command and through the Python call.

    python benchmarks/scoring.py

It runs on a generated city, and on the test scenes too when DRIVEMOSAIC_TEST_DATA names their folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scoring_city import vocabulary, write_city

from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.scorer import score_scene

PLANS = 16_384
SINGLE_PLAN_SCENES = 400
# A small process in between, because a child's peak memory starts from its parent's.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""


def write_plans(path: Path, tokens: list[str], plans: np.ndarray) -> None:
    """Every scene gets every plan."""
    poses = pa.FixedSizeListArray.from_arrays(plans.ravel(), 3)
    poses = pa.FixedSizeListArray.from_arrays(poses, plans.shape[1]).cast(pa.list_(pa.list_(pa.float32())))
    scenes = [
        pa.table({"token": [token] * len(plans), "plan": np.arange(len(plans)), "poses": poses})
        for token in tokens
    ]
    pq.write_table(pa.concat_tables(scenes), path)


def run_command(root: Path, tokens: list[str], plans: np.ndarray, scratch: Path) -> tuple[float, float]:
    """The median CPU seconds of three runs, start-up included, and the peak memory in MB."""
    write_plans(scratch / "plans.parquet", tokens, plans)
    command = [sys.executable, "-m", "drivemosaic", "score", root, "--plans", scratch / "plans.parquet"]
    metered = [sys.executable, "-c", METER, *command, "-o", scratch / "scores.parquet"]
    seconds, megabytes = np.median([json.loads(subprocess.check_output(metered)) for _ in range(3)], axis=0)
    return seconds, megabytes


def cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def measure(root: Path, tokens: list[str], scratch: Path) -> dict[str, str]:
    drives, plans = OpenScene(root), vocabulary(PLANS)
    scenes = [drives.scene(token) for token in tokens]
    score_scene(scenes[0], plans[:1])
    one = [1e3 * cpu_seconds(partial(score_scene, scene, plans[:1])) for scene in scenes]
    many = [1e6 / PLANS * cpu_seconds(partial(score_scene, scene, plans)) for scene in scenes]
    fixed, _ = run_command(root, tokens[:1], plans[:1], scratch)
    seconds, megabytes = run_command(root, tokens, plans, scratch)
    return {
        "scenes": str(len(tokens)),
        "most objects in a frame": str(max(len(scene.current.objects.tracks) for scene in scenes)),
        "call, prepare and one plan, ms": f"{np.median(one):.1f} (worst {max(one):.1f})",
        "call, µs a plan": f"{np.median(many):.1f} (worst {max(many):.1f})",
        "command, one plan in all, s": f"{fixed:.2f}",
        "command, µs a plan": f"{1e6 * seconds / PLANS / len(tokens):.1f}",
        "the same without start-up": f"{1e6 * (seconds - fixed) / PLANS / len(tokens):.1f}",
        "command, peak MB": f"{megabytes:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=24, help="scenes in each set (default 24)")
    count = parser.parse_args().scenes
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for objects in (100, 300):
            root = scratch / f"city-{objects}"
            results[root.name] = measure(root, write_city(root, count, objects), scratch)
        if data := os.environ.get("DRIVEMOSAIC_TEST_DATA"):
            from devkit_cases import write_cases

            cases = write_cases(Path(data, "epdms_cases"), scratch / "cases")
            densest = sorted(cases, key=lambda name: -len(cases[name]["tracks"]))[:count]
            results["densest test scenes"] = measure(scratch / "cases", densest, scratch)
        else:
            print("DRIVEMOSAIC_TEST_DATA is not set, so the test scenes are skipped.", file=sys.stderr)
        print(pd.DataFrame(results).to_string())
        root = scratch / "many-scenes"
        seconds, _ = run_command(root, write_city(root, SINGLE_PLAN_SCENES, 100), vocabulary(1), scratch)
        each = 1e3 * seconds / SINGLE_PLAN_SCENES
        print(f"command, one plan in each of {SINGLE_PLAN_SCENES} city scenes: {each:.1f} ms a scene")


if __name__ == "__main__":
    main()
