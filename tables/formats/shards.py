"""One table from the files of a folder, with the split that each file's name gives."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import InputError
from .. import limits
from ..cells import Column, as_labels, as_text
from ..schema import find_column, fold

_MANIFESTS = ("domains.json", "pilots.json", "planner.json", "run.json", "comparison.json", "sandbox.json")
_NOTES = ("readme", "license", "licence", "dataset_info", "dataset_infos", "dataset_dict")

SPLIT_OF_WORD = {
    **dict.fromkeys(["test", "testing", "testset", "navtest"], "test"),
    **dict.fromkeys(["validation", "val", "valid", "dev", "eval"], "validation"),
    **dict.fromkeys(["train", "training", "trainset", "navtrain"], "train"),
}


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


def split_named(names: Iterable[str]) -> str | None:
    """The split that names such as `test-00000-of-00002` or `val2017` give. A held-out one wins.

    A name with several, such as `train_test_split`, gives none.
    """
    named = ({SPLIT_OF_WORD.get(word) for word in re.findall("[a-z]+", name.lower())} for name in names)
    alone = [splits - {None} for splits in named]
    return next((split for split in ("test", "validation", "train") if {split} in alone), None)


def split_of_folder(folder: Path, names: Sequence[str]) -> str | None:
    """`split_named` for the names below a folder.

    The folder's own name and a partition's value are the user's choice, so they count only as a whole.
    """
    whole = [folder.absolute().name, *(name for name in names if "=" in name)]
    exact = [word for name in whole if (word := name.rpartition("=")[2].lower()) in SPLIT_OF_WORD]
    return split_named([*exact, *(name for name in names if "=" not in name)])


def with_default(table: pa.Table, name: str, value: Any, where: str) -> pa.Table:
    """Give the rows that have no `name` this value, or a value each."""
    if value is None:
        return table
    values: Any = value if isinstance(value, pa.Array) else pa.repeat(value, len(table))
    found = find_column(table.column_names, name)
    if found is None:
        return table.append_column(name, values)
    own = as_labels(table[found], found, where)
    if not own.null_count:
        return table
    filled = pc.coalesce(own, as_text(values, name, where))
    return table.set_column(table.column_names.index(found), found, filled)


def union(parts: Sequence[pa.Table], where: str) -> pa.Table:
    """Every column of any part, empty where a part lacks it."""
    columns: dict[str, dict[int, Column]] = {}
    spellings: dict[str, str] = {}
    for number, part in enumerate(parts):
        names = set(part.column_names)
        for name, column in zip(part.column_names, part.columns, strict=True):
            first = spellings.setdefault(fold(name), name)
            columns.setdefault(name if first in names else first, {})[number] = column
    rows = sum(map(len, parts))
    limits.check_size(where, rows=rows, columns=len(columns))
    limits.check_filled(where, rows * len(columns), sum(len(part) * part.num_columns for part in parts))
    joined = []
    for name, pieces in columns.items():
        pieces = _unify_types(pieces, name, where)
        kind = next(iter(pieces.values())).type
        filled = (pieces[at] if at in pieces else pa.nulls(len(part), kind) for at, part in enumerate(parts))
        joined.append(pa.concat_tables(pa.table([piece], [name]) for piece in filled)[0])
    return pa.table(joined, list(columns))


def _unify_types(pieces: dict[int, Column], name: str, where: str) -> dict[int, Column]:
    """The widest of the types, or text where they differ in kind, as with the ids 17 and "17b"."""
    kinds: set[Any] = {piece.type for piece in pieces.values()}
    if len(kinds) == 1:
        return pieces
    plain = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in kinds)
    try:
        schema = pa.unify_schemas([pa.schema({name: kind}) for kind in plain], promote_options="permissive")
        return {at: piece.cast(schema.types[0]) for at, piece in pieces.items()}
    except pa.ArrowException:
        mixed = f"{where}, whose parts give it different types,"
        return {at: as_text(piece, name, mixed) for at, piece in pieces.items()}
