"""The options of `export`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...common.config import Config, as_python
from ...common.errors import InputError, some_of

FORMATS = ("navsim", "videos", "frames")


class ExportConfig(Config):
    output: Path
    format: str
    data_split: str | None
    scene_filter: Path | None
    held_out: Literal["refuse", "skip", "include"]
    frame_rate: Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(as_python)] | None

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format not in FORMATS:
            raise InputError(f"There is no format {some_of([self.format])}. Choose {', '.join(FORMATS)}.")
        if self.frame_rate and self.format != "frames":
            raise InputError("`frame_rate=` needs `format='frames'`. Leave it out.")
        if self.held_out != "refuse" and self.format == "navsim":
            raise InputError("`held_out=` is for videos and frames. NAVSIM's splits keep those clips apart.")
        return self
