"""The clips that `pilot`, `run` and `compare` work on: where they come from, and their splits."""

import os
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..drives.dataset import Dataset, is_dataset, open_dataset
from ..drives.footage.trips import assign_missing_trips
from ..drives.grouping import drive_ids
from ..drives.held_out import (
    HELD_OUT,
    SPLITS,
    refuse_unknown_splits,
    split_of_drives,
    stated_splits,
    usable_held_out_sets,
)
from ..drives.splits import USUAL_SHARE, drive_draws, read_splits, split, splits_of
from ..sandbox.generate import MANIFEST as SANDBOX_MANIFEST
from ..tables.domain_folder import DOMAINS_MANIFEST
from ..tables.io import TableSource, describe, read_table, table_format
from ..tables.rows import deduplicate, is_in
from .folders import SPLITS_TABLE

DrivesSource = Dataset | StrPath | TableSource
"""A dataset or its folder, a folder of videos or frames, or a table of clips."""

DATASET_OPTIONS = ("data_split", "scene_filter", "egos")
SHARES = {"base": 0.2, "validation": USUAL_SHARE, "test": USUAL_SHARE}
_SEEDS_TRIED = 200


def open_drives(
    drives: DrivesSource, options: Mapping[str, Any], tables: Iterable[TableSource] = ()
) -> tuple[Dataset | Path | pd.DataFrame, dict[str, Any]]:
    """A dataset, footage or a table, and those `options` that opening it has not used.

    Unless `egos` is given, a dataset also lists the other egos if one of the `tables` names any.
    """
    path = Path(drives) if isinstance(drives, str | os.PathLike) else None
    if isinstance(drives, Dataset) or (path and is_dataset(path)):
        dataset = open_dataset(path or drives, *map(options.get, DATASET_OPTIONS))  # pyright: ignore[reportArgumentType]
        if not options.get("egos") and _names_unlisted_logs(tables, dataset):
            dataset = dataset.unfiltered()
        return dataset, {name: value for name, value in options.items() if name not in DATASET_OPTIONS}
    if path and not (
        table_format(path) or path.suffix in (".json", ".xlsx") or (path / DOMAINS_MANIFEST).exists()
    ):
        return path, dict(options)
    table = deduplicate(read_table(drives, "clips", ["clip_id"]), "clip_id", [], describe(drives, "clips"))
    table = assign_missing_trips(table).reset_index(drop=True)
    return table.assign(drive_id=drive_ids(table)), dict(options)


def given_splits(own: TableSource | None, folder: Path) -> list[TableSource]:
    """The user's splits, or else those that the output folder has, if it has any."""
    return [own] if own is not None else list(folder.glob(SPLITS_TABLE))


def _names_unlisted_logs(tables: Iterable[TableSource], dataset: Dataset) -> bool:
    ids = (read_table(table, "clips", without=["tokens"]).get("clip_id", ()) for table in tables)
    return any(map(dataset.has_log, set().union(*ids).difference(dataset.log_names())))


def is_simulated(drives: DrivesSource) -> bool:
    root = drives if isinstance(drives, str | os.PathLike) else getattr(drives, "root", None)
    return isinstance(root, str | os.PathLike) and Path(root, SANDBOX_MANIFEST).exists()


def draw_splits(
    clips: pd.DataFrame,
    used: Collection[str],
    settings: Mapping[str, Any],
    shares: Mapping[str, float] = SHARES,
) -> pd.DataFrame:
    """A splits table: the clips' own if they name a base set, else drawn by `split` with these `settings`.

    A set that is not `used`, or that the clips already have, gets no share by default.
    """
    stated, of_drive = stated_splits(clips), split_of_drives(clips)
    if (stated == "base").any() and not settings:
        refuse_unknown_splits(clips)
        found = stated.mask(of_drive.isin(HELD_OUT), of_drive).fillna(of_drive).fillna("pool")
        return splits_table(clips.assign(split=found))
    wanted = set(used) - usable_held_out_sets(clips, of_drive)
    shares = {name: share * (name in wanted) for name, share in shares.items()}
    drawn = drive_ids(clips[~of_drive.isin(HELD_OUT)]).unique().tolist()
    return split(clips, **_choose_seed(drawn, {**shares, **settings}))


def _choose_seed(drives: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    """With few drives, a hash can leave a split nearly empty. Take the first seed that does not."""
    if "seed" in settings:
        return settings
    shares = [settings["test"], settings["validation"], *([settings["base"]] if settings["base"] < 1 else [])]
    edges = [0, *accumulate(filter(None, shares)), 1]
    if edges != sorted(edges):
        return settings
    least = np.maximum(0.75 * np.diff(edges) * len(drives) // 1, 1)
    fair = (
        seed
        for seed in range(_SEEDS_TRIED)
        if (np.histogram(drive_draws(drives, seed), edges)[0] >= least).all()
    )
    return settings | {"seed": next(fair, 0)}


def extend_splits(
    clips: pd.DataFrame, path: Path, absent: Mapping[str, str]
) -> tuple[pd.Series, dict[str, str]]:
    """Each clip's split by the stored table, and that of each drive which a narrower listing leaves out.

    `absent` is the latter from last time.
    """
    stored = read_splits(path, without=["tokens"])
    drives = pd.DataFrame(absent.items(), columns=["drive_id", "split"], dtype="str")
    found = splits_of(clips, stored).fillna(split_of_drives(clips[["clip_id", "drive_id"]], [drives]))
    # Of a drive that is in the pool and in another set too, the last row counts.
    drives = pd.concat([drives, stored.sort_values("split", key=lambda split: split != "pool")])
    drives = drives[~is_in(drives["drive_id"], clips["drive_id"])]
    return found, dict(zip(drives["drive_id"], drives["split"], strict=True))


def refuse_missing(clips: pd.DataFrame, path: Path) -> None:
    """An unmounted disk must not retrain everything, or return test drives to the pool."""
    earlier = read_splits(path)
    gone = earlier[(earlier["split"] != "pool") & ~earlier["clip_id"].isin(clips["clip_id"])]
    if len(gone):
        raise InputError(
            f"The drives lack {pluralise(len(gone), 'clip')} of the {' and '.join(gone['split'].unique())} "
            f"set: {some_of(gone['clip_id'])}. Put them back, or delete their rows from {path}. "
            "For other drives, choose a new output."
        )


def attach_splits(
    clips: pd.DataFrame, found: pd.Series, used: Collection[str], source: TableSource | None
) -> pd.DataFrame:
    """The clips that have a split, with it. Refuses an empty pool, or an empty set among those `used`."""
    table = clips.assign(split=found).dropna(subset="split")
    needed = [name for name in SPLITS if name in (*used, "pool")]
    if empty := [name for name in needed if not (table["split"] == name).any()]:
        drives = pluralise(drive_ids(clips).nunique(), "drive")
        where = "The splits" if source is None else describe(source, "splits")
        raise InputError(
            f"{where} leave {' and '.join(empty)} empty, with {drives}. "
            f"Training needs a drive in each of {', '.join(needed)}. Add drives, or give other `splits=`."
        )
    return table


def splits_table(clips: pd.DataFrame) -> pd.DataFrame:
    return clips.filter(["clip_id", "drive_id", "split", "log_name", "data_split", "tokens"])
