"""How far domains follow the scene and not the wording, and how stable they are, on the real captions.

    python benchmarks/clustering_quality.py [--paper] [--mpnet] [--logs CAPTIONS] [MEASURE...]

`--logs` adds a table of captions from logs to the measures that need no labels.
"""

import argparse
import logging
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from measuring import real_data
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, f1_score

import drivemosaic as dm

Cluster = Callable[..., pd.Series]
"""A table of captions, and `seed`, to each clip's domain by `clip_id`."""

# Made up for this benchmark. A clip gets some sentences of one list.
STOCK_PHRASES = [
    [
        "The video depicts a street scene with various objects and actions.",
        "The positions of these remain consistent throughout, with nothing noteworthy happening.",
    ],
    [
        "The video captures a series of scenes.",
        "Initially the camera pans, then transitions, showcasing a changing landscape.",
        "The clip ends by maintaining the same steady mood.",
    ],
    [
        "This dashcam recording gives a first-person account of an everyday journey.",
        "Overall, it appears to be routine and uneventful, as one would expect.",
    ],
]
UNKNOWN_CONDITIONS = {
    "ash": ["Volcanic ash covers the road.", "Ash and soot fall from a volcano.", "Volcanic soot settles."],
    "locusts": ["A swarm of locusts fills the air, and insects splatter the windshield."],
    "parade": ["A carnival parade passes, with floats and dancers.", "Dancers follow a carnival float."],
    "foam": ["The road is covered in sea foam and seaweed."],
}


@cache
def read_captioners() -> dict[str, pd.DataFrame]:
    paths = sorted(real_data().glob("captions/*.jsonl.gz"))
    tables = {path.name.removesuffix(".jsonl.gz"): dm.read_table(path, "captions") for path in paths}
    return {name: table.sort_values("clip_id", ignore_index=True) for name, table in tables.items()}


def read_descriptions() -> pd.DataFrame:
    scenes = pd.read_csv(real_data() / "nuscenes_motion/scenes.csv")
    return pd.DataFrame({"clip_id": scenes["scene"], "caption": scenes["description"]})


def shorten(table: pd.DataFrame, words: int = 25) -> pd.DataFrame:
    return table.assign(caption=table["caption"].str.split().str[:words].str.join(" "))


def agree(runs: list[pd.Series]) -> list[float]:
    return [adjusted_rand_score(*a.align(b, join="inner")) for a, b in combinations(runs, 2)]


def best_f1(truth: pd.Series, domains: pd.Series) -> float:
    return max(float(f1_score(truth, domains.to_numpy() == name)) for name in domains.unique())


def captioner(cluster: Cluster, _: dict[str, pd.DataFrame]) -> Iterator[str]:
    tables = list(read_captioners().values())
    texts = np.stack([table["caption"] for table in tables])
    for unit in ("clip_id", "drive_id"):
        units, scores = pd.factorize(tables[0][unit])[0], []
        for seed in range(3):
            author = np.random.default_rng(seed).integers(len(tables), size=units.max() + 1)[units]
            mixed = tables[0].assign(caption=texts[author, np.arange(len(author))])
            scores.append(adjusted_mutual_info_score(author, cluster(mixed)))
        yield f"AMI with the captioner, mixed by {unit}: mean {np.mean(scores):.3f}, most {max(scores):.3f}"
    scores = agree([cluster(table) for table in tables])
    yield f"ARI between captioners: mean {np.mean(scores):.3f}, least {min(scores):.3f}"


def stock_phrases(cluster: Cluster, _: dict[str, pd.DataFrame]) -> Iterator[str]:
    for name, table in read_captioners().items():
        random = np.random.default_rng(0)
        kinds = random.integers(len(STOCK_PHRASES) + 1, size=len(table))
        lists = [[*STOCK_PHRASES, []][kind] for kind in kinds]
        openings = [
            " ".join(s for at, s in enumerate(own) if not at or random.random() < 0.6) for own in lists
        ]
        padded = table.assign(caption=openings + (" " + shorten(table, 40)["caption"]))
        yield f"AMI with the stock phrases, {name}: {adjusted_mutual_info_score(kinds, cluster(padded)):.3f}"


def unknown_conditions(cluster: Cluster, _: dict[str, pd.DataFrame]) -> Iterator[str]:
    for name, table in (read_captioners() | {"descriptions": read_descriptions()}).items():
        scores = []
        for condition, sentences in UNKNOWN_CONDITIONS.items():
            random = np.random.default_rng(0)
            has = pd.Series(random.random(len(table)) < 0.12)
            added = pd.Series(random.choice(sentences, len(table))).where(has, "")
            domains = cluster(table.assign(caption=table["caption"] + ". " + added))
            scores.append(f"{condition} {best_f1(has, domains):.2f}")
        yield f"F1 of a condition added to 12% of the clips, {name}: {', '.join(scores)}"


def night_and_rain(cluster: Cluster, _: dict[str, pd.DataFrame]) -> Iterator[str]:
    """Night is known from the file names. Rain is what a drive's own description says."""
    for name, table in read_captioners().items():
        night = table["time_of_day"] == "night"
        whole, short = best_f1(night, cluster(table)), best_f1(night, cluster(shorten(table)))
        yield f"Night F1, {name}: {whole:.2f}, and {short:.2f} from 25 words"
    table = read_descriptions()
    domains = cluster(table)
    for word in ("night", "rain"):
        truth = table["caption"].str.contains(rf"\b{word}\b", case=False)
        yield f"{word.title()} F1, descriptions ({truth.mean():.0%} have it): {best_f1(truth, domains):.2f}"


def seeds(cluster: Cluster, tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    short = {f"{name}, 25 words": shorten(table) for name, table in read_captioners().items()}
    for name, table in (tables | short).items():
        scores = []
        for draw in range(3):
            some = table.sample(min(1000, len(table) * 9 // 10), random_state=draw)
            scores += agree([cluster(some.sample(frac=1, random_state=n), seed=n) for n in range(3)])
        yield f"ARI over seeds on 1,000 captions, {name}: mean {np.mean(scores):.2f}, least {min(scores):.2f}"


def drives(cluster: Cluster, tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    for name, table in tables.items():
        drive = table.get("drive_id", table["clip_id"])
        tenths = np.array_split(np.random.default_rng(2027).permutation(drive.unique().tolist()), 10)
        runs = [cluster(table[~drive.isin(lost)], seed=n) for n, lost in enumerate(tenths)]
        yield f"Mean ARI, each run without a tenth of the drives, {name}: {np.mean(agree(runs)):.2f}"


MEASURES = {
    f.__name__: f for f in (captioner, stock_phrases, unknown_conditions, night_and_rain, seeds, drives)
}


def find_domains(table: pd.DataFrame, **settings: object) -> pd.Series:
    return dm.cluster(table, **settings).table.set_index("clip_id")["domain"].fillna("")  # pyright: ignore[reportArgumentType]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", help=", ".join(MEASURES))
    parser.add_argument("--paper", action="store_const", const="paper", default="stable")
    parser.add_argument("--mpnet", action="store_const", const="mpnet", default="tfidf")
    parser.add_argument("--logs")
    options = parser.parse_args()
    logging.disable()
    tables = read_captioners() | {"descriptions": read_descriptions()}
    tables |= {"logs": dm.read_table(options.logs, "captions")} if options.logs else {}
    for measure in options.measures or MEASURES:
        for line in MEASURES[measure](
            partial(find_domains, recipe=options.paper, features=options.mpnet), tables
        ):
            print(line, flush=True)
