"""What `find` returns: the clips that match, and how many clips, drives and hours they are."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...common import display
from ...common.documents import shorten
from ...common.errors import pluralise
from ..tags.matching import TagMatcher
from ..tags.taxonomy import Taxonomy
from ..text.terms import parse_captions

_SHOWN, _CHARACTERS_SHOWN, _MENTIONS_SHOWN = 10, 240, 3
_CONTEXT, _SHORT_CAPTION, _LONG_CAPTION = 7, 35, 1000  # words
_NO_VALUE = "(none)"


@dataclass(frozen=True, repr=False)
class Matches:
    """The clips that `find` found. Every function that takes a table of clips takes this too.

    Attributes:
        table: A row a clip, best first: `clip_id`, `relevance` and the clip's own columns. `top` cuts it.
        query: How the query was read. Tags go by their names, and other words are in quotes.
        searched: How many clips were searched.
        clips: How many match, whatever `top` is. With `like`, how many are listed.
        drives: How many drives those clips are from. None without a `drive_id` column.
        hours: How long they last in all. None without `start_s` and `end_s`.
        counts: Those three for each value of `by`, most clips first, with `share`: the part of that value's
            clips that match. None if there is neither `by` nor a domain.
    """

    table: pd.DataFrame
    query: str
    searched: int
    clips: int
    drives: int | None
    hours: float | None
    counts: pd.DataFrame | None
    _sought: Taxonomy

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return self.summary if self.counts is None else f"{self.summary}\n{self.counts.to_string()}"

    def _repr_html_(self) -> str:
        counts = [row | {"share": display.share(row["share"])} for row in self.to_dict()["counts"]]
        best = self.preview()
        return display.card(self.summary, display.table(counts), display.table(best.to_dict("records")))

    @property
    def summary(self) -> str:
        facts = [f"{self.clips:,} of {pluralise(self.searched, 'clip')}"]
        facts += [] if self.drives is None else [pluralise(self.drives, "drive")]
        facts += [] if self.hours is None else [f"{self.hours:,.2f} h"]
        return f"{', '.join(facts)}: {self.query}"

    def preview(self, clips: int = _SHOWN) -> pd.DataFrame:
        """The best clips' ids and domains, with the parts of their captions that match."""
        best = self.table.head(clips).filter(["clip_id", "domain", "caption"]).fillna("")
        if "caption" in best:
            matcher = TagMatcher(self._sought) if self._sought.tags else None
            best["caption"] = [_make_excerpt(str(caption), matcher) for caption in best["caption"]]
        return best

    def to_dict(self) -> dict[str, Any]:
        """The counts and the listed clips' ids, as plain values."""
        counts = (
            [] if self.counts is None else self.counts.rename_axis("value").reset_index().to_dict("records")
        )
        totals = {name: getattr(self, name) for name in ("query", "searched", "clips", "drives", "hours")}
        by = None if self.counts is None else self.counts.index.name
        return totals | {"by": by, "counts": counts, "clip_ids": self.table["clip_id"].tolist()}


def _make_excerpt(caption: str, matcher: TagMatcher | None) -> str:
    """The words around the first mention of each of the first few things that the caption affirms."""
    words = caption.split()
    if matcher is None or not _SHORT_CAPTION < len(words) <= _LONG_CAPTION:
        return shorten(caption, _CHARACTERS_SHOWN)
    # A mention ends with the last prefix that lacks it. Prefixes keep the negations before it.
    prefixes = pa.array([" ".join(words[:end]) for end in range(len(words) + 1)], pa.large_string())
    has = matcher.match(parse_captions(prefixes))
    ends = [np.flatnonzero(~own)[-1] for own in has.T if own[-1]][:_MENTIONS_SHOWN] or [_CONTEXT]
    is_kept = [any(abs(at - end) <= _CONTEXT for end in ends) for at in range(len(words))]
    runs = groupby(zip(is_kept, words, strict=True), key=lambda each: each[0])
    return " ".join(" ".join(word for _, word in run) if kept else "…" for kept, run in runs)


def count_matches(found: pd.DataFrame) -> dict[str, Any]:
    """The `clips`, `drives` and `hours` of a table's rows."""
    return {
        "clips": len(found),
        "drives": int(found["drive_id"].nunique()) if "drive_id" in found else None,
        "hours": float(_measure_hours(found).sum()) if {"start_s", "end_s"} <= set(found) else None,
    }


def count_by(found: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """`count_matches` for each value. `values` covers every clip that was searched, with `found`'s index."""
    labels = values.map(_label_cell, "ignore") if values.dtype == object else values
    labels = labels.astype("str").fillna(_NO_VALUE)
    own = labels.loc[found.index]
    counts = pd.DataFrame({"clips": own.value_counts(sort=False)})
    counts["share"] = counts["clips"] / labels.value_counts().reindex(counts.index)
    if "drive_id" in found:
        counts["drives"] = found["drive_id"].groupby(own).nunique()
    if {"start_s", "end_s"} <= set(found):
        counts["hours"] = _measure_hours(found).groupby(own).sum().round(4)
    return (
        counts.sort_index().sort_values("clips", ascending=False, kind="stable").rename_axis(str(values.name))
    )


def _measure_hours(clips: pd.DataFrame) -> pd.Series:
    return (clips["end_s"] - clips["start_s"]) / 3600


def _label_cell(cell: Any) -> str:
    return ";".join(sorted(map(str, cell))) if pd.api.types.is_list_like(cell) else str(cell)
