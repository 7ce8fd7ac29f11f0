"""Column names as people type them, and the types that known columns have in every table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from .epdms_formula import SUB_SCORES
from .errors import InputError, some_of
from .lists import NUMBER, number_lists, word_lists

Column = pa.ChunkedArray | pa.Array
Need = str | tuple[str, ...]
"""A column that a table must have, or several of which it must have one."""

TEXT_COLUMNS = frozenset(
    {"clip_id", "drive_id", "token", "domain", "run", "source", "log_name", "split", "data_split", "city"}
)
NUMBER_COLUMNS = frozenset({"start_s", "end_s", "fps", "novelty"})
_LIST_DEPTHS = {"features": 1, "embedding": 1, "poses": 2}
LIST_COLUMNS = frozenset({"tokens", *_LIST_DEPTHS})
_OTHER_KNOWN = frozenset({"caption", "clips", "score", "seed", "rank", "valid", "plan", *SUB_SCORES})
_KNOWN = TEXT_COLUMNS | NUMBER_COLUMNS | LIST_COLUMNS | _OTHER_KNOWN

_MISSING = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none"])


def fold(name: str) -> str:
    """`Clip ID`, `clip-id` and `clipId` all fold to `clipid`."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The name that means `wanted`, preferring its exact spelling."""
    alike = [name for name in names if fold(name) == fold(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def choices(need: Need) -> tuple[str, ...]:
    return (need,) if isinstance(need, str) else need


def unmet(names: Sequence[str], needs: Sequence[Need]) -> list[Need]:
    return [need for need in needs if not any(find_column(names, choice) for choice in choices(need))]


def with_standard_columns(table: pa.Table, aliases: Mapping[str, str], where: str) -> pa.Table:
    """Give known columns their standard names and types. `aliases` maps a standard name to the user's."""
    names = [name.strip() for name in table.column_names]
    repeated = {name for name in names if name and names.count(name) > 1}
    if repeated:
        raise InputError(f"{where} has more than one column named {some_of(repeated)}. Keep one of each.")
    # A column without a name is the row number that pandas and NAVSIM write.
    columns = {name: column for name, column in zip(names, table.columns, strict=True) if name}
    renames = {found: name for name in _KNOWN if (found := find_column(columns, name))}
    for standard, own in aliases.items():
        if (found := find_column(columns, own)) and renames.get(found) != standard:
            renames = {old: f"original_{new}" if new == standard else new for old, new in renames.items()}
            if renames.get(found) in TEXT_COLUMNS:
                columns[f"{standard}\0"] = columns[found]
                found = f"{standard}\0"
            renames[found] = standard
    named = {renames.get(name) or name: column for name, column in columns.items()}
    return pa.table([_typed(column, name, where) for name, column in named.items()], list(named))


def _typed(column: pa.ChunkedArray, name: str, where: str) -> Column:
    if name in TEXT_COLUMNS:
        return as_labels(column, name, where)
    if name in NUMBER_COLUMNS:
        return as_numbers(column, name, where)
    if name == "tokens" and is_text(column.type):
        return word_lists(column)
    if name in _LIST_DEPTHS and is_text(column.type):
        lists, unreadable = number_lists(column, _LIST_DEPTHS[name])
        # The column may be prose that shares the name. Whoever needs its numbers names the bad cell.
        return column if pc.any(unreadable).as_py() else lists
    return column


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def list_depth(kind: pa.DataType) -> int | None:
    """How deep in lists a type holds numbers. None if it holds anything else."""
    depth, inner = 0, cast(Any, kind)
    while hasattr(inner, "value_field"):
        depth, inner = depth + 1, inner.value_type
    holds_numbers = pa.types.is_floating(inner) or pa.types.is_integer(inner) or pa.types.is_null(inner)
    return depth if holds_numbers else None


def as_text(column: Column, name: str, where: str) -> Column:
    try:
        return column.cast(pa.large_string())
    except pa.ArrowException as error:
        raise InputError(f"Column {name!r} of {where} must hold plain values, not {column.type}.") from error


def as_labels(column: Column, name: str, where: str) -> Column:
    """Ids and labels: text without surrounding spaces, and null where blank."""
    text = pc.utf8_trim_whitespace(as_text(column, name, where))
    return pc.if_else(pc.equal(text, pa.scalar("")), None, text)


def as_numbers(column: Column, name: str, where: str) -> Column:
    """Floats, null where missing. A comma is a decimal mark in a column that has no decimal points."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.cast(pa.float64(), safe=False)
    written = pc.utf8_trim_whitespace(as_text(column, name, where))
    text = pc.replace_substring(pc.utf8_lower(written), "−", "-")
    if not pc.any(pc.match_substring(text, ".")).as_py():
        text = pc.replace_substring(text, ",", ".")
    text = pc.if_else(pc.is_in(text, _MISSING), None, text)
    wrong = written.filter(pc.invert(pc.match_substring_regex(text, NUMBER)))
    if len(wrong):
        raise InputError(
            f"Column {name!r} of {where} must hold numbers, but has {some_of(wrong.unique().to_pylist())}. "
            "Write plain numbers such as 0.85, or leave the cell empty."
        )
    return text.cast(pa.float64())
