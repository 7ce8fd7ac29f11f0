"""Which earlier captions a job may keep."""

import logging
from pathlib import Path

import pandas as pd

from ..drives.clip_root import rerooted
from ..drives.errors import InputError, counted
from .backends import Settings

logger = logging.getLogger(__name__)

_SAME_FOOTAGE = ("fingerprint", "start_s", "end_s", "fps")


def recorded(settings: Settings) -> dict[str, str]:
    """The settings that shape a caption, as its row stores them."""
    sampling = {"frames": str(settings.sampling.frames), "frame_size": str(settings.sampling.size)}
    return {"model": settings.model, "prompt": settings.prompt, **sampling}


def refuse_other_settings(earlier: pd.DataFrame, settings: Settings, where: str) -> None:
    for name, value in recorded(settings).items():
        if name not in earlier:
            raise InputError(f"{where} holds captions that `caption` did not write. Choose a new output.")
        if len(others := earlier[name][earlier[name].astype(str) != value]):
            raise InputError(
                f"{where} was captioned with --{name.replace('_', '-')} {others.iloc[0]!r}, "
                f"and this run would use {value!r}. "
                "Such captions do not cluster together. Use the same setting, or a new output."
            )


def still_true(earlier: pd.DataFrame, clips: pd.DataFrame) -> pd.DataFrame:
    """Earlier captions whose footage is unchanged, with today's paths and metadata."""
    earlier, listed = earlier.set_index("clip_id"), clips.set_index("clip_id")
    both = earlier.index.intersection(listed.index)
    compared = [name for name in _SAME_FOOTAGE if name in earlier and name in listed]
    before, now = earlier.loc[both, compared], listed.loc[both, compared]
    unchanged = both[((before == now) | (before.isna() & now.isna())).all(axis=1).to_numpy()]

    others = earlier.drop(both)
    if "root" in others and "root" in listed and listed["root"].notna().any():
        root = Path(listed["root"].dropna().iloc[0])
        others = others[~(others["drive_id"].isin(listed["drive_id"]) & others["root"].notna())]
        others = rerooted(others, root)
    if outdated := len(earlier) - len(unchanged) - len(others):
        logger.warning(f"The footage of {counted(outdated, 'clip')} has changed since it was captioned.")
    refreshed = listed.loc[unchanged].combine_first(earlier.loc[unchanged])
    return pd.concat([others, refreshed]).rename_axis("clip_id").reset_index()
