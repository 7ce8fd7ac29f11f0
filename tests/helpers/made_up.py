"""Generated captions, domains and footage with known answers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction

import av
import numpy as np
import pandas as pd
from PIL import Image

from drivemosaic.common.store import lock_folder
from drivemosaic.drives.scores import read_score_rows, usable_scores
from drivemosaic.tables.io import describe

TOPICS = {
    "night": "darkness headlights streetlights glare moon shadows neon taillights lamps dim",
    "rain": "puddles wipers drizzle umbrellas spray storm raindrops slick grey mist",
    "highway": "motorway gantry overtaking guardrail lorries ramp tunnel toll merging fast",
    "market": "stalls shoppers awnings fruit scooters vendors crowd carts baskets alley",
    "snow": "snowbanks plough ice frost sleet blizzard gritter slush pines drifts",
}

SEARCHED_CAPTIONS = {
    "a": "A sunny highway with no rain or snow.",
    "b": "A sunny highway beside a train and two red buses.",
    "c": "A dark street at night by a police office. A motorcyclist, and no cyclists.",
    "d": "A bicyclist on a dark street in a downpour, by the kerb.",
    "e": "Cyclists ride in the snow at nighttime. A fire truck is red.",
    "f": "<think>Any cyclists?</think> A deer by a café. Watch for possible dogs.",
    "g": None,
}


def captions(topics=("night", "rain", "highway", "market"), each=60, seed=0, prefix=""):
    random = np.random.default_rng(seed)
    rows = [
        {
            "clip_id": f"{prefix}{topic}-{index:03d}",
            "drive_id": f"{prefix}{topic}-drive-{index % 10}",
            "city": "boston" if index % 4 else "singapore",
            "topic": topic,
            "caption": "The image shows a road with "
            + ", ".join(random.choice(TOPICS[topic].split(), 6, replace=False))
            + ".",
        }
        for topic in topics
        for index in range(each)
    ]
    return pd.DataFrame(rows)


def domains(**sizes):
    """Clip `a-007` is in domain `a`, and scores 0.007."""
    rows = [
        {
            "clip_id": f"{name}-{index:03d}",
            "domain": name,
            "drive_id": f"{name}{index // 5}",
            "score": index / 1000,
        }
        for name, size in sizes.items()
        for index in range(size)
    ]
    table = pd.DataFrame(rows).sample(frac=1, random_state=0, ignore_index=True)
    return table.drop(columns="score"), table[["clip_id", "score"]]


def gain(curve, clips):
    return curve[0] * -np.expm1(-clips / curve[1])


def exact_pilots(curves, sizes=(10, 25), base=80.0):
    rows = [(name, size, base + gain(curve, size)) for name, curve in curves.items() for size in sizes]
    return pd.DataFrame([("base", 0, base), *rows], columns=["domain", "clips", "score"])


def clock_video(
    path, seconds=None, *, times=None, fps=10, size=(64, 48), codec="h264", tint=0, rotation=0, options=None
):
    """A video whose frames are as bright as 8 levels for each second of their time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=fps)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.gop_size = 30
        stream.codec_context.qmax = 2
        if rotation:
            stream.set_display_rotation(rotation)
        for time in np.arange(round(seconds * fps)) / fps if times is None else times:
            pixels = np.full((size[1], size[0], 3), round(8 * time) % 256, np.uint8)
            pixels[:8, :8] = tint
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = round(time * fps), Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def clock_frames(folder, names, seconds):
    folder.mkdir(parents=True)
    for name, time in zip(names, seconds, strict=True):
        Image.new("RGB", (64, 48), (round(8 * time),) * 3).save(folder / name)
    return folder


def seconds_shown(frames):
    return np.median(frames.pixels, axis=(1, 2, 3)) / 8


def read_scores(source, score_column="score", id_column="clip_id"):
    rows = read_score_rows(source, ["score"], score_column, id_column)
    return usable_scores(rows, describe(source, "scores"), score_column).reset_index(drop=True)


@contextmanager
def held_by_another_job(folder):
    lock = lock_folder(folder)
    with ThreadPoolExecutor(1) as job:
        job.submit(lock.__enter__).result()
        try:
            yield
        finally:
            job.submit(lock.__exit__, None, None, None).result()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
