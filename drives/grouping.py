"""Groups clips by drive and by footage, and samples them in an order that the rows' order does not change."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, some_of
from ..tables.rows import look_up

CLIP_SECONDS = 10.0

Groups = NDArray[np.intp]
"""A group's number for each row."""
Rows = NDArray[np.intp]
"""Positions in a table."""

DRIVE_COLUMNS = ["clip_id", "drive_id", "fingerprint", "start_s"]
"""What ties a clip to its drive, in any table."""


def connect_rows(*keys: pd.Series) -> Groups:
    """A number for each row. Rows share it if a chain of equal keys joins them. A missing key joins none."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, starts, ends = len(keys[0]), [], []
    for key in keys:
        codes = pd.factorize(key)[0]
        rows = np.flatnonzero(codes >= 0)
        last_row_of = np.zeros(count, np.intp)
        last_row_of[codes[rows]] = rows
        rows = rows[last_row_of[codes[rows]] != rows]
        starts.append(rows)
        ends.append(last_row_of[codes[rows]])
    edges = np.concatenate(starts), np.concatenate(ends)
    graph = coo_array((np.ones(len(edges[0]), bool), edges), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.intp)


def drive_ids(clips: pd.DataFrame) -> pd.Series:
    """Each clip's drive. A clip without one is a drive of its own."""
    return clips["drive_id"].fillna(clips["clip_id"]) if "drive_id" in clips else clips["clip_id"]


def recording_names(clips: pd.DataFrame) -> pd.Series:
    """The name of each clip's video or frame folder, which its id begins with."""
    return clips["clip_id"].str.replace(r"@\d+s$", "", regex=True)


def fingerprints(clips: pd.DataFrame) -> pd.Series:
    """Missing where there is none. Without `start_s`, a column of that name is not ours."""
    if "fingerprint" in clips and "start_s" in clips:
        return clips["fingerprint"].astype("str").where(clips["start_s"].notna())
    return pd.Series(None, clips.index, "str")


def group_by_drive(clips: pd.DataFrame) -> Groups:
    """Drives that share a clip or a file's bytes count as one. Rows may come from several tables."""
    ids = clips.reindex(columns=["clip_id", "drive_id"]).astype("str")
    names = recording_names(ids)
    rows = pd.DataFrame({"name": names, "drive": drive_ids(ids), "file": fingerprints(clips)})
    # The clips of a file mostly lie together, and one of them can stand for the rest.
    is_first = (rows.fillna("") != rows.fillna("").shift()).any(axis=1).to_numpy()
    # A table may name a drive after any of its files, so footage is listed under that name too.
    footage = rows[is_first & (names != ids["clip_id"])]
    listed = pd.concat([rows[is_first], footage.assign(drive=footage["name"])], ignore_index=True)
    return connect_rows(listed["name"], listed["drive"], listed["file"])[is_first.cumsum() - 1]


def group_duplicates(clips: pd.DataFrame) -> Groups:
    """Clips share a number if they are copies, or if cameras of one drive filmed them side by side."""
    files, keys = fingerprints(clips), []
    if files.notna().any():
        keys.append(_pairs(files, clips["start_s"]))
    if "duplicate_of" in clips and clips["duplicate_of"].notna().any():
        original = _name_views(clips)
        keys.append(_pairs(original, clips["drive_id"]) if "drive_id" in clips else original)
    return connect_rows(*keys) if keys else np.arange(len(clips))


def _name_views(clips: pd.DataFrame) -> pd.Series:
    """One key for the clips that `duplicate_of` links. Rows of different weeks may name each other."""
    ids = pd.concat([clips["clip_id"], clips["duplicate_of"].astype("str")], ignore_index=True)
    rows = pd.Series(np.tile(np.arange(len(clips)), 2))
    return pd.Series(connect_rows(ids, rows)[: len(clips)], clips.index)


def find_changed(clips: pd.DataFrame, known: pd.DataFrame, column: str) -> pd.Series:
    """Whether `known` has another value under each clip's id."""
    if column not in clips or column not in known:
        return pd.Series(False, clips.index)
    before = look_up(clips, known, column)
    return before.notna() & clips[column].notna() & (before != clips[column])


def refuse_reused_ids(clips: pd.DataFrame, known: pd.DataFrame, where: str) -> None:
    """An id that is used again must neither hide a new clip nor displace an old one."""
    shared = set(clips) & set(known)
    is_other = find_changed(clips, known, "fingerprint" if "fingerprint" in shared else "caption")
    is_elsewhere = find_changed(clips, known, "source" if "source" in shared else "drive_id")
    if len(reused := clips["clip_id"][is_other & is_elsewhere]):
        raise InputError(
            f"{where} other clips under the ids {some_of(reused)}. Give each clip an id of its own: `clips` "
            "and `caption` do, when new drives go into the table that holds the old ones."
        )


def find_renames(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, str] | None:
    """The new name of each renamed domain. None if the two tables cut their shared clips differently."""
    pairs = before[["clip_id", "domain"]].merge(after[["clip_id", "domain"]], on="clip_id")
    pairs = pairs[["domain_x", "domain_y"]].dropna().drop_duplicates()
    if pairs.empty or not (pairs["domain_x"].is_unique and pairs["domain_y"].is_unique):
        return None
    return {old: new for old, new in pairs.to_numpy().tolist() if old != new}


def shuffle_by_id(clips: pd.DataFrame) -> Rows:
    """Positions in an order that depends on the clips' ids alone. Any start of it is a fair sample."""
    return np.argsort(pd.util.hash_array(clips["clip_id"].to_numpy(object), categorize=False))


def count_within_groups(groups: NDArray[np.integer]) -> NDArray[np.integer]:
    """For each element, how many of its group come before it."""
    return pd.Series(groups).groupby(groups, sort=False).cumcount().to_numpy()


def sample_each_group(groups: NDArray[np.integer], order: Rows, most: int) -> Rows:
    """Up to `most` positions from each group, taken in `order`. Groups below 0 are left out."""
    return order[(count_within_groups(groups[order]) < most) & (groups[order] >= 0)]


def _pairs(first: pd.Series, second: pd.Series) -> pd.Series:
    """One key for two, missing where the first is."""
    numbers = pd.factorize(first)[0] * (len(first) + 1) + pd.factorize(second)[0]
    return pd.Series(numbers, first.index).where(first.notna())
