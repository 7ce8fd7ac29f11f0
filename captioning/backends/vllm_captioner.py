"""The vLLM back end: an in-process engine, which takes each clip as soon as it is ready."""

import dataclasses
import gc
import math
import os
import subprocess
import sys
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any

import psutil
from PIL import Image

from ...common.errors import InputError
from ..config import CaptionConfig
from ..video.sampling import Frames
from .base import QWEN_PATCH_PX, RETRY_DECODING, Answer, Captioner, OutageError, RefusalError, TooLongError

LARGE_MODEL = "Qwen/Qwen2.5-VL-32B-Instruct"
# 64 GiB of bfloat16 weights and room for the cache: an 80 GB card.
_LARGE_MODEL_GIB = 78

# The watchdog ends the engine's processes when its input closes, as it does even if the job is killed.
_WATCHDOG = """
import contextlib, os, signal, sys
sys.stdin.read()
for pid in sys.argv[1:]:
    with contextlib.suppress(OSError):
        os.kill(int(pid), signal.SIGTERM)
"""

_AS_LONG_AS_FITS = -1
_TEMPLATE_TOKENS = 128
# Qwen's processor enlarges smaller frames to about this many tokens.
_MIN_TOKENS_A_PAIR = 192


class VllmCaptioner(Captioner):
    takes_video = True
    extra = "vllm"
    own_options = frozenset({"engine", "tensor_parallel_size"})

    def is_default(self, config: CaptionConfig) -> bool:
        if self.own_options & config.model_fields_set:
            return True
        model = config.model or LARGE_MODEL
        if find_spec("vllm") is None or "qwen" not in model.lower():
            return False
        # Only the default model's size is known.
        return _gpu_gib() >= _LARGE_MODEL_GIB if model == LARGE_MODEL else _gpu_gib() > 0

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        if "model" in _engine_options(config):
            raise InputError("The model is no engine setting, as the table records it. Use `model=`.")
        return {"model": LARGE_MODEL, "batch_size": 64, "patch_size": QWEN_PATCH_PX}

    def gpu_count(self, config: CaptionConfig) -> int:
        options = _engine_options(config)
        return math.prod(options.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline", "data"))

    def start(self) -> None:
        # vLLM reports usage and logs to standard output, unless told otherwise before it is imported.
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
        others = set(psutil.Process().children(recursive=True))
        self._engine = _start_engine(self._engine_defaults() | _engine_options(self.job_config))
        pids = [str(child.pid) for child in set(psutil.Process().children(recursive=True)) - others]
        command = [sys.executable, "-I", "-c", _WATCHDOG, *pids]
        self._watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        # Some models keep their chat template with the processor, not with the tokenizer.
        processors = import_module("vllm.transformers_utils.processor")
        self._processor = processors.cached_processor_from_config(self._engine.model_config)
        self._as_video, self._request_ids = self.job_config.as_video, count()

    def _engine_defaults(self) -> dict[str, Any]:
        config, sampling = self.job_config, self.job_config.sampling
        # A wide frame may fill a pixel budget better than a square does.
        side = sampling.square_side + (sampling.multiple if sampling.max_pixels else 0)
        size = {"width": side, "height": side}
        # Clips are seen once, and this cache has been reported to grow and to crash.
        defaults = {"model": config.model, "mm_processor_cache_gb": 0, "disable_log_stats": True}
        # Without bounds on the input, profiling at start-up runs out of GPU memory.
        if not config.as_video:
            limits = {"video": 0, "image": {"count": sampling.frames, **size}}
            return defaults | {"limit_mm_per_prompt": limits, "max_model_len": _AS_LONG_AS_FITS}
        frames = sampling.frames + sampling.frames % 2
        limits = {"image": 0, "video": {"count": 1, "num_frames": frames, **size}}
        video_tokens = max(self.image_tokens(config, frames, side, side), frames // 2 * _MIN_TOKENS_A_PAIR)
        text_tokens = _TEMPLATE_TOKENS + len(config.prompt.encode()) + config.max_tokens
        return defaults | {"limit_mm_per_prompt": limits, "max_model_len": video_tokens + text_tokens}

    def prepare(self, frames: Frames) -> dict[str, Any]:
        if self._as_video:
            pixels = frames.pad_to_even()
            clock = {"fps": frames.fps, "duration": len(pixels) / frames.fps, "total_num_frames": len(pixels)}
            all_of_them = {"frames_indices": list(range(len(pixels))), "do_sample_frames": False}
            return {"video": [(pixels, clock | all_of_them)]}
        return {"image": [Image.fromarray(picture) for picture in frames.pixels]}

    async def describe(self, request: dict[str, Any], is_retry: bool) -> Answer:
        options = import_module("vllm.sampling_params")
        decoding = options.SamplingParams(
            **(RETRY_DECODING if is_retry else {"temperature": 0}),
            max_tokens=self.job_config.max_tokens,
            repetition_detection=options.RepetitionDetectionParams(max_pattern_size=30, min_count=4),
            output_kind=options.RequestOutputKind.FINAL_ONLY,
        )
        prompt = {"prompt": self._chat_text(request), "multi_modal_data": request}
        try:
            (rendered,) = await self._engine.renderer.render_cmpl_async([prompt])
            outputs = self._engine.generate(rendered, decoding, str(next(self._request_ids)))
            output = [each async for each in outputs][-1]
        except Exception as error:
            if self._engine.errored:
                raise OutageError(
                    "vLLM has died, for the reason in its log above. The same command continues the job."
                ) from error
            cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
            kind = TooLongError if "length" in cause else RefusalError
            raise kind(f"vLLM refused it ({cause})") from error
        return Answer(output.outputs[0].text, len(output.prompt_token_ids), output.outputs[0].finish_reason)

    def _chat_text(self, request: dict[str, Any]) -> str:
        pictures = [{"type": kind} for kind, items in request.items() for _ in items]
        # The prefix cache shares only what comes before the pictures.
        content = [{"type": "text", "text": self.job_config.prompt}, *pictures]
        return self._processor.apply_chat_template(
            [{"role": "user", "content": content}], tokenize=False, add_generation_prompt=True
        )

    async def close(self) -> None:
        self._engine.shutdown()
        self._watchdog.kill()
        self._watchdog.communicate()
        # Left until the interpreter exits, its destructor would print a traceback.
        del self._engine
        gc.collect()


def _engine_options(config: CaptionConfig) -> dict[str, Any]:
    """The user's, which may be spelt as vLLM's flags are."""
    options = {name.lstrip("-").replace("-", "_"): value for name, value in config.engine.items()}
    return options | config.model_dump(include={"tensor_parallel_size"}, exclude_none=True)


def _start_engine(options: dict[str, Any]) -> Any:
    arguments_class = import_module("vllm").AsyncEngineArgs
    known = [field.name for field in dataclasses.fields(arguments_class)]
    for name in options.keys() - known:
        close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
        raise InputError(f"vLLM's engine has no setting {name!r}.{close}")
    engine_class = import_module("vllm.v1.engine.async_llm").AsyncLLM
    # The defaults of this context favour throughput over the first token's latency.
    offline = import_module("vllm.usage.usage_lib").UsageContext.LLM_CLASS
    try:
        return engine_class.from_engine_args(arguments_class(**options), usage_context=offline)
    except (TypeError, import_module("vllm.exceptions").VLLMClientError) as error:
        raise InputError(f"vLLM refuses its settings: {error}") from error
    except RuntimeError as error:
        raise OutageError(f"vLLM did not start, for the reason in its log above: {error}") from error


def _gpu_gib() -> float:
    import torch

    return torch.cuda.get_device_properties(0).total_memory / 2**30 if torch.cuda.is_available() else 0
