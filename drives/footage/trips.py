"""A drive is a trip, not a file: the cameras of one trip, its consecutive files and their copies are one."""

import logging
import os
import re
from collections.abc import Iterable

import pandas as pd

from ...common.errors import InputError, pluralise, some_of
from ...tables.rows import is_in, labels
from ...tables.schema import find_column
from ..grouping import connect_rows, drive_ids, recording_names
from .names import RecordingName, parse_names

logger = logging.getLogger(__name__)

AUTO = "auto"
# Dashcams lose or repeat a few seconds between files, and their cameras do not start on the same one.
_GAP_S, _SKEW_S = 5.0, 3.0
_NAMED_RULES = {"file": r"^.+$", "folder": r"^(.+)/"}
_FILE_COLUMNS = ["clip_id", "drive_id", "fingerprint", "drive_s", "file_created", "source"]


def assign_trips(clips: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """Footage clips with their trip as `drive_id`, and `duplicate_of` for a second view of the same seconds.

    A trip is named after its first file. It keeps the name that it has in `earlier`, and goes on from there.
    """
    files = _describe_files(clips, earlier)
    # The cameras of a rig film one recording, and recordings that follow each other are one trip.
    files["recording"] = connect_rows(
        _key_by_name(files), _key_by_untagged_name(files), _key_by_start_time(files)
    )
    files["trip"] = connect_rows(
        files["recording"], _key_by_continuity(files), files["fingerprint"], files["without_part"]
    )

    # An id that is no file's name was given by the user, and is never replaced.
    files["is_new"] = files["earlier_id"].isna()
    files["is_automatic"] = files["is_new"] | files["earlier_id"].isin(files.index)
    by_priority = files.sort_values(["is_automatic", "is_new", "start_time"], kind="stable")
    names = by_priority["earlier_id"].fillna(by_priority.index.to_series())
    trip_names = names.groupby(by_priority["trip"]).transform("first")
    files["drive_id"] = files["earlier_id"].mask(files["is_automatic"], trip_names)

    name = recording_names(clips)
    return clips.assign(
        drive_id=name.map(files["drive_id"]), duplicate_of=_find_duplicates(clips, name, files)
    )


def assign_missing_trips(clips: pd.DataFrame) -> pd.DataFrame:
    """Groups a table of footage that was stored with a drive for each file. Any other stays as it is."""
    is_ungrouped = {"root", "drive_s", "fingerprint"} <= set(clips) and "duplicate_of" not in clips
    return assign_trips(clips, clips) if is_ungrouped and clips["root"].notna().all() else clips


def join_known_trips(clips: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """`clips`, with the `drive_id` of any known trip that they go on, even if listed on their own."""
    if not {"source", "drive_id", "drive_s", "fingerprint"} <= set(clips) & set(known):
        return clips
    new, old = (
        table.dropna(subset=["source", "drive_s"]).drop_duplicates("source") for table in (clips, known)
    )
    new, old = new[~is_in(new["source"], old["source"])], old[~is_in(old["source"], new["source"])]
    if new.empty or old.empty:
        return clips
    # Each listing has its own root, so only whole paths compare.
    found = assign_trips(new.assign(clip_id=new["source"] + "@0s"), old.assign(clip_id=old["source"] + "@0s"))
    found = found[is_in(found["drive_id"], old["drive_id"]) & is_in(new["drive_id"], recording_names(clips))]
    return override_drive_ids(clips, clips["source"].map(found.set_index("source")["drive_id"]).astype("str"))


def _describe_files(clips: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """A row for each file of either table, by name, with its `earlier_id` if it is unchanged."""
    listed, known = _one_row_a_file(clips), _one_row_a_file(earlier)
    files = pd.concat([listed, known[~known.index.isin(listed.index)]]).sort_index()
    is_unchanged = files["fingerprint"] == known["fingerprint"].reindex(files.index)
    files["earlier_id"] = known["drive_id"].reindex(files.index).where(is_unchanged)
    files = files.join(
        pd.DataFrame(parse_names(files.index.tolist()), files.index, list(RecordingName._fields))
    )
    files["number"] = files["number"].astype(float)

    created = pd.to_datetime(files["file_created"], errors="coerce", utc=True, format="ISO8601")
    created_s = (created - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    files["start_time"] = files["start_time"].astype(float).fillna(created_s)
    # Files whose names follow no pattern have only their folder in common.
    is_unpatterned = ~files["is_dated"] & ~files["device"].duplicated(keep=False)
    folders = files["device"].str.replace(r"[^/]*$", "*", regex=True)
    files["device"] = files["device"].mask(is_unpatterned, folders)
    # Files that begin together cannot have been counted off by one camera, so their numbers are cars'.
    together = files.groupby(["device", "camera", "start_time"])["number"]
    is_vehicle_id = (together.transform("nunique") > 1) & (together.transform("min") > 1)
    has_vehicle_ids = is_vehicle_id.groupby(files["device"]).transform("any")
    files["device"] += files["number"].astype("str").fillna("").where(has_vehicle_ids, "")
    return files


def _one_row_a_file(clips: pd.DataFrame) -> pd.DataFrame:
    text = dict.fromkeys(("clip_id", "drive_id", "fingerprint", "file_created", "source"), "str")
    files = clips.reindex(columns=_FILE_COLUMNS).astype({**text, "drive_s": float})
    files.index = pd.Index(recording_names(files), name=None)
    return files[~files.index.duplicated(keep="last")]


def _key_by_name(files: pd.DataFrame) -> pd.Series:
    """A key for the files whose paths differ only in the camera."""
    alike = files.groupby("without_camera")
    is_camera_for_sure = files["is_dated"] | alike[["faces_forward", "is_view"]].transform("any").any(axis=1)
    # `city_centre` beside `city_side`, or `cam1` beside `cam2`, may be other drives. Their times must agree.
    times = alike[["drive_s", "start_time"]]
    spread = times.transform("max") - times.transform("min")
    agree = ~(spread["drive_s"] > _SKEW_S) & ~(spread["start_time"] > files["drive_s"])
    has_several_cameras = alike["camera"].transform("nunique") > 1
    return files["without_camera"].where(has_several_cameras & (is_camera_for_sure | agree))


def _key_by_untagged_name(files: pd.DataFrame) -> pd.Series:
    """The same, past a number or hash after each camera. If a camera has several, they are its trips'."""
    alike = files.groupby("without_tag")
    is_each_once = alike["camera"].transform("nunique") == alike["camera"].transform("size")
    agree = alike["drive_s"].transform("max") - alike["drive_s"].transform("min") <= _SKEW_S
    is_tagged = alike["without_camera"].transform("nunique") > 1
    return files["without_tag"].where(is_tagged & is_each_once & agree)


def _key_by_start_time(files: pd.DataFrame) -> pd.Series:
    """A key for the files that a device began together, each with another camera."""
    timed = files.dropna(subset="start_time").sort_values(["device", "start_time"])
    start = (~(timed.groupby("device")["start_time"].diff() <= _SKEW_S)).cumsum()
    cameras = timed["camera"].groupby(start)
    return start.where(cameras.transform("nunique") == cameras.transform("size")).reindex(files.index)


def _key_by_continuity(files: pd.DataFrame) -> pd.Series:
    """A key for the files of a device whose times and lengths meet."""
    timed = files.dropna(subset="start_time")
    named = timed[timed["is_dated"]].sort_values(["device", "start_time"])
    reached = (named["start_time"] + named["drive_s"]).groupby(named["device"]).cummax()
    goes_on = named["start_time"] <= reached.groupby(named["device"]).shift() + _GAP_S

    # A batch export stamps unrelated files with one time, and any long number looks like a Unix time. So
    # these count only where they fit exactly. Some cameras stamp the start, and some the end.
    stamped = timed[~timed["is_dated"]].sort_values(["device", "camera", "start_time"])
    camera = stamped.groupby(["device", "camera"])
    step = camera["start_time"].diff()
    fits = [
        (step - seconds).abs() <= (seconds / 4).clip(upper=_SKEW_S)
        for seconds in (camera["drive_s"].shift(), stamped["drive_s"])
    ]
    return (~pd.concat([goes_on, fits[0] | fits[1]])).cumsum().reindex(files.index)


def _find_duplicates(clips: pd.DataFrame, name: pd.Series, files: pd.DataFrame) -> pd.Series:
    """For each clip, the one of the same seconds from the front camera, or from the file that it copies."""
    # Two files of one camera are not two views.
    repeat = files.groupby(["recording", "camera"]).cumcount()
    view = connect_rows(files["recording"] * len(files) + repeat, files["fingerprint"])
    by_priority = files.assign(view=view, faces_away=~files["faces_forward"])
    by_priority["words"] = files["camera"].str.count(" ")
    with_others = files["source"][by_priority["view"].duplicated(keep=False)].dropna()
    gone = [name for name, source in with_others.items() if not os.access(source, os.F_OK)]
    by_priority["is_gone"] = files.index.isin(gone)
    # A drive is named after the file that came first, so a later copy never becomes the original.
    by_priority["came_later"] = files["drive_id"] != files.index
    by_priority = by_priority.sort_values(["is_gone", "is_new", "faces_away", "words", "came_later"])
    original = name.map(by_priority.index.to_series().groupby(by_priority["view"]).transform("first"))
    start = clips["clip_id"].str.replace(r"^.*@", "@", regex=True)
    return (original + start).where(original != name)


def regroup(clips: pd.DataFrame, rule: str) -> pd.DataFrame:
    """With the drives that a column, a folder level or a pattern gives."""
    paths = recording_names(clips)
    if rule == AUTO:
        return clips
    if column := find_column(map(str, clips), rule):
        given = labels(clips, column, "the clips")
    elif rule.isidentifier() and rule not in _NAMED_RULES:
        # As a pattern, a misspelt column would join the files that happen to hold that word.
        raise InputError(
            f"`group_by={rule!r}` is no column of the clips or their metadata. Give one, or file, folder, "
            "a folder level such as 1, or a regular expression such as 'trip(\\d+)'."
        )
    else:
        given = paths.map(_match_paths(paths.unique(), _compile_rule(rule))).astype("str")
        given = given.fillna(".") if rule == "folder" and "root" in clips else given
    if given.isna().all():
        raise InputError(
            f"`group_by={rule!r}` fits none of {some_of(paths.unique())}. Give file, folder, a folder level "
            "such as 1, a regular expression, or a column of the clips or their metadata."
        )
    return override_drive_ids(clips, given)


def _compile_rule(rule: str) -> re.Pattern[str]:
    level = rf"^((?:\.\./)*(?:[^/]+/){{{int(rule) - 1}}}[^/]+)/" if rule.isdecimal() else None
    try:
        return re.compile(level or _NAMED_RULES.get(rule, rule))
    except (re.error, OverflowError) as error:
        raise InputError(f"`group_by={rule!r}` is not a regular expression: {error}. Mend it.") from error


def _match_paths(paths: Iterable[str], pattern: re.Pattern[str]) -> dict[str, str | None]:
    """What the pattern's groups capture in each path, or without groups all that it matches."""
    found = {path: match for path in paths if (match := pattern.search(path))}
    return {path: "-".join(filter(None, m.groups() or [m[0]])) or None for path, m in found.items()}


def override_drive_ids(clips: pd.DataFrame, given: pd.Series) -> pd.DataFrame:
    """A given id wins. A clip without one follows the rest of its drive."""
    before = drive_ids(clips)
    return clips.assign(drive_id=given.fillna(given.groupby(before).transform("first")).fillna(before))


def report_grouping(clips: pd.DataFrame) -> None:
    files = clips.assign(name=recording_names(clips)).drop_duplicates("name")
    shared = files[files["drive_id"].duplicated(keep=False)]
    if shared.empty:
        return
    is_copy = files.sort_values("duplicate_of", na_position="first")["fingerprint"].duplicated().sort_index()
    kinds = {
        "as another camera of the same seconds": files["duplicate_of"].notna() & ~is_copy,
        "with the same content as another": is_copy,
    }
    reasons = "".join(
        f" {pluralise(int(rows.sum()), 'file')} {how}." for how, rows in kinds.items() if rows.any()
    )
    example = shared["name"][shared["drive_id"] == shared["drive_id"].iloc[0]]
    logger.info(
        f"Grouped {pluralise(len(shared), 'file')} into {pluralise(shared['drive_id'].nunique(), 'drive')}, "
        f"such as {some_of(example)}.{reasons} To group them otherwise, give `group_by=`."
    )
