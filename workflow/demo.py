"""The main job on a few drawn drives."""

import logging
from collections.abc import Callable
from pathlib import Path

from ..captioning.job import caption
from ..clustering.discovery import cluster
from ..drives.errors import InputError
from ..drives.files import replacing
from ..drives.tables import write_table
from ..sandbox.drawn_drives import LOOKS, write_drive
from ..selection.selector import Selection, select
from .report import report

logger = logging.getLogger(__name__)

_DRIVES_A_LOOK, _DRIVE_SECONDS, _BUDGET = 4, 20, 9
_MARKER = "DEMO.txt"


def run_demo(folder: Path, on_progress: Callable[[int, int], None]) -> Selection:
    if folder.exists() and not (folder / _MARKER).exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds other files. Give the demo a new or empty folder with -o.")
    with replacing(folder / _MARKER) as marker:
        marker.write_text("`drivemosaic demo` wrote this folder. Its drives are drawings.\n")
    logger.info(f"Drawing drives in {folder / 'drives'}.")
    for seed, look in enumerate([*LOOKS] * _DRIVES_A_LOOK):
        if not (video := folder / "drives" / f"{look}-{seed:02d}.mp4").exists():
            with replacing(video) as draft:
                write_drive(draft, look, _DRIVE_SECONDS, seed)
    captions = caption(
        folder / "drives", folder / "captions.parquet", backend="transformers", on_progress=on_progress
    )
    domains = cluster(captions, k=len(LOOKS))
    domains.save(folder / "domains")
    selection = select(domains, _BUDGET)
    write_table(selection.table, folder / "selection.csv")
    report(folder)
    return selection
