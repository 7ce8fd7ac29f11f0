"""A captions table on disk, its journal, and which of its captions a job may keep."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..common.documents import parse_json
from ..common.errors import InputError, pluralise, some_of
from ..common.refusals import REFUSAL_HINT
from ..common.replies import WRAPPER_HINT
from ..drives.footage.ids import change_root
from ..drives.footage.outdated import is_same_footage, is_superseded
from ..drives.footage.trips import assign_trips
from ..drives.grouping import recording_names
from ..tables.io import check_table_path, read_table, write_table
from ..tables.rows import is_in
from .answers import Answer, BadAnswerError, read_caption
from .backends.logs_captioner import LOGS, is_from_logs, uses_logs
from .backends.registry import captioner_for, resolve_backend
from .config import CaptionConfig
from .questions import with_answer_types

logger = logging.getLogger(__name__)

Row = dict[Any, Any]

_JOURNAL_FORMAT = 1
_NUMBERS = ("frames_sent", "input_tokens")

RESULT_COLUMNS = ["caption", "frames_sent", "input_tokens", "captioned_at", "weights"]
"""The columns that a caption adds to its clip's."""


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
        if rows := self._read_journal():
            parts.append(read_table(pd.DataFrame(rows), "journal"))
        if all(part.empty for part in parts):
            return None
        parts = [with_answer_types(part, self.path) for part in parts]
        return pd.concat(parts).drop_duplicates("clip_id", keep="last", ignore_index=True)

    def _read_journal(self) -> list[Row]:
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
        if settings != self._settings:
            rows = [{"format_version": _JOURNAL_FORMAT, "settings": settings}, *rows]
        with _explain_write_errors(self._journal), self._journal.open("a", encoding="utf-8") as journal:
            journal.write("".join(f"\n{json.dumps(row, default=_to_json)}" for row in rows))
            journal.flush()
            os.fsync(journal.fileno())
        self._settings = settings

    def save(self, captions: pd.DataFrame) -> None:
        """The table replaces the journal. An empty one is not written."""
        if len(captions):
            with _explain_write_errors(self.path):
                write_table(captions, self.path)
        self._journal.unlink(missing_ok=True)
        self._settings = None

    def save_failures(self, failed: Mapping[str, str]) -> None:
        if failed:
            write_table(pd.DataFrame(failed.items(), columns=["failed", "reason"]), failures_of(self.path))
        else:
            failures_of(self.path).unlink(missing_ok=True)


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            f"Cannot write {path}: {error.strerror or error}. "
            "The captions saved so far are safe. Fix that, and the same command continues the job."
        ) from error


def _to_json(value: Any) -> Any:
    if value is pd.NA or value is pd.NaT:
        return None
    return value.tolist() if hasattr(value, "tolist") else str(value)


def stored_settings(config: CaptionConfig) -> dict[str, str]:
    """The options that shape a caption, as its row stores them."""
    if config.backend == LOGS:
        return dict.fromkeys(SETTING_COLUMNS, "unused") | {"model": LOGS}
    return {
        "model": config.model,
        "prompt": config.prompt,
        "media": "video" if config.as_video else "images",
        "frames": str(config.sampling.frames),
        "max_pixels": str(config.max_pixels or "unset"),
        "frame_size": str(config.frame_size),
        "all_frames": "on" if config.all_frames else "off",
        "max_tokens": str(config.max_tokens),
    }


SETTING_COLUMNS = tuple(stored_settings(CaptionConfig(media="images")))


def resume_options(config: CaptionConfig, earlier: pd.DataFrame | None) -> CaptionConfig:
    """Take from the earlier captions the options that the back end resumes."""
    names = captioner_for(config).resumed_options(config)
    if earlier is None or not names <= set(earlier) or is_from_logs(earlier):
        return config
    return config.with_defaults(**{name: str(earlier[name].iloc[0]) for name in names})


def has_other_settings(earlier: pd.DataFrame, config: CaptionConfig) -> bool:
    if uses_logs(config, earlier, has_images=lambda: True):
        return not is_from_logs(earlier)
    wanted = stored_settings(resume_options(resolve_backend(config), earlier))
    return any(_differing_values(earlier, name, value) for name, value in wanted.items() if name in earlier)


def _differing_values(earlier: pd.DataFrame, name: str, value: str) -> list[object]:
    return [other for other in earlier[name].unique() if str(other).split() != value.split()]


def check_settings(earlier: pd.DataFrame | None, config: CaptionConfig, where: object) -> None:
    if earlier is None:
        return
    for name, value in stored_settings(config).items():
        if name not in earlier:
            raise InputError(f"{where} holds captions that `caption` did not write. Choose a new output.")
        if others := _differing_values(earlier, name, value):
            raise InputError(
                f"{where} was captioned with `{name}=` {str(others[0])!r}, "
                f"and this run would use {value!r}. "
                "Such captions do not cluster together. Use the same setting, or a new output."
            )
    # Only a warning, as the same weights may have moved to another folder.
    if config.weights and "weights" in earlier and config.weights not in earlier["weights"].unique():
        before = some_of(earlier["weights"].unique())
        logger.warning(
            f"The server's {config.model} is now {config.weights}, and was {before}. If that is another "
            "model, stop and use a new output. The column `weights` tells the captions apart."
        )


def reusable_captions(
    earlier: pd.DataFrame, clips: pd.DataFrame, whole_files: bool, regroup: bool
) -> pd.DataFrame:
    """Earlier captions whose footage is unchanged, with today's paths, drives and metadata.

    With `whole_files`, `clips` has every clip of its files, so other captions of those files are outdated.
    """
    others = earlier[~is_in(earlier["clip_id"], clips["clip_id"])]
    if whole_files:
        others = others[~is_superseded(others, clips)]
    if whole_files and "root" in others and "root" in clips and clips["root"].notna().any():
        others = _update_other_files(others, clips.dropna(subset="root"), regroup)
    earlier, listed = earlier.set_index("clip_id"), clips.set_index("clip_id")
    both = earlier.index.intersection(listed.index)
    unchanged = both[is_same_footage(earlier.loc[both], listed.loc[both]).to_numpy()]
    if outdated := len(earlier) - len(unchanged) - len(others):
        logger.warning(f"The footage of {pluralise(outdated, 'clip')} has changed, or was misread before.")
    # An empty `duplicate_of` is a value too: the clip may have become the first of its views.
    own = earlier.drop(columns=listed.columns.intersection(["duplicate_of"]), errors="ignore")
    refreshed = listed.loc[unchanged].combine_first(own.loc[unchanged])
    return pd.concat([others.set_index("clip_id"), refreshed]).rename_axis("clip_id").reset_index()


def check_stored_captions(kept: pd.DataFrame, prompt: str) -> tuple[pd.DataFrame, pd.Series]:
    """The rows with any thinking stripped, and the ids of those whose caption would be rejected today."""
    captions: Any = kept["caption"].astype("str").fillna("")
    # RE2 passes over the plain captions many times as fast as Python would.
    hint = rf"{REFUSAL_HINT}|{WRAPPER_HINT}|\A[^\pL\pN]*\z"
    suspects = pc.match_substring_regex(pa.array(captions), hint).to_numpy(zero_copy_only=False).nonzero()[0]
    stripped, rejected = {}, []
    for position, stored in zip(suspects, captions.iloc[suspects], strict=True):
        try:
            if (caption := read_caption(Answer(stored), prompt)).split() != stored.split():
                stripped[position] = caption
        except BadAnswerError:
            rejected.append(position)
    if stripped:
        logger.info(f"Stripped thinking or markup from {pluralise(len(stripped), 'earlier caption')}.")
        captions.iloc[list(stripped)] = list(stripped.values())
        kept = kept.assign(caption=captions)
    return kept, kept["clip_id"].iloc[rejected]


def _update_other_files(others: pd.DataFrame, listed: pd.DataFrame, regroup: bool) -> pd.DataFrame:
    """The captions of files that this job was not given. New files may have joined their drives."""
    footage = others.dropna(subset="root")
    footage = footage[~is_in(recording_names(footage), recording_names(listed))]
    footage = change_root(footage, Path(listed["root"].iloc[0]))
    if regroup and len(footage):
        footage = assign_trips(footage, pd.concat([footage, listed]))
    return pd.concat([others[others["root"].isna()], footage])
