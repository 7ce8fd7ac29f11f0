"""Finds the videos and image sequences under the inputs, and leaves out those that patterns exclude."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from ...common.errors import InputError, pluralise, some_of
from ..openscene.root import is_log_folder
from .names import IMAGE_EXTENSIONS, VIDEO_EXTENSIONS, is_visible
from .sequences import find_sequence, find_sequences, is_image

logger = logging.getLogger(__name__)

EXPORT_JOURNAL = ".drivemosaic-export.jsonl"
_SYSTEM_FOLDERS = ("@eaDir", "__MACOSX", "$RECYCLE.BIN", "System Volume Information")
_SIDECAR_EXTENSIONS = (".txt", ".md", ".csv", ".json", ".jsonl", ".xml", ".yaml", ".parquet", ".gpx", ".srt")
_SIDECAR_EXTENSIONS += (".journal", ".lock")


def find_recordings(
    inputs: Sequence[Path], include: Sequence[str], ignore: Sequence[str], unreadable: dict[str, str]
) -> list[Path]:
    """Each recording's `source`, in name order. Folders that cannot be listed go to `unreadable`."""
    kept: set[Path] = set()
    unused, examples = dict.fromkeys([*include, *ignore]), []
    for top in inputs:
        patterns = {each: _from_input(each, top) for each in (*include, *ignore)}
        unlisted: dict[str, str] = {}
        for source in _walk(top, unlisted) if top.is_dir() else [top]:
            paths = _list_files(source, top) if include or ignore else []
            matched = {each for each in patterns if all(_matches(path, patterns[each]) for path in paths)}
            unused = {each: None for each in unused if each not in matched}
            examples += paths[:1]
            if (matched.intersection(include) or not include) and not matched.intersection(ignore):
                kept.add(source)
        for folder, reason in unlisted.items():
            matched = {each for each in ignore if _matches(os.path.relpath(folder, top), patterns[each])}
            unused = {each: None for each in unused if each not in matched}
            if not matched:
                unreadable[folder] = reason
    if examples and not kept:
        raise InputError(
            f"`include=` and `ignore=` leave none of {some_of(examples)}. A pattern such as '*_front*' must "
            "fit the whole name of a folder, of a video, or of each frame of a sequence."
        )
    if examples and unused:
        logger.warning(f"No video or sequence of frames fits {some_of(unused)}.")
    if len(examples) > len(kept):
        logger.info(f"The patterns leave out {pluralise(len(examples) - len(kept), 'recording')}.")
    return sorted(kept, key=str)


def _list_files(source: Path, top: Path) -> list[str]:
    """The paths of a recording's files, from the input that it was found in."""
    if not (is_image(source) or source.is_dir()):
        return [source.name if source == top else source.relative_to(top).as_posix()]
    folder, _, names = find_sequence(source)
    within = "" if folder == top else f"{folder.relative_to(top).as_posix()}/"
    return [within + name for name in names]


def _from_input(pattern: str, top: Path) -> str:
    """A path that starts with the input's, as the shell completes it, loses that start."""
    path, top = Path(pattern).resolve(), top.resolve()
    starts_with_input = Path(pattern).is_absolute() or not Path.cwd().is_relative_to(top)
    return path.relative_to(top).as_posix() if starts_with_input and top in path.parents else pattern


def _matches(path: str, pattern: str) -> bool:
    """Whether the pattern fits one or more whole names in a row, at any depth."""
    pattern = re.sub(r"^(?:\./|\*+/)+", "", pattern).replace("**/", "*").strip("/")
    return fnmatchcase(f"/{path}/", f"*/{pattern}/*")


def _walk(top: Path, unreadable: dict[str, str]) -> Iterator[Path]:
    with_thumbnails: list[str] = []
    visited: set[str] = set()
    other_endings: set[str] = set()

    def note(error: OSError) -> None:
        unreadable[str(error.filename)] = str(error.strerror)

    for parent, folders, files in os.walk(top, followlinks=True, onerror=note):
        real = os.path.realpath(parent)
        if any(map(is_log_folder, folders)):
            unreadable[parent] = "it is an OpenScene root, and must be given by its own path"
        if real in visited or parent in unreadable:
            folders.clear()
            continue
        visited.add(real)
        # nuScenes keeps its maps as images, beside its frames.
        skipped = (*_SYSTEM_FOLDERS, "maps") if {"samples", "sweeps"} & set(folders) else _SYSTEM_FOLDERS
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in skipped)
        # Exported clips are not new drives, and could land in another split than their originals.
        for name in [name for name in folders if os.access(Path(parent, name, EXPORT_JOURNAL), os.F_OK)]:
            logger.info(f"Passed over {Path(parent, name)}, which `export` wrote.")
            folders.remove(name)
        videos = [Path(parent, name) for name in files if is_visible(name, VIDEO_EXTENSIONS)]
        yield from videos
        other_endings |= {name[name.rfind(".") :].lower() for name in files if name.rfind(".") > 0}
        if not any(is_visible(name, IMAGE_EXTENSIONS) for name in files):
            continue
        if videos:
            with_thumbnails.append(parent)
        elif len(sequences := find_sequences(Path(parent))) == 1:
            yield Path(parent)
        else:
            yield from (Path(parent, names[0]) for names in sequences.values())
    if unknown := sorted(other_endings - {*VIDEO_EXTENSIONS, *IMAGE_EXTENSIONS, *_SIDECAR_EXTENSIONS}):
        logger.info(f"Passed over the files in {top} that end in {some_of(unknown, 8)}.")
    if with_thumbnails:
        logger.info(
            f"Passed over the images beside the videos of {pluralise(len(with_thumbnails), 'folder')} "
            f"({some_of(with_thumbnails)}). Frames need a folder of their own."
        )
