"""Image sequences: which of a folder's images belong together, and in what order.

A folder that holds one sequence is addressed by its own path. One of several is addressed by its first image.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median_low
from time import monotonic
from typing import NamedTuple

import numpy as np

from .errors import FootageError
from .names import IMAGE_EXTENSIONS, is_visible, names_camera
from .timestamps import EPOCH_TIME, parse_times, read_clock

LONGEST_RECORDING_S = 7 * 24 * 3600

# A UUID, BDD100K's id of a video, or any long hexadecimal word.
_ID = r"[0-9a-f]{8}(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|-(?!000)[0-9a-f]{8})|[0-9a-f]{12,}"
_HASH = rf"(?<![0-9a-zA-Z])(?=[\d-]*[a-f])(?:{_ID})(?![0-9a-zA-Z])"
_DATE = r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d[-_ T]+"
_CLOCK = rf"(?:{_DATE}\d{{6}}|(?:{_DATE})?[0-2]\d[-_:.][0-5]\d[-_:.][0-5]\d)(?:\.\d+)?(?!\d)"
_WHOLE_SECONDS = re.compile(rf"(?!.*\.\d{{3}})(?:{_CLOCK}|1[2-9]\d{{8}})")
_FIELD = re.compile(rf"({_HASH}|{_CLOCK}|\d+(?:\.\d+)?)")
_CAMERA_WORD = re.compile(r"(?i)(?:cam|camera|ch|channel|view)[-_ ]?$")
_SEQUENCE_WORD = re.compile(r"(?i)(?:seq|sequence|vid|video|clip|scene|segment|drive|trip|run|log)[-_ ]?$")
_MOST_CAMERAS = 12
_FEWEST_RANDOM_NUMBERS = 10
_MIDNIGHT = 23_59_60
_PAUSE_BETWEEN_DRIVES_S = 3600
_LISTING_TRUSTED_S = 30

_Columns = list[tuple[str, ...]]
"""The parts of names of one layout. Text and fields take turns, so the fields are at the odd positions."""


class _Frame(NamedTuple):
    """A file's name, cut at the field that counts the frames."""

    name: str
    prefix: str
    counter: str
    suffix: str


def is_image(path: Path | str) -> bool:
    return str(path).lower().endswith(IMAGE_EXTENSIONS) and not Path(path).is_dir()


def find_sequences(folder: Path) -> dict[str, list[str]]:
    """Each sequence's file names in order, under a pattern such as `seqA_*` or `*_left`."""
    # Images may arrive while a program runs, and some file systems do not stamp a folder when they do.
    return _find_sequences(folder, folder.stat().st_mtime_ns, int(monotonic() / _LISTING_TRUSTED_S))


@lru_cache(maxsize=32)
def _find_sequences(folder: Path, *_freshness: int) -> dict[str, list[str]]:
    return split_names(
        [entry.name for entry in os.scandir(folder) if is_visible(entry.name, IMAGE_EXTENSIONS)]
    )


def find_sequence(source: Path) -> tuple[Path, str, list[str]]:
    """The folder, pattern and file names of the sequence that `source` addresses."""
    if is_image(source):
        found = [item for item in find_sequences(source.parent).items() if source.name in item[1]]
    else:
        found = list(find_sequences(source).items())
    if len(found) != 1:
        raise FootageError(f"it now holds {len(found)} sequences of frames. List its clips again")
    return source.parent if is_image(source) else source, *found[0]


def split_names(names: Sequence[str]) -> dict[str, list[str]]:
    """Frames are one sequence if their names differ only in the counter, or in what each has of its own."""
    names = _sort_names(names)
    frames = _find_counters(names)
    if 2 * len(frames) <= len(names) or _are_random(names):
        return {"*": names} if names else {}

    by_prefix: dict[str, list[_Frame]] = defaultdict(list)
    for frame in frames:
        by_prefix[frame.prefix].append(frame)
    lone = sum(len(alike) == 1 for alike in by_prefix.values())
    if lone == len(frames) or (lone > 1 and _start_with_counter(names)):
        return {"*": names}
    sequences: dict[str, list[_Frame]] = defaultdict(list)
    for prefix, alike in by_prefix.items():
        has_views = _has_views(alike)
        has_formats = len({(frame.counter, frame.suffix) for frame in alike}) < len(alike)
        for frame in alike:
            extension = frame.name[frame.name.rindex(".") :] if has_formats else ""
            sequences[f"{prefix}*{frame.suffix if has_views else ''}{extension}"].append(frame)
    return {
        f"{start}*".join(pattern.rsplit("*", 1)): [frame.name for frame in part]
        for pattern, sequence in sequences.items()
        for start, part in _split_at_jumps(_unwrap(sequence)).items()
    }


def _has_views(frames: list[_Frame]) -> bool:
    """What follows a counter that never repeats is a label, unless cameras keep time or take turns."""
    if len({frame.counter for frame in frames}) < len(frames):
        return True
    take_turns = 2 * sum(one.suffix != other.suffix for one, other in pairwise(frames)) > len(frames)
    are_cameras = all(map(names_camera, {frame.suffix for frame in frames}))
    return are_cameras and (take_turns or bool(EPOCH_TIME.fullmatch(frames[0].counter)))


def _unwrap(frames: list[_Frame]) -> list[_Frame]:
    """A counter that starts again after 9999, or a time of day after midnight, goes on in that order."""
    digits = [re.sub(r"\D", "", frame.counter) for frame in frames]
    width = len(digits[0])
    if len(frames) < 3 or width < 3 or any(len(each) != width for each in digits):
        return frames
    numbers = [int(each) for each in digits]
    steps = [later - number for number, later in pairwise(numbers)]
    period = _MIDNIGHT * 10 ** (width - 6) if digits[-1].startswith("2359") and width >= 6 else 10**width
    closes_circle = numbers[0] + period - numbers[-1] <= 3 * median_low(steps)
    start = steps.index(max(steps)) + 1
    return frames[start:] + frames[:start] if closes_circle and 2 * max(steps) > period else frames


def _sort_names(names: Sequence[str]) -> list[str]:
    """`2.jpg` comes before `10.jpg`, and `0.25.jpg` before `0.5.jpg`. Hashes do not count."""

    def split(name: str, number: str) -> tuple[str | Decimal, ...]:
        parts = re.split(number, re.sub(_HASH, "", name))
        return tuple(Decimal(part) if index % 2 else part for index, part in enumerate(parts))

    keys = {name: split(name, r"(\d+(?:\.\d+)?)") for name in names}
    if len(set(keys.values())) < len(keys):
        # `1.1.jpg` beside `1.10.jpg` has two numbers, and no fraction.
        keys = {name: split(name, r"(\d+)") for name in names}
    return sorted(sorted(names), key=keys.__getitem__)


def _find_first_differences(names: Sequence[str]) -> list[str]:
    """Each name from where they first differ, with the whole of a number that lies there."""
    start = len(os.path.commonprefix(names).rstrip("0123456789"))  # noqa: RUF071  These are not paths.
    return [name[start:] for name in names]


def _start_with_counter(names: Sequence[str]) -> bool:
    """As `017_9f3ac1e2.jpg` does, whose other numbers mean nothing."""
    counters = [re.match(r"\d+(?![\da-z])", rest) for rest in _find_first_differences(names)]
    return len({counter[0] for counter in counters if counter}) == len(names)


def _find_counters(names: Sequence[str]) -> list[_Frame]:
    """The names that have a counter, in order. The others, such as `thumbnail.jpg`, are left out."""
    layouts: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        parts = _FIELD.split(name.rpartition(".")[0])
        layouts[tuple(parts[::2])][name] = parts
    frames: dict[str, _Frame] = {}
    for alike in layouts.values():
        columns = _join_fractions(list(zip(*alike.values(), strict=True)))
        distinct = {at: len(set(columns[at])) for at in range(1, len(columns), 2)}
        if (counter := _choose_counter(columns, distinct)) is None:
            continue
        for at in _find_own_fields(columns, distinct, counter):
            columns[at] = ("*",) * len(alike)
        for name, *parts in zip(alike, *columns, strict=True):
            frames[name] = _Frame(
                name, "".join(parts[:counter]), parts[counter], "".join(parts[counter + 1 :])
            )
    return [frames[name] for name in names if name in frames]


def _find_own_fields(columns: _Columns, distinct: dict[int, int], counter: int) -> set[int]:
    """Fields that belong to a frame, such as a second counter, and would make a sequence of each."""

    def count_values(fields: set[int]) -> int:
        return len(set(zip(*(columns[at] for at in fields), strict=True)))

    frames, others = len(columns[counter]), distinct.keys() - {counter}
    if 2 * count_values(others) <= frames:
        return set()
    own = {at for at in others if distinct[at] > min(_MOST_CAMERAS, max(frames - 1, 1))}
    return own if count_values(distinct.keys() - own) == frames else set()


def _join_fractions(columns: _Columns) -> _Columns:
    """The number after a time that counts whole seconds is their fraction: `08-00-01_250.jpg`."""
    for at in range(1, len(columns) - 2, 2):
        if _WHOLE_SECONDS.fullmatch(columns[at][0]) and len(columns[at + 1][0]) == 1:
            seconds = sorted(int(re.sub(r"\D", "", value) or 0) for value in set(columns[at]))
            if len(seconds) > 1 and median_low(later - time for time, later in pairwise(seconds)) == 1:
                joined = tuple(map("".join, zip(*columns[at : at + 3], strict=True)))
                return [*columns[:at], joined, *columns[at + 3 :]]
    return columns


def _choose_counter(columns: _Columns, distinct: dict[int, int]) -> int | None:
    """A time, or a number that never repeats. Else the last number that changes, unless it is a camera's."""
    numbers = [at for at in distinct if not any(re.fullmatch(_HASH, value) for value in columns[at][:3])]
    changing = [at for at in numbers if distinct[at] > 1] or numbers[-1:]
    if len(changing) < 2:
        return changing[0] if changing else None
    most = max(changing, key=lambda at: (distinct[at], bool(EPOCH_TIME.fullmatch(columns[at][0]))))
    is_time = EPOCH_TIME.fullmatch(columns[most][0]) and not _WHOLE_SECONDS.fullmatch(columns[most][0])
    if is_time or distinct[most] == len(columns[most]):
        return most
    # `017_2.jpg` is a frame and a camera, and `clip017_2.jpg` a sequence and a frame.
    *_, before, last = changing
    if _CAMERA_WORD.search(columns[last - 1][0]):
        return before
    is_short = distinct[last] <= _MOST_CAMERAS and max(map(len, columns[last])) <= 2
    is_lesser = distinct[last] < distinct[before] or len(columns[last][0]) < len(columns[before][0])
    is_sequence = _SEQUENCE_WORD.search(columns[before - 1][0]) or _WHOLE_SECONDS.fullmatch(
        columns[before][0]
    )
    return before if is_short and is_lesser and not is_sequence and len(columns[last - 1][0]) == 1 else last


def _split_at_jumps(frames: list[_Frame]) -> dict[str, list[_Frame]]:
    """Drives that one counter runs through, each under the digits that its count starts with."""
    counters = [frame.counter for frame in frames]
    starts, digits = [], 0
    times, is_epoch_time = parse_times(counters), EPOCH_TIME.search(counters[0])
    # Stored ids count on Unix times staying one recording for as long as they can.
    if times is not None and (not is_epoch_time or times.max() > LONGEST_RECORDING_S):
        frames = [frames[at] for at in times.argsort()]
        digits = 10 if is_epoch_time else None
        starts = np.flatnonzero(np.diff(np.sort(times)) > _PAUSE_BETWEEN_DRIVES_S) + 1
    elif len(frames) > 2 and all(len(counter) == 7 and counter.isdecimal() for counter in counters):
        # Waymo in KITTI's format: four digits for the segment, and three for its 200 frames.
        numbers, digits = np.array(counters, int), 4
        if (numbers % 1000).max() < 250 and np.median(np.diff(numbers)) < 100:
            starts = np.flatnonzero(np.diff(numbers // 1000)) + 1
    if not len(starts):
        return {"": frames}
    return {frames[a].counter[:digits]: frames[a:b] for a, b in pairwise([0, *starts, len(frames)])}


def has_order(names: Sequence[str]) -> bool:
    """False for frames that are named by hashes or random ids, as a dataset's log refers to them."""
    if _are_random_numbers(names):
        return False
    return 2 * len({re.sub(_HASH, "", name) for name in names}) > len(names) and not _are_random(names)


def _are_random_numbers(names: Sequence[str]) -> bool:
    """Long numbers at uneven distances over their whole range. A clock's are close together, or even."""
    found = [re.fullmatch(r"\D*(\d{12,})\.\w+", name) for name in names]
    if len(names) < _FEWEST_RANDOM_NUMBERS or not all(found):
        return False
    numbers = np.sort([float(number[1]) for number in found if number])
    small, large = np.percentile(np.diff(numbers), [25, 75])
    return bool(numbers[-1] > 2 * numbers[0] and large > 2 * small > numbers[-1] / (100 * len(names)))


def _are_random(names: Sequence[str]) -> bool:
    """A counter leaves the letters around it alone. Short hashes and random tokens have them anywhere."""
    rests = _find_first_differences([re.sub(_HASH, "", name) for name in names])
    words = (re.match(r"(?=[a-zA-Z]*\d)[0-9a-zA-Z]{6,}", rest) for rest in rests)
    return len({re.sub(r"\d+", "0", word[0]) for word in words if word}) > max(len(names) // 2, 2)


def list_frames(source: Path, fps: float | None) -> list[tuple[float, Path]]:
    """(seconds, image) in time order. Without `fps`, the times are the sequence's own."""
    folder, _, names = find_sequence(source)
    times = np.arange(len(names)) / fps if fps else read_clock(folder, names)
    if times is None:
        raise FootageError("its frames have no times of their own, and its row has no fps")
    return sorted(zip(times.tolist(), (folder / name for name in names), strict=True))
