"""The folder that `compare` writes, which may be a run folder too."""

from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.store import read_manifest
from .stages import RUN_MANIFEST

COMPARISON_MANIFEST, COMPARISON_FORMAT = "comparison.json", 1


def claim_folder(folder: Path, trains: bool) -> dict[str, Any]:
    """Refuse to overwrite files that no comparison wrote. Returns the fields that record what is ours."""
    stored = comparison_of(folder) or {}
    ours = {*stored.get("files", ()), *(["report.html"] if (folder / RUN_MANIFEST).exists() else [])}
    wanted = {"comparison.csv", "report.html", *(["results.csv"] if trains else [])}
    if taken := sorted(name for name in wanted - ours if (folder / name).exists()):
        raise InputError(
            f"{folder} already holds {', '.join(taken)}, from something else. Choose a new folder."
        )
    return {"files": sorted(wanted | ours)}


def comparison_of(folder: Path) -> dict[str, Any] | None:
    manifest = folder / COMPARISON_MANIFEST
    return read_manifest(manifest, COMPARISON_FORMAT) if manifest.exists() else None
