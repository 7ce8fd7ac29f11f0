"""Which files of a folder make up its table."""

import os
from collections.abc import Iterator
from pathlib import Path

from .errors import InputError

_MANIFESTS = ("domains.json", "pilots.json", "planner.json", "run.json", "comparison.json", "sandbox.json")
_NOTES = ("readme", "license", "licence", "dataset_info", "dataset_infos", "dataset_dict")


def extension_of(name: str) -> str:
    """In lower case, and looking past `.gz`."""
    return Path(name.lower().removesuffix(".gz")).suffix


def table_files(folder: Path, *, beside_footage: bool = False) -> tuple[list[Path], list[Path]]:
    """The folder's Parquet shards and its `.json` and `.txt` files, in the order of their paths.

    Unless `beside_footage`, the latter must be most of its files: a fleet with a few notes is no table.
    """
    files = [file for file in sorted(_visible_files(folder, set())) if file.stem.lower() not in _NOTES]
    for file in files:
        if file.name in _MANIFESTS and file.read_bytes()[:40].lstrip(b"{ \r\n").startswith(
            b'"format_version"'
        ):
            raise InputError(f"{folder} is not one table, as it holds {file}. Name a table's file in it.")
    # Spark and Hive keep their own files behind an underscore, and may give a shard no extension.
    data = [file for file in files if not any(part[0] == "_" for part in file.relative_to(folder).parts)]
    extensions = (".parquet", ".parq", ".pq", *[""] * (extension_of(folder.name) == ".parquet"))
    shards = [file for file in data if extension_of(file.name) in extensions]
    texts = [file for file in files if file.suffix.lower() in (".json", ".txt")]
    return shards, texts if beside_footage or 2 * len(texts) > len(files) else []


def _visible_files(folder: Path, above: set[Path]) -> Iterator[Path]:
    """Links are followed, but not in a circle."""
    if (real := folder.resolve()) not in above:
        for entry in list(os.scandir(folder)):
            if not entry.name.startswith("."):
                yield from _visible_files(Path(entry), above | {real}) if entry.is_dir() else [Path(entry)]
