"""Finds the scenario files under a folder, reads them, and keeps an index of what each one holds."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...common.errors import InputError
from ...common.files import file_stamp
from ...common.keys import bytes_digest
from ..base import Failures
from ..held_out import HELD_OUT, standard_splits
from .argoverse import map_path, read_argoverse
from .egos import find_other_egos
from .maps import cached
from .scenario import Scenario
from .scenarionet import load_pickle, read_scenarionet

_MAPPING, _SUMMARY = "dataset_mapping.pkl", "dataset_summary.pkl"
_SCENARIO_FILE = re.compile(r"scenario_.+\.parquet|[^.].*\.pkl")
_SCENARIONET_WORDS = re.compile(rb"track_length|sdc_id|map_features")
_NAMES_SEARCHED, _PICKLES_SEARCHED, _BYTES_SEARCHED = 1000, 20, 1 << 20
_SPLIT_FOLDER = re.compile(r"(.*[_-])?(val|validation|test|testing)(_interactive)?(_\d+)?", re.IGNORECASE)


class Entry(NamedTuple):
    """What listing needs of a scenario."""

    path: Path
    data_split: str | None
    id: str
    recording: str
    city: str | None
    frame_count: int
    other_egos: list[str]
    """The ids of their tracks."""
    digest: str
    """Of the scenario and its map."""


def is_scenario_folder(root: Path) -> bool:
    """Looks at the first few folders only, because a folder of camera frames may hold millions of files."""
    pickles, searched = list[Path](), 0
    for folder, names in _walk(root):
        files = [folder / name for name in names if _SCENARIO_FILE.fullmatch(name)][:_PICKLES_SEARCHED]
        if _SUMMARY in names or _MAPPING in names or any(map(_is_argoverse, files)):
            return True
        pickles += [path for path in files if path.suffix == ".pkl"]
        if (searched := searched + 1 + len(names)) > _NAMES_SEARCHED:
            break
    for path in pickles[:_PICKLES_SEARCHED]:
        with suppress(OSError), path.open("rb") as file:
            if _SCENARIONET_WORDS.search(file.read(_BYTES_SEARCHED)):
                return True
    return False


def _is_argoverse(path: Path) -> bool:
    """Footage may come with a table that is also called scenario_something.parquet."""
    return path.name == f"scenario_{path.parent.name}.parquet" or map_path(path).is_file()


def read_scenario(path: Path) -> Scenario:
    """Raises `InputError` with the reason as a clause, such as "its map has no lanes"."""
    try:
        scenario = read_argoverse(path) if path.suffix == ".parquet" else read_scenarionet(path)
    except KeyError as error:
        raise InputError(f"it lacks the field {error}") from error
    except OSError as error:
        if error.errno:  # A failing disk is no damaged scenario, and must not be indexed as one.
            raise
        raise InputError(str(error).rstrip(".")) from error
    except Exception as error:  # A damaged file can raise nearly anything.
        raise InputError(str(error).rstrip(".") or "it is damaged") from error
    if not scenario.map.usable_lanes:
        raise InputError("its map is missing, or has no lanes")
    return scenario


def index_folder(root: Path, failed: Failures) -> list[Entry]:
    """Every readable file, repeats included. Each is read once, and again only after it has changed."""
    paths = _find_files(root, failed)
    entries = []
    for path, data_split in zip(paths, _find_data_splits(root, paths), strict=True):
        try:
            files = [path, *filter(Path.is_file, [map_path(path)])]
            stamps = [(str(file), file_stamp(file.stat())) for file in files]
            summary = cached("index", stamps, lambda files=files: _summarise(files))
        except OSError as error:
            summary = "it is missing" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
        if isinstance(summary, str):
            failed[str(path)] = summary
        else:
            entries.append(Entry(path, data_split, *summary))
    return entries


def _summarise(files: list[Path]) -> list[Any] | str:
    """The fields of an `Entry` that come from its files, or the reason why they cannot be read."""
    try:
        scenario = read_scenario(files[0])
    except InputError as error:
        return str(error)
    others = [scenario.tracks.ids[track] for track in find_other_egos(scenario)]
    digest = bytes_digest(b"".join(file.read_bytes() for file in files))
    return [scenario.id, scenario.recording, scenario.city, len(scenario.frame_steps), others, digest]


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its file names, in name order. Links are followed, but never in a circle."""
    visited = set()
    for folder, children, names in os.walk(root, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in visited
        visited.add(real)
        children[:] = sorted(name for name in children if is_new and not name.startswith("."))
        if is_new:
            yield Path(folder), sorted(names)


def _find_files(root: Path, failed: Failures) -> list[Path]:
    """The files under the root, and those that a mapping names: a merged database holds none of its own."""
    paths: set[Path] = set()
    for folder, names in _walk(root):
        paths.update(folder / name for name in names if _SCENARIO_FILE.fullmatch(name))
        if _MAPPING in names:
            try:
                mapping = load_pickle(folder / _MAPPING).items()
                paths.update(Path(os.path.normpath(folder / place / name)) for name, place in mapping)
            except Exception as error:  # A damaged pickle can raise nearly anything.
                failed[str(folder / _MAPPING)] = str(error).rstrip(".")
    return sorted(path for path in paths if path.name not in (_MAPPING, _SUMMARY))


def _find_data_splits(root: Path, paths: list[Path]) -> list[str | None]:
    """For each file, the split that a name in its path states: test, or else validation, or else train.

    Names count from the root down. The root's own must end in the split, so `test_run` holds nothing out.
    """
    # Argoverse 2 gives each scenario a folder, which lies in that of its split.
    name = root.parent.name if root / f"scenario_{root.name}.parquet" in paths else root.name
    own = [name] if _SPLIT_FOLDER.fullmatch(name) else []
    parts = [[*own, *Path(os.path.relpath(path.with_suffix(""), root)).parts] for path in paths]
    names = pd.Series(sorted({name for each in parts for name in each}), dtype="str")
    meanings = dict(zip(names, standard_splits(names), strict=True))
    order = (*reversed(HELD_OUT), "pool")
    stated = ({meanings[name] for name in each} for each in parts)
    splits = (next((split for split in order if split in each), None) for each in stated)
    return ["train" if split == "pool" else split for split in splits]
