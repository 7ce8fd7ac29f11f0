"""Which clips may be picked."""

import logging
import os
from collections.abc import Sequence

import pandas as pd

from ..drives.errors import InputError, counted, some_of
from ..drives.splits import split_names, splits_of
from ..drives.tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

Exclusions = Sequence[TableSource] | TableSource


def pool_of(clips: pd.DataFrame, splits: TableSource | None, exclude: Exclusions) -> pd.DataFrame:
    """The clips that are in the pool split and in no excluded table."""
    keep = pd.Series(True, clips.index)
    if splits is not None:
        found = splits_of(clips, splits)
        if unlisted := int(found.isna().sum()):
            logger.warning(
                f"Left out {counted(unlisted, 'clip')} that {describe(splits, 'splits')} does not list. "
                "Run `split` again to add new drives."
            )
        keep &= found == "pool"
    elif "split" in clips:
        keep &= ~split_names(clips["split"]).isin(["base", "validation", "test"])
        if not keep.all():
            logger.info(f"Left out {counted(int((~keep).sum()), 'clip')} that the split column holds out.")
    single = isinstance(exclude, str | os.PathLike | pd.DataFrame)
    for table in [exclude] if single else exclude:
        keep &= ~_listed_in(clips, table)
    if unplaced := int((keep & clips["domain"].isna()).sum()):
        logger.warning(f"Left out {counted(unplaced, 'clip')} without a domain.")
        keep &= clips["domain"].notna()
    if not keep.any():
        raise InputError(f"None of the {len(clips):,} clips is in the pool. Check --splits and --exclude.")
    return clips if keep.all() else clips[keep].reset_index(drop=True)


def _listed_in(clips: pd.DataFrame, source: TableSource) -> pd.Series:
    """A row names a clip, else the clip that holds a token, else a whole drive."""
    where = describe(source, "excluded")
    keys = ("clip_id", "token", "drive_id")
    rows = read_table(source, "excluded", [keys]).reindex(columns=keys)
    listed = clips["clip_id"].isin(rows["clip_id"].dropna())
    rows = rows[rows["clip_id"].isna()] if rows["clip_id"].notna().any() else rows
    if len(tokens := rows["token"].dropna()):
        listed |= clips["clip_id"].isin(tokens)
        if "tokens" in clips:
            listed |= clips["tokens"].explode().isin(tokens).groupby(level=0).any()
    if len(drives := rows["drive_id"][rows["token"].isna()].dropna()):
        if "drive_id" not in clips:
            raise InputError(f"{where} lists drives, but the clips have no drive_id. List clip_id instead.")
        listed |= clips["drive_id"].isin(drives)
    if not listed.any():
        logger.warning(f"{where} excludes nothing: it lists none of the clips ({some_of(clips['clip_id'])}).")
    return listed
