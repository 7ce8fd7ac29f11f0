"""The `logs` back end's options, and when a job gets it. It runs in `captioning.logs`."""

import logging
from collections.abc import Callable

import pandas as pd

from ...common.errors import InputError
from ..config import CaptionConfig
from .base import Captioner

logger = logging.getLogger(__name__)

LOGS = "logs"
"""The back end's name, and the `model` of its captions."""

_CHOOSE_A_MODEL = ("model", "url", "engine", "tensor_parallel_size", "ask")


class LogsCaptioner(Captioner):
    """Describes a clip from its map, boxes and motion."""

    needs_frames = False

    def is_default(self, config: CaptionConfig) -> bool:
        """The options alone cannot tell: see `uses_logs`."""
        return False


def uses_logs(config: CaptionConfig, earlier: pd.DataFrame | None, has_images: Callable[[], bool]) -> bool:
    """A job that names no back end or model goes on as its output began, or else follows its drives."""
    if config.backend is not None or config.model_fields_set.intersection(_CHOOSE_A_MODEL):
        return config.backend == LOGS
    return not has_images() if earlier is None else is_from_logs(earlier)


def is_from_logs(captions: pd.DataFrame) -> bool:
    return "model" in captions and bool((captions["model"] == LOGS).all())


def without_model_options(config: CaptionConfig) -> CaptionConfig:
    """The config of a `logs` job. An option that chooses a model is refused, and the others are ignored."""
    given = sorted(config.model_dump(exclude_defaults=True, exclude={"backend"}))
    for name in filter(_CHOOSE_A_MODEL.__contains__, given):
        raise InputError(f"`{name}=` is for a model, and `backend='logs'` uses none. Leave out one of them.")
    if given:
        logger.warning(
            f"Ignored {', '.join(f'`{name}=`' for name in given)}: `backend='logs'` uses no model."
        )
    # With `media` given, the job takes no default for it from the stored settings, where it is unused.
    return CaptionConfig.model_validate({"backend": LOGS, "media": "images"})
