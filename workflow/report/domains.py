"""What the report shows of a set of domains: cards, a sample for the map and the search, and cities."""

import base64
import io
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ...captioning.logs.reader import ClipReader
from ...captioning.video.frames import sample_frames
from ...captioning.video.sampling import Clip, Sampling
from ...clustering.captions import caption_text
from ...clustering.columns import has_column
from ...clustering.domains import Domains
from ...clustering.keywords.table import breakdown
from ...clustering.model.projection import caption_map
from ...common.errors import InputError, pluralise
from ...drives.dataset import Dataset
from ...drives.footage.recordings import FootageError
from ...drives.grouping import sample_each_group, shuffle_by_id
from .birds_eye import draw_from_above
from .charts import colour

logger = logging.getLogger(__name__)

_CLIPS_SHOWN, _LEAST_SHOWN_EACH = 6000, 30
_LONGEST_CAPTION = 2000
_MOST_CITIES = 12
_THUMBNAIL = Sampling(frames=1, size=320)


def domain_sections(domains: Domains, datasets: Sequence[Dataset] = ()) -> dict[str, Any]:
    """`datasets` hold the clips whose `source` is not a file in a known format."""
    cards = _cards(domains, ClipReader(datasets))
    return {
        "clips": len(domains.table),
        "unplaced": int(domains.table["domain"].isna().sum()),
        "settings": domains.settings,
        "stability": domains.stability,
        "cards": cards,
        "cities": _city_shares(domains),
        "data": {
            "domains": [{"name": c["domain"], "colour": c["colour"]} for c in cards],
            **_sample(domains),
        },
    }


def _cards(domains: Domains, reader: ClipReader) -> list[dict[str, Any]]:
    table = domains.table
    shown = table[
        table["clip_id"].isin([clip for profile in domains.profiles for clip in profile.example_clips])
    ]
    has_footage = {"source", "start_s", "end_s"} <= set(table)
    located = shown.dropna(subset=["source", "start_s", "end_s"]).to_dict("records") if has_footage else []
    located.sort(key=lambda clip: str(clip["source"]))
    pictures = {clip["clip_id"]: _thumbnail(clip, reader) for clip in located}
    if missing := list(pictures.values()).count(None):
        logger.info(f"No thumbnail for {pluralise(missing, 'clip')}, whose footage cannot be read from here.")
    return [
        {
            **vars(profile),
            "colour": colour(number),
            "examples": [
                {"clip_id": clip, "caption": caption, "picture": pictures.get(clip)}
                for clip, caption in zip(profile.example_clips, profile.examples, strict=True)
            ],
        }
        for number, profile in enumerate(domains.profiles)
    ]


def _thumbnail(clip: Clip, reader: ClipReader) -> str | None:
    """The clip's middle image, or else the view from above."""
    try:
        picture = Image.fromarray(sample_frames(clip, _THUMBNAIL).pixels[0])
    except (FootageError, InputError):
        try:
            logged = reader.read(clip)
            picture = draw_from_above(logged.frames, logged.road_map, _THUMBNAIL.size)
        except InputError:
            return None
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()


def _sample(domains: Domains) -> dict[str, Any]:
    """The clips that the map and the search cover: a fair sample, with some of even the smallest domain."""
    table = domains.table
    groups = pd.Index([profile.domain for profile in domains.profiles]).get_indexer(pd.Index(table["domain"]))
    order = shuffle_by_id(table)
    order = order[groups[order] >= 0]
    rows = pd.unique(
        np.concatenate([order[:_CLIPS_SHOWN], sample_each_group(groups, order, _LEAST_SHOWN_EACH)])
    )
    text = caption_text(table, rows) if "caption" in table else None
    plane = None if text is None else caption_map(text)
    return {
        "ids": table["clip_id"].iloc[rows].tolist(),
        "groups": groups[rows].tolist(),
        "captions": [""] * len(rows)
        if text is None
        else [str(c or "")[:_LONGEST_CAPTION] for c in text.to_pylist()],
        "points": [] if plane is None else plane.round(4).tolist(),
    }


def _city_shares(domains: Domains) -> dict[str, Any] | None:
    if not has_column(domains.table, "city"):
        return None
    counts = pd.DataFrame(breakdown(domains.table, "city")).fillna(0)
    counts = counts.loc[counts.sum(axis=1).sort_values(ascending=False).index]
    if len(counts) > _MOST_CITIES:
        others = counts.iloc[_MOST_CITIES - 1 :].sum().to_frame(f"{len(counts) - _MOST_CITIES + 1} others").T
        counts = pd.concat([counts.iloc[: _MOST_CITIES - 1], others])
    return {"names": counts.index.tolist(), "shares": (counts / counts.sum()).to_dict("list")}
