"""Options as frozen configs, which are validated once, where they enter the package."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .documents import shorten
from .errors import InputError


class Config(BaseModel):
    """Name the fields as the public function names its options, since errors show those names."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True, defer_build=True)

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise _as_input_error(error) from None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """Of a public function's arguments, takes those that are fields."""
        return cls(**{name: value for name, value in arguments.items() if name in cls.model_fields})


def _as_input_error(error: ValidationError) -> InputError:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause
    option = f"`{first['loc'][0]}=`"
    if first["type"] == "missing":
        return InputError(f"{option} is missing. Give it a value.")
    if first["type"] == "extra_forbidden":
        return InputError(f"There is no option {option}. Check its spelling.")
    expected = first["msg"].replace("Input should", "It should")
    return InputError(f"{option} is {shorten(first['input'])}. {expected}.")


def as_python(value: Any) -> Any:
    """A copy without NumPy's numbers and arrays. A Series is read by its index."""
    if hasattr(value, "items"):
        return {str(name): as_python(each) for name, each in value.items()}
    if isinstance(value, list | range):
        return [as_python(each) for each in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _as_list(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return [value] if isinstance(value, int | float | str) else value


Count = Annotated[int, Field(ge=1), BeforeValidator(as_python)]
Seed = Annotated[int, Field(ge=0), BeforeValidator(as_python)]
Counts = Annotated[tuple[Count, ...], BeforeValidator(_as_list)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(_as_list)]
NumbersByName = Annotated[dict[str, float], BeforeValidator(as_python)]
