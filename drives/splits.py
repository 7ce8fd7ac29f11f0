"""Base, pool, validation and test sets, by drive."""

import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, pluralise, some_of
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import deduplicate, is_in, look_up, require_filled
from .footage.ids import adopt_ids
from .footage.trips import assign_missing_trips, join_known_trips, regroup
from .grouping import DRIVE_COLUMNS, drive_ids, group_by_drive, refuse_reused_ids
from .held_out import (
    HELD_OUT,
    SPLITS,
    refuse_unknown_splits,
    split_of_drives,
    stated_splits,
    usable_held_out_sets,
)

logger = logging.getLogger(__name__)

USUAL_SHARE = 0.1
_COLUMNS = ["clip_id", "drive_id", "split", "source", "start_s", "end_s", "fingerprint", "city", "log_name"]
_COLUMNS += ["data_split", "tokens", "fps", "drive_s", "file_created"]
_SYNONYMS = {"val": "validation", "valid": "validation"}


def split(
    clips: TableSource,
    *,
    base: float,
    validation: float | None = None,
    test: float | None = None,
    seed: int = 0,
    group_by: str | int | None = None,
    earlier: TableSource | None = None,
    id_column: str = "clip_id",
) -> pd.DataFrame:
    """Give every clip its drive's split: `clip_id`, `drive_id`, `split` and what locates the clip.

    `validation` and `test` are shares of the drives, decided by a hash of each drive's id alone. Each is a
    tenth, unless the clips have such a set of their own with scenes. Theirs is always kept. `base` is a
    share too when it is below 1. Otherwise it is a number of clips, which whole drives fill.

    The drives of `earlier` keep their splits, but for pool drives that a larger `base` takes.
    `group_by` is as for `clips`.
    """
    table = _read_clips(clips, id_column, group_by)
    before = pd.DataFrame(columns=["clip_id", "split"]) if earlier is None else read_splits(earlier)
    if earlier is not None and "clip_id" in before:
        refuse_reused_ids(table, before, "The earlier splits have")
        absent = before[~is_in(before["clip_id"], table["clip_id"])].drop(columns="split")
        table = join_known_trips(table, before)
        table = pd.concat([table, absent], ignore_index=True) if len(absent) else table
    table["drive_id"] = drive_ids(table)

    drive = group_by_drive(table)
    stated = split_of_drives(table)
    known = split_of_drives(table.drop(columns="split", errors="ignore"), [before])
    rows = pd.DataFrame({"name": table["drive_id"], "stated": stated, "known": known, "drive": drive})
    drives = rows.drop_duplicates(["drive", "name"]).sort_values("name").groupby("drive").first()
    drives["clips"] = np.bincount(drive)
    drives["draw"] = drive_draws(drives["name"].to_numpy().tolist(), seed)
    own = drives["stated"].where(drives["stated"].isin(HELD_OUT))
    own_sets = usable_held_out_sets(table, stated)
    shares = {
        name: USUAL_SHARE * (name not in own_sets) if share is None else share
        for name, share in (("test", test), ("validation", validation))
    }
    names = _assign_splits(drives, own, base, shares)
    kept = own.fillna(drives["known"])
    if (moved := kept.notna() & (names != kept) & ~((kept == "pool") & (names == "base"))).any():
        logger.warning(
            f"Kept the earlier split of {pluralise(int(moved.sum()), 'drive')} that these settings would "
            "move. `overwrite=True` draws all splits again; planners and pilots must then be trained again."
        )
        names = _assign_splits(drives, kept, base, shares)

    table["split"] = names.array.take(drive)
    wanted = {"base": base, "pool": 1, **shares}
    filled = set(names).difference(HELD_OUT) | usable_held_out_sets(table, table["split"])
    if empty := [name for name in SPLITS if wanted[name] and name not in filled]:
        logger.warning(
            f"No drive fell into {' or '.join(empty)}: there are only {len(drives):,}. "
            "Add drives, change the shares or try another `seed=`."
        )
    result = table.filter(_COLUMNS)
    _report_newly_held_out(result, before)
    return result


def _read_clips(clips: TableSource, id_column: str, group_by: str | int | None) -> pd.DataFrame:
    where = describe(clips, "clips")
    table = read_table(clips, "clips", ["clip_id"], {"clip_id": id_column})
    table = deduplicate(table, "clip_id", ["split"] if "split" in table else [], where)
    refuse_unknown_splits(table)
    table = assign_missing_trips(table.assign(split=stated_splits(table)))
    if group_by is not None:
        table = regroup(table, str(group_by))
    if "drive_id" not in table:
        logger.warning(f"{where} has no drive_id, so clips of one drive may land in different splits.")
    return table.filter(_COLUMNS)


def _assign_splits(
    drives: pd.DataFrame, fixed: pd.Series, base: float, shares: dict[str, float]
) -> pd.Series:
    """Each drive's split: the `fixed` one, or else by its draw."""
    edges = np.cumsum([shares["test"], shares["validation"], base if base < 1 else 0.0])
    if not (min(base, *shares.values()) >= 0 and edges[-1] < 1):
        raise InputError(
            f"`base={base:g}`, `validation={shares['validation']:g}` and `test={shares['test']:g}` leave no "
            "pool. Give shares of 0 or more that add up to less than 1."
        )
    in_draw_order = np.array(["test", "validation", "base", "pool"])
    by_draw = in_draw_order[np.searchsorted(edges, drives["draw"], "right")]
    names = fixed.fillna(pd.Series(by_draw, drives.index))
    if not names.isin(["base", "pool"]).any() and fixed.isin(HELD_OUT).all():
        raise InputError(
            "Every drive has clips that are in validation or test, by the data or by earlier splits, which "
            "leaves no pool. Add training drives, or check that no drive_id covers several trips."
        )
    if base < 1:
        return names
    # Earlier base drives come first, so that new drives displace none.
    free = drives.assign(is_new=names != "base", was_other=drives["known"].fillna(drives["stated"]) != "base")
    free = free[names.isin(["base", "pool"])].sort_values(["is_new", "was_other", "draw"])
    taken = int(np.searchsorted(free["clips"].cumsum(), base)) + 1
    if taken >= len(free):
        raise InputError(
            f"A base set of {base:,.0f} clips leaves no pool: outside validation and test there are "
            f"{pluralise(int(free['clips'].sum()), 'clip')} in {pluralise(len(free), 'drive')}, "
            "and drives stay whole. Lower `base=`, or add drives."
        )
    return names.mask(names.index.isin(free.index[:taken]), "base")


def _report_newly_held_out(splits: pd.DataFrame, before: pd.DataFrame) -> None:
    if "clip_id" not in before:
        return
    held_out = splits["clip_id"][splits["split"].isin(HELD_OUT)]
    if len(moved := held_out[is_in(held_out, before["clip_id"][~before["split"].isin(HELD_OUT)])]):
        logger.warning(
            f"{pluralise(len(moved), 'clip')} of the base set or pool belong to held-out drives, and are now "
            f"held out too: {some_of(moved)}. A planner that trained on them scores too well there."
        )


def drive_draws(drives: list[str], seed: int) -> NDArray[np.float64]:
    """For each drive, a number in [0, 1) that stored splits depend on: it must never change."""
    digests = (hashlib.sha256(f"{seed}:{drive}".encode()).digest() for drive in drives)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def split_names(column: pd.Series) -> pd.Series:
    return column.str.lower().replace(_SYNONYMS)


def read_splits(source: TableSource, id_column: str = "clip_id", without: Sequence[str] = ()) -> pd.DataFrame:
    where = describe(source, "splits")
    any_id = tuple(dict.fromkeys(["clip_id", "drive_id", id_column]))
    table = read_table(source, "splits", [any_id, "split"], {"clip_id": id_column}, without=without)
    require_filled(table, "split", where)
    table["split"] = split_names(table["split"])
    if len(unknown := table["split"][~table["split"].isin(SPLITS)].unique()):
        raise InputError(f"{where} has the split {some_of(unknown)}. Use {', '.join(SPLITS)}.")
    if "clip_id" in table and table["clip_id"].isna().all():
        table = table.drop(columns="clip_id")
    return deduplicate(table, "clip_id" if "clip_id" in table else "drive_id", ["split"], where)


def splits_of(clips: pd.DataFrame, source: TableSource, id_column: str = "clip_id") -> pd.Series:
    """Each clip's split: its own, else that of its drive, else missing.

    A drive is held out whole if the splits, or the clips themselves, hold out any of it.
    """
    where = describe(source, "splits")
    splits = adopt_ids(clips, read_splits(source, id_column, without=["tokens"]))
    found = split_of_drives(clips.filter(DRIVE_COLUMNS), [splits.drop(columns="data_split", errors="ignore")])
    if found.isna().all():
        key = "clip_id" if "clip_id" in splits else "drive_id"
        theirs = some_of(clips[key].unique()) if key in clips else f"no {key}"
        raise InputError(
            f"No row of {where} matches a clip. Its {key} has {some_of(splits[key])}; "
            f"the clips have {theirs}. Make the splits from the same clips."
        )
    listed = look_up(clips, splits, "split").fillna(found) if "clip_id" in splits else found
    if stated_splits(clips).isin(HELD_OUT).any() or "data_split" in splits:
        found = split_of_drives(clips, [splits])
    overruled = found.isin(HELD_OUT) & ~listed.isin(HELD_OUT)
    if count := int((overruled & listed.notna()).sum()):
        logger.warning(
            f"Held out {pluralise(count, 'clip')} that {where} would train on: they or their drives are in "
            "validation or test."
        )
    return listed.mask(overruled, found)
