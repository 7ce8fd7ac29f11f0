"""The data of the page's map, search and list: the picks by rank, then a sample of the other clips."""

import base64
import csv
import gzip
import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...clustering.captions import caption_text, mark_held_out
from ...clustering.model.projection import map_captions
from ...clustering.search.index import build_index
from ...clustering.text.lexicon import NO, NOT, SPELLED_OUT, WITHOUT, plural_of, role_of, singulars_of
from ...clustering.text.tokens import unwrap_captions
from ...drives.grouping import DRIVE_COLUMNS, Rows, sample_each_group, shuffle_by_id
from ...drives.held_out import split_of_drives
from ...tables.formats.csv_writer import write_delimited

_CLIPS_SHOWN, _LEAST_SHOWN_EACH = 6000, 30
_RARE_SHARE = 0.05
_NO_DOMAIN = {"name": "(no domain)", "colour": "#8a909c"}
# Enough for other commands to find a clip's footage, and to refuse it if it is held out.
_DOWNLOADED = [*DRIVE_COLUMNS, "end_s", "source", "fps", "log_name", "data_split", "split"]


def build_explorer(clips: pd.DataFrame, picks: pd.DataFrame, colours: Mapping[str, str]) -> dict[str, Any]:
    """`picks` has the `row` in `clips`, the `rank` and the `why` of each. `colours` names the domains.

    Returns `data` as plain values, the long parts `packed` as gzipped JSON in base64, and the `picks` that
    the page holds, with any rare tag added to `why`.
    """
    groups = pd.Index(list(colours)).get_indexer(pd.Index(clips["domain"]))
    groups[groups < 0] = len(colours)
    domains = [*({"name": name, "colour": colour} for name, colour in colours.items()), _NO_DOMAIN]
    order = shuffle_by_id(clips)
    drawn = order[:_CLIPS_SHOWN]
    # Even the smallest domain has some clips on the page.
    sample = np.union1d(drawn, sample_each_group(groups, order, _LEAST_SHOWN_EACH))
    listed = picks[(picks.index < _CLIPS_SHOWN) | picks["row"].isin(sample)].reset_index(drop=True)
    rows = pd.unique(np.concatenate([listed["row"].to_numpy(np.intp), sample]))
    shown = clips.filter(["domain", *_DOWNLOADED]).iloc[rows].reset_index(drop=True)
    text = caption_text(clips, rows) if "caption" in clips else pa.nulls(len(rows), pa.large_string())
    text = unwrap_captions(pc.fill_null(text, pa.scalar("", text.type)))
    index = build_index(text, clips.reindex(columns=["city"])["city"], rows)
    splits = split_of_drives(clips).iloc[rows].reset_index(drop=True)
    shown = mark_held_out(shown, splits)
    is_drawn = np.isin(rows, drawn)
    listed["why"] = listed["why"].astype("str") + _note_rare_tags(index["tags"], is_drawn)[: len(listed)]
    data = {
        "ids": shown["clip_id"].tolist(),
        "domains": [own | {"size": int(n)} for own, n in zip(domains, np.bincount(groups), strict=False)],
        "total": len(clips),
        "picked": len(picks),
    }
    packed = {
        "captions": text.to_pylist(),
        "groups": groups[rows].tolist(),
        "is_drawn": is_drawn.tolist(),
        "splits": splits.mask(splits == "pool").fillna("").tolist(),
        "picks": listed[["rank", "why"]].to_dict("records"),
        "points": _place_on_map(text, shuffle_by_id(shown)) if "caption" in clips else [],
        "index": _complete_index(index),
        "table": _write_cells(shown, listed["rank"]),
    }
    compressed = gzip.compress(json.dumps(packed, separators=(",", ":")).encode(), 4, mtime=0)
    encoded = base64.b64encode(compressed).decode()
    return {"data": data, "packed": encoded, "has_map": bool(packed["points"]), "picks": listed}


def _place_on_map(text: pa.Array, shuffle: Rows) -> list[list[float]]:
    plane = map_captions(text.take(shuffle))
    return [] if plane is None else plane[np.argsort(shuffle)].astype(float).round(4).tolist()


def _complete_index(index: dict[str, Any]) -> dict[str, Any]:
    """For the page, a city is one more tag."""
    words = {word.lstrip("!") for word in set(" ".join(index["text"]).split())}
    forms = {form for word in words for form in (word, plural_of(word), *singulars_of(word))}
    tags = index["tags"] | index.pop("cities")
    return index | {
        "tags": [{"name": name, **tag} for name, tag in tags.items()],
        "spelled_out": SPELLED_OUT,
        "negative_words": sorted(word for word in forms if role_of(word) & (NO | NOT | WITHOUT)),
    }


def _note_rare_tags(tags: Mapping[str, Any], is_drawn: NDArray[np.bool_]) -> pd.Series:
    """For each clip, a sentence on its rarest tag, if that is rare among the clips drawn at random."""
    notes = np.full(len(is_drawn), "", object)
    shares = {name: is_drawn[tag["rows"]].sum() / is_drawn.sum() for name, tag in tags.items()}
    for name, share in sorted(shares.items(), key=lambda each: -each[1]):
        if share <= _RARE_SHARE:
            notes[tags[name]["rows"]] = (
                f" It has a rare tag: {name.replace('_', ' ')}, in {share:.1%} of clips."
            )
    return pd.Series(notes, dtype="str")


def _write_cells(shown: pd.DataFrame, ranks: pd.Series) -> list[list[str]]:
    """The header and the rows of the table to download, as our CSV files hold them."""
    table = shown[["clip_id", "domain"]].assign(**({"rank": ranks.astype("Int64")} if len(ranks) else {}))
    table = table.join(shown.drop(columns=["clip_id", "domain"]))
    stream = pa.BufferOutputStream()
    write_delimited(pa.Table.from_pandas(table, preserve_index=False), stream, ",")
    return list(csv.reader(io.StringIO(stream.getvalue().to_pybytes().decode(), newline="")))
