"""Cut drives into 10 s clips, each with an id that lasts."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast

import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..tables.io import TableSource, read_table
from .base import Failures
from .dataset import Dataset, is_dataset, open_dataset
from .footage.listing import FootageConfig, list_footage
from .footage.names import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS
from .footage.trips import AUTO, regroup, report_grouping
from .metadata import join_metadata

logger = logging.getLogger(__name__)


def clips(
    drives: Dataset | StrPath | Iterable[Dataset | StrPath],
    *,
    fps: float | None = None,
    include: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    egos: str | None = None,
    metadata: TableSource | None = None,
    group_by: str | int | None = None,
    earlier: TableSource | None = None,
) -> pd.DataFrame:
    """List the clips of videos, frame folders or datasets such as an OpenScene root, one a row.

    A drive is a trip: its cameras, its consecutive files and their copies share a `drive_id`. A `drive_id` in
    `metadata` overrides that, and so does `group_by`: "file", "folder", a folder level, a regular expression
    for the files' paths, or a column.

    `fps` times frame folders and raw streams. `include` and `ignore` are shell patterns, such as "CAM_FRONT"
    or "*_mask.png", for the names of folders, videos and sequences of frames. `ignore` wins.

    `egos` is for folders of scenarios: "recorded", the default, lists the car that recorded each one, and
    "all" also the other cars that qualify.

    `earlier` is a clips or captions table of the same fleet: its clips keep their ids. Drives that cannot be
    read are left out, logged, and listed with their reasons in the result's `attrs["failed"]`.
    """
    is_one = isinstance(drives, str | Dataset | pd.DataFrame) or not isinstance(drives, Iterable)
    checked = [_check_input(each) for each in ([drives] if is_one else cast(Iterable[object], drives))]
    paths = list(dict.fromkeys(each for each in checked if isinstance(each, Path)))
    config = FootageConfig.from_arguments(locals())
    datasets = [*(each for each in checked if isinstance(each, Dataset)), *filter(is_dataset, paths)]
    if not datasets and (data_split or scene_filter):
        raise InputError(
            "`data_split=` and `scene_filter=` need an OpenScene root. Leave them out for videos."
        )
    if not datasets and egos:
        raise InputError("`egos=` needs a folder of scenarios. Leave it out for videos.")
    folders = [path for path in paths if not is_dataset(path)]
    if not folders and (config.include or config.ignore):
        raise InputError(
            "`include=` and `ignore=` are for videos and frame folders. Leave them out for logs."
        )

    failed = Failures()
    parts = [open_dataset(each, data_split, scene_filter, egos).clips(failed) for each in datasets]
    if folders:
        known = pd.DataFrame() if earlier is None else read_table(earlier, "earlier clips", ["clip_id"])
        parts.append(list_footage(folders, config, known, group_by == AUTO, failed))
    if all(part.empty for part in parts):
        reasons = " ".join(f"{path}: {reason.rstrip('.')}." for path, reason in list(failed.items())[:3])
        accepted = (
            f"Give videos ({', '.join(VIDEO_EXTENSIONS)}), "
            f"folders of frames ({', '.join(IMAGE_EXTENSIONS)}), an OpenScene root or a folder of scenarios."
        )
        raise InputError(f"No clips found in {some_of(checked)}. {reasons or accepted}")
    table = pd.concat([part for part in parts if not part.empty], ignore_index=True)
    if len(clashes := table["source"][table["clip_id"].duplicated(keep=False)].unique()):
        raise InputError(f"These drives would share clip ids: {some_of(clashes)}. Rename or leave out one.")
    by_reason: dict[str, list[str]] = {}
    for path, reason in failed.items():
        by_reason.setdefault(reason.rstrip("."), []).append(path)
    for reason, (path, *others) in by_reason.items():
        alike = f" The same goes for {pluralise(len(others), 'other')}: {some_of(others)}." if others else ""
        logger.warning(f"Cannot use {path}: {reason}.{alike}")
    table = join_metadata(table, metadata)
    if group_by is not None:
        table = regroup(table, str(group_by))
    if "root" in table:
        report_grouping(table.dropna(subset="root"))
    table.attrs["failed"] = failed
    return table


def _check_input(drive: object) -> Dataset | Path:
    if isinstance(drive, Dataset):
        return drive
    if not isinstance(drive, str | os.PathLike):
        raise InputError(
            f"The drives are given as {type(drive).__name__}. Give paths of videos or folders, or a Dataset. "
            "A result such as Selection already lists its clips, in its .table."
        )
    path = Path(os.path.normpath(Path(drive).absolute()))
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a video, a folder of drives or an OpenScene root.")
    if not path.is_dir() and not path.name.lower().endswith(VIDEO_EXTENSIONS):
        raise InputError(
            f"{path} is not a video ({', '.join(VIDEO_EXTENSIONS)}). "
            "For frames or scenarios, give their folder."
        )
    return path
