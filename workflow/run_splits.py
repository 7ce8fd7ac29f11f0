"""A run's splits: made once, then kept while drives arrive, so that its results stay comparable."""

import logging
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..drives.errors import InputError, counted, some_of
from ..drives.splits import SPLITS, drive_draws, read_splits, split, splits_of
from ..drives.tables import TableSource, describe, write_table
from .stages import SPLITS_TABLE, Stages

logger = logging.getLogger(__name__)

_DEFAULTS = {"base": 0.2, "validation": 0.1, "test": 0.1}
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
    """A row a clip. New drives join the pool, unless the user's `own` splits say otherwise."""
    path = stages.folder / SPLITS_TABLE
    is_current = stages.begin("split", {**settings, **narrowing, "own": own is not None})
    if own is not None:
        found = splits_of(clips, own)
    elif is_current and path.exists():
        _refuse_missing(clips, path)
        found = splits_of(clips, path).fillna("pool")
    else:
        found = fair_split(clips, settings)["split"]
    table = _checked(clips, found, own)
    write_table(table, path)
    stages.finish("split")
    return table


def comparison_splits(clips: pd.DataFrame, own: TableSource | None, folder: Path) -> pd.DataFrame:
    """The user's, else the folder's, made now if need be."""
    path = folder / SPLITS_TABLE
    if own is None and not path.exists():
        write_table(fair_split(clips, {"base": _COMPARISON_BASE}), path)
    return _checked(clips, splits_of(clips, path if own is None else own), own)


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
    if len(divided := table["drive_id"][table.groupby("drive_id")["split"].transform("nunique") > 1]):
        logger.warning(
            f"{where} divide {counted(divided.nunique(), 'drive')}, so test scores may be too kind."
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
    return split(clips, **_with_seed(clips, {**_DEFAULTS, **settings}))


def _with_seed(clips: pd.DataFrame, settings: dict[str, Any]) -> dict[str, Any]:
    """With few drives, a hash can leave a split nearly empty. Take the first seed that does not."""
    if "seed" in settings:
        return settings
    drives = clips["drive_id"].unique().tolist()
    shares = [settings["test"], settings["validation"], *([settings["base"]] if settings["base"] < 1 else [])]
    edges = [0, *accumulate(shares), 1]
    if edges != sorted(edges):
        return settings
    least = np.maximum(0.75 * np.diff(edges) * len(drives) // 1, 1)
    fair = (
        seed
        for seed in range(_SEEDS_TRIED)
        if (np.histogram(drive_draws(drives, seed), edges)[0] >= least).all()
    )
    return settings | {"seed": next(fair, 0)}
