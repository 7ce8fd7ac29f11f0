"""The selection that a report shows: its table, what `select` said of it, and why each clip was picked."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ...common.documents import parse_json
from ...common.errors import InputError, pluralise, some_of
from ...common.files import StrPath, open_text
from ...selection.ranking.scores import BLEND, HARDEST, RANDOM, VARIED
from ...selection.result import Selection
from ...tables.io import HasTable, describe, read_table, table_format
from ...tables.rows import is_in

logger = logging.getLogger(__name__)

SelectionSource: TypeAlias = Selection | HasTable | pd.DataFrame | StrPath

_SUMMARY_FIELDS = {"allocation", "available", "gain", "ranking"}
_ORDERS = {
    HARDEST: "the hardest clips come first",
    BLEND: "clips that are both hard and representative come first",
    VARIED: "varied clips come first",
    RANDOM: "clips are drawn at random",
}
_CLEAR_CORRELATION = 0.5
_TYPICAL, _UNUSUAL = 0.25, 0.75


@dataclass(frozen=True)
class GivenSelection:
    """`table` has the clips with their `rank`, and `summary` is `Selection.to_dict`. Either may be absent."""

    table: pd.DataFrame | None = None
    summary: Mapping[str, Any] | None = None


def read_selection(given: SelectionSource | Sequence[SelectionSource] | None) -> GivenSelection:
    """`select`'s result, its table, a file with what `select --json` printed, or a list of the last two."""
    tables, summaries = [], []
    sources: Sequence[Any] = given if isinstance(given, list | tuple) else [] if given is None else [given]
    for source in sources:
        if isinstance(source, Selection):
            summaries.append(source.to_dict())
        elif isinstance(source, str | os.PathLike) and (summary := _read_summary(Path(source))):
            summaries.append(summary)
            continue
        elif not (isinstance(source, str | os.PathLike | pd.DataFrame) or hasattr(source, "table")):
            raise InputError("`selection=` is not a selection. Give `select`'s result or its table.")
        tables.append(_read_picks(source))
    if len(tables) > 1 or len(summaries) > 1:
        raise InputError("A report shows one selection. Give `selection=` one table, and at most one JSON.")
    if tables and summaries and not is_summary_of(summaries[0], tables[0]):
        raise InputError(
            "The table and the JSON of `selection=` are of different selections. Give one of them."
        )
    return GivenSelection(tables[0] if tables else None, summaries[0] if summaries else None)


def is_summary_of(summary: Mapping[str, Any], table: pd.DataFrame) -> bool:
    allocation = {domain: clips for domain, clips in summary["allocation"].items() if clips}
    if "domain" not in table:
        return len(table) == sum(allocation.values())
    return table["domain"].value_counts().to_dict() == allocation


def _read_summary(path: Path) -> dict[str, Any] | None:
    """None if the path is meant as a table."""
    if path.is_dir() or table_format(path) or path.suffix.lower() == ".xlsx":
        return None
    try:
        with open_text(path) as file:
            fields = parse_json(file.read())
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Give `select`'s table, or what `select --json` printed."
        ) from error
    if not (isinstance(fields, dict) and "allocation" in fields):
        return None
    if not fields.keys() >= _SUMMARY_FIELDS:
        raise InputError(f"{path} is not what `select --json` prints. Save that to a file.")
    return fields


def _read_picks(source: SelectionSource) -> pd.DataFrame:
    """By rank. A table that does not rank every clip, such as `find`'s, is ranked as it stands."""
    table = read_table(source, "selection", ["clip_id"], without=["tokens"]).dropna(subset="clip_id")
    if table.empty:
        raise InputError(
            f"{describe(source, 'selection')} lists no clips. Give the table that `select` wrote."
        )
    ranks = _to_numbers(table, "rank")
    table["rank"] = ranks.astype(int) if (ranks % 1 == 0).all() else np.arange(1, len(table) + 1)
    return table.sort_values("rank", kind="stable").drop_duplicates("clip_id").reset_index(drop=True)


def locate_picks(given: GivenSelection, clips: pd.DataFrame) -> pd.DataFrame:
    """The picks that `clips` has, by rank: `clip_id`, `rank`, `domain`, `caption`, `why` and `row` there."""
    if given.table is None:
        return pd.DataFrame(columns=["clip_id", "rank", "domain", "caption", "why", "row"])
    is_known = is_in(given.table["clip_id"], clips["clip_id"])
    if len(unknown := given.table["clip_id"][~is_known]):
        problem = (
            f"The selection has {pluralise(len(unknown), 'clip')} that the domains lack: {some_of(unknown)}."
        )
        if not is_known.any():
            raise InputError(f"{problem} Give the domains that it was selected from.")
        logger.warning(f"{problem} They are left out.")
    table = given.table[is_known].reset_index(drop=True)
    rows = np.flatnonzero(is_in(clips["clip_id"], table["clip_id"]))
    rows = rows[pd.Index(clips["clip_id"].iloc[rows]).get_indexer(pd.Index(table["clip_id"]))]
    own = clips.filter(["domain", "caption"]).iloc[rows].reset_index(drop=True)
    picks = table.filter(["clip_id", "rank", "score", "relevance"]).join(own).assign(row=rows)
    # Of a selection alone, the clips that were not picked are unknown.
    novelty = _to_numbers(clips, "novelty") if len(clips) > len(picks) else pd.Series(np.nan, clips.index)
    is_varied = novelty.groupby(clips["domain"]).transform("std") > 0
    picks["novelty"] = novelty[is_varied].groupby(clips["domain"]).rank(pct=True).reindex(rows).to_numpy()
    why = list(_explain_picks(picks, describe_order(given)))
    return picks.drop(columns=["score", "relevance", "novelty"], errors="ignore").assign(why=why)


def describe_order(given: GivenSelection) -> str | None:
    """How a domain's clips were ranked. A table does not say, but its scores may show it."""
    if summary := given.summary:
        # Other methods, and version 0.1.0, only describe their ranking.
        is_hardest = re.match(r"(lowest|highest) \S+ first", summary["ranking"])
        name = summary.get("ranking_name") or (HARDEST if is_hardest else "")
        return _ORDERS.get(name, f"the ranking is “{summary['ranking']}”")
    if given.table is None or "score" not in given.table:
        return None
    table = given.table.reindex(columns=["domain", "rank"]).assign(score=_to_numbers(given.table, "score"))
    places = table.groupby("domain", dropna=False)[["rank", "score"]].rank(pct=True)
    correlation = places.corr().to_numpy()[0, 1]
    if not abs(correlation) > _CLEAR_CORRELATION:
        return None
    return f"{'low' if correlation > 0 else 'high'} scores tend to come first"


def _explain_picks(picks: pd.DataFrame, order: str | None) -> Iterator[str]:
    """`novelty` is a clip's quantile within its domain."""
    domains = picks["domain"].fillna("no domain")
    by_domain = picks.groupby(domains)["rank"]
    columns = [domains, by_domain.cumcount() + 1, by_domain.transform("size")]
    columns += [_to_numbers(picks, name) for name in ("score", "relevance", "novelty")]
    for domain, turn, share, score, relevance, novelty in zip(*columns, strict=True):
        why = [f"Pick {turn:,} of {share:,} from {domain}{f', where {order}' if order else ''}."]
        why += [] if np.isnan(score) else [f"The model scored {score:.3g} on it."]
        why += [] if np.isnan(relevance) else [f"Its relevance is {relevance:.3g}."]
        why += ["It is typical of the domain."] if novelty <= _TYPICAL else []
        why += ["It is unusual for the domain."] if novelty > _UNUSUAL else []
        yield " ".join(why)


def _to_numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """NaN where the column is missing or holds something else, as a user's own column may."""
    return pd.Series(pd.to_numeric(table.get(column, np.nan), errors="coerce"), table.index, float)
