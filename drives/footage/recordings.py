"""Recordings on disk, as videos and image sequences: what is known of each, and its fingerprint."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from .sequences import find_sequence, is_image

PLAIN = "plain"
"""The `read_as` of footage that needs no correction."""
SHORTEST_LAST_CLIP_S = 1.0
"""A shorter remainder of a recording joins the clip before it."""

_FINGERPRINT_BYTES = 1 << 16


class FileInfo(NamedTuple):
    fingerprint: str
    read_as: str
    """The corrections that it is shown with, such as `tone-mapped`. A caption made without them is redone."""
    file_stamp: str | None = None
    seconds: float | None = None
    """None for an image sequence, whose length depends on `fps`."""
    fps: float | None = None
    """The rate at which a raw stream lasts `seconds`."""
    file_created: str | None = None
    is_fps_assumed: bool = False
    is_cut_short: bool = False


def fingerprint(source: Path) -> str:
    """Tell one recording from another, wherever it lies, by sampling its bytes.

    Name and size are not enough: dashcams reuse names and write files of one fixed size.
    """
    digest = hashlib.blake2b(digest_size=8)
    files = [source]
    if source.is_dir() or is_image(source):
        folder, _, names = find_sequence(source)
        sizes = (os.stat(f"{folder}/{name}").st_size for name in names)  # noqa: PTH116  Path is 4× slower.
        digest.update(os.fsencode("/".join([*names, *map(str, sizes)])))
        files = [folder / name for name in (names[0], names[len(names) // 2], names[-1])]
    for file in files:
        size = file.stat().st_size
        digest.update(str(size).encode())
        with file.open("rb") as content:
            for offset in (0, size // 2, max(size - _FINGERPRINT_BYTES, 0)):
                content.seek(offset)
                digest.update(content.read(_FINGERPRINT_BYTES))
    return digest.hexdigest()
