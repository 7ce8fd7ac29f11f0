"""Ids that follow the footage: relative to a root that is chosen once, and kept when drives move."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from .errors import FootageError
from .recordings import fingerprint
from .sequences import find_sequence, is_image

logger = logging.getLogger(__name__)

_DRIVES_COMPARED = 40


def drive_path(drive_id: str, root: Path) -> Path:
    return Path(os.path.normpath(root / drive_id))


def change_root(footage: pd.DataFrame, root: Path) -> pd.DataFrame:
    """The rows with `source` and `root` as they are now that their root is `root`.

    A file that stayed behind, when others were moved or copied, keeps its path.
    """
    elsewhere = footage["root"].notna() & (footage["root"] != str(root))
    moved: dict[str, str] = {}
    for source, old_root in footage.loc[elsewhere, ["source", "root"]].drop_duplicates().to_numpy():
        path = drive_path(os.path.relpath(source, old_root), root)
        if os.access(path, os.F_OK) or not os.access(source, os.F_OK):
            moved[source] = str(path)
    if not moved:
        return footage
    rows = elsewhere & footage["source"].isin(moved)
    return footage.assign(
        source=footage["source"].mask(rows, footage["source"].map(moved)),
        root=footage["root"].mask(rows, str(root)),
    )


class RecordingNames:
    """A file's name is its path from the root when it was first seen. It keeps that name if it is moved.

    One of several sequences in a folder is named by the pattern of its frames: `images/seqA_*`.
    """

    def __init__(self, root: Path, known: pd.DataFrame, fingerprints: Mapping[Path, str]) -> None:
        """`fingerprints` are those of the recordings that were found now."""
        self._root, self._fingerprints = root, fingerprints
        known = change_root(known, root)
        self._by_source = dict(zip(known["source"], known["name"], strict=True))
        self._taken = dict(zip(known["name"], known["source"], strict=True))
        found = {str(source): digest for source, digest in fingerprints.items()}
        at_new_paths = {digest for source, digest in found.items() if source not in self._by_source}
        shared = {str(source.parent) for source in fingerprints if is_image(source)}
        self._missing: dict[str, list[str]] = defaultdict(list)
        for source, name, digest in known[["source", "name", "fingerprint"]].to_numpy().tolist():
            # A sequence's `source` changes when another comes into its folder, or the last other one leaves.
            is_readdressed = source in shared or (is_image(source) and str(Path(source).parent) in found)
            has_made_way = found.get(source, digest) != digest and digest in at_new_paths
            if has_made_way:
                self._by_source.pop(source, None)
            if is_readdressed or has_made_way or not Path(source).exists():
                self._missing[digest].append(name)

    def of(self, drive: Path) -> str:
        digest = self._fingerprints[drive]
        if str(drive) in self._by_source:
            return self._by_source[str(drive)]
        if self._missing[digest]:
            return self._missing[digest].pop(0)
        path = drive.parent / find_sequence(drive)[1] if is_image(drive) else drive
        name = Path(os.path.relpath(path, self._root)).as_posix().strip()
        # A sequence may have gained or lost its first frame.
        is_free = name not in self._taken or (path != drive and Path(self._taken[name]).parent == path.parent)
        return name if is_free else f"{name}~{digest[:6]}"


def adopt_ids(clips: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """`rows` under the ids that `clips` gives the same footage, as they may be listed from another root."""
    footage, ids = ["fingerprint", "start_s"], ["clip_id", "drive_id"]
    if not {*footage, *ids} <= set(clips) & set(rows):
        return rows
    ours = clips[[*footage, *ids]].dropna()
    keys = [*footage, "clip_id"]
    same = pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(ours[keys]))
    found = rows[~same].merge(ours, "left", footage, suffixes=("_listed", ""))
    found = found.fillna({name: found[f"{name}_listed"] for name in ids})
    return pd.concat([rows[same], found[rows.columns]], ignore_index=True)


def _has_fingerprint(source: Path, expected: str) -> bool:
    try:
        return fingerprint(source) == expected
    except (FootageError, OSError):
        return False


def choose_root(inputs: Sequence[Path], drives: Sequence[Path], known: pd.DataFrame) -> Path:
    """`known` has a row for each file of an earlier output, with its `name`, `root` and `fingerprint`."""
    common = Path(os.path.commonpath(inputs))
    if known.empty:
        is_one = drives and all(common == (drive.parent if is_image(drive) else drive) for drive in drives)
        return common.parent if is_one else common

    remembered = Path(known["root"].iloc[-1])
    names = {drive.name for drive in drives}
    # A sequence's name is no path, so its first frame stands in.
    paths = known[["name", "source", "root"]].to_numpy().tolist()
    known = known.assign(
        name=[
            Path(os.path.relpath(source, root)).as_posix() if "*" in name else name
            for name, source, root in paths
        ]
    ).drop_duplicates("name")
    # `../week42/a.mp4` is found from any folder beside week42, so it does not tell which is the root.
    is_outside = known["name"].str.startswith("../")
    other_folders = {folder for source in known["source"][is_outside] for folder in Path(source).parents}
    known = known[~is_outside]
    ids = sorted(known["name"], key=lambda known_id: PurePosixPath(known_id).name not in names)
    fingerprints = known.set_index("name")["fingerprint"][ids[:_DRIVES_COMPARED]]

    def compare_files(root: Path) -> list[bool]:
        paths = ((drive_path(str(known_id), root), expected) for known_id, expected in fingerprints.items())
        return [_has_fingerprint(path, expected) for path, expected in paths if os.access(path, os.R_OK)]

    still_there = any(compare_files(remembered))
    if still_there and (common.is_relative_to(remembered) or remembered.is_relative_to(common)):
        return remembered
    by_ending = {
        Path(drive.as_posix().removesuffix(f"/{known_id}"))
        for known_id in fingerprints.index
        for drive in drives
        if str(drive).endswith(PurePosixPath(known_id).name) and drive.as_posix().endswith(f"/{known_id}")
    }
    above = [common, *common.parents]
    beside = [folder / remembered.name for folder in above]
    for candidate in dict.fromkeys([*above, *sorted(by_ending)[:_DRIVES_COMPARED], *beside]):
        if still_there and candidate in other_folders:
            continue
        same = compare_files(candidate)
        # Beside footage that is still in place, only an exact copy is the same footage.
        if same and (all(same) if still_there else 2 * sum(same) >= len(same)):
            if candidate != remembered:
                logger.info(f"The footage from {remembered} is now in {candidate}. Its clips keep their ids.")
            return candidate
    return remembered
