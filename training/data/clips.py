"""The clips that the user's tables name, their scenes, and a digest of all that they are made from."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...common.errors import InputError, counted, some_of
from ...common.files import StrPath
from ...common.keys import digest
from ...drives.base import Log
from ...drives.dataset import DatasetSource, open_dataset
from ...drives.held_out import HELD_OUT, SPLITS, refuse_held_out
from ...drives.scene import FUTURE_FRAMES, PAST_FRAMES
from ...drives.splits import split_names
from ...tables.io import TableSource, describe, read_table, table_list
from ...tables.rows import require_filled
from .inputs import cameras_of

logger = logging.getLogger(__name__)

ClipTables = TableSource | Sequence[TableSource]


class NamedClip(NamedTuple):
    id: str
    log_name: str
    tokens: frozenset[str]


def choose_clips(
    tables: ClipTables,
    list_all: Callable[[], pd.DataFrame],
    split: str | None,
    never: pd.DataFrame | None,
    drive_of: Callable[[str], str],
) -> list[NamedClip]:
    """Each clip once, in id order. `list_all` is called only if a table does not say where its clips are.

    For training, `never` has the drives that the data set itself holds out. It is None for scoring.
    """
    wanted, for_training, stated = _parse_split(split), never is not None, list[pd.DataFrame]()
    found: dict[str, NamedClip] = {}
    named: list[pd.DataFrame] = []
    for source in table_list(tables):
        if isinstance(source, pd.DataFrame) and source.empty:
            continue
        where = describe(source, "clips")
        table = read_table(source, "clips", [("clip_id", "drive_id")])
        if "clip_id" not in table:
            table = list_all()[["clip_id", "drive_id"]].merge(table, on="drive_id")
        require_filled(table, "clip_id", where)
        if "split" in table and table["split"].notna().any():
            splits = split_names(table["split"].astype("str"))
            kept = wanted or {_default_split(set(splits.dropna()), where, for_training)}
            if "all" not in kept:
                stated.append(table[~splits.isin(kept)].filter(["clip_id", "drive_id", "split"]))
            if "all" not in kept and len(chosen := table[splits.isin(kept) | splits.isna()]) < len(table):
                names = " and ".join(sorted(kept))
                logger.info(f"Using the {names} clips of {where}: {len(chosen):,} of {len(table):,}.")
                table = chosen
        named.append(table.filter(["clip_id", "drive_id"]))
        for clip in _located(table, list_all, where):
            found[clip.id] = clip._replace(tokens=clip.tokens | found.get(clip.id, clip).tokens)
    if not found:
        raise InputError("The tables name no clips. Give a table with at least one, and check `split=`.")
    if never is not None:
        chosen = pd.DataFrame({"clip_id": list(found)}, dtype="str")
        # A table may have drives of its own, so each clip is checked under its recording too.
        drives = [drive_of(clip.log_name) for clip in found.values()]
        refuse_held_out(chosen.assign(drive_id=drives), [never, *stated, *named], "The planner")
    return sorted(found.values())


def _parse_split(split: str | None) -> set[str]:
    names = set(split_names(pd.Series(split.replace(",", " ").split(), dtype="str"))) if split else set[str]()
    if unknown := sorted(names.difference(SPLITS, ["all"])):
        raise InputError(f"There is no split {some_of(unknown)}. Choose from {', '.join(SPLITS)} and all.")
    return names


def _default_split(present: set[str], where: str, for_training: bool) -> str:
    """A table of one split, such as a selection from the pool, is taken whole."""
    usual = "base" if for_training else "pool"
    if usual in present:
        return usual
    if len(present) == 1 and not (for_training and present.intersection(HELD_OUT)):
        return next(iter(present))
    raise InputError(
        f"{where} has no {usual} clips, only {some_of(sorted(present))}. Say which to use with `split=`."
    )


def _located(table: pd.DataFrame, list_all: Callable[[], pd.DataFrame], where: str) -> list[NamedClip]:
    table = table.reindex(columns=["clip_id", "log_name", "tokens"])
    is_bare = table.isna().any(axis=1)
    parts = [table[~is_bare]]
    if bare := set(table["clip_id"][is_bare]):
        listed = list_all()
        if unknown := sorted(bare.difference(listed["clip_id"])):
            raise InputError(
                f"The drives lack {counted(len(unknown), 'clip')} of {where}: {some_of(unknown)}. "
                "Check that the table was made from these drives, and check `data_split=`."
            )
        parts.append(listed.loc[listed["clip_id"].isin(bare), table.columns])
    return [
        NamedClip(id, log_name, frozenset(map(str, tokens)))
        for part in parts
        for id, log_name, tokens in part.itertuples(index=False)
    ]


@dataclass(frozen=True)
class Clip:
    id: str
    log_name: str
    tokens: list[str]
    """Of its scenes, in time order."""
    images: list[list[Path | None]]
    """For each scene, the files of the cameras that are needed."""
    digest: str
    """Of the log, the map and the tokens."""
    image_digest: str
    """Of the files' sizes and times: reading hundreds of gigabytes would take too long."""


class ClipFinder:
    def __init__(
        self, drives: DatasetSource, data_split: str | None = None, scene_filter: StrPath | None = None
    ) -> None:
        self.source = open_dataset(drives, data_split, scene_filter)
        self._list_all = cache(lambda: self.source.unfiltered().clips({}))

    def find(
        self, tables: ClipTables | None, split: str | None, inputs: Sequence[str], *, for_training: bool
    ) -> list[Clip]:
        """The clips that have scenes, in log and time order. Without tables, all of them."""
        tables = self.source.clips({}) if tables is None else tables
        by_log: dict[str, list[NamedClip]] = defaultdict(list)
        never = self.source.held_out_drives() if for_training else None
        for clip in choose_clips(tables, self._list_all, split, never, self.source.drive_of):
            by_log[clip.log_name].append(clip)
        if absent := sorted(name for name in by_log if not self.source.has_log(name)):
            lacking = f"{counted(len(absent), 'log')} of the clips: {some_of(absent)}"
            if not self.source.is_subset:
                raise InputError(f"The drives lack {lacking}. Give the drives that the clips were cut from.")
            logger.info(f"The data split or scene filter leaves out {lacking}.")
        clips = [
            clip
            for log in self.source.logs(by_log.keys(), metadata_only=True)
            for clip in self._in_log(log, by_log.get(log.name, []), cameras_of(inputs))
        ]
        if not clips:
            raise InputError(
                f"No frame of the clips is a scene, which needs {PAST_FRAMES} frames before it and "
                f"{FUTURE_FRAMES} after. Give more clips, and check `data_split=` and `scene_filter=`."
            )
        return clips

    def _in_log(self, log: Log, named: list[NamedClip], cameras: Sequence[str]) -> Iterator[Clip]:
        waiting = set(log.scene_indices)
        sources = self.source.content_key(log)
        for clip in named:
            if unknown := sorted(clip.tokens.difference(log.index_of)):
                raise InputError(
                    f"Clip {clip.id} has tokens that {log.path or log.name} lacks: {some_of(unknown)}. "
                    "List the clips of these drives again."
                )
            indices = sorted(waiting.intersection(log.index_of[token] for token in clip.tokens))
            waiting.difference_update(indices)
            if indices:
                tokens = [log.frames[index].token for index in indices]
                images = [[log.frames[index].image(camera) for camera in cameras] for index in indices]
                stamps = [path and _stamp(path) for paths in images for path in paths]
                yield Clip(clip.id, log.name, tokens, images, digest(sources, tokens), digest(stamps))


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
