"""Footage whose pictures carry their own time: a sky, ten bits of tenths of a second, and a red block."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from drivemosaic.captioning.video.frames import read_chunk
from drivemosaic.captioning.video.sampling import Sampling

SKY, RED, ROAD = (70, 130, 230), (220, 30, 30), (110, 110, 110)


def picture(seconds):
    pixels = np.full((48, 80, 3), ROAD, np.uint8)
    pixels[:16], pixels[32:, :24] = SKY, RED
    bits = int(seconds * 10 + 1e-6) >> np.arange(10) & 1
    pixels[16:32] = np.where(bits, 235, 20).repeat(8)[:, None]
    return pixels


def time_of(pixels):
    band = pixels[len(pixels) // 2].reshape(10, -1).mean(axis=1)
    return int((band > band.dtype.type(100)) @ (1 << np.arange(10))) / 10


def colours_of(pixels):
    """Those of the sky, the block and the road, in an upright picture."""
    return pixels[[6, -6, -6], [40, 8, -8]].astype(int)


def film(path, seconds, *, shown_from=0, clock_from=0, fps=5, codec="h264", options=None, muxer=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=muxer) as container:
        stream = container.add_stream(codec, fps, {"g": "12", **(options or {})}, width=80, height=48)
        stream.codec_context.qmax = 4
        for number in range(seconds * fps):
            frame = av.VideoFrame.from_ndarray(picture(shown_from + number / fps))
            frame.pts, frame.time_base = clock_from * fps + number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def save_frames(folder, seconds_by_name):
    for name, seconds in seconds_by_name.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(seconds)).save(folder / name)
    return folder


def sample(clip, count=20):
    (frames,) = read_chunk([clip], Sampling(count, 80))
    if isinstance(frames, Exception):
        raise frames
    return frames


def times_seen(clips, count=20):
    """For each clip, the times that its sampled pictures show."""
    return [[time_of(pixels) for pixels in sample(clip, count).pixels] for clip in clips.to_dict("records")]
