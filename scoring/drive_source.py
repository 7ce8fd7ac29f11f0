"""The drives that `score` and `explain` read: a root's path, or an `OpenScene` that is open already."""

from ..drives.errors import InputError
from ..drives.files import StrPath
from ..drives.scenes import OpenScene


def open_drives(
    drives: OpenScene | StrPath | None, data_split: str | None, scene_filter: StrPath | None = None
) -> OpenScene:
    if not isinstance(drives, OpenScene):
        return OpenScene(drives, data_split, scene_filter)
    if data_split or scene_filter:
        raise InputError("An OpenScene has its own data_split and scene_filter. Give them when you make it.")
    return drives
