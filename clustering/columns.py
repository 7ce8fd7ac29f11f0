"""Partitions by the values of columns such as `city`, and by tags such as `night`, which act as columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import chain
from typing import Any, Self

import pandas as pd

from ..common.errors import InputError, some_of
from ..tables.rows import labels
from ..tables.schema import find_column
from .captions import blank_refusals, caption_column_of, has_letters
from .model.conditions import restore_tags, store_tags
from .tags.matching import TagMatcher
from .tags.tag import map_batches
from .tags.taxonomy import Taxonomy
from .text.terms import parse_captions

UNKNOWN = "unknown"
MAX_DOMAINS = 200


def check_column_names(by: object) -> list[str] | None:
    if by is None or isinstance(by, str):
        return None if by is None else [by]
    if isinstance(by, list | tuple) and all(isinstance(name, str) for name in by):
        return list(dict.fromkeys(by)) or None
    raise InputError(
        f"`by=` takes the names of columns or tags, such as 'city', and not a {type(by).__name__} of values. "
        "To use other values, add them to the table as a column, or give them as `metadata=`."
    )


def find_any_column(clips: pd.DataFrame, *names: str) -> str | None:
    """The clips' own spelling of the first of these columns that they have."""
    return next(filter(None, (find_column(map(str, clips), name) for name in names)), None)


@dataclass(frozen=True)
class ColumnModel:
    """A domains folder stores the names of this class and of its fields."""

    column: str | list[str]
    """The columns and tags. Version 0.1.0 stored one name, and took its cells as they are."""
    values: list[str]
    """The value of each cluster."""
    taxonomy: dict[str, Any] = field(default_factory=dict)
    """The tags among `column`, from `store_tags`. A column of the same name wins."""

    @classmethod
    def from_names(cls, clips: pd.DataFrame, by: Sequence[str], taxonomy: Taxonomy) -> Self:
        """A model with no clusters yet. A name that is no column may list several, as in `night,rain`."""
        parts = ([name] if find_any_column(clips, name) else re.split(r"\s*[,;]\s*", name) for name in by)
        names = []
        for name in dict.fromkeys(chain.from_iterable(parts)):
            tag = None if find_any_column(clips, name) else find_column(taxonomy.tags, name)
            names.append(tag or name)
        return cls(names, [], store_tags(taxonomy, (name for name in names if name in taxonomy.tags)))

    def label(self, clips: pd.DataFrame) -> pd.Series:
        """Each clip's value as text, such as `boston` or `night+no-rain`. A blank is `unknown`."""
        if isinstance(self.column, str):
            return self._read_column(clips, self.column).fillna(UNKNOWN)
        tags = restore_tags(self.taxonomy)
        missing = [name for name in tags.tags if not find_any_column(clips, name)]
        if missing and "caption" in clips:
            clips = pd.concat([clips, _tag_clips(clips, tags)[missing]], axis=1)
        columns: list[pd.Series] = []
        for name in self.column:
            cells = self._read_column(clips, name)
            distinct = cells.dropna().unique()
            is_flag = all(value.lower() in ("true", "false") for value in distinct)
            if is_flag and (len(self.column) > 1 or name in tags.tags):
                spelled = {value: name if value.lower() == "true" else f"no-{name}" for value in distinct}
            else:
                spelled = {value: _sort_items(value) for value in distinct}
            columns.append(cells.map(spelled).astype("str").fillna(UNKNOWN))
        joined = reduce(lambda first, second: first + "+" + second, columns)
        return joined.mask(joined == "+".join([UNKNOWN] * len(columns)), UNKNOWN)

    def add_values(self, values: pd.Series) -> Self:
        """A copy with a new cluster for each of `label`'s values that is new."""
        new = set(values.unique()) - set(self.values)
        if (count := len(self.values) + len(new)) > MAX_DOMAINS and new:
            names = [self.column] if isinstance(self.column, str) else self.column
            raise InputError(
                f"The column {' with '.join(map(repr, names))} has {count:,} values, and the limit is "
                f"{MAX_DOMAINS} domains. Choose a coarser column."
            )
        return replace(self, values=[*self.values, *sorted(new)])

    def predict(self, values: pd.Series) -> pd.DataFrame:
        """The `cluster` and `novelty` of each of `label`'s values."""
        clusters = pd.Index(self.values).get_indexer(pd.Index(values))
        return pd.DataFrame({"cluster": clusters, "novelty": 0.0}, values.index)

    def _read_column(self, clips: pd.DataFrame, name: str) -> pd.Series:
        if found := find_any_column(clips, name):
            return labels(clips, found, "the clips")
        if name in self.taxonomy.get("tags", ()):
            raise InputError(
                f"The tag {name!r} is read from captions, and the clips have none. Caption them."
            )
        raise InputError(
            f"The clips have no column {name!r}. They have {some_of(clips.columns, 20)}. "
            "Name one of those or a tag such as night, or add it with `metadata=`."
        )


def _sort_items(value: str) -> str:
    """`rain; night` is `night;rain`."""
    return ";".join(sorted({item.strip() for item in value.split(";")} - {""})) or UNKNOWN


def _tag_clips(clips: pd.DataFrame, taxonomy: Taxonomy) -> pd.DataFrame:
    """A true-or-false column for each tag, missing where a clip has no caption, or a refusal."""
    text, matcher = caption_column_of(blank_refusals(clips)), TagMatcher(taxonomy)
    found = map_batches(lambda batch: matcher.match(parse_captions(batch)), text)
    table = pd.DataFrame(found, clips.index, pd.Index(list(taxonomy.tags)), "boolean")
    table[~has_letters(text)] = None
    return table
