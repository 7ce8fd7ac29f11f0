"""Is the default safe where hard clips do harm? python benchmarks/selection_noisy.py [SPLITS] [FIRST_SEED]

Each split has its own base set, pilots and test set. The method was tuned on seeds under 100.
"""

import logging
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measuring import real_data
from noisy_tasks import Classification, Forecasting

import drivemosaic as dm
from drivemosaic.selection.methods.rankings import rank_hardest_first

METHODS = ["default", "no-pilots", "random", dm.Method("hardest-first", rank_hardest_first, fit=None)]


def trial(task: Classification | Forecasting, base: int, budget: int, seed: int, folder: Path) -> dict:
    """Each method's gain on the test set, and whether the default's forecast covers its validation gain."""
    splits = dm.split(task.clips, base=base, validation=0.15, test=0.2, seed=seed)
    design = {"methods": METHODS, "budgets": budget, "seeds": seed, "lower_is_better": task.lower_is_better}
    comparison = dm.compare(task.clips, folder, trainer=task, splits=splits, **design)
    sign = -1 if task.lower_is_better else 1
    gains = sign * (comparison.table.set_index("method")["score"] - comparison.base)

    pilots, picked, forecast = (
        pd.read_csv(folder / f"seed-{seed}/default-1-{name}.csv")
        for name in ("pilots", "selection", "forecast")
    )
    task.train(pd.concat([splits.query("split == 'base'"), picked]), seed, folder)
    score = task.evaluate(folder, splits.query("split == 'validation'")).mean()
    gain = sign * (score - pilots["score"][0])
    covers = forecast["low"][0] <= gain <= forecast["high"][0]
    return {"base": comparison.base, **gains, "covers": covers, "ranking": pilots["ranking"][1]}


if __name__ == "__main__":
    logging.disable()
    count, first = map(int, [*sys.argv[1:], *["10", "100"][len(sys.argv) - 1 :]])
    forecasting = Forecasting(real_data() / "nuscenes_motion")
    tasks = {"nuScenes forecasting": (lambda seed: forecasting, 20, 80)}
    for wrong in (0, 0.1, 0.3):
        tasks[f"{wrong:.0%} wrong labels"] = (lambda seed, wrong=wrong: Classification(wrong, seed), 150, 500)
    for name, (make, base, budget) in tasks.items():
        rows = []
        for seed in range(first, first + count):
            with tempfile.TemporaryDirectory() as folder:
                rows.append(trial(make(seed), base, budget, seed, Path(folder)))
        table = pd.DataFrame(rows)
        chosen = table.pop("ranking").value_counts().to_dict()
        table["default less random"] = table["default"] - table["random"]
        print(
            f"{name}: {chosen}\n{table.astype(float).agg(['mean', 'sem']).round(4).to_string()}\n", flush=True
        )
