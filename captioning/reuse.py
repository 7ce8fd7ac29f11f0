"""Which earlier captions a job may keep."""

import logging
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ..drives.clip_root import rerooted
from ..drives.errors import InputError, counted, some_of
from ..drives.links import recordings
from ..drives.rows import among
from ..drives.trips import with_trips
from .settings import Settings

logger = logging.getLogger(__name__)

RECORDED = ("model", "prompt", "media", "frames", "max_pixels", "frame_size", "all_frames", "max_tokens")
"""The columns of `recorded`."""

_SAME_FOOTAGE = ("fingerprint", "start_s", "end_s", "fps")


def recorded(settings: Settings) -> dict[str, str]:
    """The settings that shape a caption, as its row stores them."""
    return {
        "model": settings.model,
        "prompt": settings.prompt,
        "media": "video" if settings.as_video else "images",
        "frames": str(settings.sampling.frames),
        "max_pixels": str(settings.max_pixels or "unset"),
        "frame_size": str(settings.frame_size),
        "all_frames": "on" if settings.all_frames else "off",
        "max_tokens": str(settings.max_tokens),
    }


def as_before(settings: Settings, earlier: pd.DataFrame | None) -> Settings:
    """What only a server could tell is taken from the earlier captions, so a finished job needs no server."""
    if earlier is None or settings.backend != "server" or not {"model", "media"} <= set(earlier):
        return settings
    model, media = (str(earlier[name].iloc[0]) for name in ("model", "media"))
    return replace(settings, model=settings.model or model, media=settings.media or media)


def has_other_settings(earlier: pd.DataFrame, settings: Settings) -> bool:
    wanted = recorded(as_before(settings, earlier))
    return any(_other_values(earlier, name, value) for name, value in wanted.items() if name in earlier)


def _other_values(earlier: pd.DataFrame, name: str, value: str) -> list[object]:
    return [other for other in earlier[name].unique() if str(other).split() != value.split()]


def refuse_other_settings(earlier: pd.DataFrame | None, settings: Settings, where: object) -> None:
    if earlier is None:
        return
    for name, value in recorded(settings).items():
        if name not in earlier:
            raise InputError(f"{where} holds captions that `caption` did not write. Choose a new output.")
        if others := _other_values(earlier, name, value):
            raise InputError(
                f"{where} was captioned with --{name.replace('_', '-')} {str(others[0])!r}, "
                f"and this run would use {value!r}. "
                "Such captions do not cluster together. Use the same setting, or a new output."
            )
    # Only a warning, as the same weights may have moved to another folder.
    if settings.weights and "weights" in earlier and settings.weights not in earlier["weights"].unique():
        before = some_of(earlier["weights"].unique())
        logger.warning(
            f"The server's {settings.model} is now {settings.weights}, and was {before}. If that is another "
            "model, stop and use a new output. The column `weights` tells the captions apart."
        )


def still_true(earlier: pd.DataFrame, clips: pd.DataFrame, regroup: bool) -> pd.DataFrame:
    """Earlier captions whose footage is unchanged, with today's paths, drives and metadata."""
    others = _not_listed(earlier, clips, regroup)
    earlier, listed = earlier.set_index("clip_id"), clips.set_index("clip_id")
    both = earlier.index.intersection(listed.index)
    compared = [name for name in _SAME_FOOTAGE if name in earlier and name in listed]
    before, now = earlier.loc[both, compared], listed.loc[both, compared]
    unchanged = both[((before == now) | (before.isna() & now.isna())).all(axis=1).to_numpy()]
    if outdated := len(earlier) - len(unchanged) - len(others):
        logger.warning(f"The footage of {counted(outdated, 'clip')} has changed since it was captioned.")
    refreshed = listed.loc[unchanged].combine_first(earlier.loc[unchanged])
    return pd.concat([others.set_index("clip_id"), refreshed]).rename_axis("clip_id").reset_index()


def _not_listed(earlier: pd.DataFrame, clips: pd.DataFrame, regroup: bool) -> pd.DataFrame:
    """The captions of files that this job was not given. New files may have joined their drives."""
    others = earlier[~among(earlier["clip_id"], clips["clip_id"])]
    if "root" not in others or "root" not in clips or clips["root"].isna().all():
        return others
    listed = clips.dropna(subset="root")
    footage = others.dropna(subset="root")
    footage = rerooted(footage[~among(recordings(footage), recordings(listed))], Path(listed["root"].iloc[0]))
    if regroup and len(footage):
        footage = with_trips(footage, pd.concat([footage, listed]))
    return pd.concat([others[others["root"].isna()], footage])
