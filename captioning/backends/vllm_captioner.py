"""The GPU back end: an in-process vLLM engine, which takes each clip as soon as it is ready."""

import dataclasses
import gc
import os
import subprocess
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from itertools import count
from typing import Any

import psutil
from PIL import Image

from ...common.errors import InputError
from ..config import Settings
from ..video.sampling import Frames
from .base import SECOND_TRY, Answer, OutageError, RefusalError, TooLongError, picture_tokens

# Its input ends when the job does, however that ends.
_WATCH = """
import contextlib, os, signal, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGTERM)
"""

_AS_LONG_AS_FITS = -1
_TEMPLATE_TOKENS = 128
# Qwen's processor enlarges smaller frames to about this many tokens.
_FEWEST_TOKENS_A_PAIR = 192


class OrphanGuard:
    def __init__(self, pids: Iterable[int]) -> None:
        command = [sys.executable, "-I", "-c", _WATCH, *map(str, pids)]
        self._watcher = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def dismiss(self) -> None:
        self._watcher.kill()
        self._watcher.communicate()


class VllmCaptioner:
    def __init__(self, settings: Settings) -> None:
        # vLLM reports usage and logs to standard output, unless told otherwise before it is imported.
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        self._vllm, self._settings, self._as_video = import_module("vllm"), settings, settings.as_video
        self._client_error = import_module("vllm.exceptions").VLLMClientError
        known = [field.name for field in dataclasses.fields(self._vllm.AsyncEngineArgs)]
        for name in settings.engine.keys() - known:
            close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
            raise InputError(f"vLLM's engine has no setting {name!r}.{close}")
        engine_class = import_module("vllm.v1.engine.async_llm").AsyncLLM
        # The defaults of this context favour throughput over the first token's latency.
        offline = import_module("vllm.usage.usage_lib").UsageContext.LLM_CLASS
        others = set(psutil.Process().children(recursive=True))
        try:
            arguments = self._vllm.AsyncEngineArgs(**_engine_defaults(settings) | settings.engine)
            self._engine = engine_class.from_engine_args(arguments, usage_context=offline)
        except (TypeError, self._client_error) as error:
            raise InputError(f"vLLM refuses its settings: {error}") from error
        except RuntimeError as error:
            raise OutageError(f"vLLM did not start, for the reason in its log above: {error}") from error
        self._guard = OrphanGuard(
            child.pid for child in set(psutil.Process().children(recursive=True)) - others
        )
        # Some models keep their chat template with the processor, not with the tokenizer.
        processors = import_module("vllm.transformers_utils.processor")
        self._processor = processors.cached_processor_from_config(self._engine.model_config)
        self._numbers = count()

    def prepare(self, frames: Frames) -> dict[str, Any]:
        if self._as_video:
            pixels = frames.paired()
            clock = {"fps": frames.fps, "duration": len(pixels) / frames.fps, "total_num_frames": len(pixels)}
            all_of_them = {"frames_indices": list(range(len(pixels))), "do_sample_frames": False}
            return {"video": [(pixels, clock | all_of_them)]}
        return {"image": [Image.fromarray(picture) for picture in frames.pixels]}

    async def describe(self, request: dict[str, Any], is_retry: bool) -> Answer:
        output = await self._generate(request, is_retry)
        answer = output.outputs[0]
        return Answer(answer.text, len(output.prompt_token_ids), answer.finish_reason)

    async def _generate(self, request: dict[str, Any], is_retry: bool) -> Any:
        options = import_module("vllm.sampling_params")
        decoding = options.SamplingParams(
            **(SECOND_TRY if is_retry else {"temperature": 0}),
            max_tokens=self._settings.max_tokens,
            repetition_detection=options.RepetitionDetectionParams(max_pattern_size=30, min_count=4),
            output_kind=options.RequestOutputKind.FINAL_ONLY,
        )
        prompt = {"prompt": self._chat_text(request), "multi_modal_data": request}
        try:
            (rendered,) = await self._engine.renderer.render_cmpl_async([prompt])
            outputs = self._engine.generate(rendered, decoding, str(next(self._numbers)))
            return [output async for output in outputs][-1]
        except Exception as error:
            if self._engine.errored:
                raise OutageError(
                    "vLLM has died, for the reason in its log above. The same command continues the job."
                ) from error
            cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
            kind = TooLongError if "length" in cause else RefusalError
            raise kind(f"vLLM refused it ({cause})") from error

    def _chat_text(self, request: dict[str, Any]) -> str:
        pictures = [{"type": kind} for kind, items in request.items() for _ in items]
        # The prefix cache shares only what comes before the pictures.
        content = [{"type": "text", "text": self._settings.prompt}, *pictures]
        return self._processor.apply_chat_template(
            [{"role": "user", "content": content}], tokenize=False, add_generation_prompt=True
        )

    async def close(self) -> None:
        self._engine.shutdown()
        self._guard.dismiss()
        # Left until the interpreter exits, its destructor would print a traceback.
        del self._engine
        gc.collect()


def _engine_defaults(settings: Settings) -> dict[str, Any]:
    sampling = settings.sampling
    # A wide frame may fill a pixel budget better than a square does.
    side = sampling.square_side + (sampling.multiple if sampling.max_pixels else 0)
    size = {"width": side, "height": side}
    # Clips are seen once, and this cache has been reported to grow and to crash.
    defaults = {"model": settings.model, "mm_processor_cache_gb": 0, "disable_log_stats": True}
    # Without bounds on the input, profiling at start-up runs out of GPU memory.
    if not settings.as_video:
        limits = {"video": 0, "image": {"count": sampling.frames, **size}}
        return defaults | {"limit_mm_per_prompt": limits, "max_model_len": _AS_LONG_AS_FITS}
    frames = sampling.frames + sampling.frames % 2
    limits = {"image": 0, "video": {"count": 1, "num_frames": frames, **size}}
    video_tokens = max(picture_tokens(frames, side, side, True), frames // 2 * _FEWEST_TOKENS_A_PAIR)
    text_tokens = _TEMPLATE_TOKENS + len(settings.prompt.encode()) + settings.max_tokens
    return defaults | {"limit_mm_per_prompt": limits, "max_model_len": video_tokens + text_tokens}
