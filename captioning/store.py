"""A captions table on disk, and the journal that keeps each new caption until the table is rewritten."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from ..drives.tables import check_table_path, read_table, write_table

Row = dict[Any, Any]


class CaptionStore:
    def __init__(self, path: Path) -> None:
        check_table_path(path)
        self.path = path
        self._journal = path.with_name(f"{path.name}.journal")

    def load(self) -> pd.DataFrame | None:
        """Every caption so far, those of an interrupted job included."""
        parts = (
            [read_table(self.path, "earlier captions", ["clip_id", "caption"])] if self.path.exists() else []
        )
        rows: list[Row] = []
        if self._journal.exists():
            for line in self._journal.read_bytes().splitlines():
                # A job that is killed can leave half a line. That clip is captioned again.
                with suppress(ValueError):
                    rows.append(json.loads(line))
        if rows:
            parts.append(read_table(pd.DataFrame(rows), "journal"))
        return pd.concat(parts).drop_duplicates("clip_id", keep="last", ignore_index=True) if parts else None

    def append(self, rows: Sequence[Row]) -> None:
        with self._journal.open("a", encoding="utf-8") as journal:
            journal.write("".join(f"\n{json.dumps(row, default=_plain)}" for row in rows))
            journal.flush()
            os.fsync(journal.fileno())

    def save(self, captions: pd.DataFrame) -> None:
        write_table(captions, self.path)
        self._journal.unlink(missing_ok=True)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
