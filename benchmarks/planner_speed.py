"""What each use of the `small` planner costs on the first 240 clips of a sandbox, from an empty cache.

python benchmarks/planner_speed.py sandbox-1
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drivemosaic.drives.clips import clips as list_clips
from drivemosaic.training.evaluate import score_planner
from drivemosaic.training.train import train


@contextmanager
def timed(label: str) -> Iterator[None]:
    start, cpu_start = time.perf_counter(), time.process_time()
    yield
    print(f"{label:<52}{time.process_time() - cpu_start:6.1f} CPU s {time.perf_counter() - start:6.1f} s")


def main(drives: Path, work: Path) -> None:
    clips, cache = list_clips(drives), work / "cache"
    base, pool, validation = clips[:50], clips[50:190], clips[190:215]
    with timed("Label 50 clips and train the base planner"):
        planner = train(drives, base, work / "base", cache=cache)
    with timed("The same call again"):
        train(drives, base, planner, cache=cache)
    with timed("Score 140 new clips"):
        score_planner(drives, planner, pool, cache=cache)
    for seed, state in enumerate(("new", "cached")):
        with timed(f"Fine-tune with 20 {state} clips, score 25 {state} ones"):
            options = {"base": planner, "seed": seed, "steps": 300, "cache": cache}
            tuned = train(drives, [base, pool[:20]], work / state, **options)
            score_planner(drives, tuned, validation, cache=cache)
    for steps in (1, 1001):
        with timed(f"Fine-tune on cached clips, with --steps {steps}"):
            train(drives, base, work / f"steps-{steps}", base=planner, steps=steps, cache=cache)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
