"""Base, pool, validation and test sets, by drive."""

import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .clip_root import with_ids_of
from .errors import InputError, counted, some_of
from .rows import one_row_each, require_filled
from .tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

SPLITS = ("base", "pool", "validation", "test")
_WHEREABOUTS = ["source", "start_s", "end_s", "fingerprint", "city", "log_name", "data_split", "tokens"]
_SYNONYMS = {"val": "validation", "valid": "validation"}


def split(
    clips: TableSource,
    *,
    base: float,
    validation: float = 0.1,
    test: float = 0.1,
    seed: int = 0,
    earlier: TableSource | None = None,
    id_column: str = "clip_id",
) -> pd.DataFrame:
    """Give every clip its drive's split: `clip_id`, `drive_id`, `split` and what locates the clip.

    `validation` and `test` are shares of the drives, decided by a hash of each drive's id alone. So is `base`
    when it is below 1. Otherwise it is a number of clips: whole drives join the base set until it has that
    many, starting with the base drives of `earlier`, so that new drives displace none.
    """
    where = describe(clips, "clips")
    table = one_row_each(
        read_table(clips, "clips", ["clip_id"], {"clip_id": id_column}), "clip_id", [], where
    )
    base_share = base if base < 1 else 0.0
    if not (min(base, validation, test) >= 0 and base_share + validation + test < 1):
        raise InputError(
            f"--base {base:g}, --validation {validation:g} and --test {test:g} leave no pool. "
            "Give shares of 0 or more that add up to less than 1."
        )
    if "drive_id" not in table:
        logger.warning(f"{where} has no drive_id, so clips of one drive may land in different splits.")
    whereabouts = table.filter(_WHEREABOUTS)
    table = table[["clip_id"]].assign(drive_id=drive_ids(table))

    sizes = table["drive_id"].value_counts().sort_index()
    draws = drive_draws(sizes.index.tolist(), seed)
    edges = np.cumsum([test, validation, base_share])
    names = np.array(["test", "validation", "base", "pool"])[np.searchsorted(edges, draws, side="right")]
    if base >= 1:
        was_base = sizes.index.isin(_base_drives(earlier))
        order = np.lexsort((draws, ~was_base))
        order = order[names[order] == "pool"]
        total = np.cumsum(sizes.to_numpy()[order])
        taken = int(np.searchsorted(total, base)) + 1
        if taken >= len(order):
            raise InputError(
                f"A base set of {base:,.0f} clips leaves no pool: outside validation and test there are "
                f"{counted(int(total[-1:].sum()), 'clip')} in {counted(len(order), 'drive')}, "
                "and drives stay whole. Lower --base, or add drives."
            )
        names[order[:taken]] = "base"
    shares = {"base": base, "pool": 1, "validation": validation, "test": test}
    if empty := [name for name, share in shares.items() if share and name not in names]:
        logger.warning(
            f"No drive fell into {' or '.join(empty)}: there are only {len(sizes):,}. "
            "Add drives, change the shares or try another --seed."
        )
    return table.assign(split=table["drive_id"].map(pd.Series(names, sizes.index))).join(whereabouts)


def drive_ids(clips: pd.DataFrame) -> pd.Series:
    """Each clip's drive. A clip without one is a drive of its own."""
    return clips["drive_id"].fillna(clips["clip_id"]) if "drive_id" in clips else clips["clip_id"]


def drive_draws(drives: list[str], seed: int) -> NDArray[np.float64]:
    """For each drive, a number in [0, 1) that stored splits depend on: it must never change."""
    digests = (hashlib.sha256(f"{seed}:{drive}".encode()).digest() for drive in drives)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def _base_drives(earlier: TableSource | None) -> list[str]:
    if earlier is None:
        return []
    table = read_splits(earlier)
    return drive_ids(table)[table["split"] == "base"].tolist() if "clip_id" in table else []


def split_names(column: pd.Series) -> pd.Series:
    return column.str.lower().replace(_SYNONYMS)


def read_splits(source: TableSource, id_column: str = "clip_id", without: Sequence[str] = ()) -> pd.DataFrame:
    where = describe(source, "splits")
    table = read_table(
        source,
        "splits",
        [tuple(dict.fromkeys(["clip_id", "drive_id", id_column])), "split"],
        {"clip_id": id_column},
        without=without,
    )
    require_filled(table, "split", where)
    table["split"] = split_names(table["split"])
    if len(unknown := table["split"][~table["split"].isin(SPLITS)].unique()):
        raise InputError(f"{where} has the split {some_of(unknown)}. Use {', '.join(SPLITS)}.")
    if "clip_id" in table and table["clip_id"].isna().all():
        table = table.drop(columns="clip_id")
    return one_row_each(table, "clip_id" if "clip_id" in table else "drive_id", ["split"], where)


def splits_of(clips: pd.DataFrame, source: TableSource, id_column: str = "clip_id") -> pd.Series:
    """Each clip's split: its own, else that of its drive, else missing."""
    where = describe(source, "splits")
    splits = with_ids_of(clips, read_splits(source, id_column, without=["tokens"]))
    found = pd.Series(None, clips.index, dtype="str")
    if "clip_id" in splits:
        found = clips["clip_id"].map(splits.drop_duplicates("clip_id").set_index("clip_id")["split"])
    if "drive_id" in splits and found.hasnans:
        undivided = splits[["drive_id", "split"]].drop_duplicates().drop_duplicates("drive_id", keep=False)
        found = found.where(found.notna(), drive_ids(clips).map(undivided.set_index("drive_id")["split"]))
    if found.isna().all():
        key = "clip_id" if "clip_id" in splits else "drive_id"
        theirs = some_of(clips[key].unique()) if key in clips else f"no {key}"
        raise InputError(
            f"No row of {where} matches a clip. Its {key} has {some_of(splits[key])}; "
            f"the clips have {theirs}. Make the splits from the same clips."
        )
    return found
