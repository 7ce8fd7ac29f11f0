"""A set of domains: the clips in each, what each is about, and the folder that stores them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ..common.errors import InputError, pluralise, some_of
from ..common.files import StrPath
from ..common.store import atomic_update, lock_folder, write_manifest
from ..drives.grouping import find_renames
from ..tables import domain_folder
from ..tables.domain_folder import DOMAINS_MANIFEST, DOMAINS_TABLE, domains_manifest
from ..tables.io import read_table, write_table
from ..tables.rows import is_in
from .keywords.profile import HasDomains, Profile, domains_card, name_from_keywords

_MODEL_FILE = "model.npz"
ADDED = "added"
"""Begins the edit that adds clips."""


@dataclass(frozen=True, repr=False)
class Domains:
    """Clips grouped into domains, with the model that places new clips. Made by `cluster` or `Domains.load`.

    Attributes:
        table: A row a clip: `clip_id`, `domain`, `novelty`, and the clip's own columns.
        profiles: Each domain's size, keywords and typical captions, largest first.
        names: The domain of each of the model's clusters. Merged clusters share a name.
        model: The fitted model's fields, as plain values and arrays.
        settings: The recipe, features, `k` and seed that the domains were found with, or `by`.
        stability: How well the domains came back in refits without a fifth of the drives: a row with `k`,
            `agreement`, `weakest_domain` and `separation`, or with `k="auto"` a row for each number tried.
            None with `by`.
        edits: The renames, merges and added clips since the fit, in order.
    """

    table: pd.DataFrame
    profiles: list[Profile]
    names: list[str]
    model: Mapping[str, Any]
    settings: Mapping[str, Any]
    stability: list[dict[str, float]] | None = None
    edits: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = [f"{p.size:>9,}  {p.domain}: {', '.join(p.keywords)}" for p in self.profiles]
        return "\n".join([self._title, *lines])

    def _repr_html_(self) -> str:
        return domains_card(self._title, [asdict(profile) for profile in self.profiles])

    @property
    def _title(self) -> str:
        return f"{pluralise(len(self.profiles), 'domain')} of {pluralise(len(self.table), 'clip')}"

    def save(self, folder: StrPath, *, overwrite: bool = False) -> None:
        """Write the folder whole. Without `overwrite`, nothing in it that cannot be made again is lost."""
        folder = Path(folder)
        arrays: dict[str, Any] = {name: x for name, x in self.model.items() if isinstance(x, np.ndarray)}
        manifest = {
            "settings": self.settings,
            "domains": [asdict(profile) for profile in self.profiles],
            "stability": self.stability,
            "names": self.names,
            "edits": self.edits,
            "model": {name: value for name, value in self.model.items() if name not in arrays},
        }
        with lock_folder(folder):
            if not overwrite:
                _check_nothing_lost(folder, self)
            with atomic_update(folder) as draft:
                write_manifest(draft / DOMAINS_MANIFEST, domain_folder.DOMAINS_FORMAT, manifest)
                np.savez(draft / _MODEL_FILE, **arrays)
                write_table(self.table, draft / DOMAINS_TABLE)

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """Open a folder that `save` or the `cluster` command wrote."""
        folder = Path(folder)
        manifest = domains_manifest(folder)
        table = read_table(folder / DOMAINS_TABLE, "domains", ["clip_id", "domain"])
        try:
            with np.load(folder / _MODEL_FILE) as arrays:
                model = manifest["model"] | dict(arrays)
        except (OSError, ValueError, EOFError, BadZipFile) as error:
            raise InputError(f"Cannot read {folder / _MODEL_FILE}: {error}. Run `cluster` again.") from error
        profiles = [Profile(**profile) for profile in manifest["domains"]]
        names, settings, stability = manifest["names"], manifest["settings"], manifest["stability"]
        return cls(table, profiles, names, model, settings, stability, _read_edits(manifest))

    def rename(self, domain: str, name: str) -> Self:
        """A copy in which `domain` is called `name`. Pilots follow the new name."""
        renamed = self._relabel([domain], name)
        profiles = [replace(p, domain=str(name).strip()) if p.domain == domain else p for p in self.profiles]
        return replace(renamed, profiles=profiles)

    def merge(self, domains: Iterable[str], name: str | None = None) -> Self:
        """A copy in which `domains` are one, called `name` or as the first of them. It needs new pilots."""
        domains = [domains] if isinstance(domains, str) else list(dict.fromkeys(domains))
        if len(domains) < 2:
            raise InputError("Name at least two different domains to merge.")
        merged = self._relabel(domains, domains[0] if name is None else name)
        return merged.with_table(merged.table)

    def with_table(self, table: pd.DataFrame) -> Self:
        """A copy that holds these clips, with sizes and keywords to match. Names and the model stay."""
        # This imports Numba, which loading and renaming do without.
        from .keywords.describe import profile_domains

        profiles = profile_domains(table, self.settings.get("stop_words", ()))
        return replace(self, table=table, profiles=profiles)

    def _relabel(self, domains: Sequence[str], name: str) -> Self:
        known = [profile.domain for profile in self.profiles]
        if unknown := [domain for domain in domains if domain not in known]:
            raise InputError(f"There is no domain {some_of(unknown)}. The domains are {some_of(known, 30)}.")
        name = str(name).strip()
        if not name or (name in self.names and name not in domains):
            raise InputError(f"The name {name!r} is empty or taken. Choose another, or merge the domains.")
        table = self.table.assign(domain=self.table["domain"].mask(self.table["domain"].isin(domains), name))
        names = [name if old in domains else old for old in self.names]
        edit = f"{'merged' if len(domains) > 1 else 'renamed'} {some_of(domains, len(domains))} as {name!r}"
        return replace(self, table=table, names=names, edits=(*self.edits, edit))


def as_domains(source: Domains | HasDomains | StrPath) -> Domains:
    if isinstance(source, str | os.PathLike):
        return Domains.load(source)
    domains = getattr(source, "domains", source)
    if not isinstance(domains, Domains):
        raise InputError(
            f"A {type(source).__name__} holds no fitted domains. Give `cluster`'s result or its folder, or a "
            "run. To fit them to a table, call `cluster` on it."
        )
    return domains


def _read_edits(manifest: Mapping[str, Any]) -> tuple[str, ...]:
    """A manifest of version 0.1.0 lists no edits. There, a name that the fit did not give shows one."""
    if "edits" in manifest:
        return tuple(manifest["edits"])
    names, model = manifest["names"], manifest["model"]
    own = model.get("values") or [name_from_keywords(domain["keywords"]) for domain in manifest["domains"]]
    if model["kind"] == "LocationModel":
        own = [name for name in names if name == "unknown" or (name[0].isdigit() and name[-1] in "EW")]
    named = [domain["domain"] for domain in manifest["domains"]]
    return tuple(f"named {name!r}" for name in named if name not in own or names.count(name) > 1)


def _check_nothing_lost(folder: Path, domains: Domains) -> None:
    """Refuse to replace another program's files, edits that `domains` lack, or domains that pilots need."""
    table, edits = domains.table, domains.edits
    fix = "Choose another output, or give `overwrite=True`."
    if not (folder / DOMAINS_MANIFEST).exists():
        if taken := [name for name in (DOMAINS_TABLE, _MODEL_FILE) if (folder / name).exists()]:
            raise InputError(f"{folder} already holds {', '.join(taken)}, from something else. {fix}")
        return
    manifest = domains_manifest(folder)
    lost = [edit for turn, edit in enumerate(_read_edits(manifest)) if edit not in edits[turn : turn + 1]]
    is_same_fit = (manifest["settings"], manifest["stability"]) == (domains.settings, domains.stability)
    is_edit_of_stored = is_same_fit and not lost and len(edits) > 0
    pilots = [path for each in domain_folder.pilot_folders(folder) for path in each.glob("made_for.parquet")]
    if is_edit_of_stored or not (lost or pilots) or not (folder / DOMAINS_TABLE).exists():
        return

    stored = read_table(folder / DOMAINS_TABLE, "domains", ["clip_id", "domain"], without=["tokens"])
    if is_in(stored["clip_id"], table["clip_id"]).all():
        lost = [edit for edit in lost if not edit.startswith(ADDED)]
    if lost:
        shown = "; ".join(lost[:3]) + (f"; and {len(lost) - 3} more" if len(lost) > 3 else "")
        raise InputError(
            f"{folder} has changes that these domains lack, and that would be lost: {shown}. "
            f"To build on them, load the folder again. {fix}"
        )
    for path in pilots:
        piloted = read_table(path, "pilots' domains", ["clip_id", "domain"])
        if find_renames(piloted, stored) is not None and find_renames(piloted, table) is None:
            raise InputError(f"The pilots in {path.parent} need the domains that {folder} holds now. {fix}")
