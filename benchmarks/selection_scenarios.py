"""Every main method on real scenarios: python benchmarks/selection_scenarios.py SCENARIOS OUTPUT [SEEDS]

It resumes where it was stopped. OUTPUT/curves.png is the picture in the docs.
"""

import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from playwright.sync_api import sync_playwright

import drivemosaic as dm
from drivemosaic.selection.evaluation.comparison import budget_to_reach
from drivemosaic.selection.methods.rankings import rank_hardest_first

SHARES = (0.03, 0.06, 0.12, 0.25, 0.55)
STEPS = 1200
COLOURS = {"default": "#0072b2", "paper": "#009e73", "coreset": "#e69f00", "random": "#777777"}
ABLATIONS = ["no-domains", "no-pilots", "no-ranking"]


def prepare(drives: Path, output: Path) -> pd.DataFrame:
    """The splits. The method was tuned without the test scenarios of this seed."""
    captions = dm.caption(drives, output / "captions.parquet", egos="all")
    if not (output / "domains").exists():
        dm.cluster(captions, k=6).save(output / "domains")
    return dm.split(captions, base=40, validation=0.1, test=0.2, seed=1)


def forecast_coverage(drives: Path, output: Path, splits: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The default's forecasts, beside the validation gain of the same trainings."""
    folder, cache = output / f"comparison/seed-{seed}", output / "cache"
    if not (path := folder / "coverage.csv").exists():
        pilots, picked, table = (
            dm.read_table(folder / f"default-1-{name}.csv", name)
            for name in ("pilots", "selection", "forecast")
        )
        table, validation, scores = table.astype(float), splits.query("split == 'validation'"), []
        for budget in table["budget"].astype(int):
            clips = [splits.query("split == 'base'"), picked[["clip_id"]][:budget].merge(splits)]
            options = {"base": folder / "base-planner", "steps": STEPS, "seed": seed, "cache": cache}
            planner = dm.train(drives, clips, folder / f"planner-{budget}", **options)
            scores.append(dm.score_planner(drives, planner, validation, cache=cache)["score"].mean())
        table.assign(gain=np.array(scores) - float(pilots["score"][0])).to_csv(path, index=False)
    return pd.read_csv(path)


def bootstrap(results: pd.DataFrame, pool: int, draws: int = 1000) -> pd.DataFrame:
    """Over seeds and test scenarios: BRMR at the largest budget, and the share that matches the pool."""
    cells = results.pivot(index=["method", "budget", "seed"], columns="drive_id", values="score")
    scenes = results.groupby("drive_id")["scenes"].max()[cells.columns].to_numpy()
    random, rows = np.random.default_rng(0), []
    for _ in range(draws):
        weights = scenes * np.bincount(random.integers(len(scenes), size=len(scenes)), minlength=len(scenes))
        by_seed = (cells @ weights / weights.sum()).unstack("seed")
        means = by_seed[random.choice(by_seed.columns, by_seed.shape[1])].mean(axis=1)
        base, largest = means["base"].item(), means["random"].index.max()
        for method in COLOURS:
            brmr = budget_to_reach(means["random", largest], base, means[method]).clips / largest
            rows.append(
                (method, brmr, budget_to_reach(means["whole-pool"].item(), base, means[method]).clips / pool)
            )
    return (
        pd.DataFrame(rows, columns=["method", "brmr", "share"]).groupby("method").quantile([0.05, 0.5, 0.95])
    )


def draw(comparison: dm.Comparison, pool: int, path: Path) -> None:
    figure = go.Figure()
    for method, colour in COLOURS.items():
        rows = comparison.table.query("method == @method")
        errors = {"array": 100 * rows["deviation"] / np.sqrt(rows["seeds"]), "thickness": 1, "width": 3}
        line = {"name": method, "line_color": colour, "error_y": errors}
        figure.add_scatter(x=100 * rows["budget"] / pool, y=100 * rows["score"], **line)
    for name, score in (("the whole pool", comparison.whole_pool), ("no new clips", comparison.base)):
        line = {"line": {"dash": "dot", "width": 1, "color": "black"}, "opacity": 1}
        figure.add_hline(100 * score, annotation_text=name, annotation_position="top left", **line)
    figure.update_xaxes(
        type="log", tickvals=100 * np.array(SHARES), ticksuffix="%", title="Share of the pool selected"
    )
    figure.update_yaxes(title="Test EPDMS ± standard error over seeds")
    figure.update_layout(template="simple_white", width=760, height=400, margin=dict.fromkeys("lrtb", 20))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content(figure.to_html(config={"staticPlot": True}))
        page.locator(".plotly-graph-div").screenshot(path=path)


def main(drives: Path, output: Path, seeds: range) -> None:
    splits = prepare(drives, output)
    pool = int((splits["split"] == "pool").sum())
    budgets = [round(share * pool) for share in SHARES]

    def compare(name: str, methods: list, budgets: list[int], steps: int) -> dm.Comparison:
        design = {"methods": [*methods, "whole-pool"], "budgets": budgets, "seeds": list(seeds)}
        inputs = {"domains": [output / "domains"], "splits": splits, "egos": "all"}
        training = {"steps": steps, "cache": output / "cache"}
        comparison = dm.compare(drives, output / name, training=training, **design, **inputs)
        print(f"\n{steps} steps\n{comparison}", flush=True)
        return comparison

    draw(compare("comparison", [*COLOURS, *ABLATIONS], budgets, STEPS), pool, output / "curves.png")
    print(bootstrap(pd.read_csv(output / "comparison/results.csv"), pool).round(3), flush=True)
    forecasts = pd.concat(forecast_coverage(drives, output, splits, seed) for seed in seeds)
    covers = forecasts["gain"].between(forecasts["low"], forecasts["high"])
    print(
        forecasts.groupby("budget").mean().round(4),
        f"\n{covers.sum()} of {len(covers)} are covered",
        flush=True,
    )
    # Pilots are left out here, as they would cost more than all the rest.
    unpiloted = dm.Method("hardest-first", rank_hardest_first, fit=None, needs=("score", "features", "base"))
    compare("twice-as-long", [unpiloted], [budgets[2], budgets[-1]], 2 * STEPS)


if __name__ == "__main__":
    logging.basicConfig(level=logging.WARNING)
    main(Path(sys.argv[1]), Path(sys.argv[2]), range(int(sys.argv[3]) if sys.argv[3:] else 5))
