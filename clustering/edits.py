"""What a folder of domains holds that `cluster` could not make again, and so is not replaced unasked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.errors import InputError, counted
from ..drives.links import renames_between
from ..tables.domain_folder import DOMAINS_MANIFEST, DOMAINS_TABLE, domains_manifest, pilot_folders
from ..tables.io import read_table
from ..tables.rows import among

MODEL_FILE = "model.npz"
_ADDED = "added"


def addition(clips: pd.DataFrame) -> str:
    """The edit that adds these clips."""
    return f"{_ADDED} {counted(len(clips), 'clip')} from {clips['clip_id'].min()!r}"


def edits_in(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    """Where a manifest lists no edits, names that are not the fit's own show them."""
    if "edits" in manifest:
        return tuple(manifest["edits"])
    names, model = manifest["names"], manifest["model"]
    own = model.get("values") or [name_from(domain["keywords"]) for domain in manifest["domains"]]
    if model["kind"] == "LocationModel":
        own = [name for name in names if name == "unknown" or (name[0].isdigit() and name[-1] in "EW")]
    named = [domain["domain"] for domain in manifest["domains"]]
    edits = [f"named {name!r}" for name in named if name not in own or names.count(name) > 1]
    return tuple(edits)


def name_from(keywords: Sequence[str]) -> str:
    return "+".join(keywords[:2]).replace(" ", "-")


def refuse_to_lose(folder: Path, table: pd.DataFrame, edits: Sequence[str]) -> None:
    """`table` and `edits` are those of the domains that would take the folder."""
    fix = "Choose another output, or give `overwrite=True`."
    if not (folder / DOMAINS_MANIFEST).exists():
        if taken := [name for name in (DOMAINS_TABLE, MODEL_FILE) if (folder / name).exists()]:
            raise InputError(f"{folder} already holds {', '.join(taken)}, from something else. {fix}")
        return
    stored_edits = edits_in(domains_manifest(folder))
    lost = [edit for turn, edit in enumerate(stored_edits) if edit not in edits[turn : turn + 1]]
    is_edit_of_stored = not lost and len(edits) > 0
    pilots = [path for each in pilot_folders(folder) for path in each.glob("made_for.parquet")]
    if is_edit_of_stored or not (lost or pilots) or not (folder / DOMAINS_TABLE).exists():
        return

    stored = read_table(folder / DOMAINS_TABLE, "domains", ["clip_id", "domain"], without=["tokens"])
    if among(stored["clip_id"], table["clip_id"]).all():
        lost = [edit for edit in lost if not edit.startswith(_ADDED)]
    if lost:
        shown = "; ".join(lost[:3]) + (f"; and {len(lost) - 3} more" if len(lost) > 3 else "")
        raise InputError(
            f"{folder} has changes that these domains lack, and that would be lost: {shown}. "
            f"To build on them, load the folder again. {fix}"
        )
    for path in pilots:
        piloted = read_table(path, "pilots' domains", ["clip_id", "domain"])
        if renames_between(piloted, stored) is not None and renames_between(piloted, table) is None:
            raise InputError(f"The pilots in {path.parent} need the domains that {folder} holds now. {fix}")
