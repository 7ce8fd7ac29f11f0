"""The GPU back end: Qwen2.5-VL on an in-process vLLM engine, given real video input."""

import math
import os
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np

from .frames import Frames, Sampling

_MOST_NEW_TOKENS = 256
_PROMPT_TOKENS = 1024
_FRAMES_PER_PATCH = 2


class VllmCaptioner:
    def __init__(self, model: str, prompt: str, sampling: Sampling) -> None:
        # vLLM reports usage and logs to standard output, unless told otherwise before it is imported.
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        vllm = import_module("vllm")
        patches = math.ceil(sampling.frames / _FRAMES_PER_PATCH)
        video_tokens = patches * math.ceil(sampling.size / sampling.multiple) ** 2
        largest = {"num_frames": patches * _FRAMES_PER_PATCH, "width": sampling.size, "height": sampling.size}
        self._engine = vllm.LLM(
            model,
            max_model_len=video_tokens + _PROMPT_TOKENS + _MOST_NEW_TOKENS,
            # Without these bounds, profiling at start-up runs out of GPU memory.
            limit_mm_per_prompt={"image": 0, "video": {"count": 1, **largest}},
            mm_processor_cache_gb=0,
        )
        loops = import_module("vllm.sampling_params").RepetitionDetectionParams(
            max_pattern_size=30, min_count=4
        )
        self._decoding = vllm.SamplingParams(
            temperature=0, max_tokens=_MOST_NEW_TOKENS, repetition_detection=loops
        )
        self._refusals = (ValueError, import_module("vllm.exceptions").VLLMClientError)
        # The prefix cache shares only what comes before the video.
        content = [{"type": "text", "text": prompt}, {"type": "video"}]
        self._text = self._engine.get_tokenizer().apply_chat_template(
            [{"role": "user", "content": content}], tokenize=False, add_generation_prompt=True
        )

    def generate(self, batch: Sequence[Frames]) -> list[Any]:
        """vLLM's output for each clip, or its refusal. One by one, as a refusal fails its whole call."""
        refused: dict[int, Exception] = {}
        for index, frames in enumerate(batch):
            request = {"prompt": self._text, "multi_modal_data": {"video": _as_video(frames)}}
            try:
                self._engine.enqueue(request, self._decoding, use_tqdm=False)
            except self._refusals as error:
                refused[index] = error
        outputs = iter(self._engine.wait_for_completion(use_tqdm=False))
        return [refused[index] if index in refused else next(outputs) for index in range(len(batch))]

    def describe(self, batch: Sequence[Frames]) -> list[str | Exception]:
        return [_caption(output) for output in self.generate(batch)]


def _as_video(frames: Frames) -> tuple[Any, dict[str, Any]]:
    # Qwen takes frames in pairs, and refuses a video of one.
    pixels = frames.pixels if len(frames.pixels) > 1 else np.repeat(frames.pixels, _FRAMES_PER_PATCH, axis=0)
    return pixels, {
        "fps": len(pixels) / frames.seconds,
        "duration": frames.seconds,
        "total_num_frames": len(pixels),
        "frames_indices": list(range(len(pixels))),
        "do_sample_frames": False,
    }


def _caption(output: Any) -> str | Exception:
    if isinstance(output, Exception):
        return output
    answer = output.outputs[0]
    return ValueError("the model repeated itself") if answer.finish_reason == "repetition" else answer.text
