"""The options of a caption job, validated without loading a model or asking a server."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ..common.config import Config, Count
from ..common.documents import parse_json
from ..common.errors import InputError
from .questions import CAPTION, Question, parse_questions
from .video.sampling import Sampling

DRIVING_PROMPT = (
    "This is a clip from the front camera of a car. Describe the driving scene in three or four plain "
    "sentences. Cover the road type and layout, the surroundings, the weather, the light and time of day, "
    "the traffic, any pedestrians or cyclists, and what the car does. State only what can be seen, "
    "and do not mention the camera or the clip."
)
KEY_VARIABLE = "OPENAI_API_KEY"
LARGEST_FRAME_PX = 4096


class ExecutionConfig(Config):
    """The options that may change between the runs of one job, as they do not shape a caption."""

    url: str = ""
    batch_size: Count = 1
    retries: Annotated[int, Field(ge=0)] = 8
    timeout: Annotated[float, Field(ge=1)] = 600
    tensor_parallel_size: Count | None = None
    engine: dict[str, Any] = Field(default={}, repr=False)
    ray: bool = False
    workers: Count | None = None


class CaptionConfig(ExecutionConfig):
    """The options of `caption`. One that is None is not given, so that a back end's default can apply."""

    backend: Any = None
    """A name in the registry, or a `Captioner`."""
    model: str = ""
    prompt: str = DRIVING_PROMPT
    ask: Annotated[tuple[Question, ...], BeforeValidator(parse_questions)] = ()
    media: Literal["video", "images"] | None = None
    frames: Count | None = None
    frame_size: Annotated[int, Field(ge=64, le=LARGEST_FRAME_PX)] = 448
    max_pixels: Annotated[int, Field(ge=64**2)] | None = None
    all_frames: bool = False
    max_tokens: Count = 256
    patch_size: Count = Field(1, init=False)
    """Set by the back end: a frame's sides are rounded to a multiple of this."""
    weights: str = Field("", init=False)
    """Set by the back end: what a server says that it loaded under the model's name."""

    is_vllm_server: bool = Field(False, init=False)
    """Set by the back end, from the server's list of models."""

    def with_defaults(self, **defaults: Any) -> Self:
        """Replace the values that the user did not give. They still count as not given."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        validated = type(self)(**dict(self) | defaults | given)
        return self.model_construct(self.model_fields_set, **dict(validated))

    @property
    def questions(self) -> tuple[Question, ...]:
        """The caption's prompt, then those of `ask`."""
        return Question(CAPTION, self.prompt), *self.ask

    def is_model_of(self, family: str) -> bool:
        """By the model's name, its weights' name, or the `model_type` in its folder."""
        names = f"{self.model} {self.weights}"
        with suppress(OSError, ValueError, LookupError, TypeError):
            names += parse_json(Path(self.weights or self.model, "config.json").read_text())["model_type"]
        return family in names.lower()

    @property
    def as_video(self) -> bool:
        """Without `media`, Qwen gets video. So does a model that no server has named yet."""
        return self.media == "video" if self.media else not self.model or self.is_model_of("qwen")

    @property
    def sampling(self) -> Sampling:
        frames = self.frames or (20 if self.as_video else 4)
        return Sampling(frames, self.frame_size, self.patch_size, self.max_pixels)

    @model_validator(mode="before")
    @classmethod
    def _drop_unset(cls, options: dict[str, Any]) -> dict[str, Any]:
        if isinstance(prompt := options.get("prompt"), str) and not prompt.strip():
            raise InputError("The prompt is empty. Write one, or leave it out for the driving prompt.")
        empty = {
            name
            for name, value in options.items()
            if isinstance(value, str | dict | list | tuple) and not value
        }
        return {name: value for name, value in options.items() if value is not None and name not in empty}

    @model_validator(mode="after")
    def _check_workers(self) -> Self:
        if self.workers and not self.ray:
            raise InputError("`workers=` counts Ray's workers. Add `ray=True`, or leave it out.")
        return self

    @field_validator("url")
    @classmethod
    def _normalise_url(cls, url: str) -> str:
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


OPTIONS = [name for name, field in CaptionConfig.model_fields.items() if field.init is not False]
EXECUTION_OPTIONS = tuple(ExecutionConfig.model_fields)
