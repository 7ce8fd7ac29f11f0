"""What a caller needs of a table, which names the columns of a source that has no names of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from .columns import Need, choices, find_column, fold

ID_COLUMNS = ("clip_id", "token", "drive_id")
_VALUE_COLUMNS = {
    "captions": "caption",
    "scores": "score",
    "splits": "split",
    "domains": "domain",
    "plans": "poses",
    "embeddings": "embedding",
}


@dataclass(frozen=True)
class Layout:
    """Every name is the user's own, where they gave one."""

    what: str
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
            [_under_alias(need, aliases) for need in needs],
            choices(_under_alias(ids, aliases)),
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


def _under_alias(need: Need, aliases: Mapping[str, str]) -> Need:
    """The user's name for a column replaces the standard one, unless it is listed as a further choice."""
    own = [aliases[name] for name in choices(need) if name in aliases]
    return own[0] if own and own[0] not in choices(need) else need
