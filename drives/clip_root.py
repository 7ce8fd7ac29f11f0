"""The folder that clip ids are relative to: chosen once, then followed when the footage moves."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import pandas as pd

from .footage import fingerprint

logger = logging.getLogger(__name__)

_DRIVES_COMPARED = 40


def drive_id(drive: Path, root: Path) -> str:
    return Path(os.path.relpath(drive, root)).as_posix().strip()


def drive_path(drive_id: str, root: Path) -> Path:
    return Path(os.path.normpath(root / drive_id))


def choose_root(inputs: Sequence[Path], drives: Sequence[Path], known: pd.DataFrame) -> Path:
    """`known` has a row for each drive of an earlier output, with its `root` and `fingerprint`."""
    common = Path(os.path.commonpath(inputs))
    if known.empty:
        return common.parent if list(drives) == [common] else common

    remembered = Path(known["root"].iloc[-1])
    names = {drive.name for drive in drives}
    ids = sorted(known["drive_id"], key=lambda known_id: PurePosixPath(known_id).name not in names)
    prints = known.set_index("drive_id")["fingerprint"][ids[:_DRIVES_COMPARED]]

    def agreement(root: Path) -> list[bool]:
        paths = ((drive_path(str(known_id), root), expected) for known_id, expected in prints.items())
        return [fingerprint(path) == expected for path, expected in paths if os.access(path, os.R_OK)]

    still_there = any(agreement(remembered))
    if still_there and (common.is_relative_to(remembered) or remembered.is_relative_to(common)):
        return remembered
    by_ending = {
        Path(drive.as_posix().removesuffix(f"/{known_id}"))
        for known_id in prints.index
        for drive in drives
        if str(drive).endswith(PurePosixPath(known_id).name) and drive.as_posix().endswith(f"/{known_id}")
    }
    for candidate in dict.fromkeys([common, *common.parents, *sorted(by_ending)[:_DRIVES_COMPARED]]):
        same = agreement(candidate)
        # Beside footage that is still in place, only an exact copy is the same footage.
        if same and (all(same) if still_there else 2 * sum(same) >= len(same)):
            if candidate != remembered:
                logger.info(f"The footage from {remembered} is now in {candidate}. Its clips keep their ids.")
            return candidate
    return remembered
