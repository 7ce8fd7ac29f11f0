"""Which clips may be picked."""

import logging
import os
from collections.abc import Sequence

import pandas as pd

from ..drives.clip_root import with_ids_of
from ..drives.errors import InputError, counted, some_of
from ..drives.rows import among
from ..drives.splits import SPLITS, read_splits, split_names, splits_of
from ..drives.tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

Exclusions = Sequence[TableSource] | TableSource

_TRAINING_SPLITS = ("pool", "train", "training", "navtrain")


def pool_marks(
    clips: pd.DataFrame,
    splits: TableSource | None,
    exclude: Exclusions,
    id_column: str = "clip_id",
    remembered: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """For each clip, whether it is `excluded` and, if there are splits, its `split`.

    `remembered` holds the marks that pilots were made with. Its exclusions stay, and so do its splits
    unless others are given.
    """
    marks = pd.DataFrame({"excluded": False}, clips.index)
    for table in [exclude] if isinstance(exclude, str | os.PathLike | pd.DataFrame) else exclude:
        marks["excluded"] |= _listed_in(clips, table, id_column)
    if remembered is not None:
        marks["excluded"] |= among(clips["clip_id"], remembered["clip_id"][remembered["excluded"]])
        if splits is None and "split" in remembered:
            splits = remembered.dropna(subset="split")
    if splits is not None:
        marks["split"] = splits_of(clips, splits, id_column)
    return marks


def pool_of(clips: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
    keep = ~marks["excluded"]
    if "split" in marks:
        if unlisted := int((keep & marks["split"].isna()).sum()):
            logger.warning(
                f"Left out {counted(unlisted, 'clip')} that the splits do not list. "
                "Run `split` again to add new drives, and give it as --splits."
            )
        keep &= marks["split"] == "pool"
    elif "split" in clips:
        keep &= _in_own_pool(split_names(clips["split"]))
    if unplaced := int((keep & clips["domain"].isna()).sum()):
        logger.warning(f"Left out {counted(unplaced, 'clip')} without a domain.")
        keep &= clips["domain"].notna()
    if not keep.any():
        raise InputError(f"None of the {len(clips):,} clips is in the pool. Check --splits and --exclude.")
    return clips if keep.all() else clips[keep].reset_index(drop=True)


def base_of(
    clips: pd.DataFrame, marks: pd.DataFrame, splits: TableSource | None, id_column: str
) -> pd.DataFrame:
    """The base set. The splits may list clips of it that have no domain."""
    named = marks.get("split", split_names(clips["split"]) if "split" in clips else None)
    parts = [clips[:0] if named is None else clips[named == "base"]]
    if splits is not None and "clip_id" in (listed := with_ids_of(clips, read_splits(splits, id_column))):
        parts.append(listed[listed["split"] == "base"].filter(["clip_id", "tokens"]))
    return pd.concat(parts, ignore_index=True).drop_duplicates("clip_id")


def _in_own_pool(split: pd.Series) -> pd.Series:
    """A split column that came with the clips holds too."""
    if len(unknown := split[~split.isin([*SPLITS, *_TRAINING_SPLITS])].dropna().unique()):
        raise InputError(
            f"The clips' split column has {some_of(unknown)}, which may be held out. "
            f"Use {', '.join(SPLITS)}, give --splits, or rename the column."
        )
    inside = split.isna() | split.isin(_TRAINING_SPLITS)
    if not inside.all():
        logger.info(f"Left out {counted(int((~inside).sum()), 'clip')} that the split column holds out.")
    return inside


def _listed_in(clips: pd.DataFrame, source: TableSource, id_column: str) -> pd.Series:
    """A row names a clip, else the clip that holds a token, else a whole drive."""
    where = describe(source, "excluded")
    keys = ["clip_id", "token", "drive_id"]
    rows = read_table(source, "excluded", [tuple(dict.fromkeys([*keys, id_column]))], {"clip_id": id_column})
    rows = with_ids_of(clips, rows).reindex(columns=keys)
    listed = among(clips["clip_id"], rows["clip_id"])
    rows = rows[rows["clip_id"].isna()]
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
