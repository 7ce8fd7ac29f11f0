"""Which rows of an earlier table a newer listing of the same footage makes out of date."""

import os

import pandas as pd

from ...tables.rows import is_in, look_up
from ..grouping import recording_names
from .names import IMAGE_EXTENSIONS
from .recordings import PLAIN, SHORTEST_LAST_CLIP_S

_FRAMES = ("fingerprint", "start_s", "end_s", "fps")
_FOLLOWED = ("fingerprint", "source", "root", "drive_id", "duplicate_of")
_NEEDED = {"root", "source", "drive_id", "drive_s", "fingerprint", "start_s"}
_ROUNDING_S = 0.01


def is_same_footage(before: pd.DataFrame, now: pd.DataFrame) -> pd.Series:
    """For two tables with one index, whether each clip still shows the same frames in the same way."""
    compared = [name for name in _FRAMES if name in before and name in now]
    old, new = before[compared], now[compared]
    is_same = ((old == new) | (old.isna() & new.isna())).all(axis=1)
    if "read_as" in now:
        read_as = before.reindex(columns=["read_as"])["read_as"].astype("str").fillna(PLAIN)
        is_same &= now["read_as"].isna() | (read_as == now["read_as"])
    return is_same


def is_superseded(earlier: pd.DataFrame, clips: pd.DataFrame) -> pd.Series:
    """Whether each earlier row took a folder for one sequence, and `clips` has it as several or as a log."""
    if "root" not in earlier:
        return pd.Series(False, earlier.index)
    sources = clips["source"].drop_duplicates().str.replace(os.sep, "/")
    folders = sources[sources.str.lower().str.endswith(IMAGE_EXTENSIONS)].str.replace(
        r"/[^/]*$", "", regex=True
    )
    logs = sources.str.extract(r"([^/]+)\.pkl$")[0].dropna()
    old = earlier["source"].astype("str").str.replace(os.sep, "/")
    of_log = old.str.extract(r"([^/]+)/CAM_\w\d$")[0].isin(logs)
    return earlier["root"].notna() & (old.isin(folders) | of_log)


def find_reread(clips: pd.DataFrame, known: pd.DataFrame) -> pd.Series:
    """Whether `known` has each clip from other frames, as before a correction of its rate or colours."""
    if not set(clips) & set(known) >= _NEEDED:
        return pd.Series(False, clips.index)
    names = [name for name in (*_FRAMES, "read_as") if name in known]
    before = pd.DataFrame({name: look_up(clips, known, name) for name in names})
    return before["fingerprint"].notna() & clips["fingerprint"].notna() & ~is_same_footage(before, clips)


def follow_listing(known: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """`known` with the paths, views and drives of `clips`, and without the clips that no longer exist."""
    if not set(clips) & set(known) >= _NEEDED:
        return known
    lengths = clips["drive_s"].groupby(recording_names(clips)).max()
    last_start = (recording_names(known).map(lengths) - SHORTEST_LAST_CLIP_S + _ROUNDING_S).clip(lower=0)
    # Only version 0.1.0, which wrote no `read_as`, took several sequences for one.
    may_be_mixed = known.reindex(columns=["read_as"])["read_as"].isna()
    is_mixed = may_be_mixed & is_superseded(known, clips.dropna(subset="source"))
    is_gone = is_mixed | (known["start_s"] > last_start)
    known = known[~is_gone | is_in(known["clip_id"], clips["clip_id"])].reset_index(drop=True)

    now = {name: look_up(known, clips, name) for name in _FOLLOWED if name in clips}
    is_listed = now["fingerprint"] == known["fingerprint"]
    # An older table may be given too, so a path is taken only if the file is there.
    new_paths = now["source"][is_listed & (now["source"] != known["source"])].dropna().unique()
    has_moved = is_listed & now["source"].isin([path for path in new_paths if os.access(path, os.F_OK)])
    known = known.assign(**{name: known[name].mask(has_moved, now[name]) for name in ("source", "root")})
    if "duplicate_of" not in now:
        return known
    # A drive that is named after no file was given by the user.
    is_automatic = is_listed & is_in(known["drive_id"], recording_names(known))
    views = known.reindex(columns=["duplicate_of"])["duplicate_of"].astype("str")
    return known.assign(
        drive_id=known["drive_id"].mask(is_automatic, now["drive_id"]),
        duplicate_of=views.mask(is_listed, now["duplicate_of"]),
    )
