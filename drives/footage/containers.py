"""Containers' top-level structure, which shows files that were joined: FFmpeg lists only the first."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

_EBML_HEADER = b"\x1a\x45\xdf\xa3"
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_HEAD_BYTES, _PADDING_BYTES, _BLOCK_BYTES = 24, 1 << 16, 1 << 22
# Dashcams append their GPS track, which is far smaller than the picture.
_LARGEST_TRAILER_SHARE = 0.02


class _Container(NamedTuple):
    magic: bytes
    signature: slice
    """The bytes of a file's head, from `magic` on, that are too rare to recur by chance."""
    measure: Callable[[bytes, int], int]
    """From a top-level element's head and the bytes left in the file to its length, or 0 at garbage."""


def is_concatenated(path: Path) -> bool:
    """Whether a second file starts within this one. Of a well-formed file, only the headers are read."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = _read_at(file, 0)
        if not (container := _identify(head)):
            return False
        end = container.measure(head, size)
        while 0 < end < size and not _identify(following := _read_at(file, end)):
            if not (length := container.measure(following, size - end)):
                break
            end += length
        if end == size:
            return False
        # A damaged length may point far past the end.
        end = min(end, size + 1)
        following = _read_at(file, end, _PADDING_BYTES)
        if end and _identify(following):
            return True
        # Padding or a trailer shows that the first file is whole. Else it may have been cut anywhere.
        is_whole = end < size and (not any(following) or size - end < _LARGEST_TRAILER_SHARE * size)
        file.seek(end if is_whole else _HEAD_BYTES)
        return _search(file, head[container.signature])


def is_mp4(path: Path) -> bool:
    with path.open("rb") as file:
        return _identify(_read_at(file, 0)) is _MP4


def _read_at(file: BinaryIO, position: int, length: int = _HEAD_BYTES) -> bytes:
    file.seek(position)
    return file.read(length)


def _identify(head: bytes) -> _Container | None:
    return next((each for each in _CONTAINERS if head[each.signature].startswith(each.magic)), None)


def _search(file: BinaryIO, signature: bytes) -> bool:
    block = b""
    while following := file.read(_BLOCK_BYTES):
        if signature in (block := block[-len(signature) :] + following):
            return True
    return False


def _measure_mp4_box(head: bytes, left: int) -> int:
    if not head[4:8].strip().isalnum():
        return 0
    length = int.from_bytes(head[:4])
    return {0: left, 1: int.from_bytes(head[8:16])}.get(length, length)


def _measure_riff_chunk(head: bytes, _left: int) -> int:
    length = int.from_bytes(head[4:8], "little")
    return 8 + length + length % 2 if head[:4] == b"RIFF" else 0


def _measure_asf_object(head: bytes, left: int) -> int:
    length = int.from_bytes(head[16:24], "little")
    return length if _HEAD_BYTES <= length <= left else 0


def _measure_ebml_element(head: bytes, left: int) -> int:
    if len(head) < 12 or head[0] >> 4 != 1 or not head[4]:
        return 0
    # The leading zeros of a length tell how many bytes it takes.
    width = 9 - head[4].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[4 : 4 + width]) & unknown
    # FFmpeg reads a live recording to the file's end, so a join shows in its clock.
    return left if length == unknown else 4 + width + length


_MP4 = _Container(b"ftyp", slice(4, 12), _measure_mp4_box)
_CONTAINERS = (
    _MP4,
    _Container(b"AVI LIST", slice(8, 16), _measure_riff_chunk),
    _Container(_EBML_HEADER, slice(0, 8), _measure_ebml_element),
    _Container(_ASF_HEADER, slice(0, 16), _measure_asf_object),
    # FLV has no element larger than a packet, so it is searched whole.
    _Container(b"FLV\x01", slice(0, 9), lambda _head, _left: 0),
)
