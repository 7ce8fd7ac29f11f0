"""Finds the scenes of clips in their logs, and notes a digest of all that they are made from."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..drives.errors import InputError, counted, some_of
from ..drives.files import StrPath
from ..drives.keys import digest, file_digest
from ..drives.logs import Log
from ..drives.openscene_clips import held_out_logs, list_openscene_clips
from ..drives.openscene_root import find_map
from ..drives.scenes import FUTURE_FRAMES, PAST_FRAMES, OpenScene
from .clip_choice import ClipTables, NamedClip, choose_clips
from .images import cameras_of

logger = logging.getLogger(__name__)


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
    def __init__(self, drives: StrPath | None, data_split: str | None, scene_filter: StrPath | None) -> None:
        self.source = OpenScene(drives, data_split, scene_filter)
        self._is_narrowed = bool(data_split or scene_filter)
        self._list_all = cache(lambda: list_openscene_clips(self.source.root, data_split))
        self._map_digest = cache(lambda city: file_digest(find_map(self.source.root, city)))

    def find(
        self, tables: ClipTables | None, split: str | None, inputs: Sequence[str], *, for_training: bool
    ) -> list[Clip]:
        """The clips that have scenes, in log and time order. Without tables, all of them."""
        tables = self._list_all() if tables is None else tables
        by_log: dict[str, list[NamedClip]] = defaultdict(list)
        never = held_out_logs(self.source.root) if for_training else None
        for clip in choose_clips(tables, self._list_all, split, never):
            by_log[clip.log_name].append(clip)
        if absent := sorted(by_log.keys() - self.source.logs.paths.keys()):
            lacking = f"{counted(len(absent), 'log')} of the clips: {some_of(absent)}"
            if not self._is_narrowed:
                raise InputError(f"The drives lack {lacking}. Give the drives that the clips were cut from.")
            logger.info(f"The data split or scene filter leaves out {lacking}.")
        clips = [
            clip
            for log, frames in self.source.logs.read(by_log.keys(), outlines=True)
            for clip in self._in_log(log, frames, by_log.get(log.name, []), cameras_of(inputs))
        ]
        if not clips:
            raise InputError(
                f"No frame of the clips is a scene, which needs {PAST_FRAMES} frames before it and "
                f"{FUTURE_FRAMES} after. Give more clips, and check --data-split and --scene-filter."
            )
        return clips

    def _in_log(
        self, log: Log, frames: list[int], named: list[NamedClip], cameras: Sequence[str]
    ) -> Iterator[Clip]:
        waiting = set(frames).intersection(range(PAST_FRAMES, len(log.records) - FUTURE_FRAMES))
        sources = file_digest(log.path), self._map_digest(log.city)
        for clip in named:
            if unknown := sorted(clip.tokens.difference(log.index_of)):
                raise InputError(
                    f"Clip {clip.id} has tokens that {log.path} lacks: {some_of(unknown)}. "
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
