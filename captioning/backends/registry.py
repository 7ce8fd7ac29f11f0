"""The built-in back ends by name, and the choice of one for a job."""

import re
from importlib.util import find_spec

from ...common.errors import InputError
from ..config import LARGEST_FRAME_PX, CaptionConfig
from .base import Captioner
from .logs_captioner import LOGS, LogsCaptioner
from .server_captioner import ServerCaptioner
from .transformers_captioner import TransformersCaptioner
from .vllm_captioner import VllmCaptioner

BACKENDS: dict[str, type[Captioner]] = {
    "server": ServerCaptioner,
    "vllm": VllmCaptioner,
    "transformers": TransformersCaptioner,
    LOGS: LogsCaptioner,
}
"""The default is the first whose `is_default` holds. Each imports its libraries only when it is used."""


def captioner_for(config: CaptionConfig) -> Captioner:
    if isinstance(config.backend, Captioner):
        return config.backend
    if not isinstance(config.backend, str) or config.backend not in BACKENDS:
        raise InputError(
            f"There is no back end {config.backend!r}. "
            f"Choose {', '.join(BACKENDS)}, or an instance of a subclass of Captioner."
        )
    return BACKENDS[config.backend]()


def resolve_backend(config: CaptionConfig) -> CaptionConfig:
    """Choose the back end, check the options against it, and fill in its defaults."""
    if config.backend is None:
        default = next(name for name, backend in BACKENDS.items() if backend().is_default(config))
        config = config.with_defaults(backend=default)
    captioner = captioner_for(config)
    own_name = config.backend if isinstance(config.backend, str) else type(captioner).__name__
    for name, backend in BACKENDS.items():
        for option in sorted(config.model_fields_set & backend.own_options - captioner.own_options):
            raise InputError(f"`{option}=` is for `backend='{name}'`, not {own_name}. Leave out one of them.")
    if config.media == "video" and not captioner.takes_video:
        raise InputError(f"The back end {own_name} sends images. Leave out `media='video'`.")
    kind = type(captioner)
    if config.ask and kind.caption is Captioner.caption and kind.answer is Captioner.answer:
        raise InputError(f"{own_name} needs a method `caption` or `answer` to take the questions of `ask=`.")
    defaults = {"model": own_name, "media": None if captioner.takes_video else "images"}
    defaults |= captioner.defaults(config)
    if config.max_pixels:
        defaults["frame_size"] = LARGEST_FRAME_PX
    return config.with_defaults(**defaults)


def start_captioner(config: CaptionConfig) -> Captioner:
    captioner = captioner_for(config)
    if captioner.extra:
        require_extra(captioner.extra, "This back end")
    captioner.job_config = config
    try:
        captioner.start()
    except InputError:
        raise
    except ImportError as error:
        # transformers' own message is a page long.
        named = re.search(r"requires the (\w+) library|[Pp]ackage `(\w+)`|pip install ([\w-]+)", str(error))
        package = error.name or (named and named[named.lastindex or 0].lower())
        fix = f"{package}. Install it with `pip install {package}`." if package else f"a package: {error}"
        raise InputError(f"The model {config.model} needs {fix}") from error
    except (OSError, ValueError) as error:
        cause = " ".join(" ".join(str(error).strip().splitlines()[:2]).split())
        raise InputError(
            f"Cannot load the model {config.model}: {cause} "
            "Give `model=` the name of a vision-language model on the Hugging Face Hub, or its folder."
        ) from error
    return captioner


def require_extra(package: str, needed_by: str) -> None:
    if find_spec(package) is None:
        command = f'pip install ".[{package}]"'
        raise InputError(f"{needed_by} needs {package}. Install it with `{command}` in drivemosaic's folder.")
