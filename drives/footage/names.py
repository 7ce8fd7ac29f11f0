"""What a recording's path says: which camera filmed it, when it began, and which device it is from."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

VIDEO_EXTENSIONS = (".mp4", ".mov", ".mkv", ".avi", ".ts", ".mts", ".m2ts", ".m4v", ".webm", ".mpg", ".mpeg")
VIDEO_EXTENSIONS += (".flv", ".wmv", ".asf", ".3gp", ".3g2", ".f4v", ".mxf", ".vob", ".ogv", ".dav", ".insv")
VIDEO_EXTENSIONS += (".h264", ".264", ".h265", ".265", ".hevc", ".m2v", ".mjpeg", ".mjpg", ".ivf", ".y4m")
IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm")

_DATE = r"(?P<year>(?:19|20)\d\d|\d\d(?=\d{4}[-_]\d{6}))[-_./]?(?P<month>[01]\d)[-_./]?(?P<day>[0-3]\d)"
_CLOCK = r"(?P<hour>[0-2]\d)[-_:.h]?(?P<minute>[0-5]\d)(?:[-_:.m]?(?P<second>[0-5]\d)s?)?"
_UNIX_TIME = r"(?P<unix>1[2-9]\d{8})(?:\d{3}){0,3}"
# Dashcams count their files after the time, so those digits tell no device from another.
_COUNTER = r"(?:--\d+|/\d+(?=/)|[-_.](?P<number>\d+))*"
_TIME = re.compile(rf"(?<!\d)(?:{_DATE}[-_ T./]*{_CLOCK}(?:\d{{3}})?Z?|{_UNIX_TIME})(?!\d){_COUNTER}")
_DAY_FIRST = re.compile(r"(?<!\d)([0-3]\d)[-_.]([0-3]\d)[-_.](20\d\d)(?=[-_ T]+\d)")
# GoPro's chapters, comma's segments, and `trip7_part2`.
_PART = re.compile(
    r"(?<=G[HX])\d\d(?=\d{4}$)|(?<=--[0-9a-f]{10})--\d+|(?<=\w)[-_ ](?i:part|chunk)[-_ ]?\d{1,3}(?!\d)"
)

_SIDES = "front|forward|rear|back|left|right|side|cabin|interior|inside|cent(?:er|re)|cross|driver"
_LENSES = "main|wide|narrow|tele|fisheye|repeater|pillar|ring|stereo|mirror|road"
_CAMERA = re.compile(
    rf"(?<![a-z])(?:(?:cam(?:era)?[-_ ]?)?(?:{_SIDES}|{_LENSES})+(?:[-_ ]?(?:cam(?:era)?|view))?"
    r"|(?:cam(?:era)?|ch(?:annel)?)[-_ ]?[flrb]?\d\d?(?!\d)"
    r"|\d+(?:fov|p)(?![a-z0-9])|^(?:f[lrc]|r[lrc])$|[fedq]camera|^image_0?\d(?=/|$))(?![a-z])"
)
# nuScenes keeps a camera's keyframes in `samples`, and the frames between them in `sweeps`.
_NUSCENES_FOLDER = re.compile(r"(?<![^/])(samples|sweeps)/(?=CAM_)")
# A field of view or a hash after a camera's name: `front_wide_120`, `rear_3fa9c2d1`. Not a counter or a date.
_CAMERA_TAG = re.compile(
    rf"(?i)({_SIDES}|{_LENSES}|cam(?:era)?|cam(?:era)?[-_]?\d)[-_.]"
    r"(?:[1-9]\d?0(?:deg)?|(?![012]\d+(?![0-9a-f]))[0-9a-f]{6,}(?:-[0-9a-f]{4,})*)(?![a-z0-9])"
)
_STRAIGHT = re.compile(r"(?i)(?<![a-z])(?:go[-_ ]?)?straight(?![a-z])")
_LEFT_OR_RIGHT = re.compile(r"(?i)(?<![a-z])(?:go[-_ ]?)?(?:left|right)(?![a-z])")
# `left_turn` and `right_turn` are two drives.
_MANOEUVRE = re.compile(r"(?<![a-z])(?:turn|lane|change|merge|exit|cut|curve|bend|crash|collision|street)")
# As in 080000_F, 001R, BlackVue's _NF, Nextbase's _FH and Vantrue's _N_A.
_LETTER = re.compile(r"(?<=\d)[-_ ]?(?:[NEPM]_?)?([FRBLI][HL]?)$")
_LETTER_AFTER_TIME = re.compile(r"(?<=\d)(?:[-_][NEP]_)?([ABC])$|[-_]([frbli])$")
_FORWARD = re.compile(r"front|forward|main|fcamera|f0|image_02|^(?:a|f[hlc]?)$")

# Folders and words for a period, a batch or a recording mode, across which one trip can go on.
_NOT_A_DEVICE = re.compile(
    r"(?<![a-z0-9])(?:(?:19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d"
    r"|(?:week|day|batch|upload|part|seg|segment|chunk)[-_ ]?\d+"
    r"|\d{3}[a-z]{5}|normal|event|parking|movie|ro|no|ev|rec|evt|cont|file|emer"
    r"|(?:recent|saved)_clips)(?![a-z0-9])"
)


class RecordingName(NamedTuple):
    camera: str
    """Empty if the path names none."""
    faces_forward: bool
    without_camera: str
    """The same for the cameras that filmed side by side."""
    device: str
    """The same for all files of one dashcam or rig: the path without cameras, times and counters."""
    start_time: float | None
    """Seconds since 1970, in whatever time zone the device keeps."""
    is_dated: bool
    """Whether that is written as a date, and not as a bare number."""
    number: float | None
    """What follows the time."""
    without_part: str | None
    """The same for the numbered parts of one recording."""
    without_tag: str
    """`without_camera`, and without a field of view or a hash after the camera's name."""
    is_view: bool
    """Whether the data set's layout leaves no doubt that `camera` is one view among others."""


def is_visible(name: str, extensions: tuple[str, ...]) -> bool:
    return not name.startswith(".") and name.lower().endswith(extensions)


def names_camera(text: str) -> bool:
    return bool(_split_cameras(text)[0])


def put_year_first(name: str) -> str:
    """A date that ends in its year is taken to start with the day, where it can."""
    return _DAY_FIRST.sub(lambda date: date.expand(r"\3-\2-\1" if int(date[2]) <= 12 else r"\3-\1-\2"), name)


def parse_names(paths: Sequence[str]) -> list[RecordingName]:
    """Beside `straight`, `left` and `right` are manoeuvres, and not cameras."""
    before_straight = {path[: found.start()] for path in paths for found in _STRAIGHT.finditer(path)}

    def rename(side: re.Match[str]) -> str:
        return f"{side[0]}ward" if side.string[: side.start()] in before_straight else side[0]

    return [_parse_name(_LEFT_OR_RIGHT.sub(rename, path) if before_straight else path) for path in paths]


def _parse_name(path: str) -> RecordingName:
    # What follows the counter of a sequence of frames tells it from others of the same moments: `*_2`.
    path, _, view = path.rpartition("*") if "*" in path else (path, "", "")
    views = [*_NUSCENES_FOLDER.findall(path), *filter(None, [_normalise(view.lower())])]
    path = _NUSCENES_FOLDER.sub("", path)
    if path.lower().endswith(VIDEO_EXTENSIONS):
        path = path.rpartition(".")[0]
    path = put_year_first(path)
    start_time, time = _last_time(path)
    letter = (_LETTER_AFTER_TIME.search(path) if start_time is not None else None) or _LETTER.search(path)
    cameras = [letter[letter.lastindex or 1].lower()] if letter else []
    if letter:
        # Mio keeps each camera's files in a folder that is named by the same letter.
        path = re.sub(rf"(?i)(?<![^/]){cameras[0]}/", "", path[: letter.start()])

    named, rest = _split_cameras(path)
    untagged = _CAMERA_TAG.sub(r"\1", path)
    device = _split_cameras(_TIME.sub("_", path) if start_time is not None else path)[1]
    device = _NOT_A_DEVICE.sub("_", device)
    if start_time is None:
        device = re.sub(r"\d+(?=[^\d/]*$)", "#", device)
    camera = " ".join([*named, *cameras, *views])
    return RecordingName(
        camera,
        bool(_FORWARD.search(camera)),
        _normalise(rest),
        _normalise(device),
        start_time,
        is_dated=bool(time.get("year")),
        number=float(time["number"]) if time.get("number") else None,
        without_part=_PART.sub("", path) if _PART.search(path) else None,
        without_tag=_normalise(_split_cameras(untagged)[1] if untagged != path else rest),
        is_view=bool(views),
    )


def _last_time(path: str) -> tuple[float | None, dict[str, str]]:
    """In seconds, and as written. A folder may be named after one time, and its files after their own."""
    for found in reversed(list(_TIME.finditer(path))):
        if found["unix"]:
            return float(found["unix"]), found.groupdict()
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
        with suppress(ValueError):
            year += 2000 if year < 100 else 0
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp(), found.groupdict()
    return None, {}


def _split_cameras(path: str) -> tuple[list[str], str]:
    """The camera words, and the rest in lower case."""
    cameras, rest = [], []
    for part in re.findall(r"[^/]*/?", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()):
        found = [] if _MANOEUVRE.search(part) else _CAMERA.findall(part)
        cameras += found
        rest.append(_CAMERA.sub("_", part) if found else part)
    return cameras, "".join(rest)


def _normalise(path: str) -> str:
    """One spelling, whichever separators the removed words stood between."""
    parts = (re.sub(r"[-_ ]+", " ", part).strip() for part in path.split("/"))
    return "/".join(filter(None, parts))
