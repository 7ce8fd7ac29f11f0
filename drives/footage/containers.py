"""Files that were joined end to end, in containers where FFmpeg lists only the first of them."""

from pathlib import Path
from typing import BinaryIO

_EBML_HEADER = b"\x1a\x45\xdf\xa3"


def is_concatenated(path: Path) -> bool:
    """Whether a second MP4, Matroska or AVI file starts where the first one ends. Only headers are read."""
    size, position, headers = path.stat().st_size, 0, 0
    with path.open("rb") as file:
        start = file.read(4)
        read_element = {_EBML_HEADER: _read_ebml_element, b"RIFF": _read_riff_chunk}.get(start, _read_mp4_box)
        while position < size and headers < 2:
            file.seek(position)
            is_header, length = read_element(file)
            if not length:
                break
            headers, position = headers + is_header, position + length
    return headers > 1


# Each reads one top-level element: whether a file has just one of its kind, and its bytes, or 0 at garbage.
def _read_mp4_box(file: BinaryIO) -> tuple[bool, int]:
    head = file.read(16)
    length = int.from_bytes(head[:4])
    length = int.from_bytes(head[8:]) if length == 1 else length
    return head[4:8] == b"moov", length if length >= 8 and head[4:8].isalnum() else 0


def _read_riff_chunk(file: BinaryIO) -> tuple[bool, int]:
    head = file.read(12)
    length = int.from_bytes(head[4:8], "little")
    return head[8:] == b"AVI ", 8 + length + length % 2 if head[:4] == b"RIFF" else 0


def _read_ebml_element(file: BinaryIO) -> tuple[bool, int]:
    head = file.read(12)
    if len(head) < 12 or head[0] >> 4 != 1 or not head[4]:
        return False, 0
    # The leading zeros of a length tell how many bytes it takes.
    width = 9 - head[4].bit_length()
    return head[:4] == _EBML_HEADER, 4 + width + int.from_bytes(head[4 : 4 + width]) % (1 << 7 * width)
