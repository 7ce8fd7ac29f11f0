"""Checks that keep a command's output from destroying something else."""

from pathlib import Path

from ..drives.errors import InputError

_FOLDER_TABLES = ("domains.parquet", "pilots.csv")


def check_output(output: Path, *inputs: Path | None) -> None:
    """Refuse an output table that cannot be written, or that is one of the command's inputs."""
    from ..drives.tables import check_table_path

    check_table_path(output)
    if any(_is_same_file(source, output) for source in filter(None, inputs)):
        raise InputError(f"{output} is also an input, which the result would replace. Choose another output.")
    if output.name in _FOLDER_TABLES and output.exists() and output.with_suffix(".json").exists():
        raise InputError(f"{output} belongs to its folder, and would be lost. Choose another output.")


def _is_same_file(first: Path, second: Path) -> bool:
    both_exist = first.exists() and second.exists()
    return first.samefile(second) if both_exist else first.resolve() == second.resolve()


def earlier_output(output: Path, what: str, telling_column: str) -> Path | None:
    """`output` if it holds this command's earlier result, whose ids or splits the new one keeps."""
    from ..drives.tables import read_arrow

    if not output.exists() or not output.stat().st_size:
        return None
    columns = read_arrow(output, f"earlier {what}").column_names
    if "caption" in columns:
        raise InputError(f"{output} holds captions, which would be lost. Write the {what} to another file.")
    return output if {"clip_id", telling_column} <= set(columns) else None
