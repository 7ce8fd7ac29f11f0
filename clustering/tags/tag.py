"""`tag`: a true-or-false column for each driving condition, read from the captions."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ...common.cores import usable_cores
from ...common.errors import pluralise, some_of
from ...tables.io import TableSource
from ..captions import caption_column_of, has_letters, read_captions
from ..text.terms import parse_captions
from .matching import TagMatcher
from .taxonomy import TaxonomySource, load_taxonomy

logger = logging.getLogger(__name__)

_BYTES_PER_BATCH = 16 << 20
_MOST_THREADS = 8


def tag(
    captions: TableSource,
    *,
    taxonomy: TaxonomySource = None,
    id_column: str = "clip_id",
    caption_column: str = "caption",
) -> pd.DataFrame:
    """The captions' table, with a true-or-false column for each tag, such as `night` or `cyclist`.

    A tag is true where the caption says so. What it negates or only imagines does not count. `taxonomy` is a
    YAML, JSON or TOML file, or a mapping such as `{"tractor": ["farm vehicle"]}`. It adds to the built-in
    tags, or replaces them if it has `replace: true`. A column of the input that has a tag's name but other
    values is kept as `original_<name>`.
    """
    tags = load_taxonomy(taxonomy)
    clips, _ = read_captions(
        captions, {"clip_id": id_column, "caption": caption_column}, None, needs_text=True
    )
    clips, text, matcher = clips.reset_index(drop=True), caption_column_of(clips), TagMatcher(tags)
    if len(empty := np.flatnonzero(~has_letters(text))):
        logger.warning(
            f"Every tag is false for {pluralise(len(empty), 'clip')} whose caption is empty: "
            f"{some_of(clips['clip_id'].iloc[empty])}."
        )
    flags = map_batches(lambda batch: matcher.match(parse_captions(batch)), text)
    return _add_columns(clips, pd.DataFrame(flags, columns=list(tags.tags)))


def map_batches(function: Callable[[pa.Array], NDArray[Any]], text: pa.ChunkedArray) -> NDArray[Any]:
    """Join a function's rows for batches of captions, which bound the memory and run on all cores."""
    size = max(1, len(text) * _BYTES_PER_BATCH // max(text.nbytes, 1))

    def read_batch(start: int) -> NDArray[Any]:
        batch = text.slice(start, size)
        return function(batch.chunk(0) if batch.num_chunks == 1 else batch.combine_chunks())

    with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as threads:
        return np.concatenate(list(threads.map(read_batch, range(0, max(len(text), 1), size))))


def _add_columns(clips: pd.DataFrame, tags: pd.DataFrame) -> pd.DataFrame:
    for name in clips.columns.intersection(tags.columns):
        if clips[name].equals(tags[name]):
            clips = clips.drop(columns=name)
            continue
        kept = f"original_{name}"
        while kept in clips or kept in tags:
            kept = f"original_{kept}"
        logger.info(f"The clips' own {name} column is kept as {kept}.")
        clips = clips.rename(columns={name: kept})
    return pd.concat([clips, tags], axis=1)
