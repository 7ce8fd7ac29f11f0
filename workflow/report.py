"""One self-contained HTML page about a set of domains."""

import base64
import io
import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment
from PIL import Image
from plotly.colors import qualitative
from plotly.offline import get_plotlyjs

from ..captioning.frames import sample_frames
from ..captioning.sampling import Clip, Sampling
from ..clustering.caption_map import caption_map
from ..clustering.captions import caption_text
from ..clustering.domains import Domains, as_domains
from ..clustering.geography import has_column
from ..clustering.keywords import breakdown
from ..drives.errors import InputError, counted
from ..drives.files import StrPath, replacing
from ..drives.footage import FootageError
from ..drives.sampling import sample_of_each, shuffled
from .outcome import Outcome
from .stages import result_of

logger = logging.getLogger(__name__)

_CLIPS_SHOWN, _LEAST_SHOWN_EACH = 6000, 30
_LONGEST_CAPTION = 2000
_MOST_CITIES = 12
_THUMBNAIL = Sampling(frames=1, size=320)
_COLOURS = [*qualitative.D3, *qualitative.Dark24]


def report(domains: Domains | StrPath, output: StrPath | None = None) -> Path:
    """Write the page and return its path: `report.html` in the given folder, unless `output` names a file.

    The folder is one that `cluster` wrote, or a run folder with `domains/` in it. The page needs no network.
    """
    folder = Path() if isinstance(domains, Domains) else Path(domains)
    result = None
    if not isinstance(domains, Domains) and (folder / "domains").is_dir():
        domains, result = folder / "domains", result_of(folder)
    path = Path(output) if output else folder / "report.html"
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"Cannot write the report to {path}. Name a file ending in .html.")
    domains = as_domains(domains)

    assets = Path(__file__).parent
    template = Environment(autoescape=True).from_string(
        assets.joinpath("report.html.jinja").read_text("utf-8")
    )
    cards, sample = _cards(domains), _sample(domains)
    page = template.render(
        clips=len(domains.table),
        unplaced=int(domains.table["domain"].isna().sum()),
        settings=domains.settings,
        stability=domains.stability,
        cards=cards,
        result=result,
        outcome=Outcome(**result["outcome"]) if result and result["outcome"] else None,
        cities=_city_shares(domains),
        data={"domains": [{"name": card["domain"], "colour": card["colour"]} for card in cards], **sample},
        style=assets.joinpath("report.css").read_text("utf-8"),
        scripts=[
            *([get_plotlyjs()] if sample["points"] else []),
            assets.joinpath("report.js").read_text("utf-8"),
        ],
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")
    return path


def _cards(domains: Domains) -> list[dict[str, Any]]:
    table = domains.table
    shown = table[
        table["clip_id"].isin([clip for profile in domains.profiles for clip in profile.example_clips])
    ]
    has_footage = {"source", "start_s", "end_s"} <= set(table)
    located = shown.dropna(subset=["source", "start_s", "end_s"]).to_dict("records") if has_footage else []
    pictures = {clip["clip_id"]: _thumbnail(clip) for clip in located}
    if missing := list(pictures.values()).count(None):
        logger.info(f"No thumbnail for {counted(missing, 'clip')}, whose footage cannot be read from here.")
    return [
        {
            **vars(profile),
            "colour": _COLOURS[number % len(_COLOURS)],
            "examples": [
                {"clip_id": clip, "caption": caption, "picture": pictures.get(clip)}
                for clip, caption in zip(profile.example_clips, profile.examples, strict=True)
            ],
        }
        for number, profile in enumerate(domains.profiles)
    ]


def _thumbnail(clip: Clip) -> str | None:
    try:
        pixels = sample_frames(clip, _THUMBNAIL).pixels[0]
    except (FootageError, InputError):
        return None
    jpeg = io.BytesIO()
    Image.fromarray(pixels).save(jpeg, "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()


def _sample(domains: Domains) -> dict[str, Any]:
    """The clips that the map and the search cover: a fair sample, with some of even the smallest domain."""
    table = domains.table
    groups = pd.Index([profile.domain for profile in domains.profiles]).get_indexer(pd.Index(table["domain"]))
    order = shuffled(table)
    order = order[groups[order] >= 0]
    rows = pd.unique(np.concatenate([order[:_CLIPS_SHOWN], sample_of_each(groups, order, _LEAST_SHOWN_EACH)]))
    text = caption_text(table, rows) if "caption" in table else None
    plane = None if text is None else caption_map(text)
    return {
        "ids": table["clip_id"].iloc[rows].tolist(),
        "groups": groups[rows].tolist(),
        "captions": [""] * len(rows)
        if text is None
        else [(c or "")[:_LONGEST_CAPTION] for c in text.to_pylist()],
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
