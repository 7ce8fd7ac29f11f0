"""`find`: the clips that match a query, meet conditions on their columns, or resemble examples."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...common.config import Config, Count
from ...common.errors import InputError, pluralise, some_of
from ...drives.grouping import Rows
from ...drives.held_out import HELD_OUT, split_of_drives, stated_splits
from ...tables.io import TableSource, describe, read_table
from ...tables.rows import is_in, look_up
from ...tables.schema import find_column, fold
from ..captions import blank_refusals, caption_column_of, has_letters, mark_held_out, read_captions
from ..tags.matching import Flags
from ..tags.taxonomy import Taxonomy, TaxonomySource, load_taxonomy
from .conditions import apply_conditions, parse_conditions
from .matches import Matches, count_by, count_matches
from .query import CITY, Clause, name_cities, parse_query
from .ranking import Floats, learn_features, score_bm25
from .scan import count_mentions

logger = logging.getLogger(__name__)

RELEVANCE = "relevance"
_DEFAULT_TOP_SIMILAR = 100
_FEATURES_SHOWN = 6


class FindConfig(Config):
    query: str | None
    top: Count | None
    by: str | None
    id_column: str
    caption_column: str


def find(
    captions: TableSource,
    query: str | None = None,
    *,
    like: TableSource | None = None,
    where: Mapping[str, Any] | Iterable[str] | str | None = None,
    top: int | None = None,
    by: str | None = None,
    metadata: TableSource | None = None,
    taxonomy: TaxonomySource = None,
    id_column: str = "clip_id",
    caption_column: str = "caption",
) -> Matches:
    """Count and list the clips that match, best first. `captions` may also be domains or a selection.

    Args:
        query: Words that a caption must all affirm, as in `"cyclists at night"`. It may have
            `"quoted phrases"`, `-word`, `or`, and a value of the `city` column.
        like: Example clips: their ids, or a table with captions of their own. The other clips are ranked by
            what sets these apart from the pool.
        where: Conditions on columns or tags, as `{"city": "boston", "night": True}` or `["novelty>0.9"]`.
            Several values for one column are alternatives.
        top: How many clips to list. The default is all, or 100 with `like`.
        by: The column or tag to count the matches by. The default is `domain`, if there is one.
        metadata: A side table, whose columns `where` and `by` can then use.
        taxonomy: As for `tag`.
    """
    config = FindConfig.from_arguments(locals())
    tags, conditions = load_taxonomy(taxonomy), parse_conditions(where)
    aliases = {"clip_id": config.id_column, "caption": config.caption_column}
    clips, _ = read_captions(
        captions, aliases, metadata, needs_text=config.query is not None or like is not None
    )
    clips = clips.reset_index(drop=True)
    city_tags, cities = name_cities(clips.reindex(columns=["city"])["city"])
    tags_and_cities = replace(tags, tags={**tags.tags, **city_tags})
    clauses = [] if config.query is None else parse_query(config.query, tags_and_cities)
    by = config.by or ("domain" if "domain" in clips else None)
    groups = None if by is None else _read_column(clips, by, tags)

    is_match, relevance = np.ones(len(clips), np.bool_), np.zeros(len(clips))
    for name in dict.fromkeys(fold(condition.column) for condition in conditions):
        own = [condition for condition in conditions if fold(condition.column) == name]
        is_match &= apply_conditions(_read_column(clips, own[0].column, tags), own)
    if clauses:
        if all(clause.is_excluded for clause in clauses):
            # A clip without a caption is not known to lack anything.
            is_match &= has_letters(caption_column_of(blank_refusals(clips)))
        is_match, relevance = _match_clauses(caption_column_of(clips), cities, is_match, clauses, tags)
    sought = {name: tag for each in clauses if not each.is_excluded for name, tag in each.choices.items()}
    read_as = [" and ".join(map(str, clauses)), ", ".join(map(str, conditions))]
    if like is not None:
        is_example, examples = _read_examples(like, clips, aliases)
        text = caption_column_of(clips)
        features, weights = learn_features(examples, text, tags)
        relevance = score_bm25(count_mentions(text, Taxonomy(features, tags.hedges)), weights, text)
        is_match &= ~is_example & (relevance > 0)
        sought |= features
        shown = ", ".join(list(features)[:_FEATURES_SHOWN])
        read_as.append(f"most like {pluralise(len(examples), 'example')}, by {shown}")

    rows = np.flatnonzero(is_match)
    rows = rows[np.argsort(-relevance[rows], kind="stable")]
    rows = rows if like is None else rows[: config.top or _DEFAULT_TOP_SIMILAR]
    counted = clips.filter(["drive_id", "start_s", "end_s"]).iloc[rows]
    return Matches(
        table=_list_clips(clips, rows[: config.top], relevance),
        query="; ".join(filter(None, read_as)) or "every clip",
        searched=len(clips),
        counts=None if groups is None else count_by(counted, groups),
        **count_matches(counted),
        _sought=Taxonomy(sought, tags.hedges),
    )


def _read_column(clips: pd.DataFrame, name: str, taxonomy: Taxonomy) -> pd.Series:
    """The clips' column of that name, or else that tag."""
    if column := find_column(map(str, clips), name):
        return clips[column]
    tag = find_column(taxonomy.tags, name)
    if tag and "caption" in clips:
        searched = Taxonomy({tag: taxonomy.tags[tag]}, taxonomy.hedges)
        return pd.Series(count_mentions(caption_column_of(clips), searched)[:, 0] > 0, name=tag)
    if tag:
        raise InputError(
            f"The tag {tag} is read from captions, and these clips have none. Give their captions."
        )
    close = get_close_matches(name, [*map(str, clips), *taxonomy.tags], 1)
    raise InputError(
        f"There is no column or tag {name!r}. The columns are {some_of(clips.columns, 20)}. "
        + (f"Did you mean {close[0]}?" if close else "Join another with `metadata=`.")
    )


def _match_clauses(
    captions: pa.ChunkedArray,
    cities: pd.Series,
    is_candidate: Flags,
    clauses: list[Clause],
    taxonomy: Taxonomy,
) -> tuple[Flags, Floats]:
    """Each clause reads only the captions that passed those before it. `cities` is from `name_cities`."""
    rows, counts = np.arange(len(captions)), np.zeros((len(captions), len(clauses)), np.uint8)
    text, holds = captions, is_candidate
    for column, clause in enumerate(clauses):
        if not holds.all():
            rows, text = rows[holds], text.filter(holds)
        counts[rows, column] = cities.isin(list(clause.choices)).to_numpy()[rows]
        if worded := {name: tag for name, tag in clause.choices.items() if not name.startswith(CITY)}:
            mentions = count_mentions(text, Taxonomy(worded, taxonomy.hedges)).max(axis=1)
            counts[rows, column] = np.maximum(counts[rows, column], mentions)
        holds = (counts[rows, column] > 0) != clause.is_excluded
    is_match = np.bincount(rows[holds], minlength=len(captions)) > 0
    return is_match, score_bm25(counts, np.ones(len(clauses)), captions)


def _read_examples(
    source: TableSource, clips: pd.DataFrame, aliases: dict[str, str]
) -> tuple[Flags, pa.ChunkedArray]:
    """Which clips are examples, and the examples' captions: their own, or else the pool's."""
    where = describe(source, "examples")
    examples = read_table(source, "examples", [tuple(dict.fromkeys([*aliases, *aliases.values()]))])
    own_names = {
        find_column(map(str, examples), own): name for name, own in aliases.items() if name not in examples
    }
    examples = examples.rename(columns=own_names).filter(["clip_id", "caption"]).astype("str")
    if examples.empty:
        raise InputError(f"{where} has no clips. Give `like=` a row for each example.")
    examples = examples.reindex(columns=["clip_id", "caption"]).astype("str").drop_duplicates()
    examples["caption"] = examples["caption"].fillna(look_up(examples, clips, "caption"))
    text = caption_column_of(examples)
    if not (is_known := has_letters(text)).all():
        problem = f"{where} lists clips that have no caption here: {some_of(examples['clip_id'][~is_known])}."
        if not is_known.any():
            raise InputError(f"{problem} Check their ids, or give their captions in a caption column.")
        logger.warning(f"{problem} They are left out.")
    return is_in(clips["clip_id"], examples["clip_id"]).to_numpy(), text.filter(is_known)


def _list_clips(clips: pd.DataFrame, rows: Rows, relevance: Floats) -> pd.DataFrame:
    # Indexing a DataFrame, even by a mask, first copies each whole column of text. Its arrays do not.
    is_listed = np.bincount(rows, minlength=len(clips)) > 0
    table = pd.DataFrame({name: column.array[is_listed] for name, column in clips.items()}, copy=False)
    table = table.iloc[is_listed.cumsum()[rows] - 1].reset_index(drop=True)
    if stated_splits(clips).isin(HELD_OUT).any():
        table = mark_held_out(table, split_of_drives(clips).iloc[rows].set_axis(table.index))
    if RELEVANCE in table and list(table)[:2] != ["clip_id", RELEVANCE]:
        logger.info(f"The clips' own {RELEVANCE} column is kept as original_{RELEVANCE}.")
        table = table.rename(columns={RELEVANCE: f"original_{RELEVANCE}"})
    first = table[["clip_id"]].assign(**{RELEVANCE: relevance[rows].round(4)})
    return pd.concat([first, table.drop(columns=["clip_id", RELEVANCE], errors="ignore")], axis=1)
