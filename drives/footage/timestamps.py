"""When the frames of an image sequence were taken, by their names or by a file beside them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .names import put_year_first

UNIX_TIME = re.compile(r"(?<!\d)(1[2-9]\d{8})(?:\.(\d{1,9})|((?:\d{3}){0,3}))(?!\d)")
"""Seconds since 1970, or their thousandths and below, as nuScenes, Waymo and ROS name their frames."""
EPOCH_TIME = re.compile(rf"{UNIX_TIME.pattern}|(?<!\d)(3\d{{8}})(\d{{9}})(?!\d)")
"""The same, or Argoverse's nanoseconds, which start in 1980 and so have a digit fewer."""

_DATE_AND_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)[-_ T]*"
    r"([0-2]\d)[-_:.h]?([0-5]\d)[-_:.m]?([0-5]\d)(?:[-_.,s]?(\d{1,9}))?(?!\d)"
)
_SECONDS_AND_NANOSECONDS = re.compile(r"(?<!\d)(\d{10})[-_](?!00000)(\d{9})(?!\d)")
# KITTI raw and KITTI-360, then KITTI odometry. Line n is the time of frame n.
_TIMES_FILES = ("timestamps.txt", "times.txt")


def read_clock(folder: Path, names: Sequence[str]) -> NDArray[np.float64] | None:
    """Each frame's seconds from the earliest, by the times in the names or in a file beside the frames."""
    if (times := parse_times(names)) is not None:
        return times
    for path in (parent / name for parent in (folder, folder.parent) for name in _TIMES_FILES):
        with suppress(OSError, ValueError, IndexError):
            lines = [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]
            lines = [line for line in lines if not line.startswith("#")]
            if len(lines) != len(names):
                lines = [lines[int(name.rpartition(".")[0])] for name in names]
            if (unix_times := _parse_epoch_times(lines)) is not None:
                times = unix_times
            elif ":" in lines[0]:
                stamps = np.array(lines, "datetime64[ns]")
                times = (stamps - stamps[0]) / np.timedelta64(1, "s")
            else:
                times = np.array(lines, float) - float(lines[0])
            # Steps of minutes are in another unit than seconds.
            if len(times) > 1 and (np.diff(times) > 0).all() and np.median(np.diff(times)) < 10:
                return times
    return None


def parse_times(names: Sequence[str]) -> NDArray[np.float64] | None:
    """Each frame's seconds from the earliest, if the names, which are in order, tell them."""
    times = _parse_epoch_times(names)
    return _parse_dates(names) if times is None else times


def _parse_epoch_times(names: Sequence[str]) -> NDArray[np.float64] | None:
    stamps: list[tuple[str, str]] = []
    for name in names:
        if not (stamp := EPOCH_TIME.search(_SECONDS_AND_NANOSECONDS.sub(r"\1.\2", name))):
            return None
        seconds, *fraction = filter(None, stamp.groups())
        stamps.append((seconds, "".join(fraction)))
    # ROS's `secs.nsecs` is often written without the leading zeros of its nanoseconds.
    fractions = {fraction for _, fraction in stamps} - {"0"}
    is_ros = any(len(each) == 9 for each in fractions) and not any(each[:1] == "0" for each in fractions)
    pad = str.rjust if is_ros else str.ljust
    nanoseconds = [int(seconds + pad(fraction, 9, "0")) for seconds, fraction in stamps]
    # A time that frames share is the drive's start, or too coarse to be their clock.
    return (np.array(nanoseconds) - min(nanoseconds)) / 1e9 if len(set(nanoseconds)) == len(names) else None


def _parse_dates(names: Sequence[str]) -> NDArray[np.float64] | None:
    """A name may hold two dates, of which the first is the drive's start."""
    found: list[tuple[str, ...]] = []
    for name in names:
        if not (dates := _DATE_AND_TIME.findall(put_year_first(name))):
            return None
        found.append(dates[-1])
    try:
        stamps = np.array(["{}-{}-{}T{}:{}:{}".format(*date) for date in found], "datetime64[s]")
    except ValueError:
        return None
    seconds, sizes = stamps.astype(np.int64), np.unique(stamps, return_counts=True)[1]
    if len(sizes) < 2 or (np.diff(seconds) < 0).any():
        return None
    seconds -= seconds[0]
    # The number after the seconds may be their fraction, or a counter. Only a fraction fills the second.
    written = seconds + np.array([float(f"0.{date[-1]}") for date in found])
    spread = seconds + np.concatenate([np.arange(size) / size for size in sizes])
    steps = np.diff(written)
    is_fraction = (steps > 0).all() and np.median(steps) > 0.75 * np.median(np.diff(spread))
    return written - written[0] if is_fraction else spread
