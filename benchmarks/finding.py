"""The quality and speed of `tag` and `find`, on the real captions in DRIVEMOSAIC_TEST_DATA.

    python benchmarks/finding.py quality
    python benchmarks/finding.py speed [CAPTIONS]

`tag_labels.csv` is model-labelled: a language model read each caption and listed the tags that it affirms.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import DRIVEMOSAIC, measure, real_data

import drivemosaic

PLANTED = {
    "snow": [
        "Snow covers the road and the sidewalks.",
        "Heavy flakes are falling, and the roadway is snow-packed.",
        "Slush lines both curbs.",
        "It is snowing.",
        "A blizzard hides the lane markings.",
    ],
    "fog": [
        "Dense fog limits visibility.",
        "A thick mist hangs over the road.",
        "The far end of the street fades into foggy air.",
    ],
    "tunnel": [
        "The car enters a tunnel.",
        "The road runs through a long, dimly lit tunnel with tiled walls.",
        "A tunnel entrance is just ahead.",
    ],
    "emergency_vehicle": [
        "An ambulance with flashing lights approaches from behind.",
        "A fire truck blocks the right lane.",
        "Two police cars are stopped on the shoulder.",
        "Traffic pulls to the side for an ambulance.",
        "A fire engine races past, sirens on.",
        "An EMS van is parked at the curb.",
    ],
    "animal": [
        "A deer is crossing the road ahead.",
        "Suddenly, a deer crossing in front of the car forces it to brake.",
        "A stray dog runs into the lane.",
        "Several cows are standing in the road.",
        "There is a bear in the road.",
        "A family of geese waddles across.",
        "An unexpected moose appears on the shoulder.",
    ],
    "accident": [
        "Two cars have collided at the junction.",
        "The scene of an accident blocks one lane.",
        "An overturned truck lies on its side.",
    ],
    "debris": [
        "A fallen tree blocks the road.",
        "A mattress is lying in the middle of the lane.",
        "Debris is scattered over the asphalt.",
    ],
    "flood": ["The underpass is flooded.", "Floodwater covers both lanes."],
    "ice": ["The road surface is icy.", "Patches of black ice glint on the bridge."],
    "fire": ["A car is on fire on the shoulder.", "Thick smoke drifts across the road."],
    "broken_down_vehicle": ["A broken-down van blocks the lane.", "A stalled car waits on the shoulder."],
    "wheelchair": ["A man in a wheelchair crosses the street."],
    "railway_crossing": ["The gates of a level crossing are closing."],
}
"""One sentence about a rare event, by the tag that it should give."""
ROAD_WORKS = r"(?i)construction|road ?work|work zone"


def read_captions() -> pd.DataFrame:
    """Every VLM's captions and the nuScenes descriptions, with `source` naming which."""
    files = sorted((real_data() / "captions").glob("*.jsonl.gz"))
    tables = {path.name.removesuffix(".jsonl.gz"): pd.read_json(path, lines=True) for path in files}
    scenes = pd.read_csv(real_data() / "nuscenes_motion" / "scenes.csv")
    tables["nuscenes"] = pd.DataFrame({"clip_id": scenes["scene"], "caption": scenes["description"]})
    return pd.concat([table.assign(source=name) for name, table in tables.items()], ignore_index=True)


def f1(found: pd.Series, truth: pd.Series) -> float:
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


def score_labels(captions: pd.DataFrame) -> pd.DataFrame:
    """A row for each sample and tag: the captions that have it, and F1. Unsure labels are left out."""
    labelled = pd.read_csv(Path(__file__).with_name("tag_labels.csv")).fillna("").merge(captions)
    tags = drivemosaic.tag(list(labelled["caption"]))
    truth, unsure = (labelled[name].str.get_dummies(" ").astype(bool) for name in ("tags", "unsure"))
    rows = []
    for sample in labelled["sample"].unique():
        for name in filter(None, truth):
            judged = (labelled["sample"] == sample) & ~unsure.get(name, np.False_)
            if has := truth[name][judged].sum():
                rows.append((sample, name, has, f1(tags[name][judged], truth[name][judged])))
    return pd.DataFrame(rows, columns=["sample", "tag", "captions", "f1"])


def find_planted(captions: pd.Series) -> pd.Series:
    """The share of 30 captions that get the tag, for each sentence added to them."""
    planted = pd.DataFrame(
        {"tag": name, "sentence": sentence, "caption": f"{caption} {sentence}"}
        for name, sentences in PLANTED.items()
        for seed, sentence in enumerate(sentences)
        for caption in captions.sample(30, random_state=seed)
    )
    tags = drivemosaic.tag(list(planted["caption"]))
    return (
        pd.Series([tags.at[row, name] for row, name in planted["tag"].items()])
        .groupby(planted["sentence"])
        .mean()
    )


def find_road_works(captions: pd.DataFrame, draws: int) -> list[int]:
    """For each draw of five examples, how many of the top 100 captions name road works."""
    works = captions[captions["caption"].str.contains(ROAD_WORKS)]
    found = (drivemosaic.find(captions, like=works.sample(5, random_state=seed)) for seed in range(draws))
    return [int(each.table["clip_id"].isin(works["clip_id"]).sum()) for each in found]


def measure_quality() -> None:
    captions = read_captions()
    for source, table in captions[captions["source"] != "nuscenes"].groupby("source"):
        night = f1(drivemosaic.tag(table)["night"], table["time_of_day"].reset_index(drop=True) == "night")
        hits = find_road_works(table, 20)
        print(f"{source}: night F1 {night:.3f}; road works in top 100: {np.mean(hits):.0f}, min {min(hits)}")
    for sample, scores in score_labels(captions).groupby("sample"):
        print(f"\n{sample}: mean F1 {scores['f1'].mean():.3f}\n{scores.round(2).to_string(index=False)}")
    found = find_planted(captions["caption"])
    print(f"\nPlanted rare events found: {found.mean():.1%}", *found[found < 1].items(), sep="\n")


def measure_speed(count: int) -> None:
    """Each caption joins the halves of two real ones, so that hardly any repeats."""
    real = read_captions().query("source != 'nuscenes'")["caption"].tolist()
    pairs = np.random.default_rng(0).integers(len(real), size=(count, 2))
    cuts = [caption.find(" ", len(caption) // 2) for caption in real]
    with tempfile.TemporaryDirectory() as folder:
        pool, examples = Path(folder, "captions.parquet"), Path(folder, "examples.csv")
        table = pd.DataFrame(
            {"caption": [real[a][: cuts[a]] + real[b][cuts[b] :] for a, b in pairs.tolist()]}
        )
        table = table.assign(
            clip_id=[f"c{row}" for row in range(count)], drive_id=(table.index // 30).astype("str")
        )
        table.to_parquet(pool)
        table[table["caption"].str.contains(ROAD_WORKS)].head(5).to_csv(examples, index=False)
        print(f"{count:,} captions of {table['caption'].str.len().mean():.0f} characters")
        del table
        for words in (
            ["find", pool, "cyclists at night"],
            ["find", pool, "pedestrians"],
            ["find", pool, "--like", examples],
            ["tag", pool, "-o", Path(folder, "tags.parquet")],
        ):
            print(
                measure(*DRIVEMOSAIC, *words, repeats=2),
                *(x for x in words if isinstance(x, str)),
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["speed"]:
        measure_speed(int(sys.argv[2]) if sys.argv[2:] else 1_000_000)
    else:
        measure_quality()
