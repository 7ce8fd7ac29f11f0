"""The table of clips as `cluster` and `assign` read it, and as they return it with a domain for each clip."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..common.errors import pluralise, some_of
from ..common.refusals import REFUSAL_HINT, is_error, is_refusal
from ..drives.domain_table import NEAR_DUPLICATE_GROUP
from ..drives.grouping import Rows
from ..drives.held_out import HELD_OUT, stated_splits
from ..drives.metadata import join_metadata
from ..tables.cells import as_text, column_of
from ..tables.io import TableSource, describe, read_table
from ..tables.rows import deduplicate

logger = logging.getLogger(__name__)

# Searching whole captions would double the time of reading them, and refusals are short.
_LONGEST_REFUSAL_BYTES = 300

NO_WORDS = (
    "The captions have no usable words: they are empty, or hold only numbers, common words and words "
    "that hardly recur. Check `caption_column=`, or caption the clips again."
)


def read_captions(
    source: TableSource, aliases: dict[str, str], metadata: TableSource | None, *, needs_text: bool
) -> tuple[pd.DataFrame, int]:
    """One row a clip, indexed by its row in the source, and the number of rows there."""
    where = describe(source, "captions")
    table = read_table(source, "captions", ["clip_id", "caption"] if needs_text else ["clip_id"], aliases)
    if "caption" in table:
        text = as_text(column_of(table["caption"]), "caption", where)
        table["caption"] = pa.table([text], ["caption"]).to_pandas()["caption"]
    clips = deduplicate(table, "clip_id", ["caption"] if "caption" in table else [], where)
    return join_metadata(clips, metadata), len(table)


def blank_refusals(clips: pd.DataFrame) -> pd.DataFrame:
    """With no caption where a model's refusal or a server's error was stored, which would form a domain."""
    text: Any = caption_column_of(clips)
    short = text.filter(pc.less_equal(pc.binary_length(text), pa.scalar(_LONGEST_REFUSAL_BYTES)))
    suspects = short.filter(pc.match_substring_regex(short, REFUSAL_HINT)).unique().to_pylist()
    refusals = [each for each in suspects if is_refusal(each) or is_error(each)]
    return clips.assign(caption=clips["caption"].mask(clips["caption"].isin(refusals))) if refusals else clips


def caption_column_of(clips: pd.DataFrame) -> pa.ChunkedArray:
    """The captions, without a copy."""
    return pa.table([pa.array(clips["caption"], pa.large_string())], ["caption"])["caption"]


def caption_text(clips: pd.DataFrame, rows: Rows | slice = slice(None)) -> pa.Array:
    """The captions at these positions, as one contiguous array."""
    text, order = _filter_captions(clips, rows)
    return text.combine_chunks() if order is None else text.combine_chunks().take(order)


def group_equal_captions(clips: pd.DataFrame, rows: Rows) -> NDArray[np.int64]:
    """For these positions, a number that equal captions share, or 0 where a caption has no letters."""
    text, order = _filter_captions(clips, rows)
    numbers = np.asarray(pc.rank(text, tiebreaker="dense"), np.int64) * has_letters(text)
    return numbers if order is None else numbers[order]


def _filter_captions(clips: pd.DataFrame, rows: Rows | slice) -> tuple[pa.ChunkedArray, Rows | None]:
    """These captions in table order, and the positions that restore the order of `rows`, if it is another.

    Arrow's `take` would first copy the whole column into one chunk, which `filter` does not.
    """
    text = caption_column_of(clips)
    if isinstance(rows, slice):
        return text[rows], None
    is_wanted = np.bincount(rows, minlength=len(clips)) > 0
    is_in_order = (np.diff(rows) > 0).all()
    return text.filter(is_wanted), None if is_in_order else is_wanted.cumsum()[rows] - 1


def has_letters(captions: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return np.asarray(pc.fill_null(pc.match_substring_regex(captions, r"\pL"), pa.scalar(False)))


def mark_held_out(clips: pd.DataFrame, of_drive: pd.Series) -> pd.DataFrame:
    """The clips, each with its drive's `split` if that is held out and the clip does not say so itself.

    `of_drive` is from `split_of_drives`. Rows that leave their table need this, since it may be another row
    or column that holds out their drive.
    """
    is_unmarked = of_drive.isin(HELD_OUT) & ~stated_splits(clips).isin(HELD_OUT)
    if not is_unmarked.any():
        return clips
    return clips.assign(split=of_drive.where(is_unmarked, clips.get("split", of_drive)))


def label_clips(clips: pd.DataFrame, predicted: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """`clip_id`, `domain` and the rest of what a model's `predict` gave, then the clips' own columns."""
    domain = pd.array(list(names), "str").take(predicted["cluster"].to_numpy(), allow_fill=True)
    is_clustered_before = {"novelty", NEAR_DUPLICATE_GROUP, "original_domain"} & set(clips)
    if "domain" in clips and not is_clustered_before:
        logger.info("The clips' own domain column is kept as original_domain.")
        clips = clips.rename(columns={"domain": "original_domain"})
    own = clips.drop(columns=["clip_id", "domain", "novelty", NEAR_DUPLICATE_GROUP], errors="ignore")
    columns = [clips[["clip_id"]].assign(domain=domain), predicted.drop(columns="cluster"), own]
    table = pd.concat(columns, axis=1).reset_index(drop=True)
    if len(unplaced := np.flatnonzero(domain.isna())):
        logger.warning(
            f"No domain for {pluralise(len(unplaced), 'clip')} whose caption is empty, is a refusal "
            f"or an error, or has no usable word: {some_of(table['clip_id'].iloc[unplaced])}. "
            "They stay in the table, and are never picked."
        )
    return table
