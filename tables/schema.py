"""Column names as people type them, the types of known columns, and what a caller needs of a table."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from ..common.errors import InputError, some_of
from .cells import Column, as_labels, as_names, as_numbers, id_lists, is_text, number_lists
from .epdms import SUB_SCORES

Need = str | tuple[str, ...]
"""A column that a table must have, or several of which it must have one."""

_NAME_COLUMNS = frozenset({"domain", "city"})
_ID_LIKE_COLUMNS = {"clip_id", "drive_id", "token", "run", "source", "log_name", "duplicate_of"}
TEXT_COLUMNS = _NAME_COLUMNS | _ID_LIKE_COLUMNS | {"split", "data_split", "file_created"}
_NUMBER_COLUMNS = frozenset({"start_s", "end_s", "drive_s", "fps", "novelty"})
_LIST_DEPTHS = {"features": 1, "embedding": 1, "poses": 2}
_OTHER_KNOWN = {"caption", "clips", "score", "seed", "rank", "valid", "plan", "tokens", "entropy"}
_STAGE_SCORES = {f"{name}_stage_{stage}" for name in SUB_SCORES for stage in ("one", "two")}
_KNOWN = sorted({*TEXT_COLUMNS, *_NUMBER_COLUMNS, *_LIST_DEPTHS, *_OTHER_KNOWN, *SUB_SCORES, *_STAGE_SCORES})

ID_COLUMNS = ("clip_id", "token", "drive_id")
_VALUE_COLUMNS = {
    "captions": "caption",
    "scores": "score",
    "splits": "split",
    "domains": "domain",
    "plans": "poses",
    "embeddings": "embedding",
}


def fold(name: str) -> str:
    """`Clip ID`, `clip-id`, `clipId` and NumPy's `# clip_id` all fold to `clipid`."""
    return re.sub(r"^#|[\s\ufeff_-]+", "", name).casefold() or name


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """The name that means `wanted`, preferring its exact spelling."""
    alike = [name for name in names if fold(name) == fold(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def choices(need: Need) -> tuple[str, ...]:
    return (need,) if isinstance(need, str) else need


def unmet(names: Sequence[str], needs: Sequence[Need]) -> list[Need]:
    folded = set(map(fold, names)) if needs else set[str]()
    return [need for need in needs if folded.isdisjoint(map(fold, choices(need)))]


def with_standard_columns(table: pa.Table, aliases: Mapping[str, str], where: str) -> pa.Table:
    """Give known columns their standard names and types. `aliases` maps a standard name to the user's."""
    names = [name.strip() for name in table.column_names]
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(fold(name), []).append(name)

    def only_column(wanted: str) -> str | None:
        alike = spellings.get(fold(wanted), [])
        alike = [name for name in alike if name == wanted] or alike
        if len(alike) > 1:
            raise InputError(
                f"{where} has more than one column named {wanted!r}: {some_of(alike)}. Keep one."
            )
        return next(iter(alike), None)

    columns = _name_uniquely(names, table.columns)
    renames = {found: name for name in _KNOWN if (found := only_column(name))}
    for standard, own in aliases.items():
        if (found := only_column(own)) and renames.get(found) != standard:
            renames = {old: f"original_{new}" if new == standard else new for old, new in renames.items()}
            if renames.get(found) in TEXT_COLUMNS:
                columns[f"{standard}\0"] = columns[found]
                found = f"{standard}\0"
            renames[found] = standard
    named = {renames.get(name) or name: column for name, column in columns.items()}
    return pa.table([_convert_column(column, name, where) for name, column in named.items()], list(named))


def _name_uniquely(names: list[str], columns: list[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """A column with no name, or with another's, is called after its position, such as `notes_5`."""
    unique: dict[str, pa.ChunkedArray] = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True), 1):
        # A first column without a name is the row number that pandas and NAVSIM write.
        if name or (position > 1 and column.null_count < len(column)):
            unique[name if name and name not in unique else f"{name or 'column'}_{position}"] = column
    return unique


def _convert_column(column: pa.ChunkedArray, name: str, where: str) -> Column:
    if name in TEXT_COLUMNS:
        return (as_names if name in _NAME_COLUMNS else as_labels)(column, name, where)
    if name in _NUMBER_COLUMNS:
        return as_numbers(column, name, where)
    if name == "tokens" and is_text(column.type):
        return id_lists(column)
    if name in _LIST_DEPTHS and is_text(column.type):
        lists, unreadable = number_lists(column, _LIST_DEPTHS[name])
        # The column may be prose that shares the name. Whoever needs its numbers names the bad cell.
        return column if pc.any(unreadable).as_py() else lists
    return column


@dataclass(frozen=True)
class Layout:
    """What a caller needs of a table. Column names are the user's own, where they gave one."""

    what: str
    """The kind of table, such as `captions`."""
    needs: Sequence[Need]
    ids: tuple[str, ...]
    """The columns that may identify a row, the usual one first. Empty if the caller needs none."""
    value: str | None
    """The column for the values of a mapping or Series."""

    @classmethod
    def of(cls, what: str, needs: Sequence[Need] = (), aliases: Mapping[str, str] | None = None) -> Self:
        aliases = aliases or {}
        ids = next((need for need in needs if choices(need)[0] in ID_COLUMNS), ())
        value = _VALUE_COLUMNS.get(what)
        return cls(
            what,
            [_apply_alias(need, aliases) for need in needs],
            choices(_apply_alias(ids, aliases)),
            value and aliases.get(value, value),
        )

    @property
    def id(self) -> str:
        return self.ids[0] if self.ids else "clip_id"

    def id_named(self, name: object) -> str | None:
        """The id column that the name of a Series or an index means."""
        return find_column(self.ids or ID_COLUMNS, name) if isinstance(name, str) else None

    def wants_any(self, names: Iterable[object]) -> bool:
        wanted = [self.id, self.value, *(name for need in self.needs for name in choices(need))]
        return not {fold(name) for name in wanted if name}.isdisjoint(fold(str(name)) for name in names)


def _apply_alias(need: Need, aliases: Mapping[str, str]) -> Need:
    """The user's name for a column replaces the standard one, unless it is listed as a further choice."""
    own = [aliases[name] for name in choices(need) if name in aliases]
    return own[0] if own and own[0] not in choices(need) else need
