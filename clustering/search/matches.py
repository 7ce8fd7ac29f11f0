"""What `find` returns: the clips that match, and how many clips, drives and hours they are."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ...common import display
from ...common.errors import pluralise

_SHOWN = 10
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

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        return self.summary if self.counts is None else f"{self.summary}\n{self.counts.to_string()}"

    def _repr_html_(self) -> str:
        counts = [row | {"share": display.share(row["share"])} for row in self.to_dict()["counts"]]
        best = self.table.head(_SHOWN).filter(["clip_id", "domain", "caption"])
        return display.card(self.summary, display.table(counts), display.table(best.to_dict("records")))

    @property
    def summary(self) -> str:
        facts = [f"{self.clips:,} of {pluralise(self.searched, 'clip')}"]
        facts += [] if self.drives is None else [pluralise(self.drives, "drive")]
        facts += [] if self.hours is None else [f"{self.hours:,.2f} h"]
        return f"{', '.join(facts)}: {self.query}"

    def to_dict(self) -> dict[str, Any]:
        """The counts and the listed clips' ids, as plain values."""
        counts = (
            [] if self.counts is None else self.counts.rename_axis("value").reset_index().to_dict("records")
        )
        totals = {name: getattr(self, name) for name in ("query", "searched", "clips", "drives", "hours")}
        by = None if self.counts is None else self.counts.index.name
        return totals | {"by": by, "counts": counts, "clip_ids": self.table["clip_id"].tolist()}


def count_matches(found: pd.DataFrame) -> dict[str, Any]:
    """The `clips`, `drives` and `hours` of a table's rows."""
    return {
        "clips": len(found),
        "drives": int(found["drive_id"].nunique()) if "drive_id" in found else None,
        "hours": float(_hours(found).sum()) if {"start_s", "end_s"} <= set(found) else None,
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
        counts["hours"] = _hours(found).groupby(own).sum().round(4)
    return (
        counts.sort_index().sort_values("clips", ascending=False, kind="stable").rename_axis(str(values.name))
    )


def _hours(clips: pd.DataFrame) -> pd.Series:
    return (clips["end_s"] - clips["start_s"]) / 3600


def _label_cell(cell: Any) -> str:
    return ";".join(sorted(map(str, cell))) if pd.api.types.is_list_like(cell) else str(cell)
