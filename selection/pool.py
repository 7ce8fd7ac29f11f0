"""Which clips may be picked."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..common.errors import InputError, counted, some_of
from ..drives.footage.ids import with_ids_of
from ..drives.held_out import HELD_OUT, refuse_held_out, refuse_unknown_splits, split_of_drives, stated_splits
from ..drives.links import LINK_COLUMNS, same_drive, same_moment
from ..drives.splits import read_splits, splits_of
from ..tables.io import TableSource, describe, read_table, table_list
from ..tables.rows import among
from .ranking.rank import RankingRule

logger = logging.getLogger(__name__)

Exclusions = Sequence[TableSource] | TableSource


def pool_marks(
    clips: pd.DataFrame,
    splits: TableSource | None,
    exclude: Exclusions,
    id_column: str = "clip_id",
    remembered: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """For each clip, whether it is `excluded`, as part of an `excluded_drive` or not, and any `split`.

    `remembered` holds the marks that pilots were made with. Its exclusions stay, and so do its splits
    unless others are given.
    """
    marks = pd.DataFrame({"excluded": False, "excluded_drive": False}, clips.index)
    for table in table_list(exclude):
        marks |= _listed_in(clips, table, id_column)
    if remembered is not None:
        marks["excluded"] |= among(clips["clip_id"], remembered["clip_id"][remembered["excluded"]])
        if "excluded_drive" in remembered:
            marks["excluded_drive"] |= _of_drives(clips, remembered[remembered["excluded_drive"]])
        if splits is None and "split" in remembered:
            splits = remembered.dropna(subset="split")
    if marks.any(axis=None):
        moments = same_moment(clips)
        marks["excluded"] = np.isin(moments, moments[marks["excluded"]]) | marks["excluded_drive"]
    if splits is not None:
        marks["split"] = splits_of(clips, splits, id_column)
    return marks


def pool_of(clips: pd.DataFrame, marks: pd.DataFrame) -> pd.DataFrame:
    keep = ~marks["excluded"]
    if "split" in marks:
        if unlisted := int((keep & marks["split"].isna()).sum()):
            logger.warning(
                f"Left out {counted(unlisted, 'clip')} that the splits do not list. "
                "Run `split` again to add new drives, and give it as `splits=`."
            )
        keep &= marks["split"] == "pool"
        clips = clips.assign(split=marks["split"]) if "split" in clips else clips
    else:
        keep &= _in_own_pool(clips)
    if unplaced := int((keep & clips["domain"].isna()).sum()):
        logger.warning(f"Left out {counted(unplaced, 'clip')} without a domain.")
        keep &= clips["domain"].notna()
    if not keep.any():
        raise InputError(
            f"None of the {len(clips):,} clips is in the pool, which has no drive with clips in validation "
            "or test. Check `splits=`, `exclude=`, and the clips' own split and data_split."
        )
    return clips if keep.all() else clips[keep].reset_index(drop=True)


def without_duplicates(pool: pd.DataFrame, rule: RankingRule | None) -> pd.DataFrame:
    """One clip for each moment: its hardest view by `rule`, else the front camera's."""
    moments = same_moment(pool)
    repeated = np.bincount(moments)[moments] > 1
    if not repeated.any():
        return pool
    views = pool.reindex(columns=["clip_id", "duplicate_of"]).assign(moment=moments, ease=0.0)
    if rule and rule.by_score:
        views["ease"] = -pool["score"] if rule.lower_is_better else pool["score"]
    views = views.assign(is_second=views["duplicate_of"].notna())[repeated]
    views = views.sort_values(["ease", "is_second", "clip_id"])
    spare = views.index[views["moment"].duplicated()]
    logger.info(f"Left out {counted(len(spare), 'clip')}: copies, or other cameras of the same seconds.")
    return pool.drop(spare).reset_index(drop=True)


def check_picks(picks: pd.DataFrame, clips: pd.DataFrame, *marks: pd.DataFrame, what: str) -> None:
    """Refuse picks of any drive that the clips or their marks hold out."""
    tables = [
        clips,
        *(each if "clip_id" in each else clips.filter(LINK_COLUMNS).join(each) for each in marks),
    ]
    refuse_held_out(picks, [table[stated_splits(table).isin(HELD_OUT)] for table in tables], what)


def base_of(
    clips: pd.DataFrame, marks: pd.DataFrame, splits: TableSource | None, id_column: str
) -> pd.DataFrame:
    """The base set. The splits may list clips of it that have no domain."""
    parts = [clips[(marks["split"] if "split" in marks else stated_splits(clips)) == "base"]]
    if splits is not None and "clip_id" in (listed := with_ids_of(clips, read_splits(splits, id_column))):
        parts.append(listed[listed["split"] == "base"].filter(["clip_id", "tokens"]))
    return pd.concat(parts, ignore_index=True).drop_duplicates("clip_id")


def _in_own_pool(clips: pd.DataFrame) -> pd.Series:
    """Splits that came with the clips hold too. A clip that states none follows its drive."""
    refuse_unknown_splits(clips)
    of_drive = split_of_drives(clips)
    inside = ~of_drive.isin(HELD_OUT) & (stated_splits(clips).fillna(of_drive) != "base")
    if not inside.all():
        logger.info(f"Left out {counted(int((~inside).sum()), 'clip')} that the clips' own splits hold out.")
    return inside


def _listed_in(clips: pd.DataFrame, source: TableSource, id_column: str) -> pd.DataFrame:
    """The marks for one table. A row names a clip, else the clip that holds a token, else a whole drive."""
    where = describe(source, "excluded")
    keys = ["clip_id", "token", "drive_id"]
    rows = read_table(source, "excluded", [tuple(dict.fromkeys([*keys, id_column]))], {"clip_id": id_column})
    rows = with_ids_of(clips, rows).reindex(columns=keys).astype("str")
    listed = among(clips["clip_id"], rows["clip_id"])
    # A plain list of ids does not say what they are the ids of.
    is_plain = rows["token"].isna() & rows["drive_id"].isna() & ~among(rows["clip_id"], clips["clip_id"])
    unknown, rows = rows["clip_id"][is_plain], rows[rows["clip_id"].isna()]
    if len(tokens := pd.concat([rows["token"], unknown]).dropna()):
        listed |= among(clips["clip_id"], tokens)
        if "tokens" in clips:
            listed |= among(clips["tokens"].explode().astype("str"), tokens).groupby(level=0).any()
    drives = rows["drive_id"][rows["token"].isna()].dropna()
    if len(drives) and "drive_id" not in clips:
        raise InputError(f"{where} lists drives, but the clips have no drive_id. List clip_id instead.")
    in_drives = _of_drives(clips, pd.concat([drives, unknown]).to_frame("drive_id"))
    if not (listed | in_drives).any():
        logger.warning(f"{where} excludes nothing: it lists none of the clips ({some_of(clips['clip_id'])}).")
    return pd.DataFrame({"excluded": listed, "excluded_drive": in_drives})


def _of_drives(clips: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """Whether each clip is of a drive that `rows` names."""
    if rows.empty:
        return pd.Series(False, clips.index)
    drives = same_drive(pd.concat([table.filter(LINK_COLUMNS) for table in (clips, rows)], ignore_index=True))
    return pd.Series(np.isin(drives[: len(clips)], drives[len(clips) :]), clips.index)
