"""Sentence embeddings of captions, cached on disk, and embeddings that users bring."""

import hashlib
import logging
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import InputError, pluralise, some_of
from ...common.files import cache_folder
from ...common.keys import result_key
from ...tables.io import TableSource, describe, read_arrow, write_table
from ...tables.rows import vectors as read_vectors
from ..captions import NO_WORDS, caption_text, has_letters
from .tfidf import Floats, normalise

logger = logging.getLogger(__name__)

EmbeddingSource = Floats | TableSource
"""A matrix in the captions' order, or vectors by clip id."""
Progress = Callable[[int, int], None] | None

MPNET = "sentence-transformers/all-mpnet-base-v2"
_CAPTIONS_PER_FILE = 512
_LOOP = re.compile(r"(.{8,300}?)\1{2,}")


def load_embeddings(
    clips: pd.DataFrame, rows: int, given: EmbeddingSource | None, model: str | None, on_progress: Progress
) -> Floats | None:
    """(clips, dimensions): those given, else the model's with zeros for captions without words, else None."""
    if given is not None:
        return _read_embeddings(given, clips["clip_id"], rows)
    if model is None:
        return None
    usable = has_letters(caption_text(clips))
    if not usable.any():
        raise InputError(NO_WORDS)
    vectors = embed(clips["caption"][usable].tolist(), model, on_progress)
    embeddings = np.zeros((len(clips), vectors.shape[1]), np.float32)
    embeddings[usable] = vectors
    return embeddings


def embed(captions: Sequence[str], model: str, on_progress: Progress = None) -> Floats:
    """(captions, dimensions). Each distinct caption is embedded once, and an interrupted run resumes."""
    keys = pd.Index([hashlib.blake2b(text.encode(), digest_size=12).hexdigest() for text in captions])
    cache = cache_folder()
    folder = cache / "embeddings" / _model_key(model)
    wanted = pa.array(keys.unique())
    stored = (read_arrow(file, "cached embeddings") for file in sorted(folder.glob("*.parquet")))
    parts = [part.filter(pc.is_in(part["key"], wanted)) for part in stored]
    have = {key for part in parts for key in part["key"].to_pylist()}
    missing = {key: caption for key, caption in zip(keys, captions, strict=True) if key not in have}
    if missing:
        logger.info(f"Embedding {pluralise(len(missing), 'caption')} with {model}. The cache is {cache}.")
        encoder = _load(model)
        # Captions of like length need the least padding.
        waiting = sorted(missing, key=lambda key: len(missing[key]))
        for start in range(0, len(waiting), _CAPTIONS_PER_FILE):
            some = waiting[start : start + _CAPTIONS_PER_FILE]
            vectors = _encode(encoder, [missing[key] for key in some])
            parts.append(pa.table({"key": some, "embedding": pa.array(list(vectors))}))
            write_table(parts[-1], folder / f"{uuid.uuid4().hex}.parquet")
            if on_progress:
                on_progress(start + len(some), len(waiting))
    table = pa.concat_tables(parts, promote_options="permissive")
    rows = pc.index_in(pa.array(keys), table["key"].cast(wanted.type).combine_chunks())
    return _as_matrix(table, "embedding", "the cache")[np.asarray(rows)]


def _model_key(model: str) -> str:
    """A model in a folder can be retrained in place, so its files' times are part of its identity."""
    files = sorted(filter(Path.is_file, Path(model).rglob("*"))) if Path(model).is_dir() else []
    return result_key(("clustering/text/embeddings.py",), model, [file.stat().st_mtime_ns for file in files])


def _load(model: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        return SentenceTransformer(model)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the model {model}: {str(error).strip().splitlines()[0]} "
            "Give `model=` the name or folder of a sentence-transformers model."
        ) from error


def _encode(encoder: Any, captions: list[str]) -> Floats:
    """A caption that is longer than the model reads is the length-weighted mean of its parts."""
    parts = [(row, part) for row, caption in enumerate(captions) for part in _split_to_fit(encoder, caption)]
    vectors = encoder.encode([part for _, part in parts], normalize_embeddings=True, show_progress_bar=False)
    weights = np.array([[len(part)] for _, part in parts], np.float32)
    sums = np.zeros((len(captions), vectors.shape[1]), np.float32)
    np.add.at(sums, [row for row, _ in parts], vectors * weights)
    return normalise(sums)


def _split_to_fit(encoder: Any, caption: str) -> Iterator[str]:
    text = _LOOP.sub(r"\1", " ".join(caption.split()) + " ").strip()
    spans = encoder.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts = [start for start, _ in spans["offset_mapping"]]
    # Leave room for special tokens, and for a word that a cut splits differently.
    count = -(-len(starts) // (encoder.max_seq_length - 8))
    cuts = [0, *(starts[len(starts) * part // count] for part in range(1, count)), len(text)]
    yield from (text[cuts[part] : cuts[part + 1]] for part in range(len(cuts) - 1))


def _read_embeddings(source: EmbeddingSource, clip_ids: pd.Series, table_rows: int) -> Floats:
    """Unit vectors for `clip_ids`, whose index holds each clip's row in a captions table of `table_rows`."""
    where = describe(source, "embeddings")
    if isinstance(source, str | os.PathLike) and Path(source).suffix == ".npy":
        try:
            source = np.load(source)
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {where}: {error}. Give a .npy file of numbers.") from error
    elif isinstance(source, pd.DataFrame) and all(map(pd.api.types.is_float_dtype, source.dtypes)):
        # A column a dimension. With pandas' default index it is in the captions' order, and else by clip id.
        is_in_order = source.index.name is None and source.index.equals(pd.RangeIndex(len(source)))
        matrix = source.to_numpy(np.float32, na_value=np.nan)
        source = matrix if is_in_order else pd.Series(list(matrix), source.index)
    elif isinstance(source, list | tuple) and not any(isinstance(row, Mapping | str) for row in source):
        try:
            source = np.array(source, np.float32)
        except (ValueError, TypeError) as error:
            raise InputError(f"The rows of {where} must be equally long lists of numbers.") from error
    if isinstance(source, np.ndarray):
        if source.ndim != 2 or len(source) != table_rows or source.dtype.kind not in "fiu":
            raise InputError(
                f"{where} holds {source.dtype} of shape {source.shape}. "
                f"Give a row of numbers for each of the {table_rows:,} captions, in their order."
            )
        vectors = source[clip_ids.index.to_numpy()].astype(np.float32, copy=False)
    else:
        table = read_arrow(source, "embeddings", ["clip_id", ("embedding", "features")])
        rows = pc.index_in(pa.array(clip_ids), table["clip_id"].combine_chunks())
        if rows.null_count:
            absent = clip_ids[np.asarray(rows.is_null())]
            raise InputError(f"{where} has no row for the clips {some_of(absent)}. Embed every clip.")
        column = "embedding" if "embedding" in table.column_names else "features"
        vectors = _as_matrix(table.select(["clip_id", column]).take(rows), column, where)
    if not vectors.size or not np.isfinite(vectors).all():
        raise InputError(f"{where} has empty, NaN or infinite values. Embed those clips again.")
    return normalise(vectors)


def _as_matrix(table: pa.Table, column: str, where: str) -> Floats:
    return read_vectors(table.to_pandas(types_mapper=pd.ArrowDtype), column, where)
