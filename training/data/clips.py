"""The clips that the user's tables name, their scenes, and a digest of all that they are made from."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ...common.errors import InputError, pluralise, some_of
from ...common.keys import digest
from ...drives.base import Log
from ...drives.dataset import Dataset
from ...drives.held_out import HELD_OUT, SPLITS, refuse_held_out
from ...drives.scene import NO_SCENE_MESSAGE
from ...drives.splits import split_names
from ...tables.io import TableSource, describe, read_table, table_list
from ...tables.rows import require_filled
from .inputs import cameras_of

logger = logging.getLogger(__name__)

ClipTables = TableSource | Sequence[TableSource]
"""Each names clips by `clip_id`, or else whole drives by `drive_id`, or else single scenes by `token`."""

_SCENES_IN_A_CHUNK = 256


class ClipRequest(NamedTuple):
    id: str
    log_name: str
    tokens: frozenset[str]


@dataclass(frozen=True)
class Clip:
    """A clip that has scenes, with the digests that its cached data is keyed by."""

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


class FoundClips(tuple[Clip, ...]):
    """Clips that `ClipFinder.find` has already found and checked. It takes them in place of tables."""


def split_into_chunks(clips: Sequence[Clip], dataset: Dataset) -> list[list[Clip]]:
    """Whole logs, for one process to read. A drive's stay together, as its egos share a file and a map."""
    chunks, drive, scenes = list[list[Clip]](), None, 0
    for log_name, of_log in groupby(clips, lambda clip: clip.log_name):
        if drive != (drive := dataset.drive_of(log_name)) or scenes >= _SCENES_IN_A_CHUNK:
            chunks.append([])
        chunks[-1] += of_log
        scenes = sum(len(clip.tokens) for clip in chunks[-1])
    return chunks


class ClipFinder:
    """Looks up in a dataset the clips that tables name."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    @cached_property
    def _all_clips(self) -> pd.DataFrame:
        """Listing reads every log, so this is used only if a table does not say where its clips are."""
        return self.dataset.unfiltered().clips({})

    def find(
        self, tables: ClipTables | None, split: str | None, inputs: Sequence[str], *, for_training: bool
    ) -> list[Clip]:
        """The clips that have scenes, in log and time order. Without tables, all of them."""
        if isinstance(tables, FoundClips):
            return list(tables)
        by_log: dict[str, list[ClipRequest]] = defaultdict(list)
        for clip in self.read_tables(
            self.dataset.clips({}) if tables is None else tables, split, for_training
        ):
            by_log[clip.log_name].append(clip)
        if absent := sorted(name for name in by_log if not self.dataset.has_log(name)):
            lacking = f"{pluralise(len(absent), 'log')} of the clips: {some_of(absent)}"
            if self.dataset.is_subset:
                logger.info(f"The data split or scene filter leaves out {lacking}.")
            elif self.dataset.failed and len(absent) < len(by_log):
                path, reason = next(iter(self.dataset.failed.items()))
                damaged = pluralise(len(self.dataset.failed), "file")
                logger.warning(f"Left out {lacking}. {damaged} cannot be used, such as {path}: {reason}.")
            else:
                raise InputError(f"The drives lack {lacking}. Give the drives that the clips were cut from.")
        clips = [
            clip
            for log in self.dataset.logs(by_log.keys(), metadata_only=True)
            for clip in self._find_in_log(log, by_log.get(log.name, []), cameras_of(inputs))
        ]
        if not clips:
            raise InputError(NO_SCENE_MESSAGE)
        return clips

    def _find_in_log(self, log: Log, requests: list[ClipRequest], cameras: Sequence[str]) -> Iterator[Clip]:
        unclaimed = set(log.scene_indices)
        sources = self.dataset.content_key(log)
        for clip in requests:
            if unknown := sorted(clip.tokens.difference(log.index_of)):
                raise InputError(
                    f"Clip {clip.id} has tokens that {log.path or log.name} lacks: {some_of(unknown)}. "
                    "List the clips of these drives again."
                )
            indices = sorted(unclaimed.intersection(log.index_of[token] for token in clip.tokens))
            unclaimed.difference_update(indices)
            if indices:
                tokens = [log.frames[index].token for index in indices]
                images = [[log.frames[index].image(camera) for camera in cameras] for index in indices]
                stats = [path and path.stat() for paths in images for path in paths]
                stamps = [stat and (stat.st_size, stat.st_mtime_ns) for stat in stats]
                yield Clip(clip.id, log.name, tokens, images, digest(sources, tokens), digest(stamps))

    def read_tables(self, tables: ClipTables, split: str | None, for_training: bool) -> list[ClipRequest]:
        """Each clip once, in id order. For training, clips of held-out drives are refused."""
        wanted, found = parse_split(split), dict[str, ClipRequest]()
        stated: list[pd.DataFrame] = []  # what the tables say of drives and splits
        for source in table_list(tables):
            where = describe(source, "clips")
            table = self._read_table(source, where)
            if "split" in table and table["split"].notna().any():
                splits = split_names(table["split"].astype("str"))
                kept = wanted or {_default_split(set(splits.dropna()), where, for_training)}
                used = set(splits.dropna()) if "all" in kept else kept.intersection(splits)
                if for_training and (held_out := " and ".join(sorted(used.intersection(HELD_OUT)))):
                    logger.warning(
                        f"`split={split!r}` trains on the {held_out} clips of {where}, "
                        "so they can no longer judge this planner."
                    )
                if "all" not in kept:
                    stated.append(table[~splits.isin(kept)].filter(["clip_id", "drive_id", "split"]))
                    rows, table = len(table), table[splits.isin(kept) | splits.isna()]
                    if len(table) < rows:
                        names = " and ".join(sorted(kept))
                        logger.info(f"Using the {names} clips of {where}: {len(table):,} of {rows:,}.")
            stated.append(table.filter(["clip_id", "drive_id"]))
            for clip in self._locate(table, where):
                found[clip.id] = clip._replace(tokens=clip.tokens | found.get(clip.id, clip).tokens)
        if not found:
            raise InputError("The tables name no clips. Give a table with at least one, and check `split=`.")
        if for_training:
            # A table may have drives of its own, so each clip is checked under the dataset's drive too.
            drives = [self.dataset.drive_of(clip.log_name) for clip in found.values()]
            chosen = pd.DataFrame({"clip_id": list(found), "drive_id": drives}, dtype="str")
            refuse_held_out(chosen, [self.dataset.held_out_drives(), *stated], "The planner")
        return sorted(found.values())

    def _read_table(self, source: TableSource, where: str) -> pd.DataFrame:
        """With a `clip_id` in every row."""
        table = read_table(source, "clips", [("clip_id", "drive_id", "token")])
        if "clip_id" in table:
            require_filled(table, "clip_id", where)
            return table
        if "drive_id" in table:
            return self._all_clips[["clip_id", "drive_id"]].merge(table, on="drive_id")
        frames = (
            self._all_clips[["clip_id", "log_name"]].assign(token=self._all_clips["tokens"]).explode("token")
        )
        _refuse_unknown(table["token"], frames["token"], "token", where)
        table = frames.merge(table.filter(["token", "split"]), on="token")
        return table.assign(tokens=table["token"].map(lambda token: [token]))

    def _locate(self, table: pd.DataFrame, where: str) -> list[ClipRequest]:
        table = table.reindex(columns=["clip_id", "log_name", "tokens"])
        if len(bare := table["clip_id"][table.isna().any(axis=1)]):
            listed = self._all_clips[table.columns]
            _refuse_unknown(bare, listed["clip_id"], "clip", where)
            table = pd.concat([table.dropna(), listed[listed["clip_id"].isin(bare)]])
        rows = table.itertuples(index=False)
        return [ClipRequest(id, log_name, frozenset(map(str, tokens))) for id, log_name, tokens in rows]


def _refuse_unknown(wanted: pd.Series, known: pd.Series, noun: str, where: str) -> None:
    if unknown := sorted(set(wanted).difference(known), key=str):
        raise InputError(
            f"The drives lack {pluralise(len(unknown), noun)} of {where}: {some_of(unknown)}. "
            "Check that the table was made from these drives, and check `data_split=`."
        )


def parse_split(split: str | None) -> set[str]:
    """The names in a text such as "base,pool"."""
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
