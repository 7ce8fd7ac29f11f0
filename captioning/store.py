"""A captions table on disk, and the journal that keeps each new caption until the table is rewritten."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..drives.documents import parse_json
from ..drives.errors import InputError
from ..drives.tables import check_table_path, read_table, write_table

Row = dict[Any, Any]

_JOURNAL_FORMAT = 1
_NUMBERS = ("drive_s", "frames_sent", "input_tokens")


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
