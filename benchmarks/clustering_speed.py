"""Time `cluster` beside the published recipe on scikit-learn, then the commands that follow it.

    python benchmarks/clustering_speed.py 200000 1000000

Each caption joins the first half of one real caption to the second half of another of the same drive, and
gets one of 50,000 made-up street names, so that captions are distinct and the vocabulary has a long tail.
"""

import sys
import tempfile
from pathlib import Path

from measuring import DRIVEMOSAIC, measure, real_data

MOST_FOR_PUBLISHED = 200_000


def write_captions(count: int, path: Path) -> None:
    import numpy as np
    import pandas as pd

    real = pd.read_json(real_data() / "captions/qwen-2.5-72b.jsonl.gz", lines=True)
    words = real["caption"].str.split()
    openings = pd.Series([" ".join(w[: len(w) // 2]) for w in words])
    endings = pd.Series([" ".join(w[len(w) // 2 :]) for w in words])
    random = np.random.default_rng(0)
    first = random.integers(len(real), size=count)
    second = np.clip(first + random.integers(-6, 7, count), 0, len(real) - 1)
    second = np.where(real["drive_id"].array[first] == real["drive_id"].array[second], second, first)
    streets = pd.Series(random.integers(50_000, size=count)).astype(str)
    captions = openings.array[first] + " near via" + streets + " " + endings.array[second]
    ids = pd.Series(range(count)).astype(str)
    drives = real["drive_id"].array[first] + "-" + ids.str[-2:]
    pd.DataFrame({"clip_id": ids, "drive_id": drives, "caption": captions}).to_parquet(path)


def published(captions: Path, output: Path) -> None:
    import pandas as pd
    from sklearn.cluster import KMeans
    from sklearn.feature_extraction.text import TfidfVectorizer

    table = pd.read_parquet(captions)
    vectorizer = TfidfVectorizer(max_features=1024, ngram_range=(1, 2), stop_words="english")
    table["domain"] = KMeans(6, random_state=0).fit_predict(vectorizer.fit_transform(table["caption"]))
    table.to_parquet(output)


def compare(count: int, folder: Path) -> None:
    captions, domains, out = folder / "captions.parquet", folder / "domains", folder / "out.parquet"
    measure(sys.executable, __file__, "write", count, captions)
    ours = measure(*DRIVEMOSAIC, "cluster", captions, "-o", domains, repeats=2)
    print(f"{count:,} captions\n  cluster    {ours}", flush=True)
    if count <= MOST_FOR_PUBLISHED:
        theirs = measure(sys.executable, __file__, "published", captions, out, repeats=2)
        print(f"  published  {theirs}  {theirs.seconds / ours.seconds:.1f} times as long", flush=True)
    for command in (
        ["keywords", domains],
        ["assign", domains, captions, "-o", out],
        ["report", domains],
        ["split", captions, "--base", 0.1, "-o", folder / "splits.parquet"],
        ["pilot", domains, "-o", folder / "pilots"],
        ["select", domains, "--budget", count // 10, "-o", out],
    ):
        print(f"  {command[0]:10} {measure(*DRIVEMOSAIC, *command)}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", count, path]:
            write_captions(int(count), Path(path))
        case ["published", captions, output]:
            published(Path(captions), Path(output))
        case counts:
            for count in counts or ["200000"]:
                with tempfile.TemporaryDirectory() as scratch:
                    compare(int(count), Path(scratch))
