"""The folder that `cluster` writes. Reading its manifest needs no table library."""

from pathlib import Path
from typing import Any

from .errors import InputError
from .store import read_manifest

DOMAINS_TABLE = "domains.parquet"
DOMAINS_MANIFEST = "domains.json"
DOMAINS_FORMAT = 1


def domains_manifest(folder: Path) -> dict[str, Any]:
    """Check that `cluster` wrote this folder, in a format that we read."""
    if not folder.exists():
        raise InputError(f"The domains {folder} do not exist. Check the path, or run `cluster` first.")
    if not (folder / DOMAINS_MANIFEST).is_file():
        raise InputError(f"{folder} is not a folder with a {DOMAINS_MANIFEST}. Give what `cluster -o` wrote.")
    return read_manifest(folder / DOMAINS_MANIFEST, DOMAINS_FORMAT)
