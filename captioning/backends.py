"""Which model captions, with what settings, and how it is started."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Protocol

from ..drives.errors import InputError
from .frames import Frames, Sampling
from .prompts import DRIVING_PROMPT, SHORT_PROMPT

logger = logging.getLogger(__name__)

LARGE_MODEL = "Qwen/Qwen2.5-VL-32B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
# 64 GiB of bfloat16 weights and room for the cache: an 80 GB card.
_LARGE_MODEL_GIB = 78
_QWEN_PATCH_PX = 28
_FRAME_SIZES = range(64, 4097)


@dataclass(frozen=True)
class Settings:
    backend: str
    model: str
    prompt: str
    sampling: Sampling
    batch_size: int


class Captioner(Protocol):
    def describe(self, batch: Sequence[Frames]) -> list[str | Exception]:
        """A caption for each clip, or the reason that the model refused that one clip."""
        ...


def choose_settings(
    backend: str | None = None,
    model: str | None = None,
    prompt: str | None = None,
    frames: int | None = None,
    frame_size: int | None = None,
    batch_size: int | None = None,
) -> Settings:
    """Fill in what the user left open, without loading a model."""
    if prompt is not None and not prompt.strip():
        raise InputError("The prompt is empty. Write one, or leave it out for the driving prompt.")
    if any(count is not None and count < 1 for count in (frames, batch_size)):
        raise InputError("--frames and --batch-size must be at least 1.")
    if frame_size is not None and frame_size not in _FRAME_SIZES:
        raise InputError(
            f"--frame-size is {frame_size}. Give {_FRAME_SIZES[0]} to {_FRAME_SIZES[-1]:,} pixels."
        )
    backend = backend or _default_backend(model)
    if backend == "vllm":
        sampling = Sampling(frames or 20, frame_size or 448, _QWEN_PATCH_PX)
        return Settings(backend, model or LARGE_MODEL, prompt or DRIVING_PROMPT, sampling, batch_size or 64)
    if backend == "transformers":
        model = model or SMALL_MODEL
        prompt = prompt or (SHORT_PROMPT if "smolvlm" in model.lower() else DRIVING_PROMPT)
        return Settings(backend, model, prompt, Sampling(frames or 1, frame_size or 512), batch_size or 16)
    raise InputError(f"There is no back end {backend!r}. Choose transformers or vllm.")


def _default_backend(model: str | None) -> str:
    if find_spec("vllm") is None or (model and "qwen" not in model.lower()):
        return "transformers"
    gib = _gpu_gib()
    # A model that the user names is theirs to fit.
    fits = gib >= _LARGE_MODEL_GIB if model in (None, LARGE_MODEL) else gib > 0
    return "vllm" if fits else "transformers"


def _gpu_gib() -> float:
    import torch

    return torch.cuda.get_device_properties(0).total_memory / 2**30 if torch.cuda.is_available() else 0


def start_captioner(settings: Settings) -> Captioner:
    if settings.backend == "vllm" and find_spec("vllm") is None:
        raise InputError(
            "--backend vllm needs vLLM. Install it with `pip install vllm`, or use --backend transformers."
        )
    if settings.model == SMALL_MODEL:
        logger.warning(
            f"{SMALL_MODEL} is a tiny model, and its captions are rough: they miss things and invent others. "
            "For a selection that you will train on, use --backend vllm on a GPU."
        )
    try:
        if settings.backend == "vllm":
            from .vllm_captioner import VllmCaptioner

            return VllmCaptioner(settings.model, settings.prompt, settings.sampling)
        from .transformers_captioner import TransformersCaptioner

        return TransformersCaptioner(settings.model, settings.prompt, settings.sampling.size)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Cannot load the model {settings.model}: {cause} "
            "Give --model the name of a vision-language model on the Hugging Face Hub, or its folder."
        ) from error
