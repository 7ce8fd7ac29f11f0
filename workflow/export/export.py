"""Export clips: read the tables, and hand them to the writer of the format."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from ...common.errors import InputError
from ...common.files import StrPath
from ...drives.dataset import Dataset
from ...selection.pilots.folder import PILOTS_MANIFEST, PILOTS_TABLE, Pilots
from ...tables.io import TableSource, describe, read_table, table_list
from ...tables.rows import deduplicate
from ..folders import RUN_MANIFEST, SPLITS_TABLE
from .config import ExportConfig
from .navsim import export_splits


def export(
    table: TableSource | Sequence[TableSource],
    output: StrPath,
    *,
    format: str = "navsim",
    splits: TableSource | None = None,
    drives: Dataset | StrPath | None = None,
    data_split: str | None = None,
    scene_filter: StrPath | None = None,
    held_out: str = "refuse",
    frame_rate: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> pd.DataFrame:
    """Write a table's clips, or a pilot folder's, for another tool. Several tables are joined.

    "navsim" writes a split for the selection or for each pilot, and returns a row a split, with the `scenes`
    that NAVSIM will load if the logs are at hand. With `splits`, which a run folder supplies, each split
    includes the base set, and the base, pool, validation and test sets are written too.

    "videos" writes an MP4 a clip and "frames" its images, at most `frame_rate` a second, in a folder a
    domain. They return `clips.csv`, which has a row a file. Clips that cannot be written are logged, and
    listed with their reasons in `attrs["failed"]`. `held_out` says what to do with the clips of validation
    and test drives: "refuse", "skip" or "include".

    `drives` finds the clips if the table has only their ids, or if they have moved.
    """
    config = ExportConfig.from_arguments(locals())
    clip_lists, sources = _read_clip_lists(table)
    splits = _find_run_splits(table) if splits is None else splits
    if not any(map(len, clip_lists.values())) and (splits is None or config.format != "navsim"):
        raise InputError(f"{describe(table, 'selection')} has no clips. Give a selection or a pilot folder.")
    if config.format == "navsim":
        return export_splits(clip_lists, sources, splits, drives, config)

    from .footage import export_footage

    clips = pd.concat(clip_lists.values()).drop_duplicates("clip_id", ignore_index=True)
    return export_footage(clips, sources, splits, drives, config, progress)


def _read_clip_lists(table: TableSource) -> tuple[dict[str, pd.DataFrame], list[pd.DataFrame]]:
    """The clips of the selection or of each pilot, and any table of what they were chosen from."""
    if isinstance(table, str | os.PathLike):
        folder = Path(table).parent if Path(table).name == PILOTS_TABLE else Path(table)
        if (folder / PILOTS_MANIFEST).exists():
            table = Pilots.load(folder)
    if isinstance(table, Pilots):
        return {f"pilot-{run}": clips for run, clips in table.clip_lists.items()}, [table.made_for]
    parts = [read_table(part, "selection", ["clip_id"]) for part in table_list(table) or [table]]
    selection = pd.concat(parts, ignore_index=True)
    return {"selection": deduplicate(selection, "clip_id", [], describe(table, "selection"))}, parts


def _find_run_splits(table: TableSource) -> Path | None:
    parents = Path(table).absolute().parents[:2] if isinstance(table, str | os.PathLike) else ()
    found = (parent / SPLITS_TABLE for parent in parents if (parent / RUN_MANIFEST).exists())
    return next((path for path in found if path.exists()), None)
