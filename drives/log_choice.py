"""The logs of an OpenScene root, narrowed by a data split and a scene filter."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from pathlib import Path

from .errors import InputError
from .log_outlines import read_outline
from .logs import Log, read_log
from .openscene_root import find_logs
from .scene_filter import read_scene_filter


class LogChoice:
    def __init__(self, root: Path, data_split: str | None, scene_filter: Path | None) -> None:
        self.filter = read_scene_filter(scene_filter) if scene_filter else None
        paths = find_logs(root, data_split or (self.filter.data_split if self.filter else None))
        self.paths = self.filter.chosen_logs(paths) if self.filter else paths

    def read(
        self,
        only: Collection[str] | None = None,
        on_damage: Callable[[InputError], None] | None = None,
        outlines: bool = False,
    ) -> Iterator[tuple[Log, list[int]]]:
        """Each log in name order, with the indices of the frames that the filter keeps (all, without one).

        `only` names the logs worth opening. A damaged log raises, unless `on_damage` takes the error.
        `outlines` are quicker, and serve where no scene is made.
        """
        scenes_left = self.filter.max_scenes if self.filter else None
        for name, path in self.paths.items():
            if scenes_left == 0:
                return
            # Skipping a log would change which scenes come within `max_scenes`.
            if scenes_left is None and only is not None and name not in only:
                continue
            try:
                log = read_outline(path) if outlines else read_log(path)
            except InputError as error:
                if on_damage is None:
                    raise
                on_damage(error)
                continue
            chosen = self.filter.current_frames(log) if self.filter else range(len(log.records))
            frames = list(islice(chosen, scenes_left))
            if scenes_left is not None:
                scenes_left -= len(frames)
            yield log, frames
