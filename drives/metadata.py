"""Join a side table, such as cities or GPS positions, to clips."""

import logging

import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import deduplicate, is_in
from .footage.trips import override_drive_ids
from .grouping import recording_names

logger = logging.getLogger(__name__)

_KEYS = ("clip_id", "source", "drive_id")


def join_metadata(clips: pd.DataFrame, metadata: TableSource | None) -> pd.DataFrame:
    """Add the side table's columns, joined on the first key that fits. Its values win, a `drive_id` too."""
    if metadata is None:
        return clips
    where = describe(metadata, "metadata")
    side = read_table(metadata, "metadata", [_KEYS])
    shared = [key for key in _KEYS if key in side and key in clips]
    if not shared:
        raise InputError(
            f"{where} is keyed by {some_of(key for key in _KEYS if key in side)}, which the clips lack. "
            "Add clip_id to it."
        )
    for key in shared:
        keys = _keys_of(clips, side[key].dropna(), where).astype("str")
        if not (unmatched := ~is_in(keys, side[key])).all():
            break
    else:
        key = shared[0]
        raise InputError(
            f"No {key} in {where} matches a clip. It has {some_of(side[key])}; "
            f"the clips have {some_of(clips[key].dropna().unique())}. Write them the same way."
        )
    locating = {key, "clip_id", "source"} if "source" in clips else {key, "clip_id"}
    added = [str(name) for name in side if name not in locating]
    side = deduplicate(side, key, added, where).set_index(key)
    listed = side.index.to_series()
    if unmatched.any():
        logger.warning(f"{where} has no row for {pluralise(int(unmatched.sum()), 'clip')}.")
    if len(unused := listed[~is_in(listed, keys)]):
        logger.info(f"{where} has {pluralise(len(unused), key)} of none of these clips: {some_of(unused)}.")
    joined = side[added].reindex(keys).set_axis(clips.index)
    if "drive_id" in joined and "drive_id" in clips:
        clips = override_drive_ids(clips, joined.pop("drive_id"))
    for name in joined.columns.intersection(clips.columns):
        joined[name] = joined[name].where(joined[name].notna(), clips[name])
    return clips.assign(**{str(name): column for name, column in joined.items()})


def _keys_of(clips: pd.DataFrame, listed: pd.Series, where: str) -> pd.Series:
    """Each clip's value for the key that is `listed`."""
    if listed.name == "source":
        return _source_keys(clips["source"], listed, where)
    if listed.name == "drive_id":
        # A row may be for one file of a drive.
        files = recording_names(clips)
        return files.where((files != clips["clip_id"]) & is_in(files, listed), clips["drive_id"])
    return clips["clip_id"]


def _source_keys(sources: pd.Series, listed: pd.Series, where: str) -> pd.Series:
    """Match each source to the longest listed path that it ends with, so that file names are enough."""
    by_ending = {key.replace("\\", "/").removeprefix("./").strip("/"): key for key in listed}
    matches: dict[str, str] = {}
    matched: dict[str, str] = {}
    for source in sources.dropna().unique():
        parts = source.replace("\\", "/").strip("/").split("/")
        endings = ("/".join(parts[start:]) for start in range(len(parts)))
        if key := next((by_ending[ending] for ending in endings if ending in by_ending), None):
            if key in matched:
                raise InputError(
                    f"The source {key!r} in {where} fits both {matched[key]} and {source}. Add its folder."
                )
            matches[source], matched[key] = key, source
    return sources.map(matches)
