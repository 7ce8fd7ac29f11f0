"""The vLLM back end: an in-process engine, which takes each clip as soon as it is ready."""

import dataclasses
import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from typing import Any

from PIL import Image

from ...common.errors import InputError
from ..answers import Answer
from ..config import CaptionConfig
from ..questions import Question
from ..video.sampling import Frames
from . import vllm_watchdog
from .base import QWEN_PATCH_PX, RETRY_DECODING, Captioner, OutageError, RefusalError, TooLongError
from .chat_template import build_messages, render_prompt

LARGE_MODEL = "Qwen/Qwen2.5-VL-32B-Instruct"
# 64 GiB of bfloat16 weights, and the least cache that is of use.
_LARGE_MODEL_GIB = 66
# What vLLM takes of a GPU, and what of that goes to activations and CUDA graphs.
_USABLE_SHARE, _OVERHEAD_GIB = 0.9, 3
# Each divides the model's 8 key-value heads.
_TENSOR_PARALLEL_SIZES = (1, 2, 4, 8)

_AS_LONG_AS_FITS = -1
_TEMPLATE_TOKENS = 128
# Qwen's processor enlarges smaller frames to about this many tokens.
_MIN_TOKENS_A_PAIR = 192
_BATCHED_TOKENS = 4096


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
        # Only the default model's size is known. A Ray worker gets one GPU, unless it is told otherwise.
        if model != LARGE_MODEL:
            return bool(_read_gpu_gib())
        return _count_gpus_needed() in ((1,) if config.ray else _TENSOR_PARALLEL_SIZES)

    def defaults(self, config: CaptionConfig) -> dict[str, Any]:
        if "model" in _engine_options(config):
            raise InputError("The model is no engine setting, as the table records it. Use `model=`.")
        return {"model": LARGE_MODEL, "batch_size": 64, "patch_size": QWEN_PATCH_PX}

    def gpu_count(self, config: CaptionConfig) -> int:
        options = _engine_options(config)
        return math.prod(options.get(f"{kind}_parallel_size", 1) for kind in ("tensor", "pipeline", "data"))

    def start(self) -> None:
        from transformers import AutoProcessor

        self._engine = _start_engine(self._engine_defaults() | _engine_options(self.job_config))
        # Some models keep their chat template with the processor, not with the tokenizer.
        model = self._engine.model_config
        self._processor = AutoProcessor.from_pretrained(
            model.model, revision=model.revision, trust_remote_code=model.trust_remote_code
        )
        self._as_video, self._request_ids = self.job_config.as_video, count()

    def _engine_defaults(self) -> dict[str, Any]:
        config, sampling = self.job_config, self.job_config.sampling
        # A wide frame may fill a pixel budget better than a square does.
        side = sampling.square_side + (sampling.multiple if sampling.max_pixels else 0)
        size = {"width": side, "height": side}
        frames = sampling.frames + (sampling.frames % 2 if config.as_video else 0)
        picture_tokens = self.image_tokens(config, frames, side, side)
        defaults: dict[str, Any] = {
            "model": config.model,
            "disable_log_stats": True,
            # Clips are seen once, and this cache has been reported to grow and to crash.
            "mm_processor_cache_gb": 0,
            # Start-up profiles for these. vLLM's own, up to 1,024 and 16,384, would take the cache's memory.
            "max_num_seqs": config.batch_size,
            "max_num_batched_tokens": max(_BATCHED_TOKENS, picture_tokens, config.batch_size),
        }
        if config.model == LARGE_MODEL and not any("parallel" in name for name in _engine_options(config)):
            defaults["tensor_parallel_size"] = _count_gpus_needed() or 1
        # Without bounds on the input, profiling at start-up runs out of GPU memory.
        if not config.as_video:
            limits = {"video": 0, "image": {"count": frames, **size}}
            return defaults | {"limit_mm_per_prompt": limits, "max_model_len": _AS_LONG_AS_FITS}
        limits = {"image": 0, "video": {"count": 1, "num_frames": frames, **size}}
        video_tokens = max(picture_tokens, frames // 2 * _MIN_TOKENS_A_PAIR)
        text_tokens = _TEMPLATE_TOKENS + max(
            len(question.prompt.encode()) + question.token_limit(config.max_tokens)
            for question in config.questions
        )
        return defaults | {"limit_mm_per_prompt": limits, "max_model_len": video_tokens + text_tokens}

    def prepare(self, frames: Frames) -> dict[str, Any]:
        if self._as_video:
            pixels = frames.pad_to_even()
            clock = {"fps": frames.fps, "duration": len(pixels) / frames.fps, "total_num_frames": len(pixels)}
            all_of_them = {"frames_indices": list(range(len(pixels))), "do_sample_frames": False}
            return {"video": [(pixels, clock | all_of_them)]}
        return {"image": [Image.fromarray(picture) for picture in frames.pixels]}

    async def answer(self, request: dict[str, Any], question: Question, is_retry: bool) -> Answer:
        options, choices = import_module("vllm.sampling_params"), list(question.choices)
        decoding = options.SamplingParams(
            **(RETRY_DECODING if is_retry else {"temperature": 0}),
            max_tokens=question.token_limit(self.job_config.max_tokens),
            structured_outputs=options.StructuredOutputsParams(choice=choices) if choices else None,
            repetition_detection=options.RepetitionDetectionParams(max_pattern_size=30, min_count=4),
            output_kind=options.RequestOutputKind.FINAL_ONLY,
        )
        pictures = [{"type": kind} for kind, items in request.items() for _ in items]
        text = render_prompt(self._processor, build_messages(question, pictures))
        prompt = {"prompt": text, "multi_modal_data": request}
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

    async def close(self) -> None:
        self._engine.shutdown()
        # Left until the interpreter exits, its destructor would print a traceback.
        del self._engine
        gc.collect()


def _engine_options(config: CaptionConfig) -> dict[str, Any]:
    """The user's, which may be spelt as vLLM's flags are."""
    options = {name.lstrip("-").replace("-", "_"): value for name, value in config.engine.items()}
    return options | config.model_dump(include={"tensor_parallel_size"}, exclude_none=True)


def _import_vllm() -> Any:
    """vLLM reads some of these as it is imported."""
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    # As `vllm serve` does. A forked engine can inherit a lock that another thread holds, and hang.
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    return import_module("vllm")


@contextmanager
def _replace_main_script() -> Iterator[None]:
    """A spawned process runs the main module again, and the user's script would start a second job."""
    script, sys.modules["__main__"] = sys.modules["__main__"], vllm_watchdog
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _start_engine(options: dict[str, Any]) -> Any:
    vllm = _import_vllm()
    known = [field.name for field in dataclasses.fields(vllm.AsyncEngineArgs)]
    for name in options.keys() - known:
        close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, 1))
        raise InputError(f"vLLM's engine has no setting {name!r}.{close}")
    try:
        with _replace_main_script():
            return vllm.AsyncLLMEngine.from_engine_args(vllm.AsyncEngineArgs(**options))
    except (TypeError, import_module("vllm.exceptions").VLLMClientError) as error:
        raise InputError(f"vLLM refuses its settings: {error}") from error
    except RuntimeError as error:
        raise OutageError(f"vLLM did not start, for the reason in its log above: {error}") from error


def _count_gpus_needed() -> int | None:
    """How many of this machine's GPUs the default model takes. None if it does not fit."""
    memory = _read_gpu_gib()
    for size in _TENSOR_PARALLEL_SIZES:
        if (
            size <= len(memory)
            and size * (min(memory[:size]) * _USABLE_SHARE - _OVERHEAD_GIB) >= _LARGE_MODEL_GIB
        ):
            return size
    return None


def _read_gpu_gib() -> list[float]:
    """Each visible GPU's memory. vLLM asks NVML, where torch would initialise CUDA in this process."""
    try:
        _import_vllm()
        platform = import_module("vllm.platforms").current_platform
        gpus = range(platform.device_count() if platform.is_cuda_alike() else 0)
        return [platform.get_device_total_memory(index) / 2**30 for index in gpus]
    except Exception as error:  # NVML's errors share no base with those of a broken install.
        raise InputError(
            f"vLLM cannot list the GPUs ({error}). Give `backend=`, and for vllm `tensor_parallel_size=`."
        ) from error
