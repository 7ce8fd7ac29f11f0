"""Checks that keep a command's output from destroying something else."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ..common.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Each kind of table that a command writes, by its first columns.
_KINDS = {
    "selection": ["clip_id", "domain", "rank"],
    "assigned clips": ["clip_id", "domain", "novelty"],
    "splits": ["clip_id", "drive_id", "split"],
    "clips": ["clip_id", "drive_id", "source", "start_s"],
}
_MANIFEST_OF = {"domains.parquet": "domains.json", "scores.parquet": "run.json"}
_REPLACEABLE = (None, "selection", "assigned clips", "scores")


def check_output(output: Path, *inputs: Path | None, is_result: bool = False) -> None:
    """Refuse an output table that cannot be written, is one of the command's inputs, or is a folder's own.

    Only what `is_result` may go beside a pilot's clip list, where any table would pass for its result.
    """
    from ..tables.io import check_table_path

    check_table_path(output)
    if any(_is_same_file(source, output) for source in filter(None, inputs)):
        raise InputError(f"{output} is also an input, which the result would replace. Choose another output.")
    target = output.resolve()
    is_pilots = (target.parent / "pilots.json").exists()
    is_a_pilots = (target.parent.parent / "pilots.json").exists() and target.with_name("clips.csv").exists()
    if is_pilots or (is_a_pilots and not is_result):
        raise InputError(f"{output} is in a pilot folder, which holds only pilots. Choose another output.")
    if target.name in _MANIFEST_OF and target.with_name(_MANIFEST_OF[target.name]).exists():
        raise InputError(f"{output} belongs to its folder, and would be lost. Choose another output.")


def _is_same_file(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def kind_of(output: Path) -> str | None:
    """What an existing output holds. None if there is nothing to lose."""
    from ..tables.io import read_arrow

    if output.with_name(f"{output.name}.journal").exists():
        return "captions"
    if not output.exists() or not output.stat().st_size:
        return None
    try:
        columns = read_arrow(output, "earlier output").column_names
    except InputError:
        columns = []
    kind = next((kind for kind, first in _KINDS.items() if columns[: len(first)] == first), None)
    if kind in (None, "clips", "splits") and "caption" in columns:
        return "captions"
    if kind is None and "split" in columns:
        return "splits of your own"
    return kind or ("scores" if {"token", "valid", "score", "reason"} <= set(columns) else "other data")


def check_replaceable(output: Path, also: str | None = None) -> str | None:
    """Refuse to replace what no command of ours could make again. Returns what `output` holds."""
    if (kind := kind_of(output)) not in (*_REPLACEABLE, also):
        raise InputError(f"{output} holds {kind}, which would be lost. Choose another output, or delete it.")
    return kind


def write_output(table: pd.DataFrame, output: Path, also: str | None = None) -> None:
    from ..tables.io import write_table

    check_replaceable(output, also)
    write_table(table, output)
