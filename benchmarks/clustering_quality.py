"""Stability, night F1 and keywords of each recipe on the real captions.

    python benchmarks/clustering_quality.py [--mpnet] [CAPTIONER...]

The published recipe's keywords are the heaviest terms of its centres.
"""

import re
import sys
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from measuring import real_data
from sklearn.metrics import adjusted_rand_score, f1_score

import drivemosaic as dm

RECIPES: dict[str, dict[str, Any]] = {"default": {}, "published": {"recipe": "paper"}}
MPNET_RECIPES = {"mpnet": {"features": "mpnet"}, "published mpnet": {"features": "mpnet", "recipe": "paper"}}


def agreements(runs: list[dm.Domains]) -> list[float]:
    labels = [run.table.set_index("clip_id")["domain"] for run in runs]
    return [adjusted_rand_score(*a.align(b, join="inner")) for a, b in combinations(labels, 2)]


def night_f1(domains: dm.Domains) -> float:
    night = domains.table["time_of_day"] == "night"
    return max(float(f1_score(night, domains.table["domain"] == name)) for name in domains.names)


def top_keywords(domains: dm.Domains) -> list[list[str]]:
    if domains.model["features"] == "paper_terms":
        return np.array(domains.model["vocabulary"])[np.argsort(-domains.model["centres"])[:, :8]].tolist()
    return [profile.keywords[:8] for profile in domains.profiles]


def judge(table: pd.DataFrame, settings: dict[str, Any]) -> str:
    seeded = [dm.cluster(table.sample(frac=1, random_state=seed), seed=seed, **settings) for seed in range(6)]
    tenths = np.array_split(np.random.default_rng(2027).permutation(table["drive_id"].unique().tolist()), 10)
    thinned = [
        dm.cluster(table[~table["drive_id"].isin(lost)], seed=n, **settings) for n, lost in enumerate(tenths)
    ]
    keywords = top_keywords(seeded[0])
    words = Counter(word for some in keywords for word in set(re.findall(r"\w+", " ".join(some))))
    return (
        f"lowest ARI over seeds {min(agreements(seeded)):.2f}, "
        f"mean ARI without a tenth {np.mean(agreements(thinned)):.3f}, "
        f"lowest night F1 {min(map(night_f1, seeded)):.2f}, "
        f"shared words {sum(count > 1 for count in words.values())}\n"
        + "\n".join(f"      {', '.join(some)}" for some in keywords)
    )


if __name__ == "__main__":
    chosen = [name for name in sys.argv[1:] if name != "--mpnet"]
    for path in sorted(real_data().glob("captions/*.jsonl.gz")):
        if not chosen or path.name.removesuffix(".jsonl.gz") in chosen:
            for recipe, settings in (MPNET_RECIPES if "--mpnet" in sys.argv else RECIPES).items():
                print(
                    f"{path.name}, {recipe}: {judge(dm.read_table(path, 'captions'), settings)}", flush=True
                )
