"""Whether a stored result is current: it is if its inputs, effective settings and code are unchanged."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from .files import file_stamp

PLANNER_CODE = ("tables/epdms.py", "drives", "scoring", "training")
"""The source behind a planner's inputs, labels, weights and scores."""

_PACKAGE = Path(__file__).parents[1]


def result_key(code: tuple[str, ...], *inputs: object) -> str:
    """Names what this source, given as folders and files of the package, makes of these JSON values."""
    return digest(code_digest(code), *inputs)[:32]


@cache
def code_digest(code: tuple[str, ...]) -> str:
    paths = [_PACKAGE / part for part in code]
    files = [file for path in paths for file in ([path] if path.is_file() else sorted(path.rglob("*.py")))]
    return bytes_digest(b"\0".join(file.read_bytes() for file in files))[:16]


def without_defaults(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A default that is written out changes nothing, so it is no part of a key."""
    return {
        name: without_defaults(value, defaults) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if value is not None and str(value) not in ("None", str(defaults.get(name)))
    }


def digest(*values: object) -> str:
    """Of JSON values."""
    return bytes_digest(json.dumps(values, sort_keys=True).encode())


def bytes_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Every pilot asks again, so an unchanged file is read once in a process."""
    return _remembered_digest(path.absolute(), file_stamp(path.stat()))


@cache
def _remembered_digest(path: Path, _stamp: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
