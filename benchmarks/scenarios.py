"""The logged driver and constant velocity on a folder of real scenarios, and the CPU time of each stage.

python benchmarks/scenarios.py FOLDER [--egos all] [--scenarios N] [--output scores.csv]
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from drivemosaic.common.errors import InputError
from drivemosaic.drives.scenarios.dataset import Scenarios
from drivemosaic.drives.scene import FRAME_SECONDS, FUTURE_FRAMES
from drivemosaic.scoring.scorer import SceneScorer

PLANNERS = ("logged driver", "constant velocity")


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.process_time()
    yield
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{stage}: {time.process_time() - start:.1f} CPU s, peak {megabytes:.0f} MB", flush=True)


def score_planners(dataset: Scenarios, names: list[str]) -> Iterator[dict[str, Any]]:
    seconds = FRAME_SECONDS * np.arange(1, FUTURE_FRAMES + 1)
    for log in dataset.logs(names):
        for index in log.scene_indices:
            scene = dataset.scene_at(log, index)
            labels = {"token": scene.token, "ego": "recorded" if log.name.endswith("-recorded") else "other"}
            try:
                scorer = SceneScorer(scene)
            except InputError as error:
                yield labels | {"reason": str(error)}
                continue
            plans = np.array([scene.human_plan, np.outer(seconds, [scene.current.dynamics[0], 0, 0])])
            for human_filter in (False, True):
                scores = scorer.score(plans, human_filter=human_filter, threads=1)
                for row, planner in enumerate(PLANNERS):
                    values = {name: column[row] for name, column in scores.items() if name != "valid"}
                    yield labels | {"planner": planner, "human_filter": human_filter, **values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--egos", choices=("recorded", "all"), default="recorded")
    parser.add_argument("--scenarios", type=int, help="score only the first few")
    parser.add_argument("--output", help="a CSV file for each scene's scores")
    options = parser.parse_args()

    for stage in ("List", "List again"):
        with timed(stage):
            dataset = Scenarios(options.folder, egos=options.egos)
            clips = dataset.clips()
    print(
        f"{len(clips):,} clips, {clips['source'].nunique():,} scenarios, {len(dataset.failed)} unusable files"
    )
    names = list(clips["log_name"][clips["source"].isin(clips["source"].unique()[: options.scenarios])])
    for stage in ("Build maps, read every clip", "Read every clip again"):
        with timed(stage):
            frames = sum(len(log.frames) for log in dataset.logs(names))
    with timed(f"Score the scenes of {frames:,} frames"):
        table = pd.DataFrame(score_planners(dataset, names))
    table = table.reindex(columns=table.columns.union(["reason"], sort=False))

    for ego, scenes in table.drop_duplicates("token").groupby("ego"):
        print(f"{ego}: {scenes['reason'].isna().mean():.1%} of {len(scenes):,} scenes are valid")
    print(table["reason"].value_counts().to_string())
    means = table.drop(columns="reason").groupby(["ego", "planner", "human_filter"]).mean(numeric_only=True)
    print(means.T.round(3).to_string())
    if options.output:
        table.to_csv(options.output, index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("DRIVEMOSAIC_CACHE", cache)
        main()
