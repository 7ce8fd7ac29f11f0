"""Generated inputs of any size for the speed benchmarks: python benchmarks/speed_inputs.py KIND CLIPS"""

import io
import shutil
import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow as pa
from measuring import real_data
from PIL import Image

import drivemosaic as dm
from drivemosaic.tables.epdms import SUB_SCORES, epdms

_CITIES = {
    "boston": (42.3, -71.1),
    "vegas": (36.1, -115.2),
    "pittsburgh": (40.4, -80),
    "singapore": (1.3, 104),
}
_TOKENS_A_CLIP, _CLIPS_A_LOG, _FEATURES = 20, 25, 48
_NAVTEST_SHARE = 12_146 / 32_539
_CLIPS_A_VIDEO, _CLIPS_A_FOLDER = 18, 6
_RUN_CONFIG = """
cluster = { by = "city" }
train = { steps = 20, vocabulary = 32 }
finetune = { steps = 5 }
pilot = { sizes = [1, 2] }
"""


def spliced_captions(count: int, captioner: str) -> pd.DataFrame:
    """Each joins halves of two real captions of one drive with one of 50,000 made-up street names.

    So captions are distinct, and the vocabulary has a long tail.
    """
    real = pd.read_json(real_data() / f"captions/{captioner}.jsonl.gz", lines=True)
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
    return pd.DataFrame({"clip_id": ids, "drive_id": drives, "caption": captions})


def tables(clips: int) -> None:
    """Every table of the loop, with the columns that OpenScene's clips carry."""
    random = np.random.default_rng(clips)
    captions, tokens = _captions(clips + clips // 10, random)
    dm.write_table(captions[:clips], "captions.parquet")
    dm.write_table(captions[clips:], "new.parquet")
    tokens = tokens[: clips * _TOKENS_A_CLIP]
    dm.write_table(pa.table({"token": tokens, "score": random.beta(4, 1, len(tokens))}), "tokens.parquet")
    features = random.standard_normal((2000, _FEATURES), np.float32)[random.integers(2000, size=clips)]
    features += 0.3 * random.standard_normal(features.shape, np.float32)
    scores = {"score": random.beta(4, 1, clips), "features": _lists(features.ravel(), _FEATURES)}
    dm.write_table(pa.table({"clip_id": captions["clip_id"][:clips], **scores}), "scores.parquet")
    dm.write_table(dm.split("captions.parquet", base=0.03), "splits.parquet")

    domains = dm.cluster("captions.parquet")
    for name, profile in zip("abcdef", domains.profiles, strict=True):
        domains = domains.rename(profile.domain, name)
    domains.save("domains")
    pilots = dm.pilot(domains, "arrived", scores="scores.parquet", splits="splits.parquet")
    for run in pilots.clip_lists:
        scenes = _navsim_result(tokens[: round(_NAVTEST_SHARE * clips)], random)
        dm.write_table(scenes, f"arrived/{run}/result.csv")
    shutil.copytree("arrived", "pilots")
    pilots = dm.pilot(domains, "pilots")
    dm.write_table(dm.select(domains, clips // 10, pilots=pilots).table, "selection.parquet")
    dm.write_table(_comparison_results(clips, random), "results.csv")


def _captions(clips: int, random: np.random.Generator) -> tuple[pd.DataFrame, pa.Array]:
    number = pd.Series(range(clips))
    log = number // _CLIPS_A_LOG
    names = "2021.06.09_veh-" + log.astype(str)
    city = random.integers(len(_CITIES), size=log.max() + 1)[log]
    positions = np.array(list(_CITIES.values()))[city] + random.normal(0, 0.02, (clips, 2))
    digits = random.bytes(8 * _TOKENS_A_CLIP * clips).hex().encode()
    tokens = pa.array(np.frombuffer(digits, "S16"), pa.binary(16)).cast(pa.string())
    table = pd.DataFrame(
        {
            "clip_id": names + "-" + (number % _CLIPS_A_LOG).astype(str),
            "drive_id": names,
            "city": np.array(list(_CITIES))[city],
            "latitude": positions[:, 0],
            "longitude": positions[:, 1],
            "log_name": names,
            "data_split": "trainval",
            "tokens": pd.arrays.ArrowExtensionArray(_lists(tokens, _TOKENS_A_CLIP)),
            "caption": spliced_captions(clips, "qwen-2.5-7b")["caption"],
        }
    )
    return table, tokens


def _lists(values: object, width: int) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, len(values) + 1, width), values)


def _navsim_result(tokens: pa.Array, random: np.random.Generator) -> pa.Table:
    sub_scores = {name: (random.random(len(tokens)) < 0.97).astype(float) for name in SUB_SCORES}
    sub_scores["ego_progress"] = random.beta(8, 1, len(tokens))
    valid = np.ones(len(tokens), bool)
    return pa.table({"token": tokens, "valid": valid, **sub_scores, "score": epdms(sub_scores)})


def _comparison_results(rows: int, random: np.random.Generator) -> pd.DataFrame:
    """A row for each run and test drive."""
    methods = ("default", "paper", "random", "uncertainty", "coreset", "chameleon")
    runs = [*product(["base"], [0], range(3)), *product(methods, 250 * 2 ** np.arange(6), range(3))]
    table = pd.DataFrame(runs, columns=["method", "budget", "seed"]).merge(
        pd.DataFrame({"drive_id": range(rows // len(runs))}), "cross"
    )
    return table.assign(score=80 + np.log1p(table["budget"] / 250) + random.normal(0, 2, len(table)))


def videos(clips: int) -> None:
    """Three-minute H.264 files of 64×48 pixels at one frame a second, a hundred to a folder."""
    encoded = io.BytesIO()
    with av.open(encoded, "w", "mp4") as container:
        stream = container.add_stream("h264", rate=1, width=64, height=48, gop_size=2)
        for second in range(10 * _CLIPS_A_VIDEO):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), second, np.uint8))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    for number in range(-(-clips // _CLIPS_A_VIDEO)):
        path = Path(f"fleet/day{number // 100}/{number}.mp4")
        path.parent.mkdir(parents=True, exist_ok=True)
        # A box that players skip makes each file a recording of its own.
        path.write_bytes(encoded.getvalue() + b"\0\0\0\x10free" + number.to_bytes(8))


def frames(clips: int) -> None:
    """Folders of a minute at two frames a second, named by their Unix times."""
    for number in range(-(-clips // _CLIPS_A_FOLDER)):
        folder = Path(f"fleet/{number}")
        folder.mkdir(parents=True)
        start = 1_600_000_000_000 + 3_600_000 * number
        first, *others = (folder / f"{start + 500 * frame}.jpg" for frame in range(20 * _CLIPS_A_FOLDER))
        Image.new("RGB", (64, 48)).save(first)
        for other in others:
            other.hardlink_to(first)


def logs(clips: int) -> None:
    """One sandbox log of three clips, under many names."""
    dm.write_sandbox("sample", 3)
    (log,) = Path("sample").glob("navsim_logs/*/*.pkl")
    folder = Path("fleet/navsim_logs/trainval")
    folder.mkdir(parents=True)
    for number in range(-(-clips // 3)):
        (folder / f"log{number}.pkl").hardlink_to(log)


def drives(clips: int) -> None:
    """A sandbox, the human's plans for it, and a finished run with hardly any training."""
    dm.write_sandbox("fleet", clips, seed=7)
    dm.write_table(dm.clips("fleet"), "clips.parquet")
    scenes = [(scene.token, scene.human_plan.tolist()) for scene in dm.OpenScene("fleet")]
    dm.write_table(pd.DataFrame(scenes, columns=["token", "poses"]), "plans.parquet")
    Path("last-token").write_text(scenes[-1][0])
    dm.train("fleet", "clips.parquet", "planner", steps=1, imitation_only=True, vocabulary=128, cache="cache")
    Path("run.toml").write_text(_RUN_CONFIG)
    dm.run("fleet", clips // 10, "run", config="run.toml")


KINDS: dict[str, Callable[[int], None]] = {
    kind.__name__: kind for kind in (tables, videos, frames, logs, drives)
}

if __name__ == "__main__":
    KINDS[sys.argv[1]](int(sys.argv[2]))
