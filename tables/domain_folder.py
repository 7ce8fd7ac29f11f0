"""The folder that `cluster` writes. Reading its manifest needs no table library."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.errors import InputError, some_of
from ..common.store import read_manifest

DOMAINS_TABLE = "domains.parquet"
DOMAINS_MANIFEST = "domains.json"
DOMAINS_FORMAT = 1
_FIELDS = ("domains", "names", "model", "settings", "stability")
_PILOTS_LIST = ".pilots"


def domains_manifest(folder: Path) -> dict[str, Any]:
    """Check that `cluster` wrote this folder, in a format that we read."""
    if not folder.exists():
        raise InputError(f"The domains {folder} do not exist. Check the path, or run `cluster` first.")
    if not (folder / DOMAINS_MANIFEST).is_file():
        raise InputError(f"{folder} is not a folder with a {DOMAINS_MANIFEST}. Give what `cluster -o` wrote.")
    manifest = read_manifest(folder / DOMAINS_MANIFEST, DOMAINS_FORMAT)
    if missing := [name for name in _FIELDS if name not in manifest]:
        raise InputError(
            f"{folder / DOMAINS_MANIFEST} is damaged: it has no {some_of(missing)}. Make it again."
        )
    return manifest


def note_pilots(folder: Path, pilots: Path) -> None:
    """Record that these pilots need the domains, if the folder is theirs and can be written."""
    if (folder / DOMAINS_MANIFEST).is_file() and pilots.resolve() not in pilot_folders(folder):
        with suppress(OSError), (folder / _PILOTS_LIST).open("a", encoding="utf-8") as listing:
            print(os.path.relpath(pilots.resolve(), folder.resolve()), file=listing)


def pilot_folders(folder: Path) -> list[Path]:
    """Where pilots of these domains may be: those noted, and the folders beside it."""
    listing = folder / _PILOTS_LIST
    noted = listing.read_text("utf-8").splitlines() if listing.exists() else []
    return [*((folder / name).resolve() for name in noted), *folder.resolve().parent.glob("*/")]
