"""Seconds a clip for the transformers back end, beside transformers' own pipeline with its defaults.

    python benchmarks/captioning_speed.py

Both get the middle frames of the real clips, the same prompt and the same number of new tokens.
"""

import time

from measuring import real_data
from PIL import Image
from transformers import pipeline

import drivemosaic as dm
from drivemosaic.captioning.backends.registry import resolve_backend, start_captioner
from drivemosaic.captioning.config import CaptionConfig
from drivemosaic.captioning.video.frames import sample_frames

if __name__ == "__main__":
    clips = dm.clips(real_data() / "videos").to_dict("records") * 2
    for size in (320, 512):
        config = resolve_backend(CaptionConfig(backend="transformers", frame_size=size))
        captioner, start = start_captioner(config), time.perf_counter()
        batch = [sample_frames(clip, config.sampling) for clip in clips]
        captioner.generate([captioner.prepare(frames) for frames in batch])
        print(f"--frame-size {size}: {(time.perf_counter() - start) / len(clips):.2f} s a clip", flush=True)

    describe, start = pipeline("image-text-to-text", config.model, dtype="float32"), time.perf_counter()
    content = [
        {"type": "image", "image": Image.fromarray(batch[0].pixels[0])},
        {"type": "text", "text": config.prompt},
    ]
    describe([{"role": "user", "content": content}], max_new_tokens=56)
    print(f"transformers' pipeline, one clip: {time.perf_counter() - start:.1f} s")
