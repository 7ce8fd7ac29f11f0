"""Opens drives as a `Dataset`, whatever their format. To add one, subclass it and list it in `FORMATS`."""

import inspect
import os
from pathlib import Path

from ..common.errors import InputError
from ..common.files import StrPath
from .base import Dataset
from .openscene.dataset import OpenScene
from .scenarios.dataset import Scenarios

__all__ = ["Dataset", "DatasetSource", "front_images", "is_dataset", "is_log", "open_dataset"]

FORMATS: tuple[type[Dataset], ...] = (OpenScene, Scenarios)
"""Each is built from a path, and from those options of `open_dataset` that its constructor names."""

DatasetSource = Dataset | StrPath | None
"""A dataset, its folder, or None for `OPENSCENE_DATA_ROOT`."""


def open_dataset(
    drives: DatasetSource,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    egos: str | None = None,
) -> Dataset:
    """The dataset in a folder, narrowed by the options. A `Dataset` is returned as it is."""
    options = {"data_split": data_split, "scene_filter": scene_filter, "egos": egos}
    given = {name: value for name, value in options.items() if value}
    if isinstance(drives, Dataset):
        if given:
            raise InputError(f"This dataset has its own {' and '.join(given)}. Give that when you make it.")
        return drives
    if not isinstance(drives, str | os.PathLike | None):
        raise InputError(f"The drives are a {type(drives).__name__}. Give a dataset's folder, or a Dataset.")
    # OpenScene also takes None, and explains what an unrecognised folder lacks.
    kind = next((kind for kind in FORMATS if drives and kind.is_root(Path(drives))), OpenScene)
    if unknown := sorted(given.keys() - inspect.signature(kind).parameters.keys()):
        raise InputError(f"`{unknown[0]}=` does not apply to the drives in {drives}. Leave it out.")
    return kind(drives, **given)  # pyright: ignore[reportCallIssue, reportArgumentType]


def is_dataset(drives: Dataset | StrPath) -> bool:
    """Whether the drives are logs, which can be trained on, as opposed to plain footage."""
    return isinstance(drives, Dataset) or any(kind.is_root(Path(drives)) for kind in FORMATS)


def is_log(source: StrPath) -> bool:
    """Whether a clip's `source` is a dataset's log, as opposed to a video or a frame folder."""
    return any(str(source).endswith(kind.LOG_SUFFIXES) for kind in FORMATS)


def front_images(source: StrPath) -> list[tuple[float, Path]]:
    """The front-camera images on disk of a clip's log, in time order, each with its seconds into the log."""
    return sorted(image for kind in FORMATS for image in kind.front_images(Path(source)))
