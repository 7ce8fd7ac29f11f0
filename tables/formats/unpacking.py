"""A table's file as bytes or as lines, gzipped or not, within the limits on size."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...common.errors import InputError
from ...common.files import is_gzipped, open_text
from .. import limits

BLOCK_BYTES = 2 * limits.MAX_CELL_BYTES
"""Arrow parses text in blocks, each of which must hold a whole row."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever a damaged file raises becomes an error that names it."""
    try:
        yield
    except (pa.ArrowException, OSError, EOFError, zlib.error, UnicodeError) as error:
        if isinstance(error, UnicodeDecodeError) or "UTF8" in str(error):
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 ('CSV UTF-8' in Excel).") from error
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}. Mend or export it again.") from error


def open_bytes(path: Path) -> Any:
    file = pa.OSFile(str(path), "rb")
    return pa.CompressedInputStream(file, "gzip") if is_gzipped(path) else file


def check_unpacked_size(path: Path) -> None:
    """Gzip does not record its size reliably, so it is unpacked once, and nothing is kept."""
    packed, unpacked = path.stat().st_size, 0
    limits.check_size(path, size=packed)
    if is_gzipped(path):
        with open_bytes(path) as stream:
            while block := stream.read_buffer(BLOCK_BYTES):
                unpacked += block.size
                limits.check_expansion(path, packed, unpacked)


def read_lines(path: Path) -> Iterator[str]:
    """With their line ends as written."""
    with open_text(path, newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.MAX_CELL_BYTES + 1), ""), 1):
            if len(line) > limits.MAX_CELL_BYTES:
                limits.check_length(f"Line {number:,} of {path}", len(line))
            yield line
