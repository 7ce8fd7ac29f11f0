"""Join a side table, such as cities or GPS positions, to clips."""

import logging

import pandas as pd

from .errors import InputError, counted, some_of
from .rows import among, one_row_each
from .tables import TableSource, describe, read_table

logger = logging.getLogger(__name__)

_KEYS = ("clip_id", "drive_id", "source")


def with_metadata(clips: pd.DataFrame, metadata: TableSource | None) -> pd.DataFrame:
    """Add the side table's columns, joined on the first key that both have. Its values win."""
    if metadata is None:
        return clips
    where = describe(metadata, "metadata")
    side = read_table(metadata, "metadata", [_KEYS])
    key = next((key for key in _KEYS if key in side and key in clips), None)
    if key is None:
        raise InputError(
            f"{where} is keyed by {some_of(key for key in _KEYS if key in side)}, which the clips lack. "
            "Add clip_id to it."
        )
    added = [name for name in side if name not in _KEYS or name not in clips]
    side = one_row_each(side, key, [str(name) for name in added], where).set_index(key)
    keys = _source_keys(clips[key], side.index, where) if key == "source" else clips[key]
    listed = side.index.to_series()
    unmatched = ~among(keys.astype("str"), listed)
    if unmatched.all():
        raise InputError(
            f"No {key} in {where} matches a clip. It has {some_of(side.index)}; "
            f"the clips have {some_of(clips[key].dropna().unique())}. Write them the same way."
        )
    if unmatched.any():
        logger.warning(f"{where} has no row for {counted(int(unmatched.sum()), 'clip')}.")
    if len(unused := listed[~among(listed, keys)]):
        logger.info(f"{where} has {counted(len(unused), key)} of none of these clips: {some_of(unused)}.")
    joined = side[added].reindex(keys).set_axis(clips.index)
    return clips.assign(
        **{
            str(name): column.where(column.notna(), clips[name]) if name in clips else column
            for name, column in joined.items()
        }
    )


def _source_keys(sources: pd.Series, listed: pd.Index, where: str) -> pd.Series:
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
