"""Time `select` with each method, on generated pools: python benchmarks/selection_speed.py [CLIPS...]"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from measuring import DRIVEMOSAIC, measure, real_data
from simulated_pools import Pool

import drivemosaic as dm

_WIDTH = 48


def write_pool(folder: Path, clips: int) -> None:
    """Real captions, repeated. Features lie around 2,000 scenes, and a tenth of the clips has no score."""
    random = np.random.default_rng(0)
    pool = Pool.draw(random)
    pool.pilots(random, mixed=True).to_csv(folder / "pilots.csv")
    ids = pd.Series(np.arange(clips)).astype("str")
    texts = pd.read_json(real_data() / "captions/qwen-2.5-72b.jsonl.gz", lines=True)["caption"]
    table = pd.DataFrame(
        {"clip_id": ids, "drive_id": ids.str[:-1], "domain": random.choice(pool.names, clips)}
    )
    dm.write_table(
        table.assign(caption=texts.sample(clips, replace=True, random_state=0, ignore_index=True)),
        folder / "domains.parquet",
    )
    features = random.standard_normal((2000, _WIDTH), np.float32)[random.integers(2000, size=clips)]
    features += 0.3 * random.standard_normal(features.shape, np.float32)
    scores = pa.table(
        {
            "clip_id": ids,
            "score": np.where(random.random(clips) < 0.1, np.nan, random.beta(4, 1, clips)),
            "entropy": random.random(clips),
            "features": pa.FixedSizeListArray.from_arrays(features.ravel(), _WIDTH),
        }
    )
    dm.write_table(scores, folder / "features.parquet")
    dm.write_table(scores.select(["clip_id", "score"]), folder / "scores.parquet")


def main(clips: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_pool(folder, clips)
        start = time.perf_counter()
        dm.forecast(folder / "pilots.csv", {"domain0": 1000})
        print(f"{clips // 10:,} of {clips:,} clips. The fit alone: {time.perf_counter() - start:.2f} s")
        cases = [("paper", "scores"), ("default", "scores"), ("default", "features")]
        cases += [(method, "features") for method in ("random", "uncertainty", "chameleon", "coreset")]
        for method, scores in cases:
            inputs = (
                folder / "domains.parquet",
                "--pilots",
                folder / "pilots.csv",
                "--scores",
                folder / f"{scores}.parquet",
            )
            output = "--budget", clips // 10, "-o", folder / "selection.parquet"
            cost = measure(*DRIVEMOSAIC, "select", *inputs, *output, "--method", method)
            print(f"  {method:12}{scores:10}{cost}", flush=True)


if __name__ == "__main__":
    for size in sys.argv[1:] or (32_539, 325_390, 1_000_000):
        main(int(size))
