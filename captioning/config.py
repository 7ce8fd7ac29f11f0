"""A job's settings: checked, and filled in without loading a model or asking a server."""

from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..common.documents import parse_json
from ..common.errors import InputError
from .prompts import DRIVING_PROMPT, SHORT_PROMPT
from .video.sampling import Sampling

LARGE_MODEL = "Qwen/Qwen2.5-VL-32B-Instruct"
SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
KEY_VARIABLE = "OPENAI_API_KEY"
HOW_IT_RUNS = ("url", "batch_size", "retries", "timeout", "tensor_parallel_size", "engine", "ray", "workers")
"""The settings that may change between the runs of one job."""

# 64 GiB of bfloat16 weights and room for the cache: an 80 GB card.
_LARGE_MODEL_GIB = 78
_QWEN_PATCH_PX = 28
_FRAME_SIZES = range(64, 4097)


@dataclass(frozen=True)
class Settings:
    backend: str
    model: str
    """Empty until a server has named it."""
    prompt: str
    media: str | None
    """`video` or `images`. None leaves it to the model."""
    frames: int | None
    frame_size: int
    max_pixels: int | None
    all_frames: bool
    max_tokens: int
    batch_size: int
    url: str
    retries: int
    timeout: float
    engine: dict[str, Any] = field(repr=False)
    weights: str = ""
    """What a server says that it loaded under the model's name."""

    @property
    def as_video(self) -> bool:
        if self.media or self.backend == "transformers":
            return self.media == "video"
        names = f"{self.model or LARGE_MODEL} {self.weights}"
        with suppress(OSError, ValueError, LookupError, TypeError):
            names += str(
                parse_json(Path(self.weights or self.model, "config.json").read_text())["model_type"]
            )
        return "qwen" in names.lower()

    @property
    def sampling(self) -> Sampling:
        if self.backend == "transformers":
            return Sampling(self.frames or 1, self.frame_size, 1, self.max_pixels)
        frames = self.frames or (20 if self.as_video else 4)
        return Sampling(frames, self.frame_size, _QWEN_PATCH_PX, self.max_pixels)


def choose_settings(
    backend: str | None = None,
    model: str | None = None,
    *,
    url: str | None = None,
    prompt: str | None = None,
    media: str | None = None,
    frames: int | None = None,
    frame_size: int | None = None,
    max_pixels: int | None = None,
    all_frames: bool = False,
    max_tokens: int | None = None,
    batch_size: int | None = None,
    retries: int | None = None,
    timeout: float | None = None,
    tensor_parallel_size: int | None = None,
    engine: dict[str, Any] | None = None,
    ray: bool = False,
    workers: int | None = None,
) -> Settings:
    if prompt is not None and not prompt.strip():
        raise InputError("The prompt is empty. Write one, or leave it out for the driving prompt.")
    _check_at_least(1, frames=frames, max_tokens=max_tokens, batch_size=batch_size, workers=workers)
    _check_at_least(1, tensor_parallel_size=tensor_parallel_size, timeout=timeout)
    _check_at_least(0, retries=retries)
    _check_at_least(_FRAME_SIZES[0] ** 2, max_pixels=max_pixels)
    if frame_size is not None and frame_size not in _FRAME_SIZES:
        raise InputError(
            f"`frame_size=` is {frame_size}. Give {_FRAME_SIZES[0]} to {_FRAME_SIZES[-1]:,} pixels."
        )
    if media not in (None, "video", "images"):
        raise InputError(f"`media=` is {media!r}. Choose video or images.")
    if workers and not ray:
        raise InputError("`workers=` counts Ray's workers. Add `ray=True`, or leave it out.")
    if not isinstance(engine, dict | None):
        raise InputError("The engine settings must be a table of vLLM's arguments and their values.")
    engine = {name.lstrip("-").replace("-", "_"): value for name, value in (engine or {}).items()}
    engine |= {"tensor_parallel_size": tensor_parallel_size} if tensor_parallel_size else {}

    backend = backend or ("server" if url else "vllm" if engine else _default_backend(model))
    _check_backend(backend, url, media, engine)
    is_small = backend == "transformers"
    model = model or {"transformers": SMALL_MODEL, "vllm": LARGE_MODEL, "server": ""}[backend]
    return Settings(
        backend,
        model,
        prompt or (SHORT_PROMPT if is_small and "smolvlm" in model.lower() else DRIVING_PROMPT),
        media,
        frames,
        frame_size or (_FRAME_SIZES[-1] if max_pixels else 512 if is_small else 448),
        max_pixels,
        all_frames,
        max_tokens or (56 if is_small else 256),
        batch_size or (16 if is_small else 64),
        _base_url(url) if url else "",
        8 if retries is None else retries,
        timeout or 600,
        engine,
    )


def _check_at_least(least: int, **counts: float | None) -> None:
    for name, count in counts.items():
        if count is not None and not count >= least:
            raise InputError(f"`{name}=` must be at least {least:,}, not {count}.")


def _check_backend(backend: str, url: str | None, media: str | None, engine: dict[str, Any]) -> None:
    if backend not in ("transformers", "vllm", "server"):
        raise InputError(f"There is no back end {backend!r}. Choose transformers, vllm or server.")
    if backend == "server" and not url:
        raise InputError("`backend='server'` needs `url=`, such as http://localhost:8000/v1.")
    if backend != "server" and url:
        raise InputError(f"`url=` is for `backend='server'`, not {backend}. Leave out one of them.")
    if backend != "vllm" and engine:
        raise InputError(
            "`engine=` and `tensor_parallel_size=` are for `backend='vllm'`. A server takes them when it starts."
        )
    if "model" in engine:
        raise InputError("The model is no engine setting, as the table records it. Give it with `model=`.")
    if backend == "transformers" and media == "video":
        raise InputError("`backend='transformers'` sends images. For video, use vllm or server.")


def _base_url(url: str) -> str:
    """Messages never repeat the URL that was given, which may hold a key."""
    try:
        parts = urlsplit(url.strip())
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        parts, is_whole = None, False
    if not parts or not is_whole:
        raise InputError("`url=` is not a web address. Give one such as http://localhost:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise InputError(f"`url=` must hold no password or query. Put the key in {KEY_VARIABLE}.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    return parts._replace(path=path or "/v1").geturl()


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
