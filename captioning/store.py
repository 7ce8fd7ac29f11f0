"""A captions table on disk, its journal, and which of its captions a job may keep."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.documents import parse_json
from ..common.errors import InputError, counted, some_of
from ..drives.footage.ids import rerooted
from ..drives.footage.trips import with_trips
from ..drives.links import recordings
from ..tables.io import check_table_path, read_table, write_table
from ..tables.rows import among
from .config import Settings

logger = logging.getLogger(__name__)

Row = dict[Any, Any]

_JOURNAL_FORMAT = 1
_NUMBERS = ("drive_s", "frames_sent", "input_tokens")

RECORDED = ("model", "prompt", "media", "frames", "max_pixels", "frame_size", "all_frames", "max_tokens")
"""The columns of `recorded`."""

_SAME_FOOTAGE = ("fingerprint", "start_s", "end_s", "fps")


def failures_of(output: Path) -> Path:
    """Where the last run on `output` listed what failed."""
    return output.with_name(f"{output.name}.failed.csv")


class CaptionStore:
    """The journal is JSON Lines: for each run a line with the format and settings, then one a caption."""

    def __init__(self, path: Path) -> None:
        check_table_path(path)
        self.path = path
        self._journal = path.with_name(f"{path.name}.journal")
        self._settings: Mapping[str, str] | None = None

    def load(self) -> pd.DataFrame | None:
        """Every caption so far, those of an interrupted job included."""
        parts = []
        if self.path.exists() and self.path.stat().st_size:
            table = read_table(self.path, "earlier captions")
            if not {"clip_id", "caption"} <= set(table):
                raise InputError(f"{self.path} holds no captions, and would be lost. Choose another output.")
            # CSV gives these back as text.
            numbers = {name: pd.to_numeric(table[name], "coerce") for name in _NUMBERS if name in table}
            parts.append(table.assign(**numbers))
        if rows := self._journal_rows():
            parts.append(read_table(pd.DataFrame(rows), "journal"))
        captions = (
            pd.concat(parts).drop_duplicates("clip_id", keep="last", ignore_index=True) if parts else None
        )
        return None if captions is None or captions.empty else captions

    def _journal_rows(self) -> list[Row]:
        rows: list[Row] = []
        settings = None
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else []:
            try:
                fields = parse_json(line)
            except ValueError:
                continue  # A kill or a full disk can leave half a line. That clip is captioned again.
            if isinstance(fields, dict) and "caption" not in fields:
                settings = fields.get("settings") if fields.get("format_version") == _JOURNAL_FORMAT else None
            if settings is None:
                raise InputError(
                    f"{self._journal} is not in this drivemosaic's format. Upgrade, or move it away."
                )
            if isinstance(fields, dict) and "caption" in fields:
                rows.append(fields | settings)
        return rows

    def append(self, rows: Sequence[Row], settings: Mapping[str, str]) -> None:
        header = (
            [] if settings == self._settings else [{"format_version": _JOURNAL_FORMAT, "settings": settings}]
        )
        try:
            with self._journal.open("a", encoding="utf-8") as journal:
                journal.write("".join(f"\n{json.dumps(line, default=_plain)}" for line in [*header, *rows]))
                journal.flush()
                os.fsync(journal.fileno())
        except OSError as error:
            raise self._unwritable(self._journal, error) from error
        self._settings = settings

    def save(self, captions: pd.DataFrame) -> None:
        try:
            write_table(captions, self.path)
        except OSError as error:
            raise self._unwritable(self.path, error) from error
        self._journal.unlink(missing_ok=True)
        self._settings = None

    def save_failures(self, failed: Mapping[str, str]) -> None:
        if failed:
            write_table(pd.DataFrame(failed.items(), columns=["failed", "reason"]), failures_of(self.path))
        else:
            failures_of(self.path).unlink(missing_ok=True)

    @staticmethod
    def _unwritable(path: Path, error: OSError) -> OSError:
        return OSError(
            f"Cannot write {path}: {error.strerror or error}. "
            "The captions saved so far are safe. Mend that, and the same command continues the job."
        )


def _plain(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)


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
                f"{where} was captioned with `{name}=` {str(others[0])!r}, "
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
