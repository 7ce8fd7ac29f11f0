"""The `small` planner's EPDMS on the test drives of a sandbox, against baselines and ablations.

    drivemosaic sandbox -o sandbox-1 --clips 600 --seed 1
    python benchmarks/planner.py sandbox-1 planner-runs

The preset was tuned on the sandbox of seed 0. A rerun goes on where the last one stopped.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.drives.openscene.dataset import OpenScene
from drivemosaic.scoring.score_table import score
from drivemosaic.training.evaluate import score_planner
from drivemosaic.training.planner import Planner
from drivemosaic.training.train import train

TEST_CLIPS = 100
FINE_TUNING_STEPS = 750  # 10 epochs of 150 clips. The control trains as long.
REFERENCE = "50 clips"
# By name: the clips to train on, and the options. `base` names the run to fine-tune.
RUNS = {
    REFERENCE: (50, {}),
    "no scene input": (50, {"inputs": "none"}),
    "imitation only": (50, {"imitation_only": True}),
    "20 clips": (20, {}),
    "150 clips": (150, {}),
    "500 clips": (500, {}),
    "fine-tuned, no new clips": (50, {"base": REFERENCE}),
    "fine-tuned, 100 new clips": (150, {"base": REFERENCE}),
    "150 clips, image alone": (150, {"inputs": "image"}),
    "150 clips, image too": (150, {"inputs": "image,boxes,lanes"}),
}
SHOWN = {
    "no_at_fault_collisions": "NC",
    "drivable_area_compliance": "DAC",
    "ego_progress": "EP",
    "lane_keeping": "LK",
    "two_frame_extended_comfort": "EC",
}


def baselines(drives: Path, test: pd.DataFrame) -> dict[str, pd.DataFrame]:
    dataset, seconds = OpenScene(drives), np.arange(1, 9)[:, None] / 2
    clip_of = test.explode("tokens").set_index("tokens")["clip_id"]
    scenes = [scene for scene in dataset if scene.token in clip_of]
    plans = pd.DataFrame([(s.token, s.log_name, clip_of[s.token]) for s in scenes])
    plans.columns = ["token", "log_name", "clip_id"]
    poses = {
        "constant velocity": [seconds * (np.hypot(*scene.current.dynamics[:2]), 0, 0) for scene in scenes],
        "logged driver": [scene.human_plan for scene in scenes],
    }
    return {name: score(dataset, plans.assign(poses=each)) for name, each in poses.items()}


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over seeds. The interval of the difference to the reference resamples whole test drives."""
    by_drive = 100 * scores.pivot_table("score", "drive_id", "run")
    sizes = scores.groupby("drive_id")["token"].nunique().to_numpy()
    draws = (
        np.random.default_rng(0).multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), 2000) * sizes
    )
    differences = draws @ by_drive.sub(by_drive[REFERENCE], axis=0) / draws.sum(axis=1, keepdims=True)
    by_seed = (100 * scores.groupby(["run", "seed"])["score"].mean()).groupby("run")
    table = by_seed.agg(EPDMS="mean", deviation="std", seeds="size")
    table["difference"] = table["EPDMS"] - table.loc[REFERENCE, "EPDMS"]
    table["5%"], table["95%"] = differences.quantile(0.05), differences.quantile(0.95)
    table = table.join(100 * scores.groupby("run")[list(SHOWN)].mean().rename(columns=SHOWN))
    return table.loc[scores["run"].unique()].round(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("drives", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--runs", nargs="+", choices=list(RUNS), default=list(RUNS))
    arguments = parser.parse_args()
    drives, output, cache = arguments.drives, arguments.output, arguments.output / "cache"

    # A sandbox's drives come in random order.
    clips = list_clips(drives)
    is_test = clips["drive_id"].isin(clips["drive_id"].tail(TEST_CLIPS))
    test, rest = clips[is_test], clips[~is_test]
    results = [table.assign(run=name, seed=0) for name, table in baselines(drives, test).items()]
    for seed in range(arguments.seeds):
        for name in dict.fromkeys([REFERENCE, *arguments.runs]):
            count, options = RUNS[name]
            if "base" in options:
                options = {"base": output / f"{options['base']}, seed {seed}", "steps": FINE_TUNING_STEPS}
            start = time.process_time()
            folder = output / f"{name}, seed {seed}"
            train(drives, rest.head(count), folder, seed=seed, cache=cache, **options)
            trained = time.process_time()
            stored = folder / f"scores-{Planner.read(folder).fingerprint}.parquet"
            if not stored.exists():
                score_planner(drives, folder, test, cache=cache).drop(columns="features").to_parquet(stored)
            results.append(pd.read_parquet(stored).assign(run=name, seed=seed))
            seconds = f"{trained - start:.1f} CPU s to train, {time.process_time() - trained:.1f} to score"
            print(f"{folder.name}: {100 * results[-1]['score'].mean():.1f}; {seconds}", flush=True)
    scores = pd.concat(results).merge(test[["clip_id", "drive_id"]])
    print(f"{scores['token'].nunique():,} scenes of {test['drive_id'].nunique()} simulated test drives")
    print(summarise(scores).to_string())


if __name__ == "__main__":
    main()
