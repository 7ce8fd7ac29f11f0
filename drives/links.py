"""Which clips belong together: those of one drive, and those that show the same seconds."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..common.errors import InputError, some_of
from ..tables.rows import looked_up

CLIP_SECONDS = 10.0

Groups = NDArray[np.intp]

LINK_COLUMNS = ["clip_id", "drive_id", "fingerprint", "start_s"]
"""What ties a clip to its drive, in any table."""


def connected(*keys: pd.Series) -> Groups:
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


def recordings(clips: pd.DataFrame) -> pd.Series:
    """The name of each clip's video or frame folder, which its id begins with."""
    return clips["clip_id"].str.replace(r"@\d+s$", "", regex=True)


def fingerprints(clips: pd.DataFrame) -> pd.Series:
    """Missing where there is none. Without `start_s`, a column of that name is not ours."""
    if "fingerprint" in clips and "start_s" in clips:
        return clips["fingerprint"].astype("str").where(clips["start_s"].notna())
    return pd.Series(None, clips.index, "str")


def same_drive(clips: pd.DataFrame) -> Groups:
    """Drives that share a clip or a file's bytes count as one. Rows may come from several tables."""
    ids = clips.reindex(columns=["clip_id", "drive_id"]).astype("str")
    names = recordings(ids)
    rows = pd.DataFrame({"name": names, "drive": drive_ids(ids), "file": fingerprints(clips)})
    # The clips of a file mostly lie together, and one of them can stand for the rest.
    is_first = (rows.fillna("") != rows.fillna("").shift()).any(axis=1).to_numpy()
    # A table may name a drive after any of its files, so footage is listed under that name too.
    footage = rows[is_first & (names != ids["clip_id"])]
    listed = pd.concat([rows[is_first], footage.assign(drive=footage["name"])], ignore_index=True)
    return connected(listed["name"], listed["drive"], listed["file"])[is_first.cumsum() - 1]


def same_moment(clips: pd.DataFrame) -> Groups:
    """Clips share a number if they are copies, or if cameras of one drive filmed them side by side."""
    files, keys = fingerprints(clips), []
    if files.notna().any():
        keys.append(_pairs(files, clips["start_s"]))
    if "duplicate_of" in clips and clips["duplicate_of"].notna().any():
        original = clips["duplicate_of"].astype("str").fillna(clips["clip_id"])
        keys.append(_pairs(original, clips["drive_id"]) if "drive_id" in clips else original)
    return connected(*keys) if keys else np.arange(len(clips))


def differs(clips: pd.DataFrame, known: pd.DataFrame, column: str) -> pd.Series:
    """Whether `known` has another value under each clip's id."""
    if column not in clips or column not in known:
        return pd.Series(False, clips.index)
    before = looked_up(clips, known, column)
    return before.notna() & clips[column].notna() & (before != clips[column])


def refuse_reused_ids(clips: pd.DataFrame, known: pd.DataFrame, where: str) -> None:
    """An id that is used again must neither hide a new clip nor displace an old one."""
    shared = set(clips) & set(known)
    is_other = differs(clips, known, "fingerprint" if "fingerprint" in shared else "caption")
    is_elsewhere = differs(clips, known, "source" if "source" in shared else "drive_id")
    if len(reused := clips["clip_id"][is_other & is_elsewhere]):
        raise InputError(
            f"{where} other clips under the ids {some_of(reused)}. Give each clip an id of its own: `clips` "
            "and `caption` do, when new drives go into the table that holds the old ones."
        )


def renames_between(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, str] | None:
    """The new name of each renamed domain. None if the two tables cut their shared clips differently."""
    pairs = before[["clip_id", "domain"]].merge(after[["clip_id", "domain"]], on="clip_id")
    pairs = pairs[["domain_x", "domain_y"]].dropna().drop_duplicates()
    if pairs.empty or not (pairs["domain_x"].is_unique and pairs["domain_y"].is_unique):
        return None
    return {old: new for old, new in pairs.to_numpy().tolist() if old != new}


def _pairs(first: pd.Series, second: pd.Series) -> pd.Series:
    """One key for two, missing where the first is."""
    numbers = pd.factorize(first)[0] * (len(first) + 1) + pd.factorize(second)[0]
    return pd.Series(numbers, first.index).where(first.notna())
