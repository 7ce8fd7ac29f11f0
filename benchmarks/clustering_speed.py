"""Time `cluster` beside the published recipe: python benchmarks/clustering_speed.py 32539 200000"""

import sys
import tempfile
from pathlib import Path

from measuring import DRIVEMOSAIC, measure

MOST_FOR_PUBLISHED = 200_000


def write_captions(count: int, path: Path) -> None:
    from speed_inputs import spliced_captions

    spliced_captions(count, "qwen-2.5-72b").to_parquet(path)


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
        theirs = measure(
            sys.executable, __file__, "published", captions, folder / "theirs.parquet", repeats=2
        )
        ratio = theirs.cpu_seconds / ours.cpu_seconds
        print(f"  published  {theirs}  {ratio:.1f} times the CPU time", flush=True)
    for command in (
        ["assign", domains, captions, "-o", out],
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
