"""A run's splits: made once, then kept while drives arrive, so that its results stay comparable."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, counted, some_of
from ..common.keys import without_defaults
from ..drives.held_out import HELD_OUT, SPLITS, split_of_drives
from ..drives.links import drive_ids
from ..drives.splits import USUAL_SHARE, drive_draws, read_splits, split, splits_of
from ..tables.io import TableSource, describe, write_table
from ..tables.rows import among
from .stages import SPLITS_TABLE, Stages

_DEFAULTS = {"base": 0.2, "validation": USUAL_SHARE, "test": USUAL_SHARE}
_SETTINGS = (*_DEFAULTS, "seed")
# The paper's OpenScene base set is this share of its clips.
_COMPARISON_BASE = 0.03
_SEEDS_TRIED = 200


def run_splits(
    stages: Stages,
    clips: pd.DataFrame,
    own: TableSource | None,
    settings: Mapping[str, Any],
    narrowing: Mapping[str, Any],
) -> pd.DataFrame:
    """A row a clip. They change only for the user's `own` splits, or for other `settings` than last time.

    Options that are left out change nothing: forgetting one must not hand the test drives to training.
    """
    path, record = stages.folder / SPLITS_TABLE, stages.record_of("split")
    inputs = dict(record.get("inputs", {}))
    before = without_defaults({name: inputs.get(name) for name in _SETTINGS}, _DEFAULTS)
    are_other = bool(settings) and (inputs.get("own") or without_defaults(settings, _DEFAULTS) != before)
    absent: dict[str, str] = {}
    if own is not None:
        found, inputs = splits_of(clips, own), {"own": True}
    elif are_other or not path.exists():
        found, inputs = fair_split(clips, settings)["split"], dict(settings)
    else:
        if not stages.changes("split", {**inputs, **narrowing}):
            _refuse_missing(clips, path)
        found, absent = _as_before(clips, path, record.get("absent", {}))
        found = found if inputs.get("own") else found.fillna("pool")
    table = _checked(clips, found, own)
    _replace(stages, table)
    stages.begin("split", {**inputs, **narrowing})
    stages.finish("split", absent=absent)
    return table


def footage_splits(stages: Stages, clips: pd.DataFrame, own: TableSource | None) -> pd.DataFrame | None:
    """Plain videos have splits only if the user gave some, now or before."""
    path = stages.folder / SPLITS_TABLE
    if own is None:
        return read_splits(path) if path.exists() else None
    table = clips[["clip_id", "drive_id"]].assign(split=splits_of(clips, own)).dropna(subset="split")
    _replace(stages, table)
    return table


def _as_before(
    clips: pd.DataFrame, path: Path, absent: Mapping[str, str]
) -> tuple[pd.Series, dict[str, str]]:
    """Each clip's split so far, and that of each drive which a narrower listing leaves out for now."""
    stored = read_splits(path, without=["tokens"])
    drives = pd.DataFrame(absent.items(), columns=["drive_id", "split"], dtype="str")
    found = splits_of(clips, stored).fillna(split_of_drives(clips[["clip_id", "drive_id"]], [drives]))
    drives = pd.concat([drives, stored[stored["split"] != "pool"]])
    drives = drives[~among(drives["drive_id"], clips["drive_id"])]
    return found, dict(zip(drives["drive_id"], drives["split"], strict=True))


def _replace(stages: Stages, table: pd.DataFrame) -> None:
    """Splits that these contradict are kept in `earlier/`."""
    path = stages.folder / SPLITS_TABLE
    if path.exists():
        both = read_splits(path, without=["tokens"]).merge(table, on="clip_id")
        if (both["split_x"] != both["split_y"]).any():
            stages.set_aside(path, label="split")
    write_table(table, path)


def comparison_splits(clips: pd.DataFrame, own: TableSource | None, folder: Path) -> pd.DataFrame:
    """The user's, else the folder's, which are the first that it was given or made."""
    path = folder / SPLITS_TABLE
    if own is None and not path.exists():
        found = fair_split(clips, {"base": _COMPARISON_BASE})["split"]
    else:
        found = splits_of(clips, path if own is None else own)
    table = _checked(clips, found, own)
    if not path.exists():
        write_table(table, path)
    return table


def _checked(clips: pd.DataFrame, found: pd.Series, own: TableSource | None) -> pd.DataFrame:
    table = clips.assign(split=found).dropna(subset="split")
    table = table[["clip_id", "drive_id", "split"]].join(table.filter(["log_name", "data_split", "tokens"]))
    where = "The splits" if own is None else describe(own, "splits")
    if empty := [name for name in SPLITS if not (table["split"] == name).any()]:
        raise InputError(
            f"{where} leave {' and '.join(empty)} empty, with "
            f"{counted(clips['drive_id'].nunique(), 'drive')}. "
            "Training needs a drive in each of base, pool, validation and test."
        )
    return table


def _refuse_missing(clips: pd.DataFrame, path: Path) -> None:
    """An unmounted disk must not retrain everything, or return test drives to the pool."""
    earlier = read_splits(path)
    gone = earlier[(earlier["split"] != "pool") & ~earlier["clip_id"].isin(clips["clip_id"])]
    if len(gone):
        raise InputError(
            f"The drives lack {counted(len(gone), 'clip')} of the {' and '.join(gone['split'].unique())} "
            f"set: {some_of(gone['clip_id'])}. Put them back, or delete their rows from {path}."
        )


def fair_split(clips: pd.DataFrame, settings: Mapping[str, Any]) -> pd.DataFrame:
    own = split_of_drives(clips)
    shares = {name: 0.0 for name in HELD_OUT if (own == name).any()}
    drawn = drive_ids(clips[~own.isin(HELD_OUT)]).unique().tolist()
    return split(clips, **_with_seed(drawn, {**_DEFAULTS, **shares, **settings}))


def _with_seed(drives: list[str], settings: dict[str, Any]) -> dict[str, Any]:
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
