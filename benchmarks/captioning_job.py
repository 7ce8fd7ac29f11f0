"""How busy the job keeps a server of fixed latency, its memory as clips grow, and how soon a rerun starts.

    python benchmarks/captioning_job.py [busy] [memory] [rerun]

The videos are tiny, so that decoding keeps up. Each job is the whole command in a process of its own.
"""

import asyncio
import itertools
import json
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import DRIVEMOSAIC, Cost, measure

import drivemosaic as dm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/helpers"))
from made_up import captions, clock_video

CAPTION = " ".join(captions()["caption"][::60])


class FixedLatency:
    """Notes when each request has wholly arrived, and when it was answered."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.spans, self.numbers = seconds, [], itertools.count()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while head := await reader.readline():
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = {
                "data": [{"id": "qwen"}],
                "choices": [{"message": {"content": f"{CAPTION} {next(self.numbers)}"}}],
            }
            if head.startswith(b"POST"):
                await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
                arrived = time.perf_counter()
                await asyncio.sleep(self.seconds)
                self.spans.append((arrived, time.perf_counter()))
            body = json.dumps(reply).encode()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def share_in_flight(self, allowed: int) -> float:
        """From when the first `allowed` requests have arrived until the last one does."""
        starts, ends = np.array(sorted(self.spans)).T
        first, last = starts[allowed - 1], starts[-1]
        return (ends.clip(first, last) - starts.clip(first, last)).sum() / (last - first) / allowed


def fleet(folder: Path, clips: int, clips_a_video: int) -> Path:
    drives = folder / f"fleet-{clips}-{clips_a_video}"
    video = clock_video(folder / "video.mp4", 10 * clips_a_video, fps=2).read_bytes()
    for number in range(clips // clips_a_video):
        (day := drives / str(number // 1000)).mkdir(parents=True, exist_ok=True)
        (day / f"{number}.mp4").write_bytes(video + number.to_bytes(4))
    return drives


def caption(drives: Path, output: Path, server: FixedLatency, *flags: object) -> Cost:
    return measure(*DRIVEMOSAIC, "caption", drives, "-o", output, "--url", server.url, *flags)


def busy(folder: Path) -> None:
    for allowed, latency, clips in [(64, 2.0, 600), (16, 0.5, 400), (8, 0.2, 400)]:
        server = FixedLatency(latency)
        caption(fleet(folder, clips, 20), folder / f"{allowed}.parquet", server, "--concurrency", allowed)
        print(
            f"{allowed} requests of {latency} s: {server.share_in_flight(allowed):.1%} in flight", flush=True
        )


def memory(folder: Path) -> None:
    for clips in (1000, 10_000):
        cost = caption(fleet(folder, clips, 100), folder / f"{clips}.parquet", FixedLatency(0.05))
        print(f"{clips:,} clips: {cost}", flush=True)


def rerun(folder: Path) -> None:
    """The finished table is the real listing with the columns of one real caption."""
    server = FixedLatency(0)
    one = dm.caption(clock_video(folder / "one.mp4", 1), url=server.url)
    for clips_a_video in (6, 1):
        clips, output = dm.clips(drives := fleet(folder, 100_000, clips_a_video)), folder / "done.parquet"
        dm.write_table(clips.merge(one.drop(columns=clips.columns), "cross"), output)
        cost = caption(drives, output, server)
        assert len(server.spans) == 1 and len(pd.read_parquet(output)) == len(clips)
        size = f"{len(clips):,} clips in {len(clips) // clips_a_video:,} files"
        print(f"Rerun over {size}: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s", flush=True)


if __name__ == "__main__":
    for part in (busy, memory, rerun):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
