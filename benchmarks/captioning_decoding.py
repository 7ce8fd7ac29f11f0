"""Seconds to prepare a 10 s clip of 1080p H.264 for the model, beside qwen-vl-utils where that is installed.

    python benchmarks/captioning_decoding.py FOLDER [PYTHON]

FOLDER keeps the two test streams, which the first run makes from the real videos. PYTHON is that of an
environment with qwen-vl-utils. Both sides get every core, and give the same number of frames at 448 × 252.
Ours goes on to encode them for a server. Imports are left out of both times.
"""

import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
from measuring import real_data

from drivemosaic.captioning.backends.registry import resolve_backend, start_captioner
from drivemosaic.captioning.config import CaptionConfig
from drivemosaic.captioning.pipeline import chunk_size, iter_clips, reduce_if_still, split_into_chunks
from drivemosaic.captioning.video.frames import read_chunk
from drivemosaic.common.cores import usable_cores
from drivemosaic.drives.clips import clips as list_clips

FPS, CLIPS = 30, 4
STREAMS = {
    "dashcam": {"g": "30", "bf": "0", "sc_threshold": "0", "b": "12M", "preset": "veryfast"},
    "x264-defaults": {},
}
PEER = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
from qwen_vl_utils.vision_process import fetch_video

path, frames, clips, cores = sys.argv[1], *map(int, sys.argv[2:])
def fetch(start, end, frames=frames):
    size = {"resized_height": 252, "resized_width": 448}
    video = fetch_video({"video": path, "video_start": start, "video_end": end, "nframes": frames, **size})
    assert video.shape == (frames, 3, 252, 448)

fetch(0, 0.1, 2)
for at_once in (1, cores):
    wall, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda clip: fetch(10 * clip, 10 * clip + 10), range(clips)))
    print((time.perf_counter() - wall) / clips, (time.process_time() - cpu) / clips)
"""


def write_stream(path: Path, options: dict[str, str]) -> None:
    def real_frames() -> Iterator[av.VideoFrame]:
        for source in itertools.cycle(sorted((real_data() / "videos").glob("udacity*.mp4"))):
            with av.open(str(source)) as container:
                yield from container.decode(video=0)

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, options, width=1920, height=1080)
        for source in itertools.islice(real_frames(), FPS * 10 * CLIPS):
            frame = av.VideoFrame.from_ndarray(source.reformat(1920, 1080).to_ndarray(), "yuv420p")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def ours(path: Path, frames: int) -> tuple[float, float]:
    config = resolve_backend(CaptionConfig(url="http://127.0.0.1", media="video", frames=frames))
    captioner = start_captioner(config)

    def prepare(chunk: list) -> None:
        for clip in read_chunk(chunk, config.sampling):
            assert clip.pixels.shape == (frames, 252, 448, 3)
            captioner.prepare(reduce_if_still(clip, config))

    list_clips(path)  # for its late imports, as the peer's first call is
    wall, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(usable_cores()) as decoders:
        clips = iter_clips(list_clips(path))
        list(decoders.map(prepare, split_into_chunks(clips, chunk_size(CLIPS, usable_cores()))))
    return (time.perf_counter() - wall) / CLIPS, (time.process_time() - cpu) / CLIPS


def theirs(python: str, path: Path, frames: int) -> tuple[float, ...]:
    """Seconds and CPU seconds: of one clip at a time and one on each core, the fewer."""
    command = [python, "-c", PEER, *map(str, (path, frames, CLIPS, usable_cores()))]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return tuple(min(map(float, column)) for column in zip(*map(bytes.split, lines), strict=True))


if __name__ == "__main__":
    for name, frames in [("dashcam", 20), ("x264-defaults", 20), ("dashcam", 10)]:
        if not (path := Path(sys.argv[1], f"{name}.mp4")).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_stream(path, STREAMS[name])
        wall, cpu = ours(path, frames)
        print(f"{name}, {frames} frames: {wall:.3f} s ({cpu:.2f} CPU s)", flush=True)
        for python in sys.argv[2:]:
            peer_wall, peer_cpu = theirs(python, path, frames)
            ratios = f"{peer_wall / wall:.1f}× ({peer_cpu / cpu:.1f}×)"
            print(f"  qwen-vl-utils {peer_wall:.3f} s ({peer_cpu:.2f} CPU s): {ratios}", flush=True)
